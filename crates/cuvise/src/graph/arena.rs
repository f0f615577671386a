//! The memory of the buffers that are made during a recording.
//!
//! A graph's addresses are fixed, so it owns blocks, and each buffer is a piece of one. Its work runs
//! in the order in which it was recorded, so a piece whose buffer has been dropped can go to the next
//! buffer at once. The driver's own graph allocations need CUDA 11.4, and must be freed between
//! replays.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::memory::Region;
use crate::memory::allocation::Allocation;
use crate::ranges::FreeRanges;
use crate::{ErrorKind, Result};

/// That of the driver's own allocations.
const ALIGNMENT: usize = 256;

/// A piece is never cut from a block this many times its size. It may outlive the graph, and keeps
/// its whole block for as long.
const MAX_BLOCK_RATIO: usize = 32;

#[derive(Default)]
pub(super) struct Arena {
    blocks: Vec<Block>,
    /// The pieces that were in use at the last look.
    pieces: Vec<Piece>,
}

struct Block {
    memory: Arc<Allocation>,
    free: FreeRanges,
}

struct Piece {
    memory: Arc<Allocation>,
    block: usize,
    offsets: Range<usize>,
}

impl Block {
    /// The lengths of its free ranges, or none if the block is too large for a piece of `size`.
    fn gaps_for(&self, size: usize) -> impl Iterator<Item = usize> {
        let is_suited = self.memory.bytes / MAX_BLOCK_RATIO < size;
        self.free.lengths().filter(move |_| is_suited)
    }
}

impl Arena {
    /// Memory for a buffer of the recording `id`. `new_block` allocates what the arena lacks.
    pub fn allocate(
        &mut self,
        id: u64,
        bytes: usize,
        new_block: impl Fn(usize) -> Result<Arc<Allocation>>,
    ) -> Result<Arc<Allocation>> {
        self.take_back_dropped();
        let size = bytes.next_multiple_of(ALIGNMENT);
        let (block, offset) = loop {
            match self.cut(size) {
                Some(place) => break place,
                None => self.add_block(size, &new_block)?,
            }
        };
        let whole = &self.blocks[block].memory;
        let address = whole.address + offset as u64;
        let mut memory = Allocation::within(whole, address..address + bytes as u64);
        memory.recording = AtomicU64::new(id);
        let memory = Arc::new(memory);
        self.pieces.push(Piece {
            memory: Arc::clone(&memory),
            block,
            offsets: offset..offset + size,
        });
        Ok(memory)
    }

    /// Takes `size` bytes from the block that has the tightest gap. Gives its index and their offset.
    fn cut(&mut self, size: usize) -> Option<(usize, usize)> {
        let tightest = |block: &Block| block.gaps_for(size).filter(|&gap| gap >= size).min();
        let candidates = self.blocks.iter().enumerate();
        let (_, index) = candidates.filter_map(|(index, it)| Some((tightest(it)?, index))).min()?;
        Some((index, self.blocks[index].free.take(size)?))
    }

    fn add_block(
        &mut self,
        size: usize,
        new_block: impl Fn(usize) -> Result<Arc<Allocation>>,
    ) -> Result<()> {
        // Much free memory in gaps that are all too short is the sign of sizes that keep growing. A
        // block with room to spare then keeps the total proportional to the largest of them.
        let outgrown: usize = self.blocks.iter().flat_map(|block| block.gaps_for(size)).sum();
        let generous = size.midpoint(outgrown).clamp(size, size.saturating_mul(2));
        let generous = generous / ALIGNMENT * ALIGNMENT;
        let memory = match new_block(generous) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory && generous > size => {
                new_block(size)
            }
            memory => memory,
        }?;
        self.blocks.push(Block { free: FreeRanges::new(0..memory.bytes), memory });
        Ok(())
    }

    fn take_back_dropped(&mut self) {
        // There are no weak references, so a count of one cannot rise again.
        let is_dropped = |piece: &mut Piece| Arc::strong_count(&piece.memory) == 1;
        for Piece { block, offsets, .. } in self.pieces.extract_if(.., is_dropped) {
            self.blocks[block].free.give_back(offsets);
        }
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        self.blocks.iter().map(|block| &block.memory)
    }

    /// The memory of the buffers that are still alive.
    pub fn outputs(&mut self) -> impl Iterator<Item = Output<'_>> {
        self.take_back_dropped();
        self.pieces.iter().map(|piece| {
            let block = Region::of(&self.blocks[piece.block].memory);
            let in_block = block.part(piece.offsets.start, piece.memory.bytes);
            Output { memory: &piece.memory, in_block }
        })
    }
}

/// A buffer that has outlived the closure.
pub(super) struct Output<'a> {
    pub memory: &'a Arc<Allocation>,
    /// The same bytes as a part of their block, which ordinary streams may use before the graph exists.
    pub in_block: Region<'a>,
}
