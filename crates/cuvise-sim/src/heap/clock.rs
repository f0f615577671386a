//! Vector clocks over streams.
//!
//! Every queued operation keeps one, and most differ from another in one entry. They are therefore
//! binary tries that share their nodes, so a chain of streams takes little more than linear memory.

use std::sync::Arc;

/// An operation: its queue, and its number there.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Point {
    pub queue: u64,
    pub number: u64,
}

/// The latest operation of each queue that something is ordered after.
#[derive(Clone, Default)]
pub(crate) struct Clock(Option<Arc<Tree>>);

enum Tree {
    Leaf(Point),
    /// Its queues all agree with `queue` above `bit`, which tells its halves apart.
    Fork {
        queue: u64,
        bit: u64,
        halves: [Arc<Tree>; 2],
    },
}

impl Tree {
    /// Some queue below it, and the highest bit in which those differ, or 0.
    fn reach(&self) -> (u64, u64) {
        match *self {
            Self::Leaf(point) => (point.queue, 0),
            Self::Fork { queue, bit, .. } => (queue, bit),
        }
    }
}

/// The later of each entry. Where that is all of one side, it is that side's node itself.
fn merged(a: &Arc<Tree>, b: &Arc<Tree>) -> Arc<Tree> {
    let [wide, narrow] = if a.reach().1 >= b.reach().1 { [a, b] } else { [b, a] };
    let (queue, bit) = wide.reach();
    let (other, other_bit) = narrow.reach();
    let parting = (queue ^ other).checked_ilog2().map_or(0, |position| 1 << position);
    let side = |bit: u64| usize::from(other & bit != 0);
    let halves = match (&**wide, &**narrow) {
        _ if Arc::ptr_eq(a, b) => return Arc::clone(a),
        _ if parting > bit => {
            let mut halves = [wide, wide].map(Arc::clone);
            halves[side(parting)] = Arc::clone(narrow);
            return Arc::new(Tree::Fork { queue, bit: parting, halves });
        }
        (Tree::Leaf(ours), Tree::Leaf(theirs)) => {
            return Arc::clone(if ours.number >= theirs.number { wide } else { narrow });
        }
        (Tree::Fork { halves: ours, .. }, Tree::Fork { halves: theirs, .. })
            if bit == other_bit =>
        {
            [0, 1].map(|half| merged(&ours[half], &theirs[half]))
        }
        (Tree::Fork { halves, .. }, _) => {
            let mut halves = halves.clone();
            halves[side(bit)] = merged(&halves[side(bit)], narrow);
            halves
        }
        (Tree::Leaf(_), Tree::Fork { .. }) => unreachable!("a fork is wider than a leaf"),
    };
    let has_them = |node: &&Arc<Tree>| match &***node {
        Tree::Fork { halves: own, .. } => own.iter().zip(&halves).all(|(a, b)| Arc::ptr_eq(a, b)),
        Tree::Leaf(_) => false,
    };
    let same = [wide, narrow].into_iter().find(has_them).cloned();
    same.unwrap_or_else(|| Arc::new(Tree::Fork { queue, bit, halves }))
}

impl Clock {
    pub fn include(&mut self, point: Point) {
        self.join(&Self(Some(Arc::new(Tree::Leaf(point)))));
    }

    pub fn join(&mut self, other: &Self) {
        self.0 = match (&self.0, &other.0) {
            (Some(ours), Some(theirs)) => Some(merged(ours, theirs)),
            (ours, theirs) => ours.as_ref().or(theirs.as_ref()).cloned(),
        };
    }

    /// The number of the latest operation of a queue, or 0.
    pub fn latest(&self, queue: u64) -> u64 {
        let mut node = self.0.as_deref();
        loop {
            match node {
                Some(Tree::Fork { bit, halves, .. }) => {
                    node = Some(&halves[usize::from(queue & bit != 0)])
                }
                Some(Tree::Leaf(point)) if point.queue == queue => return point.number,
                _ => return 0,
            }
        }
    }

    pub fn covers(&self, point: Point) -> bool {
        self.latest(point.queue) >= point.number
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_agrees_with_a_plain_array() {
        let mut random = fastrand::Rng::with_seed(1);
        let queues: [u64; 40] =
            std::array::from_fn(|index| (index as u64) << random.u8(..50) << 6 | index as u64);
        let mut clocks = vec![(Clock::default(), [0; 40]); 8];
        for _ in 0..2000 {
            let (other, other_model) = clocks[random.usize(..8)].clone();
            let (clock, model) = &mut clocks[random.usize(..8)];
            let index = random.usize(..40);
            let number = random.u64(..1000);
            clock.include(Point { queue: queues[index], number });
            model[index] = number.max(model[index]);
            if random.u8(..4) == 0 {
                clock.join(&other);
                *model = std::array::from_fn(|index| model[index].max(other_model[index]));
            }
            assert_eq!(queues.map(|queue| clock.latest(queue)), *model);
        }
    }
}
