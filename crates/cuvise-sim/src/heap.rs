//! The simulated address space: every allocation, what has been written, and who touched it.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};

use crate::config::Checks;
use crate::hazard::History;
use crate::report::Kind as Problem;

/// What new memory holds.
pub(crate) const JUNK: u8 = 0xcd;

/// Device addresses start here, where no host pointer can be. They are never used twice.
pub(crate) const FIRST_ADDRESS: u64 = 1 << 57;

pub(crate) type Violation = (Problem, String);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Intent {
    #[default]
    Read,
    Write,
    Atomic,
    /// An atomic access that needs no earlier value.
    AtomicWrite,
    /// An atomic or volatile load.
    AtomicRead,
}

impl Intent {
    pub fn is_atomic(self) -> bool {
        matches!(self, Self::Atomic | Self::AtomicWrite | Self::AtomicRead)
    }

    pub fn only_reads(self) -> bool {
        matches!(self, Self::Read | Self::AtomicRead)
    }

    pub fn overwrites(self) -> bool {
        matches!(self, Self::Write | Self::AtomicWrite)
    }
}

impl fmt::Display for Intent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            ["read", "write", "atomic access", "atomic write", "atomic read"][*self as usize],
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Plain,
    Pooled(u64),
    Pinned,
    Managed,
    /// Mapped into reserved addresses, and whether access has been granted.
    Mapped(bool),
    Variable,
    Malloc,
    /// Another process's.
    Opened,
}

/// What a context's kernels may reach besides its own memory.
#[derive(Clone, Default)]
pub(crate) struct Viewer {
    pub context: u64,
    /// Peer contexts, and pools of other devices.
    pub granted: Vec<u64>,
}

/// Zeroed host memory that costs only the pages that are touched. Only the machine's lock, and the
/// rules that the simulated program must keep, guard its bytes.
#[derive(Clone)]
pub(crate) struct Pages(Arc<MmapRaw>);

impl Pages {
    pub fn new(len: usize) -> Option<Self> {
        Some(Self(Arc::new(MmapOptions::new().len(len).no_reserve_swap().map_anon().ok()?.into())))
    }

    pub fn of_file(file: &std::fs::File) -> Option<Self> {
        MmapRaw::map_raw(file).ok().map(|map| Self(Arc::new(map)))
    }
}

/// A page is too much for the many small allocations of a test.
pub(crate) enum Store {
    Small(Vec<u8>),
    Large(Pages),
    Registered(Registered),
}

/// The program's own memory, which it keeps valid for as long as it is registered.
#[derive(Clone, Copy)]
pub(crate) struct Registered {
    pub host: u64,
    pub len: usize,
    pub is_read_only: bool,
}

impl Store {
    fn new(len: usize) -> Option<Self> {
        if len <= 64 << 10 {
            Some(Self::Small(vec![0; len]))
        } else {
            Pages::new(len).map(Self::Large)
        }
    }

    #[inline]
    pub fn get(&mut self, range: Range<usize>) -> &mut [u8] {
        match self {
            Self::Small(bytes) => &mut bytes[range],
            Self::Large(Pages(map)) => {
                assert!(range.start <= range.end && range.end <= map.len());
                // SAFETY: the range is inside the mapping. The caller holds the machine's lock, and
                // a program may not touch memory that queued work is using.
                unsafe {
                    std::slice::from_raw_parts_mut(map.as_mut_ptr().add(range.start), range.len())
                }
            }
            Self::Registered(Registered { host, len, .. }) => {
                assert!(range.start <= range.end && range.end <= *len);
                let start = std::ptr::with_exposed_provenance_mut(*host as usize + range.start);
                // SAFETY: as above. Callers write only where `Allocation::allows` it.
                unsafe { std::slice::from_raw_parts_mut(start, range.len()) }
            }
        }
    }
}

