//! The pinned memory that a context's transfers pass through.
//!
//! Pinning can wait for every stream of the GPU, so it happens once, before any transfer. Streams
//! then lease ranges. A request that finds no room fails at once, and never waits for a lease to
//! come back: that would be waiting for another stream's work.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::ErrorKind::{MissingFunction, OutOfMemory, Unsupported};
use crate::handle::{Owned, RawContext, Shared};
use crate::ranges::FreeRanges;
use crate::release::{Deferred, Manner};
use crate::{Result, Settings, sys};

/// The longest transfer that counts as small.
pub(crate) const SMALL: usize = 128 << 10;

const SMALL_AREA_BYTES: usize = 4 << 20;
const CHUNKS: usize = 16;
const MAX_LARGE_AREA_BYTES: usize = 256 << 20;
const ALIGNMENT: usize = 256;

/// Small transfers have an area of their own, which large ones cannot fill.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Area {
    Small,
    Large,
}

impl Area {
    pub fn for_transfer(bytes: usize) -> Self {
        if bytes <= SMALL { Self::Small } else { Self::Large }
    }
}

/// Page-locks new host memory for every context.
pub(crate) fn pin(context: &Arc<RawContext>, bytes: usize) -> Result<Owned<*mut c_void>> {
    let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
    context.own(
        // SAFETY: the driver checks the size.
        |api| unsafe { fetch!(api, cuMemHostAlloc(bytes, flags)) },
        // SAFETY: whoever holds the memory keeps it until its copies have finished.
        |api, raw| unsafe { call!(api, cuMemFreeHost(raw)) },
    )
}

/// The default has no memory, and so no lease to give.
#[derive(Default)]
pub(crate) struct Staging {
    memory: Option<Deferred<Owned<*mut c_void>>>,
    /// By `Area`.
    free: [Mutex<FreeRanges>; 2],
}

impl Staging {
    /// The size that these settings ask for.
    pub fn bytes_for(settings: &Settings) -> usize {
        let chunks = if settings.staging { CHUNKS } else { 0 };
        let large_area = chunks * settings.chunk_bytes.next_multiple_of(ALIGNMENT);
        SMALL_AREA_BYTES + large_area.min(MAX_LARGE_AREA_BYTES)
    }

    /// `None` if the system will not pin that much.
    pub fn new(context: &Arc<RawContext>, bytes: usize) -> Result<Option<Self>> {
        let memory = match pin(context, bytes) {
            Err(error) if matches!(error.kind(), OutOfMemory | Unsupported | MissingFunction) => {
                return Ok(None);
            }
            memory => memory?.deferred(Manner::Slow),
        };
        let areas = [0..SMALL_AREA_BYTES, SMALL_AREA_BYTES..bytes];
        let free = areas.map(|area| Mutex::new(FreeRanges::new(area)));
        Ok(Some(Self { memory: Some(memory), free }))
    }

    /// Whether most of the area for small transfers is free.
    pub fn has_plenty(&self) -> bool {
        let free = self.free[Area::Small as usize].lock();
        free.lengths().sum::<usize>() > SMALL_AREA_BYTES / 2
    }

    /// A range of at least `bytes`, if one is free.
    pub fn lease(self: &Arc<Self>, area: Area, bytes: usize) -> Option<Lease> {
        let memory = self.memory.as_ref()?;
        let bytes = bytes.next_multiple_of(ALIGNMENT);
        let offset = self.free[area as usize].lock().take(bytes)?;
        let start = Shared(memory.get().cast::<u8>().wrapping_add(offset));
        Some(Lease { start, bytes, area, source: Source::Pinned(Arc::clone(self), offset) })
    }
}

/// The sole use of some host memory. Whoever gives it to the GPU keeps it until that has finished.
pub(crate) struct Lease {
    start: Shared<*mut u8>,
    bytes: usize,
    area: Area,
    source: Source,
}

enum Source {
    /// With the offset of the range.
    Pinned(Arc<Staging>, usize),
    Pageable {
        _memory: Vec<MaybeUninit<u8>>,
    },
}

impl Lease {
    /// Ordinary memory in place of pinned. The driver may block in a copy from it, though only for
    /// the stream that it is given.
    pub fn pageable(bytes: usize) -> Self {
        let mut memory = Vec::<MaybeUninit<u8>>::with_capacity(bytes);
        let start = Shared(memory.as_mut_ptr().cast());
        Self { start, bytes, area: Area::Small, source: Source::Pageable { _memory: memory } }
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.start.get()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn area(&self) -> Area {
        self.area
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Source::Pinned(staging, offset) = &self.source
            && !crate::process::is_forked()
        {
            staging.free[self.area as usize].lock().give_back(*offset..offset + self.bytes);
        }
    }
}
