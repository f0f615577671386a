//! Which ranges of a block are free.

use std::ops::Range;

/// In order, and no two of them touching.
#[derive(Default)]
pub(crate) struct FreeRanges(Vec<Range<usize>>);

impl FreeRanges {
    pub fn new(all: Range<usize>) -> Self {
        Self(vec![all])
    }

    /// The length of each.
    pub fn lengths(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(Range::len)
    }

    /// Takes the first that fits, which keeps a light load in few cache lines.
    pub fn take(&mut self, bytes: usize) -> Option<usize> {
        let index = self.0.iter().position(|range| range.len() >= bytes)?;
        let start = self.0[index].start;
        self.0[index].start += bytes;
        if self.0[index].is_empty() {
            self.0.remove(index);
        }
        Some(start)
    }

    pub fn give_back(&mut self, mut range: Range<usize>) {
        let index = self.0.partition_point(|free| free.start < range.start);
        if self.0.get(index).is_some_and(|next| next.start == range.end) {
            range.end = self.0.remove(index).end;
        }
        match self.0[..index].last_mut() {
            Some(previous) if previous.end == range.start => previous.end = range.end,
            _ => self.0.insert(index, range),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::FreeRanges;

    #[test]
    fn ranges_given_back_in_any_order_join_again() {
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let mut free = FreeRanges::new(10..40);
            let starts = [(); 3].map(|()| free.take(10).unwrap());
            assert_eq!((starts, free.take(1)), ([10, 20, 30], None));
            for index in order {
                assert_eq!(free.take(30), None);
                free.give_back(starts[index]..starts[index] + 10);
            }
            assert_eq!(free.take(30), Some(10));
        }
    }
}
