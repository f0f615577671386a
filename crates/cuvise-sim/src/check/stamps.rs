//! Races within a team: who last wrote each word, and two who read it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::order::Viewpoint;
use super::page::{PAGE, PageId, pages};
use crate::gpu::access::{AccessMode, Intent};

/// The memory that stamps may take: the first, and three times what has been touched, up to the
/// second. Past that they are all dropped, and only later accesses can race with each other.
const FREE_BYTES: usize = 4 << 20;
const MAX_BYTES: usize = 1 << 30;

/// The widest cell.
const MAX_GRAIN: usize = 16;

/// One access. The default is none at all, and comes before every other.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stamp {
    epoch: u32,
    pub place: u32,
    pub warp: u16,
    /// With [`AGREED`].
    lane: u8,
    pub mode: AccessMode,
}

/// Set when several threads have stored the same value. Any of them may then read it.
const AGREED: u8 = 0x80;

/// A stamp for each cell of a page, or none yet.
type Plane = Vec<Stamp>;

struct StampedPage {
    /// The bytes of a cell: the most that divide every access so far.
    grain: usize,
    writes: Plane,
    atomic_writes: Plane,
    reads: Plane,
    /// Reads that the one in `reads` does not come before.
    other_reads: Plane,
}

/// Consecutive lanes that access consecutive bytes.
pub(crate) struct Touch<'a> {
    pub owner: u32,
    pub bytes: Range<usize>,
    pub first_lane: usize,
    /// The bytes of each lane.
    pub len: usize,
    pub mode: AccessMode,
    pub place: u32,
    /// For a store: what the bytes hold, and what they will.
    pub change: Option<[&'a [u8]; 2]>,
}

/// An earlier access, and the byte of a touch that races with it.
pub(crate) struct Race {
    pub earlier: Stamp,
    pub offset: usize,
}

#[derive(Default)]
pub(crate) struct Stamps {
    pages: FxHashMap<PageId, StampedPage>,
    stock: Stock,
    /// The bytes of all accesses, which is no less than what they touch.
    accessed: usize,
}

/// The memory of planes.
#[derive(Default)]
struct Stock {
    spare: Vec<Plane>,
    bytes_in_use: usize,
}

impl Touch<'_> {
    /// Whether it stores what the bytes at `offset` hold already.
    pub fn changes_nothing(&self, offset: usize, len: usize) -> bool {
        let range = offset - self.bytes.start..offset - self.bytes.start + len;
        self.change.is_some_and(|[old, new]| old[range.clone()] == new[range])
    }
}

impl Stamp {
    pub fn lane(self) -> usize {
        usize::from(self.lane & !AGREED)
    }

    #[inline(always)]
    fn precedes(self, lane: u8, by: Viewpoint<'_>) -> bool {
        if usize::from(self.warp) == by.warp {
            self.epoch < by.epoch || self.lane & !AGREED == lane
        } else {
            self.epoch <= by.epochs.get(usize::from(self.warp)).copied().unwrap_or(0)
        }
    }

    #[inline(always)]
    fn races_with(self, later: Self, by: Viewpoint<'_>) -> bool {
        !self.precedes(later.lane, by)
            && self.mode.conflicts_with(later.mode, by.distance(self.warp.into()))
    }
}

impl Stock {
    #[inline(always)]
    fn fill(&mut self, plane: &mut Plane, grain: usize) {
        if plane.is_empty() {
            *plane = self.take(PAGE / grain);
        }
    }

    #[inline(never)]
    fn take(&mut self, cells: usize) -> Plane {
        let mut plane = self.spare.pop().filter(|it| it.capacity() == cells).unwrap_or_default();
        plane.clear();
        plane.resize(cells, Stamp::default());
        self.bytes_in_use += size_of_val(&plane[..]);
        plane
    }

    fn give_back(&mut self, plane: Plane) {
        self.bytes_in_use -= size_of_val(&plane[..]);
        if !plane.is_empty() && self.spare.len() < FREE_BYTES / (3 * PAGE) {
            self.spare.push(plane);
        }
    }
}

impl StampedPage {
    fn new(grain: usize) -> Self {
        let none = Plane::new;
        Self { grain, writes: none(), atomic_writes: none(), reads: none(), other_reads: none() }
    }

    fn planes(&mut self) -> [&mut Plane; 4] {
        [&mut self.writes, &mut self.atomic_writes, &mut self.reads, &mut self.other_reads]
    }

    #[cold]
    fn refine(&mut self, grain: usize, stock: &mut Stock) {
        let factor = std::mem::replace(&mut self.grain, grain) / grain;
        for plane in self.planes().into_iter().filter(|plane| !plane.is_empty()) {
            let coarse = std::mem::replace(plane, stock.take(PAGE / grain));
            plane.chunks_mut(factor).zip(&coarse).for_each(|(cells, &stamp)| cells.fill(stamp));
            stock.give_back(coarse);
        }
    }

