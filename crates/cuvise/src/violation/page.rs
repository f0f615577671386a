//! The records of some launches of one stream, with what it takes to read them.

use std::ops::Range;
use std::sync::Arc;

use super::{Launched, Recorded, Records, message};
use crate::Error;
use crate::memory::Span;

/// How many views a launch is expected to have.
const USUAL_VIEWS: usize = 6;

pub(super) struct Page {
    records: Records,
    /// How many of them have been given out.
    used: usize,
    /// Oldest first. It is emptied once all have been read.
    posts: Vec<Post>,
    /// How many of those have been read.
    read: usize,
    /// The first `views_used` are the views of the posts that are launches, end to end.
    views: Vec<Span>,
    views_used: usize,
}

struct Post {
    number: u64,
    /// The position of its first record.
    record: usize,
    work: Work,
}

enum Work {
    Launch(Launched<Range<usize>>),
    /// Each launch has a record. They all may reach the further views too.
    Replay {
        launches: Recorded,
        further: Vec<Span>,
    },
}

impl Page {
    pub fn new(records: Records) -> Self {
        let posts = Vec::with_capacity(records.len());
        let views = vec![Span::default(); USUAL_VIEWS * records.len()];
        Self { records, used: 0, posts, read: 0, views, views_used: 0 }
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    #[inline(always)]
    pub fn has_room(&self, records: usize) -> bool {
        self.used + records <= self.records.len()
    }

    /// The latest operation whose records have not been read.
    pub fn last_unread(&self) -> Option<u64> {
        self.posts.last().map(|post| post.number)
    }

    /// Gives the address of the launch's record. There must be room. `launched` is told where its views are.
    #[inline(always)]
    pub fn post_launch(
        &mut self,
        number: u64,
        views: &[Span],
        launched: impl FnOnce(Range<usize>) -> Launched<Range<usize>>,
    ) -> u64 {
        let kept = self.views_used..self.views_used + views.len();
        if kept.end > self.views.len() {
            self.views.resize(kept.end, Span::default());
        }
        self.views[kept.clone()].copy_from_slice(views);
        self.views_used = kept.end;
        self.post(
            number,
            1,
            #[inline(always)]
            || Work::Launch(launched(kept)),
        )
    }

    /// Gives the address of the first launch's record. There must be room for all.
    pub fn post_replay(&mut self, number: u64, launches: &Recorded, further: &[Span]) -> u64 {
        let work = || Work::Replay { launches: Arc::clone(launches), further: further.to_vec() };
        self.post(number, launches.len(), work)
    }

    #[inline(always)]
    fn post(&mut self, number: u64, records: usize, work: impl FnOnce() -> Work) -> u64 {
        let record = self.used;
        self.used += records;
        // This writes it in place. With `push`, a launch takes a tenth more instructions.
        self.posts.reserve(1);
        self.posts.spare_capacity_mut()[0].write(Post { number, record, work: work() });
        // SAFETY: that element was just written.
        unsafe { self.posts.set_len(self.posts.len() + 1) };
        self.records.address_of(record)
    }

    /// Reads the records of the operations up to `finished`, and tells of each that has failed.
    pub fn read(&mut self, finished: u64, mut failed: impl FnMut(u64, Error)) {
        let unread = &self.posts[self.read..];
        let posts = &unread[..unread.partition_point(|post| post.number <= finished)];
        self.read += posts.len();
        let end = self.posts.get(self.read).map_or(self.used, |next| next.record);
        if posts.first().is_some_and(|first| self.records.has_any(first.record..end)) {
            posts.iter().for_each(|post| self.describe(post, |error| failed(post.number, error)));
        }
        if self.read == self.posts.len() {
            self.posts.clear();
            self.read = 0;
            self.used = 0;
            self.views_used = 0;
        }
    }

    /// Takes out the records of one operation, and tells of each that is filled.
    fn describe(&self, post: &Post, mut failed: impl FnMut(Error)) {
        match &post.work {
            Work::Launch(launched) => {
                let Some(record) = self.records.take(post.record) else { return };
                let views = &self.views[launched.views.clone()];
                failed(message::describe(&record, &launched.clone().with_views(views)));
            }
            Work::Replay { launches, further } => {
                for (launched, index) in launches.iter().zip(post.record..) {
                    let Some(record) = self.records.take(index) else { continue };
                    let views = [&launched.views[..], further].concat();
                    failed(message::describe(&record, &launched.clone().with_views(&views[..])));
                }
            }
        }
    }
}
