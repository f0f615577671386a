//! A timeline's mailbox, and its links to the mailboxes of the timelines that it follows.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use crate::violation::Mailbox;

const MAX_LINKS: usize = 256;

#[derive(Default)]
pub(super) struct News {
    /// Whether the timeline has run a checked kernel, or followed one.
    pub is_possible: AtomicBool,
    pub mailbox: Arc<Mailbox>,
    /// Whether it has run one itself.
    pub has_own: AtomicBool,
    /// Oldest first.
    pub links: Mutex<VecDeque<Link>>,
    /// Held while a wait collects, so that two threads do not each get a part.
    pub collecting: Mutex<()>,
}

/// Our operations from `since` on come after the launches of `mailbox` up to `number`.
#[derive(Clone)]
pub(super) struct Link {
    pub since: u64,
    pub mailbox: Arc<Mailbox>,
    pub number: u64,
}

impl Link {
    pub fn is_to(&self, mailbox: &Arc<Mailbox>) -> bool {
        Arc::ptr_eq(&self.mailbox, mailbox)
    }
}

/// If there are too many links, the older half keeps only the latest to each mailbox. A wait for a
/// point that far back may then leave a violation to a later wait.
pub(super) fn thin_out(links: &mut VecDeque<Link>) {
    if links.len() <= MAX_LINKS {
        return;
    }
    let mut newer = links.split_off(links.len() / 2);
    let mut older = Vec::<Link>::new();
    for link in links.drain(..).rev() {
        let is_superseded = older.iter().any(|later| later.is_to(&link.mailbox));
        if !is_superseded && !link.mailbox.is_spent() {
            older.push(link);
        }
    }
    links.extend(older.into_iter().rev());
    links.append(&mut newer);
}
