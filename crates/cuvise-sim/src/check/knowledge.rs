//! What a warp is ordered after.

use std::ops::RangeInclusive;
use std::rc::Rc;

const MAX_INTERVALS: usize = 16;

/// Some of a launch's releases at the scope of the GPU, which are numbered in the order that they
/// ran. A set that gets too ragged fills its smallest gap.
#[derive(Clone, Default)]
pub(crate) struct Releases(Vec<RangeInclusive<u64>>);

#[derive(Clone, Default)]
pub(super) struct Knowledge {
    /// The latest epoch of each warp of the team. After a barrier, warps share one list.
    epochs: Option<Rc<[u32]>>,
    /// Those of earlier teams.
    pub releases: Releases,
}

impl Releases {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, release: u64) -> bool {
        self.0.iter().any(|interval| interval.contains(&release))
    }

    pub fn insert(&mut self, interval: RangeInclusive<u64>) {
        let intervals = &mut self.0;
        intervals.insert(intervals.partition_point(|it| it.start() < interval.start()), interval);
        intervals.dedup_by(|next, kept| {
            let touches = *next.start() <= kept.end() + 1;
            if touches {
                *kept = *kept.start()..=*kept.end().max(next.end());
            }
            touches
        });
        if intervals.len() > MAX_INTERVALS {
            let gap = |&index: &usize| intervals[index].start() - intervals[index - 1].end();
            let index = (1..intervals.len()).min_by_key(gap).unwrap_or(1);
            let later = intervals.remove(index);
            intervals[index - 1] = *intervals[index - 1].start()..=*later.end();
        }
    }

    #[inline]
    pub fn join(&mut self, other: &Self) {
        other.0.iter().for_each(|interval| self.insert(interval.clone()));
    }
}

impl Knowledge {
    pub fn is_empty(&self) -> bool {
        self.epochs.is_none() && self.releases.is_empty()
    }

    #[inline(always)]
    pub fn epochs(&self) -> &[u32] {
        self.epochs.as_deref().unwrap_or_default()
    }

    /// Adds what one of `warps` warps has done up to `epoch`.
    pub fn include(&mut self, warp: usize, epoch: u32, warps: usize) {
        let epochs = self.epochs.get_or_insert_with(|| std::iter::repeat_n(0, warps).collect());
        if epochs[warp] < epoch {
            Rc::make_mut(epochs)[warp] = epoch;
        }
    }

    pub fn join(&mut self, other: &Self) {
        self.releases.join(&other.releases);
        let Some(theirs) = &other.epochs else { return };
        let covers = |all: &[u32], some: &[u32]| {
            all.iter().zip(some).fold(true, |covers, (all, some)| covers & (all >= some))
        };
        match &mut self.epochs {
            Some(ours) if Rc::ptr_eq(ours, theirs) => {}
            Some(ours) if !covers(theirs, ours) => {
                let pairs = Rc::make_mut(ours).iter_mut().zip(&**theirs);
                pairs.for_each(|(ours, &theirs)| *ours = theirs.max(*ours));
            }
            ours => *ours = Some(Rc::clone(theirs)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ragged_set_stays_small_and_loses_nothing() {
        let mut releases = Releases::default();
        let members: Vec<u64> = (1..100).map(|index| index * index).collect();
        members.iter().rev().for_each(|&member| releases.insert(member..=member));
        assert_eq!(releases.0.len(), MAX_INTERVALS);
        assert!(members.iter().all(|&member| releases.contains(member)));
        assert!(!releases.contains(99 * 99 - 1));
    }
}
