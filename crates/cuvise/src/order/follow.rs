//! Which waits are told of a checked launch that failed.
//!
//! Each timeline has a mailbox, whose reports carry the numbers of its operations. A timeline that
//! is ordered after another notes how far it follows that one's mailbox, and those that it follows
//! in turn. A wait then collects from all that its operation follows. A stream that has neither run
//! a checked kernel nor followed one pays one load for this.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use smallvec::SmallVec;

use super::backend::Timeline;
use super::news::{Link, thin_out};
use super::timelines::Timelines;
use crate::handle::RawContext;
use crate::ptx::internal::check::Record;
use crate::staging::{Area, Staging};
use crate::violation::{Mailbox, Records, Room, Violation};
use crate::{Result, process};

impl Timeline {
    /// Where its checked launches are posted.
    #[inline(always)]
    pub fn mailbox(&self) -> &Mailbox {
        &self.backend.news.mailbox
    }

    /// Gives the mailbox room for so many records, though another thread may take that first. Pinning can
    /// wait for every stream, so it would sooner wait for this one.
    #[cold]
    pub fn extend_mailbox(
        &self,
        context: &Arc<RawContext>,
        staging: &Arc<Staging>,
        all: &Timelines,
        records: usize,
    ) -> Result<()> {
        let news = &self.backend.news;
        if news.has_own.load(Acquire) {
            self.add_checkpoint()?;
        }
        loop {
            let Room { is_enough, next_page, oldest } = news.mailbox.room(records, self.done());
            let lease = next_page
                .and_then(|len| self.try_lease(staging, all, Area::Small, len * Record::BYTES));
            match (lease, oldest) {
                (None, _) if is_enough => return Ok(()),
                (None, Some(oldest)) => self.wait_for_release(oldest)?,
                (lease, _) => {
                    let page = Records::new(context, lease, next_page.unwrap_or(records))?;
                    news.is_possible.store(true, Release);
                    news.has_own.store(true, Release);
                    news.mailbox.add_page(page);
                    return Ok(());
                }
            }
        }
    }

    /// Notes that our operations from `since` on come after `operation` of `other`.
    #[inline]
    pub fn follow(&self, since: u64, other: &Self, operation: u64) {
        if other.may_have_news() {
            self.add_links(since, other.followed_by(operation));
        }
    }

    /// Fails, once, for the violations that `operation` comes after. It must have finished.
    #[inline]
    pub fn collect_violations(&self, operation: u64) -> Result<()> {
        if !self.may_have_news() {
            return Ok(());
        }
        let collecting = self.backend.news.collecting.lock();
        let violations = self.violations(operation, Mailbox::collect);
        drop(collecting);
        Violation::first_of(&violations)
    }

    /// Like [`collect_violations`](Self::collect_violations), and leaves them for a wait.
    pub fn peek_at_violations(&self, operation: u64) -> Result<()> {
        Violation::first_of(self.violations(operation, Mailbox::peek).get(..1).unwrap_or_default())
    }

    /// Whether `operation`, which has finished, comes after a violation that is uncollected.
    #[inline]
    pub(super) fn has_violation(&self, operation: u64) -> bool {
        self.may_have_news()
            && self.followed_by(operation).iter().any(|it| it.mailbox.has(it.number))
    }

    #[inline]
    fn may_have_news(&self) -> bool {
        self.backend.news.is_possible.load(Acquire) && !process::is_forked()
    }

    pub(super) fn violations(
        &self,
        operation: u64,
        take: fn(&Mailbox, u64) -> Vec<Violation>,
    ) -> Vec<Violation> {
        self.followed_by(operation)
            .iter()
            .flat_map(|link| take(&link.mailbox, link.number))
            .collect()
    }

    /// The mailboxes that may have a violation for `operation`, each with the last launch that counts.
    /// Our own comes last.
    fn followed_by(&self, operation: u64) -> SmallVec<[Link; 4]> {
        let news = &self.backend.news;
        let mut links = news.links.lock();
        let is_spent = |link: &mut Link| self.is_done(link.since) && !link.mailbox.has(link.number);
        while links.pop_front_if(is_spent).is_some() {}
        let mut furthest = SmallVec::<[Link; 4]>::new();
        for link in links.iter().filter(|link| link.since <= operation) {
            match furthest.iter_mut().find(|known| known.is_to(&link.mailbox)) {
                Some(known) => known.number = known.number.max(link.number),
                None => furthest.push(link.clone()),
            }
        }
        if news.has_own.load(Acquire) && (!self.is_done(operation) || news.mailbox.has(operation)) {
            furthest.push(Link {
                since: operation,
                mailbox: Arc::clone(&news.mailbox),
                number: operation,
            });
        }
        furthest
    }

    fn add_links(&self, since: u64, followed: impl IntoIterator<Item = Link>) {
        let news = &self.backend.news;
        let mut links = news.links.lock();
        for link in followed.into_iter().filter(|link| !link.is_to(&news.mailbox)) {
            let latest = links.iter().rfind(|known| known.is_to(&link.mailbox));
            if latest.is_none_or(|latest| latest.number < link.number) {
                links.push_back(Link { since, ..link });
                news.is_possible.store(true, Release);
            }
        }
        thin_out(&mut links);
    }
}
