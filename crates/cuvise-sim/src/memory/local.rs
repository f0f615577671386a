//! The local memory of a warp's threads.

use std::ops::Range;

use crate::gpu::lanes::Lanes;
use crate::gpu::window::FIRST_LOCAL;
use crate::heap::contents::{JUNK, Mark, UNWRITTEN};

/// One thread's. It reaches only as far as it has been used.
#[derive(Default)]
struct LocalStack {
    bytes: Vec<u8>,
    marks: Vec<Mark>,
}

pub(crate) struct Local {
    stacks: Vec<LocalStack>,
    /// The end of what each lane may use.
    pub tops: Lanes,
}

impl Default for Local {
    fn default() -> Self {
        Self { stacks: Vec::new(), tops: [FIRST_LOCAL; 32] }
    }
}

impl Local {
    /// Moves the top of a lane's stack. What lies above `kept` counts as unwritten again.
    pub fn resize(&mut self, lane: usize, kept: u64, top: u64) {
        self.tops[lane] = top;
        if let Some(stack) = self.stacks.get_mut(lane) {
            stack.bytes.truncate(kept as usize);
            stack.marks.truncate(kept as usize);
        }
    }

    /// The bytes and the marks at some addresses. What it takes of the host's memory is added to
    /// `size`.
    pub(super) fn get(
        &mut self,
        lane: usize,
        range: Range<usize>,
        size: &mut usize,
    ) -> (&mut [u8], &mut [Mark]) {
        self.stacks.resize_with(32, LocalStack::default);
        let LocalStack { bytes, marks } = &mut self.stacks[lane];
        if bytes.len() < range.end {
            let before = bytes.capacity();
            bytes.resize(range.end, JUNK);
            marks.resize(range.end, UNWRITTEN);
            *size += 2 * (bytes.capacity() - before);
        }
        (&mut bytes[range.clone()], &mut marks[range])
    }
}
