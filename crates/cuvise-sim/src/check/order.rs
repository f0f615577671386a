//! Which accesses of a team come before which, by PTX's memory model.
//!
//! A warp is the unit: a fence in one lane counts for all, and any instruction that lanes wait for
//! each other at orders all of them. A fence sets aside what the warp is ordered after. A later
//! atomic write leaves that at its address, an atomic read picks it up there, and the reader's next
//! fence makes it the reader's own. Each of those steps holds only within its scope.

use rustc_hash::FxHashMap;

use super::knowledge::{Knowledge, Releases};
use crate::gpu::access::Scope;
use crate::gpu::shape::Shape;

const SCOPES: [Scope; 3] = [Scope::Block, Scope::Cluster, Scope::Gpu];

/// Addresses share this many records, which bounds their memory.
const BUCKETS: u64 = 65_521;

/// The most memory that a team's records take. Past it, further addresses all share one.
const MAX_BYTES: usize = 64 << 20;
const OVERFLOW: Location = Location { bucket: BUCKETS, level: 0, group: 0 };

/// What is on its way through memory, for each of [`SCOPES`].
#[derive(Clone, Default)]
struct Transit {
    fenced: [Knowledge; 3],
    observed: [Knowledge; 3],
}

/// What a warp knows, or all the warps that have arrived at a barrier.
#[derive(Clone, Default)]
pub(crate) struct Gathering {
    seen: Knowledge,
    transit: Option<Box<Transit>>,
}

struct WarpOrder {
    /// What its accesses are stamped with now. It starts at 1.
    epoch: u32,
    /// Its epoch when some of its threads last exited, or 0.
    retired: u32,
    known: Gathering,
}

/// What teams leave for later ones.
#[derive(Default)]
pub(crate) struct Signals {
    by_bucket: FxHashMap<u64, Releases>,
    releases: u64,
}

/// An address's bucket, as one block, one cluster or the whole team sees it.
#[derive(PartialEq, Eq, Hash)]
struct Location {
    bucket: u64,
    level: usize,
    group: usize,
}

pub(crate) struct Orders {
    shape: Shape,
    warps: Vec<WarpOrder>,
    left: FxHashMap<Location, Knowledge>,
    first_release: Option<u64>,
}

/// What one warp is ordered after, for checking an access of its own.
#[derive(Clone, Copy)]
pub(crate) struct Viewpoint<'a> {
    pub warp: usize,
    pub epoch: u32,
    pub epochs: &'a [u32],
    pub releases: &'a Releases,
    shape: &'a Shape,
}

fn levels(scope: Scope) -> impl Iterator<Item = usize> {
    0..SCOPES.partition_point(|&level| level <= scope)
}

fn bucket(address: u64) -> u64 {
    address / 4 % BUCKETS
}

/// The number of the block or cluster that a warp is in.
fn group(shape: &Shape, warp: usize, scope: Scope) -> usize {
    match scope {
        Scope::Thread | Scope::Block => warp / shape.warps_per_block(),
        Scope::Cluster => warp / shape.warps_per_block() / shape.blocks_per_cluster(),
        Scope::Gpu => 0,
    }
}

impl Viewpoint<'_> {
    /// The narrowest scope that holds another warp too.
    pub fn distance(self, other: usize) -> Scope {
        let holds =
            |&scope: &Scope| group(self.shape, self.warp, scope) == group(self.shape, other, scope);
        SCOPES.into_iter().find(holds).unwrap_or(Scope::Gpu)
    }
}

impl Gathering {
    fn join(&mut self, other: &Self) {
        self.seen.join(&other.seen);
        let Some(theirs) = &other.transit else { return };
        let ours = self.transit.get_or_insert_default();
        for level in levels(Scope::Gpu) {
            ours.fenced[level].join(&theirs.fenced[level]);
            ours.observed[level].join(&theirs.observed[level]);
        }
    }
}

impl Signals {
    /// The number of a new release.
    pub fn next_release(&mut self) -> u64 {
        self.releases += 1;
        self.releases
    }
}

impl Orders {
    pub fn new(shape: Shape) -> Self {
        Self { shape, warps: Vec::new(), left: FxHashMap::default(), first_release: None }
    }

    /// Starts a new team.
    pub fn reset(&mut self) {
        let fresh = || WarpOrder { epoch: 1, retired: 0, known: Gathering::default() };
        self.warps.clear();
        self.warps.resize_with(self.shape.warps_per_team(), fresh);
        self.left.clear();
        self.first_release = None;
    }

