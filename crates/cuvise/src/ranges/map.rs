//! A value for each of some bytes.

use std::collections::BTreeMap;
use std::ops::Range;

/// By their starts. No two ranges overlap, and two that touch have different values.
#[derive(Clone)]
pub(crate) struct RangeMap<V>(BTreeMap<u64, Stretch<V>>);

#[derive(Clone)]
struct Stretch<V> {
    end: u64,
    value: V,
}

/// The bytes that lie in both, which may be none.
pub(crate) fn overlap(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}

impl<V> Default for RangeMap<V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<V: Clone + PartialEq> RangeMap<V> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The parts of `range` that have a value, in order.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, &V)> {
        let before = self.0.range(..range.start).next_back();
        let inside = self.0.range(range.start..range.end.max(range.start));
        let all = before.into_iter().chain(inside);
        all.map(move |(&start, it)| (overlap(&(start..it.end), &range), &it.value))
            .filter(|(part, _)| !part.is_empty())
    }

    pub fn remove(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.split_at(range.start);
            self.split_at(range.end);
            self.0.extract_if(range, |_, _| true).for_each(drop);
        }
    }

    pub fn insert(&mut self, range: Range<u64>, value: V) {
        if range.is_empty() {
            return;
        }
        self.remove(range.clone());
        let mut end = range.end;
        if let Some(next) = self.0.get(&end).filter(|next| next.value == value) {
            end = next.end;
            self.0.remove(&range.end);
        }
        match self.0.range_mut(..range.start).next_back() {
            Some((_, before)) if before.end == range.start && before.value == value => {
                before.end = end;
            }
            _ => _ = self.0.insert(range.start, Stretch { end, value }),
        }
    }

    fn split_at(&mut self, at: u64) {
        if let Some((_, around)) = self.0.range_mut(..at).next_back()
            && around.end > at
        {
            let tail = around.clone();
            around.end = at;
            self.0.insert(at, tail);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::RangeMap;

    #[test]
    fn any_three_changes_give_what_they_give_an_array() {
        let ranges = (0..5).flat_map(|start| (start..5).map(move |end| start..end));
        let changes: Vec<_> = ranges
            .flat_map(|it| [None, Some(1), Some(2)].map(|value| (it.clone(), value)))
            .collect();
        let count = changes.len();
        for choice in 0..count.pow(3) {
            let mut map = RangeMap::default();
            let mut array = [None; 4];
            for (range, value) in [1, count, count * count].map(|it| &changes[choice / it % count])
            {
                array[range.start as usize..range.end as usize].fill(*value);
                match value {
                    Some(value) => map.insert(range.clone(), *value),
                    None => map.remove(range.clone()),
                }
            }
            let at = |byte| map.within(byte..byte + 1).next().map(|(_, value)| *value);
            assert_eq!([0, 1, 2, 3].map(at), array);
            let stretches = array.chunk_by(|a, b| a == b).filter(|it| it[0].is_some());
            assert_eq!(map.within(0..4).count(), stretches.count());
        }
    }
}
