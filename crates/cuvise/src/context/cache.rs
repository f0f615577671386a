//! A stream's recently dropped small blocks. Reuse on that stream is in stream order already, so
//! it needs no driver call.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use crate::order::Timeline;

const MAX_BLOCK_BYTES: usize = 1 << 20;
const MAX_BLOCKS: usize = 256;
const MAX_BYTES: usize = 32 << 20;

/// A bit that is set in the size of a watched block. The fast path of `take` then never matches it, so
/// only the slow path need look for a watcher.
const WATCHED: usize = 1 << (usize::BITS - 1);

/// Is told of a block as it goes in, with `true`, and as it comes out to be used again.
pub(crate) type Watcher<T> = fn(&T, bool);

/// Sizes must match exactly. Rounding them up would hide overruns from checking tools.
///
/// Its lock is its own, so that dropping a buffer never waits for a stream whose queue is full.
pub(crate) struct BlockCache<T> {
    pub timeline: Arc<Timeline>,
    shelf: Mutex<Shelf<T>>,
}

struct Shelf<T> {
    /// Oldest first.
    blocks: VecDeque<Block<T>>,
    bytes: usize,
    /// The largest block that it takes at once, which is 0 if it is off, watched or closed.
    max_block_bytes: usize,
    watcher: Option<Watcher<T>>,
}

struct Block<T> {
    bytes: usize,
    memory: T,
}

impl<T> BlockCache<T> {
    pub fn new(timeline: Arc<Timeline>, is_on: bool, watcher: Option<Watcher<T>>) -> Arc<Self> {
        let watcher = watcher.filter(|_| is_on);
        let max_block_bytes = if is_on && watcher.is_none() { MAX_BLOCK_BYTES } else { 0 };
        let shelf =
            Mutex::new(Shelf { blocks: VecDeque::new(), bytes: 0, max_block_bytes, watcher });
        Arc::new(Self { timeline, shelf })
    }

    #[inline(always)]
    pub fn take(&self, bytes: usize) -> Option<T> {
        let mut shelf = self.shelf.lock();
        let newest = shelf.blocks.pop_back_if(|block| block.bytes == bytes);
        let block = newest.or_else(|| shelf.take_older(bytes))?;
        shelf.bytes -= bytes;
        Some(block.memory)
    }

    /// Keeps `memory`, or drops it if it is too large.
    #[inline(always)]
    pub fn put(&self, memory: T, bytes: usize) {
        let mut shelf = self.shelf.lock();
        if bytes > shelf.max_block_bytes {
            return Self::put_if_watched(shelf, memory, bytes);
        }
        shelf.bytes += bytes;
        shelf.blocks.push_back(Block { bytes, memory });
        let is_over = shelf.blocks.len() > MAX_BLOCKS || shelf.bytes > MAX_BYTES;
        drop(shelf);
        if is_over {
            Self::evict(&self.shelf, MAX_BLOCKS, MAX_BYTES);
        }
    }

    #[cold]
    fn put_if_watched(mut shelf: MutexGuard<'_, Shelf<T>>, memory: T, bytes: usize) {
        let Some(watcher) = shelf.watcher.filter(|_| bytes <= MAX_BLOCK_BYTES) else {
            return drop(shelf);
        };
        watcher(&memory, true);
        shelf.bytes += bytes;
        shelf.blocks.push_back(Block { bytes: bytes | WATCHED, memory });
        let lock = MutexGuard::mutex(&shelf);
        drop(shelf);
        Self::evict(lock, MAX_BLOCKS, MAX_BYTES);
    }

    /// Drops the oldest blocks until the rest are within both bounds.
    #[cold]
    fn evict(shelf: &Mutex<Shelf<T>>, max_blocks: usize, max_bytes: usize) {
        let mut evicted = Vec::new();
        let mut shelf = shelf.lock();
        while (shelf.blocks.len() > max_blocks || shelf.bytes > max_bytes)
            && let Some(block) = shelf.blocks.pop_front()
        {
            shelf.bytes -= block.bytes & !WATCHED;
            evicted.push(block);
        }
    }

    /// Drops all blocks, and takes no more.
    pub fn close(&self) {
        let mut shelf = self.shelf.lock();
        shelf.max_block_bytes = 0;
        shelf.watcher = None;
        drop(shelf);
        Self::evict(&self.shelf, 0, 0);
    }
}

impl<T> Shelf<T> {
    #[inline(never)]
    fn take_older(&mut self, bytes: usize) -> Option<Block<T>> {
        let index = self.blocks.iter().rposition(|block| block.bytes & !WATCHED == bytes)?;
        let block = self.blocks.remove(index)?;
        self.watcher.inspect(|watcher| watcher(&block.memory, false));
        Some(block)
    }
}

/// What a context needs of a cache, whatever is in it.
pub(crate) trait Cache: Send + Sync {
    fn bytes(&self) -> usize;
    fn empty(&self);
}

impl<T: Send> Cache for BlockCache<T> {
    fn bytes(&self) -> usize {
        self.shelf.lock().bytes
    }

    fn empty(&self) {
        Self::evict(&self.shelf, 0, 0);
    }
}

/// The caches of a context's streams, by the ids of their timelines.
#[derive(Default)]
pub(crate) struct Caches(Mutex<BTreeMap<u64, Arc<dyn Cache>>>);

impl Caches {
    pub fn add<T: Send + 'static>(&self, cache: &Arc<BlockCache<T>>) {
        self.0.lock().insert(cache.timeline.id(), Arc::clone(cache) as _);
    }

    pub fn remove<T>(&self, cache: &BlockCache<T>) {
        self.0.lock().remove(&cache.timeline.id());
    }

    pub fn bytes(&self) -> usize {
        self.0.lock().values().map(|cache| cache.bytes()).sum()
    }

    pub fn empty(&self) {
        let caches: Vec<_> = self.0.lock().values().cloned().collect();
        caches.iter().for_each(|cache| cache.empty());
    }
}