    #[inline(always)]
    pub fn viewpoint(&self, warp: usize) -> Viewpoint<'_> {
        let WarpOrder { epoch, known, .. } = &self.warps[warp];
        let Knowledge { releases, .. } = &known.seen;
        Viewpoint { warp, epoch: *epoch, epochs: known.seen.epochs(), releases, shape: &self.shape }
    }

    /// Orders the lanes of one warp.
    #[inline]
    pub fn tick(&mut self, warp: usize) {
        self.warps[warp].epoch = self.warps[warp].epoch.saturating_add(1);
    }

    pub fn arrive(&mut self, warp: usize, gathering: &mut Gathering) {
        gathering.join(&self.warps[warp].known);
        gathering.seen.include(warp, self.warps[warp].epoch, self.warps.len());
        self.tick(warp);
    }

    pub fn retire(&mut self, warp: usize) {
        self.warps[warp].retired = self.warps[warp].epoch;
    }

    /// Adds to a barrier, as it opens, the threads of `warps` that it did not wait for.
    pub fn add_retired(&self, warps: std::ops::Range<usize>, gathering: &mut Gathering) {
        for warp in warps.filter(|&warp| self.warps[warp].retired > 0) {
            gathering.seen.include(warp, self.warps[warp].retired, self.warps.len());
        }
    }

    pub fn depart(&mut self, warp: usize, gathering: &Gathering) {
        self.warps[warp].known.join(gathering);
    }

    /// All that a warp is ordered after, itself included. `release` is its number, at the GPU's
    /// scope.
    fn snapshot(&mut self, warp: usize, release: Option<u64>) -> Knowledge {
        let mut all = self.warps[warp].known.seen.clone();
        all.include(warp, self.warps[warp].epoch, self.warps.len());
        if let Some(release) = release {
            all.releases.insert(*self.first_release.get_or_insert(release)..=release);
        }
        self.tick(warp);
        all
    }

    /// The releasing half of a fence.
    pub fn release(&mut self, warp: usize, scope: Scope, release: Option<u64>) {
        let all = self.snapshot(warp, release);
        let transit = self.warps[warp].known.transit.get_or_insert_default();
        levels(scope).for_each(|level| transit.fenced[level].join(&all));
    }

    /// The acquiring half of a fence.
    pub fn acquire(&mut self, warp: usize, scope: Scope) {
        let Gathering { seen, transit: Some(transit) } = &mut self.warps[warp].known else {
            return;
        };
        levels(scope).for_each(|level| seen.join(&std::mem::take(&mut transit.observed[level])));
    }

    fn location(&self, warp: usize, address: u64, level: usize) -> Location {
        Location { bucket: bucket(address), level, group: group(&self.shape, warp, SCOPES[level]) }
    }

    /// An atomic write. `signals` is given for global memory.
    pub fn publish(
        &mut self,
        warp: usize,
        address: u64,
        scope: Scope,
        signals: Option<&mut Signals>,
    ) {
        let Some(transit) = &self.warps[warp].known.transit else { return };
        for level in levels(scope).filter(|&level| !transit.fenced[level].is_empty()) {
            let location = self.location(warp, address, level);
            let has_room = self.left.len() * (128 + 4 * self.warps.len()) < MAX_BYTES;
            let location =
                if has_room || self.left.contains_key(&location) { location } else { OVERFLOW };
            self.left.entry(location).or_default().join(&transit.fenced[level]);
        }
        let [.., Knowledge { releases, .. }] = &transit.fenced;
        if let Some(signals) = signals.filter(|_| scope == Scope::Gpu && !releases.is_empty()) {
            signals.by_bucket.entry(bucket(address)).or_default().join(releases);
        }
    }

    /// An atomic read. `signals` is given for global memory.
    pub fn observe(&mut self, warp: usize, address: u64, scope: Scope, signals: Option<&Signals>) {
        for level in levels(scope).filter(|_| !self.left.is_empty()) {
            if let Some(left) =
                self.left.get(&self.location(warp, address, level)).or(self.left.get(&OVERFLOW))
            {
                self.warps[warp].known.transit.get_or_insert_default().observed[level].join(left);
            }
        }
        let signals = signals.filter(|it| scope == Scope::Gpu && !it.by_bucket.is_empty());
        if let Some(releases) = signals.and_then(|signals| signals.by_bucket.get(&bucket(address)))
        {
            let [.., observed] =
                &mut self.warps[warp].known.transit.get_or_insert_default().observed;
            observed.releases.join(releases);
        }
    }
}
