//! An access by a warp, and the bytes that it moves.

use std::ops::Range;

use crate::gpu::access::{AccessMode, Actor};
use crate::gpu::lanes::{Lanes, lanes, vectorised};
use crate::heap::contents::{DEFINED, Mark};

/// The most that one lane moves at once.
const MAX_LEN: usize = 32;

#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    /// Generic addresses.
    pub addresses: &'a Lanes,
    pub mask: u32,
    /// The bytes of each lane.
    pub len: usize,
    /// A power of two.
    pub alignment: u64,
    pub mode: AccessMode,
    pub actor: Actor,
    /// The lane that answers for all of it, if the lanes are only pieces of one thread's copy.
    pub on_behalf_of: Option<usize>,
    /// Whether the race checks see it.
    pub is_watched: bool,
}

/// The bytes of each lane, one after another.
#[derive(Clone)]
#[repr(align(64))]
pub(crate) struct Parcel {
    pub bytes: [u8; 32 * MAX_LEN],
    marks: [Mark; 32 * MAX_LEN],
    /// While this holds, `marks` means nothing.
    is_defined: bool,
}

/// Consecutive lanes whose bytes are consecutive.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub lane: usize,
    pub count: usize,
    pub address: u64,
}

impl<'a> Access<'a> {
    /// One that is aligned to its size, and watched.
    #[inline(always)]
    pub fn new(
        addresses: &'a Lanes,
        mask: u32,
        len: usize,
        mode: AccessMode,
        actor: Actor,
    ) -> Self {
        let alignment = len.next_power_of_two() as u64;
        Self { addresses, mask, len, alignment, mode, actor, on_behalf_of: None, is_watched: true }
    }

    pub fn unwatched(self) -> Self {
        Self { is_watched: false, ..self }
    }

    /// The thread that answers for a lane.
    pub(super) fn thread(&self, lane: usize) -> usize {
        self.on_behalf_of.unwrap_or(lane)
    }

    /// Where a lane's bytes are in a parcel.
    #[inline(always)]
    pub fn bytes_of(&self, lane: usize) -> Range<usize> {
        lane * self.len..(lane + 1) * self.len
    }

    /// The lanes whose address is `step` more than that of the lane before.
    pub(super) fn steps_by(&self, step: u64) -> u32 {
        vectorised(
            #[inline(always)]
            || {
                let mut mask = 0;
                for lane in 1..32 {
                    mask |= u64::from(
                        self.addresses[lane] == self.addresses[lane - 1].wrapping_add(step),
                    ) << lane;
                }
                mask as u32
            },
        )
    }

    /// The lanes of `mask`, in order.
    #[inline(always)]
    pub(super) fn runs(&self, mask: u32) -> impl Iterator<Item = Run> {
        let adjacent = mask & mask << 1;
        let following = if adjacent == 0 { 0 } else { adjacent & self.steps_by(self.len as u64) };
        lanes(mask & !following).map(move |lane| {
            let count = 1 + (following >> lane >> 1).trailing_ones() as usize;
            Run { lane, count, address: self.addresses[lane] }
        })
    }
}

impl Run {
    /// Where its bytes are in a parcel.
    #[inline(always)]
    pub fn bytes(self, len: usize) -> Range<usize> {
        self.lane * len..(self.lane + self.count) * len
    }
}

impl Default for Parcel {
    fn default() -> Self {
        Self { bytes: [0; _], marks: [DEFINED; _], is_defined: true }
    }
}

impl Parcel {
    #[inline(always)]
    pub fn is_defined(&self) -> bool {
        self.is_defined
    }

    #[inline(always)]
    pub fn define(&mut self) {
        self.is_defined = true;
    }

    /// The marks of some bytes, or `None` if the whole parcel is defined.
    #[inline(always)]
    pub fn marks(&self, range: Range<usize>) -> Option<&[Mark]> {
        (!self.is_defined).then(|| &self.marks[range])
    }

    pub fn marks_mut(&mut self, range: Range<usize>) -> &mut [Mark] {
        if std::mem::take(&mut self.is_defined) {
            self.marks.fill(DEFINED);
        }
        &mut self.marks[range]
    }

    /// Puts bytes in, which are defined unless `marks` says otherwise.
    #[inline(always)]
    pub fn put(&mut self, range: Range<usize>, bytes: &[u8], marks: Option<&[Mark]>) {
        self.bytes[range.clone()].copy_from_slice(bytes);
        match marks.filter(|marks| marks.iter().fold(false, |any, &mark| any | (mark != DEFINED))) {
            Some(marks) => self.marks_mut(range).copy_from_slice(marks),
            None if self.is_defined => {}
            None => self.marks[range].fill(DEFINED),
        }
    }

    /// Puts some bytes of another parcel at `start`.
    pub fn take_from(&mut self, start: usize, other: &Self, range: Range<usize>) {
        self.put(start..start + range.len(), &other.bytes[range.clone()], other.marks(range));
    }

    /// The number of `size` bytes at `offset` in each lane's `len`.
    #[inline(always)]
    pub fn unpack(&self, len: usize, offset: usize, size: usize) -> Lanes {
        match size {
            4 if len == 4 => self.numbers::<4>(4, 0),
            8 if len == 8 => self.numbers::<8>(8, 0),
            1 => self.numbers::<1>(len, offset),
            2 => self.numbers::<2>(len, offset),
            4 => self.numbers::<4>(len, offset),
            _ => self.numbers::<8>(len, offset),
        }
    }

    #[inline(always)]
    fn numbers<const SIZE: usize>(&self, len: usize, offset: usize) -> Lanes {
        let mut values = [0; 32];
        for (lane, value) in values.iter_mut().enumerate() {
            let mut word = [0; 8];
            word[..SIZE].copy_from_slice(&self.bytes[lane * len + offset..][..SIZE]);
            *value = u64::from_le_bytes(word);
        }
        values
    }

    /// The reverse of `unpack`.
    #[inline(always)]
    pub fn pack(&mut self, len: usize, offset: usize, size: usize, values: &Lanes) {
        match size {
            4 if len == 4 => self.set_numbers::<4>(4, 0, values),
            1 => self.set_numbers::<1>(len, offset, values),
            2 => self.set_numbers::<2>(len, offset, values),
            4 => self.set_numbers::<4>(len, offset, values),
            _ => self.set_numbers::<8>(len, offset, values),
        }
    }

    #[inline(always)]
    fn set_numbers<const SIZE: usize>(&mut self, len: usize, offset: usize, values: &Lanes) {
        for (lane, value) in values.iter().enumerate() {
            self.bytes[lane * len + offset..][..SIZE].copy_from_slice(&value.to_le_bytes()[..SIZE]);
        }
    }

    /// The number in up to eight bytes.
    pub fn number(&self, range: Range<usize>) -> u64 {
        self.bytes[range].iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    pub fn set_number(&mut self, range: Range<usize>, value: u64) {
        let len = range.len();
        self.bytes[range].copy_from_slice(&value.to_le_bytes()[..len]);
    }
}
