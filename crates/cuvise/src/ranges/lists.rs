//! All that a launch may read and write, for the addresses that come with no view of their own.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::Span;
use crate::ptx::internal::check::Reach;

/// A pointer further than this from all views has nothing to do with them.
const NEAR: u64 = 1 << 32;

/// Sorted. Views that overlap or touch are one stretch.
type Stretches = SmallVec<[Range<u64>; 32]>;

pub(crate) struct Lists {
    readable: Stretches,
    writable: Stretches,
}

/// The lists as a [kernel](crate::ptx::internal::check::Plan) searches them.
pub(crate) struct Table {
    /// How many entries each has.
    pub lengths: [u64; 2],
    /// An address and a length for each.
    pub entries: SmallVec<[[u64; 2]; 64]>,
}

impl Lists {
    pub fn of(views: &[Span]) -> Self {
        let all = || views.iter().filter(|view| view.bytes > 0);
        Self { readable: joined(all()), writable: joined(all().filter(|view| view.is_mutable)) }
    }

    /// What a pointer may be used for, be it a view's or a raw address.
    pub fn reach_through(&self, pointer: Span) -> Reach {
        if pointer.is_view() { pointer.reach() } else { self.reach_of(pointer.address) }
    }

    /// The stretch that `address` lies in, on both sides of it. One that lies in none, as the pointer
    /// of an array that counts from 1 does, takes the nearest.
    fn reach_of(&self, address: u64) -> Reach {
        let offsets = |it: &Range<u64>| {
            it.start.wrapping_sub(address) as i64..it.end.wrapping_sub(address) as i64
        };
        let is_near = |it: &&Range<u64>| address != 0 && distance(address, it) < NEAR;
        let Some(readable) = nearest(&self.readable, address).filter(is_near) else {
            return Reach { address, ..Reach::default() };
        };
        let first = self.writable.partition_point(|it| it.start < readable.start);
        let count = self.writable[first..].partition_point(|it| it.start < readable.end);
        let writable = nearest(&self.writable[first..][..count], address);
        Reach { address, readable: offsets(readable), writable: writable.map_or(0..0, offsets) }
    }

    pub fn table(&self) -> Table {
        let mut entries = smallvec![];
        let lengths = [&self.readable, &self.writable].map(|list| {
            entries.push([0, 0]);
            entries.extend(list.iter().map(|it| [it.start, it.end - it.start]));
            1 + list.len() as u64
        });
        Table { lengths, entries }
    }
}

fn joined<'a>(views: impl Iterator<Item = &'a Span>) -> Stretches {
    let mut all: Stretches = views.map(|view| view.range()).collect();
    all.sort_unstable_by_key(|it| it.start);
    all.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    all
}

fn distance(address: u64, stretch: &Range<u64>) -> u64 {
    address.abs_diff(address.clamp(stretch.start, stretch.end))
}

fn nearest(sorted: &[Range<u64>], address: u64) -> Option<&Range<u64>> {
    let after = sorted.partition_point(|it| it.start <= address);
    sorted.iter().skip(after.saturating_sub(1)).take(2).min_by_key(|it| distance(address, it))
}

#[cfg(test)]
mod tests {
    use super::{Lists, Span};

    #[test]
    fn each_byte_has_the_greatest_right_of_its_views_and_a_pointer_reaches_no_other() {
        let mut choices = Vec::new();
        for address in 1..5 {
            for bytes in 0..5 {
                let view = |is_mutable| Span { address, bytes, element: 1, is_mutable };
                choices.extend([view(false), view(true)]);
            }
        }
        let count = choices.len();
        for choice in 0..count.pow(3) {
            let views = [1, count, count * count].map(|place| choices[choice / place % count]);
            let lists = Lists::of(&views);
            let table = lists.table();
            let (readable, writable) = table.entries.split_at(table.lengths[0] as usize);
            for address in 0..10 {
                let around = |byte| views.iter().filter(move |it| it.range().contains(&byte));
                let right = |byte| around(byte).map(|it| it.is_mutable).max();
                let has = |list: &[[u64; 2]]| {
                    let [start, bytes] = list[list.partition_point(|it| it[0] <= address) - 1];
                    address - start < bytes
                };
                assert_eq!(has(readable), right(address).is_some());
                assert_eq!(has(writable), right(address) == Some(true));

                let reach = lists.reach_of(address);
                assert_eq!(reach.readable.contains(&0), has(readable));
                assert_eq!(reach.writable.contains(&0), has(writable));
                let byte = |offset| address.strict_add_signed(offset);
                assert!(reach.readable.map(byte).all(|it| right(it).is_some()));
                assert!(reach.writable.map(byte).all(|it| right(it) == Some(true)));
            }
        }
    }
}
