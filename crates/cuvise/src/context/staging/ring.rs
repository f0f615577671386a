//! The memory that a stream's small uploads pass through.
//!
//! A stream fills one leased segment after another, at the cost of one event each. A full segment
//! goes to its holdings, and from there back to the context.

use super::lease::{Lease, SMALL};

/// When memory is scarce a stream's segments start this short, so that many streams with little to
/// upload can each have one.
const FIRST_SEGMENT: usize = 4 << 10;

/// Copies start on a cache line.
const ALIGNMENT: usize = 64;

#[derive(Default)]
pub(super) struct Ring {
    segment: Option<Lease>,
    /// How many bytes at the end of the segment are unused.
    room: usize,
    /// The latest operation that reads the segment.
    operation: u64,
}

impl Ring {
    pub fn has_room(&self, bytes: usize) -> bool {
        bytes <= self.room
    }

    #[inline(always)]
    pub fn push(&mut self, data: &[u8], operation: u64) -> Option<*const u8> {
        let segment = self.segment.as_ref().filter(|_| self.has_room(data.len()))?;
        let slot = segment.start().wrapping_add(segment.bytes() - self.room);
        self.room = (self.room - data.len()) / ALIGNMENT * ALIGNMENT;
        self.operation = operation;
        // SAFETY: this part of the segment has not been used, and is long enough.
        unsafe { slot.copy_from_nonoverlapping(data.as_ptr(), data.len()) };
        Some(slot)
    }

    /// How long the next segment should be, for an upload of `bytes`, when memory is scarce.
    pub fn modest_size(&self, bytes: usize) -> usize {
        let grown = self.segment.as_ref().map_or(FIRST_SEGMENT, |segment| 4 * segment.bytes());
        grown.max(bytes.next_power_of_two()).min(SMALL)
    }

    /// Goes on in `segment`. Returns the one before, and the operation that it must be kept for.
    pub fn replace(&mut self, segment: Option<Lease>) -> Option<(Lease, u64)> {
        self.room = segment.as_ref().map_or(0, Lease::bytes);
        let operation = std::mem::take(&mut self.operation);
        Some((std::mem::replace(&mut self.segment, segment)?, operation))
    }
}
