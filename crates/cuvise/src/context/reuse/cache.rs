//! A stream's recently dropped small blocks. Reuse on that stream is in stream order already, so
//! it needs no driver call.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{report_cached, report_reused};
use crate::driver::handle::RawContext;
use crate::order::{Retained, Timeline};

const MAX_BLOCK_BYTES: usize = 1 << 20;
const MAX_BLOCKS: usize = 256;
const MAX_BYTES: usize = 32 << 20;

/// Its lock is its own, so that dropping a buffer never waits for a stream whose queue is full.
pub(crate) struct BlockCache {
    pub timeline: Arc<Timeline>,
    context: Arc<RawContext>,
    stock: Mutex<Stock>,
}

struct Stock {
    /// Oldest first.
    blocks: VecDeque<Block>,
    bytes: usize,
    is_open: bool,
}

struct Block {
    address: u64,
    bytes: usize,
    memory: Retained,
}

impl BlockCache {
    #[inline(always)]
    pub fn take(&self, bytes: usize) -> Option<Retained> {
        let mut stock = self.stock.lock();
        let blocks = &mut stock.blocks;
        let block = match blocks.pop_back_if(|block| block.bytes == bytes) {
            Some(newest) => newest,
            None => blocks.remove(blocks.iter().rposition(|block| block.bytes == bytes)?)?,
        };
        stock.bytes -= bytes;
        report_reused(&self.context, block.address);
        Some(block.memory)
    }

    /// Keeps `memory`, or drops it if it is too large.
    #[inline(always)]
    pub fn put(&self, memory: Retained, address: u64, bytes: usize) {
        let mut stock = self.stock.lock();
        if bytes > MAX_BLOCK_BYTES || !stock.is_open {
            return drop(stock);
        }
        report_cached(&self.context, address);
        stock.bytes += bytes;
        stock.blocks.push_back(Block { address, bytes, memory });
        let is_over = stock.blocks.len() > MAX_BLOCKS || stock.bytes > MAX_BYTES;
        drop(stock);
        if is_over {
            self.evict(MAX_BLOCKS, MAX_BYTES);
        }
    }

    /// Drops the oldest blocks, with no lock held, until the rest are within both bounds.
    #[cold]
    fn evict(&self, max_blocks: usize, max_bytes: usize) {
        let mut evicted = Vec::new();
        let mut stock = self.stock.lock();
        while (stock.blocks.len() > max_blocks || stock.bytes > max_bytes)
            && let Some(block) = stock.blocks.pop_front()
        {
            stock.bytes -= block.bytes;
            evicted.push(block);
        }
    }
}

/// The caches of a context's streams, by the ids of their timelines.
#[derive(Default)]
pub(crate) struct Caches(Mutex<HashMap<u64, Arc<BlockCache>>>);

impl Caches {
    /// A cache for the stream of `timeline`. Unless it `is_on`, it takes no block.
    pub fn open(
        &self,
        context: &Arc<RawContext>,
        timeline: &Arc<Timeline>,
        is_on: bool,
    ) -> Arc<BlockCache> {
        let cache = Arc::new(BlockCache {
            timeline: Arc::clone(timeline),
            context: Arc::clone(context),
            stock: Mutex::new(Stock { blocks: VecDeque::new(), bytes: 0, is_open: is_on }),
        });
        self.0.lock().insert(timeline.id(), Arc::clone(&cache));
        cache
    }

    /// Drops all its blocks, and has it take no more.
    pub fn close(&self, cache: &BlockCache) {
        cache.stock.lock().is_open = false;
        cache.evict(0, 0);
        self.0.lock().remove(&cache.timeline.id());
    }

    pub fn bytes(&self) -> usize {
        self.0.lock().values().map(|cache| cache.stock.lock().bytes).sum()
    }

    pub fn empty(&self) {
        let caches: Vec<_> = self.0.lock().values().cloned().collect();
        caches.iter().for_each(|cache| cache.evict(0, 0));
    }
}
