//! The records of some launches of one stream, with what it takes to read them.

use std::collections::VecDeque;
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
    /// The operations whose records have not been read, oldest first.
    posts: VecDeque<Post>,
    /// The views of those that are launches, end to end.
    views: Vec<Span>,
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
        let posts = VecDeque::with_capacity(records.len());
        let views = Vec::with_capacity(USUAL_VIEWS * records.len());
        Self { records, used: 0, posts, views }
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
        self.posts.back().map(|post| post.number)
    }

    /// Gives the address of the launch's record. There must be room.
    #[inline(always)]
    pub fn post_launch(&mut self, number: u64, launched: Launched<&[Span]>) -> u64 {
        let start = self.views.len();
        self.views.extend_from_slice(launched.views);
        self.post(number, 1, Work::Launch(launched.with_views(start..self.views.len())))
    }

    /// Gives the address of the first launch's record. There must be room for all.
    pub fn post_replay(&mut self, number: u64, launches: &Recorded, further: &[Span]) -> u64 {
        let work = Work::Replay { launches: Arc::clone(launches), further: further.to_vec() };
        self.post(number, launches.len(), work)
    }

    #[inline(always)]
    fn post(&mut self, number: u64, records: usize, work: Work) -> u64 {
        let record = self.used;
        self.used += records;
        self.posts.push_back(Post { number, record, work });
        self.records.address_of(record)
    }

    /// Reads the records of the operations up to `finished`, and tells of each that has failed.
    pub fn read(&mut self, finished: u64, mut failed: impl FnMut(u64, Error)) {
        while let Some(Post { number, record, work }) =
            self.posts.pop_front_if(|it| it.number <= finished)
        {
            match work {
                Work::Launch(launched) => {
                    let Some(record) = self.records.take(record) else { continue };
                    let views = &self.views[launched.views.clone()];
                    failed(number, message::describe(&record, &launched.with_views(views)));
                }
                Work::Replay { launches, further } => {
                    for (launched, index) in launches.iter().zip(record..) {
                        let Some(record) = self.records.take(index) else { continue };
                        let views = [&launched.views[..], &further].concat();
                        let launched = launched.clone().with_views(&views[..]);
                        failed(number, message::describe(&record, &launched));
                    }
                }
            }
        }
        if self.posts.is_empty() {
            self.used = 0;
            self.views.clear();
        }
    }
}
