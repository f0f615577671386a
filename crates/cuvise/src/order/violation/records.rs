//! Records in pinned memory, which kernels write and the host reads.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::step::Reading;
use crate::Result;
use crate::driver::handle::{RawContext, Shared};
use crate::ptx::internal::check::Record;

/// How many records a stream's first page has, and how many its pages grow to.
const FIRST_PAGE: usize = 64;
const FULL_PAGE: usize = 1024;

/// With this many records unread, a stream waits for its oldest.
const MAX_UNREAD: usize = 1 << 16;

/// A page of them. Each is zeros unless its launch has failed.
pub(crate) struct Records {
    start: Shared<*mut u8>,
    len: usize,
    /// How many have been given out, and how many of those have been read.
    used: usize,
    read: usize,
    context: Arc<RawContext>,
    _owner: Box<dyn Any + Send + Sync>,
}

impl Records {
    /// # Safety
    ///
    /// `owner` must keep pinned memory of `context` at `start` for `len` records, which nothing else uses.
    pub unsafe fn new(
        context: &Arc<RawContext>,
        start: *mut u8,
        len: usize,
        owner: impl Any + Send + Sync,
    ) -> Result<Self> {
        let _alive = context.enter()?;
        // SAFETY: the caller's promise, and no reset has freed the memory.
        unsafe { start.write_bytes(0, len * Record::BYTES) };
        let context = Arc::clone(context);
        Ok(Self { start: Shared(start), len, used: 0, read: 0, context, _owner: Box::new(owner) })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    fn is_read(&self) -> bool {
        self.read == self.used
    }

    /// # Safety
    ///
    /// The context must not have been reset.
    unsafe fn all(&self) -> &[[AtomicU64; 4]] {
        // SAFETY: the memory is this long and aligned. Kernels may write it, which atomics allow for.
        unsafe { std::slice::from_raw_parts(self.start.get().cast(), self.len) }
    }
}

/// One stream's records. They are read in the order in which they were given out.
#[derive(Default)]
pub(super) struct Pages {
    /// Oldest first.
    older: Vec<Records>,
    newest: Option<Records>,
}

/// What a stream that has run out of records can do.
pub(crate) struct Room {
    /// Whether it has enough by now.
    pub is_enough: bool,
    /// How many records a new page should have. `None` if it needs none, or has too many.
    pub next_page: Option<usize>,
}

impl Pages {
    /// Gives the address of so many records in a row, unless there is no room.
    #[inline(always)]
    pub fn claim(&mut self, count: usize) -> Option<u64> {
        if count == 0 {
            return Some(0);
        }
        let page = self.newest.as_mut().filter(|page| page.used + count <= page.len)?;
        let address = page.start.get().expose_provenance() + page.used * Record::BYTES;
        page.used += count;
        Some(address as u64)
    }

    pub fn room(&self, count: usize) -> Room {
        let Some(newest) = &self.newest else {
            return Room { is_enough: false, next_page: Some(FIRST_PAGE.max(count)) };
        };
        let is_enough = newest.used + count <= newest.len;
        let is_crowded = self.older.iter().map(Records::len).sum::<usize>() >= MAX_UNREAD;
        let wants_page = if is_enough { newest.len < FULL_PAGE } else { !is_crowded };
        Room {
            is_enough,
            next_page: wants_page.then_some(FULL_PAGE.min(4 * newest.len).max(count)),
        }
    }

    /// Gives the pages that this one replaces.
    pub fn add(&mut self, page: Records) -> Vec<Records> {
        self.older.extend(self.newest.replace(page));
        self.take_spent()
    }

    /// Takes out the pages that have been read, but for the newest, which is used again.
    pub fn take_spent(&mut self) -> Vec<Records> {
        if let Some(newest) = self.newest.as_mut().filter(|page| page.is_read()) {
            newest.used = 0;
            newest.read = 0;
        }
        self.older.extract_if(.., |page| page.is_read()).collect()
    }

    pub fn reader(&mut self) -> Reader<'_> {
        Reader { pages: self, position: 0, is_alive: None }
    }
}

/// Hands out the records of launches that have finished.
pub(super) struct Reader<'a> {
    pages: &'a mut Pages,
    /// The older pages before this one have been read.
    position: usize,
    /// Whether the memory is still there, once that has been asked.
    is_alive: Option<bool>,
}

/// The records of one operation. `None` if a reset has freed them.
pub(super) struct Filled<'a>(Option<&'a [[AtomicU64; 4]]>);

impl Reader<'_> {
    pub fn next(&mut self, count: usize) -> Filled<'_> {
        if count == 0 {
            return Filled(Some(&[]));
        }
        let (page, is_alive) = self.page();
        page.read += count;
        // SAFETY: no reset has freed them.
        Filled(is_alive.then(|| &unsafe { page.all() }[page.read - count..page.read]))
    }

    /// Passes over up to `most` records, a page at a time, while all are empty. Gives their number.
    pub fn skip_empty(&mut self, most: usize) -> usize {
        let mut skipped = 0;
        while skipped < most
            && let (page, true) = self.page()
        {
            // SAFETY: no reset has freed them.
            let unread =
                &unsafe { page.all() }[page.read..page.used.min(page.read + most - skipped)];
            if !Filled(Some(unread)).are_empty() {
                break;
            }
            skipped += unread.len();
            page.read += unread.len();
        }
        skipped
    }

    /// The page of the next record, and whether its memory is still there.
    fn page(&mut self) -> (&mut Records, bool) {
        let Pages { older, newest } = &mut *self.pages;
        self.position += older[self.position..].iter().take_while(|page| page.is_read()).count();
        let page = older.get_mut(self.position).or(newest.as_mut()).expect("a launch has a record");
        let is_alive = *self.is_alive.get_or_insert_with(|| page.context.is_surely_alive());
        (page, is_alive)
    }
}

impl Filled<'_> {
    #[inline(always)]
    pub fn are_empty(&self) -> bool {
        self.0.is_some_and(|all| {
            all.iter().fold(0, |any, [first, ..]| any | first.load(Acquire)) == 0
        })
    }

    /// Takes out what one of the launches has left.
    pub fn take(&self, index: usize) -> Reading {
        let words = &self.0.ok_or_else(RawContext::reset_error)?[index];
        let record = Record::from_words(words.each_ref().map(|word| word.load(Acquire)));
        if record.site == 0 {
            return Ok(None);
        }
        words.iter().for_each(|word| word.store(0, Release));
        Ok(Some(record))
    }
}
