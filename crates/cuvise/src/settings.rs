//! What can be tuned about memory, transfers and waits.

use std::num::NonZero;

/// Tuning for the streams of a context. Apply it with [`Context::configure`](crate::Context::configure).
///
/// ```
/// use cuvise::Settings;
///
/// # let context = cuvise_sim::Machine::default().context()?;
/// context.configure(Settings::default().sleeping_waits(true).copy_threads(2));
/// let stream = context.stream()?; // has those settings
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Settings {
    pub(crate) block_cache: bool,
    pub(crate) staging: bool,
    pub(crate) chunk_bytes: usize,
    pub(crate) copy_threads: usize,
    pub(crate) sleeping_waits: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            block_cache: std::env::var_os("CUVISE_BLOCK_CACHE").is_none_or(|value| value != "off"),
            staging: true,
            chunk_bytes: 2 << 20,
            copy_threads: std::thread::available_parallelism().map_or(1, NonZero::get).min(4),
            sleeping_waits: false,
        }
    }
}

impl Settings {
    /// Whether small dropped buffers, and pinned ones, are kept for reuse. They are, unless
    /// `CUVISE_BLOCK_CACHE=off`. Turn it off under a sanitizer, which cannot see a cached free.
    pub fn block_cache(self, block_cache: bool) -> Self {
        Self { block_cache, ..self }
    }

    /// Whether transfers over 128 KiB go through cuvise's pinned chunks, as they do by default.
    /// If not, the driver gets the host slice itself and the call waits for the copy.
    pub fn staging(self, staging: bool) -> Self {
        Self { staging, ..self }
    }

    /// The size of a pinned chunk, from 64 KiB to 64 MiB; 2 MiB by default. A context pins 16
    /// chunks, or 256 MiB if that is less, when the first stream with these settings is made.
    pub fn chunk_bytes(self, bytes: usize) -> Self {
        Self { chunk_bytes: bytes.clamp(64 << 10, 64 << 20), ..self }
    }

    /// How many threads fill or empty chunks during a large transfer, from 1 to 8. The default is
    /// the number of cores, up to 4.
    pub fn copy_threads(self, threads: usize) -> Self {
        Self { copy_threads: threads.clamp(1, 8), ..self }
    }

    /// Whether a thread that waits for the GPU sleeps. By default the driver decides, and usually
    /// spins, which ends the wait a little sooner and takes a whole core. This covers every wait for a
    /// stream's work, downloads and events too, and changes nothing for other libraries.
    #[doc(alias = "CU_EVENT_BLOCKING_SYNC", alias = "CU_CTX_SCHED_BLOCKING_SYNC")]
    pub fn sleeping_waits(self, sleeping_waits: bool) -> Self {
        Self { sleeping_waits, ..self }
    }
}
