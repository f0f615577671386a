//! A stream's recently dropped small blocks. Reuse on that stream is in stream order already, so
//! it needs no driver call.

use std::collections::VecDeque;
use std::sync::Arc;

use super::allocation::Allocation;

const MAX_BLOCK_BYTES: usize = 1 << 20;
const MAX_BLOCKS: usize = 256;
const MAX_BYTES: usize = 32 << 20;

/// Sizes must match exactly. Rounding them up would hide overruns from checking tools.
#[derive(Default)]
pub(crate) struct BlockCache {
    /// With their sizes, oldest first.
    blocks: VecDeque<(usize, Arc<Allocation>)>,
    bytes: usize,
    is_open: bool,
}

impl BlockCache {
    pub fn set_open(&mut self, is_open: bool) {
        self.is_open = is_open;
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn take(&mut self, bytes: usize) -> Option<Arc<Allocation>> {
        let index = self.blocks.iter().rposition(|block| block.0 == bytes)?;
        self.bytes -= bytes;
        let block = if index + 1 == self.blocks.len() {
            self.blocks.pop_back()
        } else {
            self.blocks.remove(index)
        };
        block.map(|block| block.1)
    }

    /// Returns what was refused or evicted. Drop that after unlocking the stream.
    #[inline]
    pub fn put(&mut self, block: Arc<Allocation>) -> Option<Vec<Arc<Allocation>>> {
        if !self.is_open || block.bytes > MAX_BLOCK_BYTES {
            return Some(vec![block]);
        }
        self.bytes += block.bytes;
        self.blocks.push_back((block.bytes, block));
        (self.blocks.len() > MAX_BLOCKS || self.bytes > MAX_BYTES)
            .then(|| self.evict(MAX_BLOCKS, MAX_BYTES))
    }

    /// Takes out the oldest blocks until the rest are within both bounds.
    #[cold]
    pub fn evict(&mut self, max_blocks: usize, max_bytes: usize) -> Vec<Arc<Allocation>> {
        let mut evicted = Vec::new();
        while (self.blocks.len() > max_blocks || self.bytes > max_bytes)
            && let Some((bytes, block)) = self.blocks.pop_front()
        {
            self.bytes -= bytes;
            evicted.push(block);
        }
        evicted
    }
}
