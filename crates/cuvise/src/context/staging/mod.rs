//! The pinned memory that a context's transfers pass through.
//!
//! Pinning can wait for every stream of the GPU, so it happens once, before any transfer. Streams
//! then lease ranges, and their timelines hold each lease until its copy has finished. A request that
//! finds no room never waits for another stream's lease: that would be waiting for its work.
//!
//! | Word | Meaning |
//! |---|---|
//! | [`Staging`] | What a context has: its pinned block, and its streams' stagers |
//! | [`Stager`] | What one stream asks for all of this |
//! | [`Lease`] | The sole use of a range of the block |
//! | ring | The lease that a stream's small uploads are copied to, one after another |
//! | [`Staged`] | A copy to or from a lease, once it has been queued |

mod lease;
mod ring;
mod staged;
mod stager;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use self::lease::PinnedBlock;
pub(crate) use self::lease::{Area, Lease, SMALL};
pub(crate) use self::staged::Staged;
pub(crate) use self::stager::Stager;
use crate::driver::handle::RawContext;
use crate::{Result, Settings};

#[derive(Default)]
pub(crate) struct Staging {
    supply: Mutex<Supply>,
    /// By the ids of their timelines.
    stagers: Mutex<BTreeMap<u64, Arc<Stager>>>,
    /// The id that [`next_few`](Self::next_few) starts at.
    turn: AtomicU64,
}

/// The block that new streams get.
#[derive(Default)]
struct Supply {
    block: Arc<PinnedBlock>,
    /// The bytes that were last asked of the driver, and its answer.
    asked_for: usize,
    was_refused: bool,
}

impl Staging {
    /// The block for a new stream. It is pinned when the first stream is made, as there is then no work
    /// of ours for the driver to wait for, and again only if the settings ask for more.
    pub fn block(
        &self,
        context: &Arc<RawContext>,
        settings: &Settings,
    ) -> Result<Arc<PinnedBlock>> {
        let mut supply = self.supply.lock();
        // After a refusal, we ask again only when no stream is open, as pinning could wait for one.
        let is_refusal_old = supply.was_refused && self.stagers.lock().is_empty();
        let wanted = PinnedBlock::bytes_for(settings);
        if wanted > supply.asked_for || is_refusal_old {
            let block = PinnedBlock::new(context, wanted)?;
            supply.asked_for = wanted;
            supply.was_refused = block.is_none();
            if let Some(block) = block {
                supply.block = Arc::new(block);
            }
        }
        Ok(Arc::clone(&supply.block))
    }

    /// All stagers, unless there are very many. Those then take turns.
    fn next_few(&self) -> Vec<Arc<Stager>> {
        const FEW: usize = 256;
        let all = self.stagers.lock();
        let start = self.turn.load(Relaxed);
        let in_turn = all.range(start..).chain(all.range(..start)).take(FEW);
        let few: Vec<_> = in_turn.map(|(_, stager)| Arc::clone(stager)).collect();
        self.turn.store(few.last().map_or(0, |last| last.timeline.id() + 1), Relaxed);
        few
    }
}