pub(crate) struct Allocation {
    /// A number that no other allocation has had, which `Heap::insert` gives it.
    pub id: u64,
    pub kind: Kind,
    pub len: usize,
    pub context: u64,
    /// Where it came from, for reports.
    pub origin: String,
    pub bytes: Store,
    /// Non-zero for each byte written. `None` where the host can write unseen.
    pub written: Option<Store>,
    pub history: History,
}

impl Allocation {
    pub fn is_host_visible(&self) -> bool {
        matches!(self.kind, Kind::Pinned | Kind::Managed)
    }

    pub fn registered(&self) -> Option<Registered> {
        match self.bytes {
            Store::Registered(registered) => Some(registered),
            _ => None,
        }
    }

    #[inline]
    pub fn allows(&self, intent: Intent) -> bool {
        intent.only_reads() || !self.registered().is_some_and(|it| it.is_read_only)
    }

    pub fn name(&self, start: u64) -> String {
        format!("the {} bytes at {start:#x} from {}", self.len, self.origin)
    }
}

#[derive(Default)]
pub(crate) struct Heap {
    pub live: BTreeMap<u64, Allocation>,
    /// The latest allocations to be freed, for reports.
    freed: VecDeque<(Range<u64>, String)>,
    used: u64,
    count: u64,
    /// The allocations that the running operation has touched.
    pub touched: Vec<u64>,
}

impl Heap {
    /// Sets addresses aside. They are aligned to `alignment` and to no more, with a gap before.
    pub fn reserve(&mut self, len: usize, alignment: u64) -> Option<u64> {
        let offset = (self.used + 4096).next_multiple_of(2 * alignment) + alignment;
        self.used = offset.checked_add(len as u64).filter(|&end| end < FIRST_ADDRESS)?;
        Some(FIRST_ADDRESS + offset)
    }

    pub fn allocate(
        &mut self,
        kind: Kind,
        len: usize,
        context: u64,
        origin: String,
    ) -> Option<u64> {
        let (address, mut bytes, written) = if matches!(kind, Kind::Pinned | Kind::Managed) {
            let pages = Pages::new(len)?;
            (pages.0.as_mut_ptr().expose_provenance() as u64, Store::Large(pages), None)
        } else {
            (self.reserve(len, 256)?, Store::new(len)?, Some(Store::new(len)?))
        };
        bytes.get(0..len.min(1 << 20)).fill(JUNK);
        self.insert(
            address,
            Allocation {
                id: 0,
                kind,
                len,
                context,
                origin,
                bytes,
                written,
                history: History::default(),
            },
        );
        Some(address)
    }

    pub fn insert(&mut self, address: u64, allocation: Allocation) {
        self.count += 1;
        self.live.insert(address, Allocation { id: self.count, ..allocation });
    }

    pub fn at(&mut self, start: u64) -> Option<&mut Allocation> {
        self.live.get_mut(&start)
    }

    /// The allocation that holds `address`, and where it starts.
    pub fn find(&mut self, address: u64) -> Option<(u64, &mut Allocation)> {
        let (&start, allocation) = self.live.range_mut(..=address).next_back()?;
        (address - start < allocation.len as u64).then_some((start, allocation))
    }

    /// The allocation that holds `address`, with the mappings that adjoin it.
    pub fn run_around(&mut self, address: u64) -> Option<Range<u64>> {
        let mut mapped = |address| {
            let (start, allocation) = self.find(address)?;
            Some((start..start + allocation.len as u64, matches!(allocation.kind, Kind::Mapped(_))))
        };
        let (mut run, is_mapped) = mapped(address)?;
        while is_mapped && let Some((before, true)) = mapped(run.start - 1) {
            run.start = before.start;
        }
        while is_mapped && let Some((after, true)) = mapped(run.end) {
            run.end = after.end;
        }
        Some(run)
    }