    /// An atomic write that races with `stamp`. One that an atomic read has seen does not.
    #[inline(always)]
    fn atomic_rival(&self, cell: usize, stamp: Stamp, by: Viewpoint<'_>) -> Option<Stamp> {
        let rival = *self.atomic_writes.get(cell).filter(|it| it.races_with(stamp, by))?;
        let has_seen_it = |reads: &Plane| {
            reads.get(cell).is_some_and(|it| it.mode.is_atomic() && it.precedes(stamp.lane, by))
        };
        let is_seen = has_seen_it(&self.reads) || has_seen_it(&self.other_reads);
        (stamp.mode.is_atomic() || !is_seen).then_some(rival)
    }

    #[inline(always)]
    fn read(
        &mut self,
        cell: usize,
        stamp: Stamp,
        by: Viewpoint<'_>,
        stock: &mut Stock,
    ) -> Option<Stamp> {
        let write =
            self.writes.get(cell).filter(|it| it.races_with(stamp, by) && it.lane & AGREED == 0);
        let rival = write.copied().or_else(|| self.atomic_rival(cell, stamp, by));
        let latest = &mut self.reads[cell];
        // An atomic read is kept, as it shows that the thread has seen the writes before it.
        let is_kept = latest.mode.is_atomic() && !stamp.mode.is_atomic();
        if latest.precedes(stamp.lane, by) && !is_kept {
            *latest = stamp;
        } else {
            stock.fill(&mut self.other_reads, self.grain);
            self.other_reads[cell] = stamp;
        }
        rival
    }

    #[inline(always)]
    fn write(
        &mut self,
        cell: usize,
        mut stamp: Stamp,
        by: Viewpoint<'_>,
        changes_nothing: impl Fn() -> bool,
    ) -> Option<Stamp> {
        let racing = |plane: &Plane| plane.get(cell).filter(|it| it.races_with(stamp, by)).copied();
        let writer = racing(&self.writes).or_else(|| self.atomic_rival(cell, stamp, by));
        let mut rival =
            writer.or_else(|| racing(&self.reads)).or_else(|| racing(&self.other_reads));
        let was_agreed = || self.writes.get(cell).is_some_and(|it| it.lane & AGREED != 0);
        if (writer.is_some() || was_agreed()) && changes_nothing() {
            rival = None;
            stamp.lane |= AGREED;
        }
        let plane = if stamp.mode.is_atomic() { &mut self.atomic_writes } else { &mut self.writes };
        plane[cell] = stamp;
        rival
    }
}

impl Stamps {
    pub fn clear(&mut self) {
        self.accessed = 0;
        for (_, mut page) in self.pages.drain() {
            page.planes().into_iter().for_each(|plane| self.stock.give_back(std::mem::take(plane)));
        }
    }

    /// Drops the stamps of an allocation that has been freed.
    pub fn forget(&mut self, owner: u32, len: usize) {
        for mut page in pages(owner, 0..len).filter_map(|(id, _)| self.pages.remove(&id)) {
            page.planes().into_iter().for_each(|plane| self.stock.give_back(std::mem::take(plane)));
        }
    }

    /// Records an access, and gives the first earlier one that it races with.
    #[inline]
    pub fn note(&mut self, touch: &Touch<'_>, by: Viewpoint<'_>) -> Option<Race> {
        self.accessed += touch.bytes.len();
        let touched = self.accessed.min(PAGE * self.pages.len());
        if self.stock.bytes_in_use > MAX_BYTES.min(FREE_BYTES + 3 * touched) {
            self.clear();
        }
        let grain = 1 << (touch.bytes.start | touch.len | MAX_GRAIN).trailing_zeros();
        let Touch { place, mode, .. } = *touch;
        let mut stamp = Stamp {
            epoch: by.epoch,
            place,
            warp: by.warp as u16,
            lane: touch.first_lane as u8,
            mode,
        };
        let mut end_of_lane = touch.bytes.start + touch.len;
        let mut race = None;
        for (id, range) in pages(touch.owner, touch.bytes.clone()) {
            let page = self.pages.entry(id).or_insert_with(|| StampedPage::new(grain));
            if grain < page.grain {
                page.refine(grain, &mut self.stock);
            }
            let grain = page.grain;
            let plane = match mode.intent() {
                Intent::Read => &mut page.reads,
                _ if mode.is_atomic() => &mut page.atomic_writes,
                _ => &mut page.writes,
            };
            self.stock.fill(plane, grain);
            let shift = grain.trailing_zeros();
            for cell in range.start >> shift..range.end >> shift {
                let offset = id.start() + (cell << shift);
                if offset == end_of_lane {
                    stamp.lane += 1;
                    end_of_lane += touch.len;
                }
                let rival = if mode.writes() {
                    page.write(cell, stamp, by, || touch.changes_nothing(offset, grain))
                } else {
                    page.read(cell, stamp, by, &mut self.stock)
                };
                if let Some(earlier) = rival {
                    race.get_or_insert(Race { earlier, offset });
                }
            }
        }
        race
    }
}
