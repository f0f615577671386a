//! The [table](crate::ptx::internal::check::Table) in which a checked kernel looks up untraced addresses.

use smallvec::{SmallVec, smallvec};

use crate::memory::Span;

/// Each has a view's address and its extent.
pub(crate) type Entries = SmallVec<[[u64; 2]; 32]>;

type Spans = SmallVec<[Span; 32]>;

/// The table of a launch's views. A report can say which of them an entry is.
pub(crate) fn table_of(arguments: &[Span], declared: &[Span]) -> Entries {
    let numbered =
        |(index, span): (usize, &Span)| Span { extent: span.extent.with_index(index), ..*span };
    entries(arguments.iter().chain(declared).enumerate().map(numbered))
}

/// A table that the kernels of a graph share, so that its entries are no argument's.
pub(crate) fn shared_table_of(views: &[Span]) -> Entries {
    entries(views.iter().copied())
}

/// Entries must not overlap. Where a shared view and a mutable one do, the bytes are mutable.
fn entries(views: impl Iterator<Item = Span>) -> Entries {
    let views = views.filter(|span| span.extent.bytes() > 0);
    let (mutable, shared): (Spans, Spans) = views.partition(|span| span.extent.is_mutable());
    let mutable = joined(mutable);
    let mut all = mutable.clone();
    for span in joined(shared) {
        all.extend(outside(span, &mutable));
    }
    all.sort_unstable_by_key(|span| span.address);
    let mut table = smallvec![[0, 0]];
    table.extend(all.iter().map(|span| [span.address, span.extent.0]));
    table
}

/// Sorts them, and makes one of those that overlap.
fn joined(mut spans: Spans) -> Spans {
    spans.sort_unstable_by_key(|span| span.address);
    spans.dedup_by(|next, kept| {
        let overlaps = kept.overlaps(*next);
        if overlaps {
            kept.extent = kept.extent.with_bytes(kept.end().max(next.end()) - kept.address);
        }
        overlaps
    });
    spans
}

/// The stretches of `span` that lie in none of `holes`, which are sorted and apart.
fn outside(span: Span, holes: &[Span]) -> SmallVec<[Span; 2]> {
    let stretch = |start, end| Span { address: start, extent: span.extent.with_bytes(end - start) };
    let mut stretches = SmallVec::new();
    let mut start = span.address;
    let first = holes.partition_point(|hole| hole.end() <= span.address);
    for hole in holes[first..].iter().take_while(|hole| hole.address < span.end()) {
        if start < hole.address {
            stretches.push(stretch(start, hole.address));
        }
        start = hole.end();
    }
    if start < span.end() {
        stretches.push(stretch(start, span.end()));
    }
    stretches
}

#[cfg(test)]
mod tests {
    use super::{Span, table_of};
    use crate::ptx::internal::check::Extent;

    /// `None` where nothing may be read, else whether it may be written.
    fn right_at(address: u64, spans: impl Iterator<Item = Span>) -> Option<bool> {
        let around = spans.filter(|span| (span.address..span.end()).contains(&address));
        around.map(|span| span.extent.is_mutable()).max()
    }

    #[test]
    fn each_byte_has_the_greatest_right_of_its_views_in_entries_that_do_not_overlap() {
        let mut choices = Vec::new();
        for address in 1..5 {
            for bytes in 0..5 {
                let view = |is_mutable| Span { address, extent: Extent::new(bytes, 1, is_mutable) };
                choices.extend([view(false), view(true)]);
            }
        }
        let count = choices.len();
        for choice in 0..count.pow(3) {
            let views = [1, count, count * count].map(|place| choices[choice / place % count]);
            let entry = |&[address, extent]: &[u64; 2]| Span { address, extent: Extent(extent) };
            let entries: Vec<_> = table_of(&views, &[]).iter().map(entry).collect();
            assert!(entries.windows(2).all(|pair| pair[0].end() <= pair[1].address));
            for address in 0..10 {
                let expected = right_at(address, views.into_iter());
                assert_eq!(right_at(address, entries.iter().copied()), expected);
            }
        }
    }
}
