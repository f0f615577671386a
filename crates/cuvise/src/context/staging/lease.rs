//! A block of pinned memory, and leases of its ranges.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::ErrorKind::{MissingFunction, OutOfMemory, Unsupported};
use crate::driver::handle::{Owned, RawContext, Shared};
use crate::driver::release::{Deferred, DropPolicy};
use crate::order::{Held, HeldKind};
use crate::ranges::FreeRanges;
use crate::{Result, Settings};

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

    pub(super) fn held_as(self) -> HeldKind {
        match self {
            Self::Small => HeldKind::SmallLease,
            Self::Large => HeldKind::LargeLease,
        }
    }
}

/// The default has no memory, and so no lease to give.
#[derive(Default)]
pub(crate) struct PinnedBlock {
    memory: Option<Deferred<Owned<*mut c_void>>>,
    /// By `Area`.
    free: [Mutex<FreeRanges>; 2],
}

impl PinnedBlock {
    /// The size that these settings ask for.
    pub fn bytes_for(settings: &Settings) -> usize {
        let chunks = if settings.staging { CHUNKS } else { 0 };
        let large_area = chunks * settings.chunk_bytes.next_multiple_of(ALIGNMENT);
        SMALL_AREA_BYTES + large_area.min(MAX_LARGE_AREA_BYTES)
    }

    /// `None` if the system will not pin that much.
    pub fn new(context: &Arc<RawContext>, bytes: usize) -> Result<Option<Self>> {
        let memory = match context.pin(bytes) {
            Err(error) if matches!(error.kind(), OutOfMemory | Unsupported | MissingFunction) => {
                return Ok(None);
            }
            memory => memory?.deferred(DropPolicy::Slow),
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
        Some(Lease { start, bytes, area, backing: Backing::Range(Arc::clone(self), offset) })
    }
}

/// The sole use of some host memory. Whoever gives it to the GPU keeps it until that has finished.
pub(crate) struct Lease {
    start: Shared<*mut u8>,
    bytes: usize,
    area: Area,
    backing: Backing,
}

enum Backing {
    /// With the offset of the range.
    Range(Arc<PinnedBlock>, usize),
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
        Self { start, bytes, area: Area::Small, backing: Backing::Pageable { _memory: memory } }
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.start.get()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// For a timeline to keep.
    pub(super) fn into_held(self) -> Held {
        Held { kind: self.area.held_as(), bytes: self.bytes, _value: Arc::new(self) }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Backing::Range(block, offset) = &self.backing
            && !crate::driver::process::is_forked()
        {
            block.free[self.area as usize].lock().give_back(*offset..offset + self.bytes);
        }
    }
}
