//! The writes of a team that runs ahead of its turn, which are kept aside until that comes.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::global::Loan;
use super::parcel::Parcel;
use crate::check::{Mask, PAGE, PageId, pages};

struct WrittenPage {
    bytes: [u8; PAGE],
    written: Mask,
}

#[derive(Default)]
pub(crate) struct Overlay(FxHashMap<PageId, Box<WrittenPage>>);

impl Overlay {
    pub fn pages(&self) -> usize {
        self.0.len()
    }

    pub(super) fn write(&mut self, loan: usize, offset: usize, mut bytes: &[u8]) {
        for (id, range) in pages(loan as u32, offset..offset + bytes.len()) {
            let blank = || Box::new(WrittenPage { bytes: [0; PAGE], written: Mask::default() });
            let page = self.0.entry(id).or_insert_with(blank);
            let (here, rest) = bytes.split_at(range.len());
            page.bytes[range.clone()].copy_from_slice(here);
            page.written.set(range);
            bytes = rest;
        }
    }

    /// Puts what has been written from `offset` on into the bytes `to` of a parcel.
    pub(super) fn patch(&self, loan: usize, offset: usize, parcel: &mut Parcel, to: Range<usize>) {
        for (id, range) in pages(loan as u32, offset..offset + to.len()) {
            let Some(page) = self.0.get(&id).filter(|page| page.written.has_any(range.clone()))
            else {
                continue;
            };
            for written in page.written.ranges_in(range) {
                let start = to.start + id.start() + written.start - offset;
                parcel.put(start..start + written.len(), &page.bytes[written], None);
            }
        }
    }

    pub fn write_back(self, loans: &mut [Loan]) {
        for (id, page) in self.0 {
            let contents = &mut loans[id.owner as usize].contents;
            for range in page.written.ranges_in(0..PAGE) {
                contents.write(id.start() + range.start, &page.bytes[range], None);
            }
        }
    }
}