    /// The eight bytes at `address`, read with no check.
    pub fn word_at(&mut self, address: u64) -> Option<u64> {
        let (start, allocation) = self.find(address)?;
        let rest = allocation.bytes.get((address - start) as usize..allocation.len);
        rest.first_chunk().copied().map(u64::from_le_bytes)
    }

    pub fn remove(&mut self, start: u64) -> Option<Allocation> {
        let allocation = self.live.remove(&start)?;
        self.freed.truncate(1023);
        self.freed.push_front((start..start + allocation.len as u64, allocation.name(start)));
        Some(allocation)
    }

    /// Relates an address to the nearest allocation, as a clause to end a sentence.
    pub fn describe(&self, address: u64) -> String {
        let distance = |(start, it): &(&u64, &Allocation)| {
            address.abs_diff(address.clamp(**start, **start + it.len as u64))
        };
        let nearest = self
            .live
            .range(..=address)
            .next_back()
            .into_iter()
            .chain(self.live.range(address..).next())
            .min_by_key(distance);
        nearest.filter(|nearest| distance(nearest) < 1 << 30).map_or_else(
            String::new,
            |(&start, it)| {
                format!(", at offset {} of {}", address.wrapping_sub(start) as i64, it.name(start))
            },
        )
    }

    #[cold]
    pub fn stray(&self, address: u64, len: usize, intent: Intent) -> Violation {
        let is_live = self
            .live
            .range(..=address)
            .next_back()
            .is_some_and(|(start, it)| address - start < it.len as u64);
        match self.freed.iter().find(|(range, _)| range.contains(&address)).filter(|_| !is_live) {
            Some((_, name)) => (
                Problem::UseAfterFree,
                format!("{intent} of {len} bytes at {address:#x}, in {name}, which were freed"),
            ),
            None => (
                Problem::OutOfBounds,
                format!("{intent} of {len} bytes at {address:#x}{}", self.describe(address)),
            ),
        }
    }

    /// The `len` bytes at `address`, as `element`s of which each must have been written if read.
    #[inline]
    pub fn kernel_access(
        &mut self,
        address: u64,
        len: usize,
        element: usize,
        intent: Intent,
        viewer: &Viewer,
        checks: Checks,
    ) -> Result<&mut [u8], Violation> {
        let holds = |(&start, it): (&u64, &Allocation)| {
            (address - start).saturating_add(len as u64) <= it.len as u64
        };
        if !self.live.range(..=address).next_back().is_some_and(holds) {
            return Err(self.stray(address, len, intent));
        }
        let Some((&start, allocation)) = self.live.range_mut(..=address).next_back() else {
            unreachable!("it was just found")
        };
        let range = (address - start) as usize..(address - start) as usize + len;
        let complain = |problem, it: &Allocation, why| {
            Err((
                problem,
                format!(
                    "{intent} of {len} bytes at offset {} of {}, {why}",
                    range.start,
                    it.name(start)
                ),
            ))
        };
        let key = if let Kind::Pooled(pool) = allocation.kind { pool } else { allocation.context };
        if allocation.kind == Kind::Mapped(false)
            || allocation.context != viewer.context
                && !allocation.is_host_visible()
                && !viewer.granted.contains(&key)
        {
            return complain(
                Problem::OutOfBounds,
                allocation,
                "to which this context has no access",
            );
        }
        if !allocation.allows(intent) {
            return complain(Problem::OutOfBounds, allocation, "which are read-only");
        }
        match allocation.written.as_mut().map(|written| written.get(range.clone())) {
            Some(written) if intent.overwrites() => written.fill(1),
            Some(written)
                if checks.uninitialised
                    && written.contains(&0)
                    && written.chunks(element).any(|element| !element.contains(&1)) =>
            {
                return complain(Problem::Uninitialised, allocation, "which nothing has written");
            }
            _ => {}
        }
        if checks.races && allocation.history.touch(range.clone(), intent) {
            self.touched.push(start);
        }
        Ok(allocation.bytes.get(range))
    }
}
