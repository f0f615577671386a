//! The pages in which the race checks keep their records.

use std::ops::Range;

pub(crate) const PAGE: usize = 1024;

/// A page of an allocation or of a shared variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct PageId {
    pub owner: u32,
    pub number: u32,
}

/// A bit for each byte of a page.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mask([u64; PAGE / 64]);

impl PageId {
    pub fn start(self) -> usize {
        self.number as usize * PAGE
    }
}

/// Each page that some bytes of `owner` lie in, with their range there.
#[inline(always)]
pub(crate) fn pages(
    owner: u32,
    bytes: Range<usize>,
) -> impl Iterator<Item = (PageId, Range<usize>)> {
    (bytes.start / PAGE..bytes.end.div_ceil(PAGE)).map(move |number| {
        let start = number * PAGE;
        let within = bytes.start.saturating_sub(start)..(bytes.end - start).min(PAGE);
        (PageId { owner, number: number as u32 }, within)
    })
}

/// Each word that a range of bits lies in, with its bits there.
#[inline(always)]
fn words(range: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    (range.start / 64..range.end.div_ceil(64)).map(move |word| {
        let below = range.start.saturating_sub(word * 64);
        let above = (word * 64 + 64).saturating_sub(range.end);
        (word, u64::MAX << below & u64::MAX >> above)
    })
}

impl Mask {
    #[inline(always)]
    pub fn set(&mut self, range: Range<usize>) {
        words(range).for_each(|(word, bits)| self.0[word] |= bits);
    }

    #[inline(always)]
    pub fn has_any(&self, range: Range<usize>) -> bool {
        words(range).any(|(word, bits)| self.0[word] & bits != 0)
    }

    pub fn has(&self, byte: usize) -> bool {
        self.0[byte / 64] >> (byte % 64) & 1 == 1
    }

    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own |= other);
    }

    pub fn meets(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).fold(0, |common, (own, other)| common | own & other) != 0
    }

    /// The stretches of set bits within `range`, in order.
    pub fn ranges_in(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        // The first bit from `from` on that differs from those of `skipped`.
        let next = move |from: usize, skipped: u64| {
            let mut word = from / 64;
            let mut bits = (self.0.get(word)? ^ skipped) & u64::MAX << (from % 64);
            while bits == 0 && word * 64 < range.end {
                word += 1;
                bits = self.0.get(word)? ^ skipped;
            }
            Some(word * 64 + bits.trailing_zeros() as usize).filter(|&bit| bit < range.end)
        };
        let mut end = range.start;
        std::iter::from_fn(move || {
            let start = next(end, 0)?;
            end = next(start, u64::MAX).unwrap_or(range.end);
            Some(start..end)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_gives_back_the_ranges_that_were_set() {
        let ranges = [0..1, 60..200, 256..320, 1023..1024];
        let mut mask = Mask::default();
        ranges.iter().for_each(|range| mask.set(range.clone()));
        assert_eq!(Vec::from_iter(mask.ranges_in(0..PAGE)), ranges);
        assert!(mask.has_any(199..256) && !mask.has_any(200..256));
    }

    #[test]
    fn bytes_are_cut_at_the_ends_of_pages() {
        let cut: Vec<_> = pages(7, 1000..2050).map(|(page, range)| (page.number, range)).collect();
        assert_eq!(cut, [(0, 1000..1024), (1, 0..1024), (2, 0..2)]);
    }
}
