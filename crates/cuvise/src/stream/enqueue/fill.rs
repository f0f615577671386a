//! Filling memory with a value of any size, in a number of calls that does not grow with it.
//!
//! The driver repeats only 1, 2 or 4 bytes. A longer value is written a word at a time, each word
//! by one strided memset. That is slower for each byte than a copy, so it seeds only the start, and
//! copies double the seed.

use super::Enqueue;
use crate::Result;
use crate::driver::api::Api;
use crate::memory::{Region, Work};
use crate::order::tracker::Means;
use crate::sys::CUstream;

/// The seed is at least this part of the whole, which bounds the copies at four.
const SEED_FRACTION: usize = 16;

/// Below this, one more call costs more than the strides do.
const MIN_SEED_BYTES: usize = 256 << 10;

/// Repeats `pattern` over `to`, whose length is a multiple of the pattern's.
pub(crate) fn fill(target: &impl Enqueue, to: Region<'_>, pattern: &[u8]) -> Result<()> {
    if to.bytes == 0 {
        return Ok(());
    }
    let api = &target.raw_context().api;
    let fits = |unit: &usize| {
        pattern.len().is_multiple_of(*unit) && to.address.is_multiple_of(*unit as u64)
    };
    let units = [1, 2, 4].into_iter().filter(fits);
    let repeats = |&unit: &usize| pattern.chunks(unit).all(|word| word == &pattern[..unit]);
    let period = units.clone().find(repeats);
    let unit = period.or(units.max()).unwrap_or(1);
    // A copy from pinned memory to pinned memory would block.
    let seed = if period.is_some() || to.is_pinned() {
        to.bytes
    } else {
        let wanted = to.bytes.div_ceil(SEED_FRACTION).max(MIN_SEED_BYTES);
        wanted.next_multiple_of(pattern.len()).min(to.bytes)
    };

    // SAFETY: each call stays within the region, at an address that is aligned to its unit.
    target.submit(Work::Set, &[to.access_by(Means::Fill, true)], |stream| unsafe {
        let first = &pattern[..unit];
        set_run(api, to.address, first, seed / unit, stream)?;
        for (index, word) in pattern.chunks(unit).enumerate().filter(|&(_, word)| word != first) {
            let address = to.address + (index * unit) as u64;
            set_strided(api, address, word, pattern.len(), seed / pattern.len(), stream)?;
        }
        let mut done = seed;
        while done < to.bytes {
            let more = done.min(to.bytes - done);
            call!(api, cuMemcpyAsync(to.address + done as u64, to.address, more, stream))?;
            done += more;
        }
        Ok(())
    })
}

/// # Safety
///
/// The stream must be free to write `count` words in a row at `to`, which is aligned to one.
unsafe fn set_run(api: &Api, to: u64, word: &[u8], count: usize, stream: CUstream) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        match *word {
            [a, b, c, d] => {
                call!(api, cuMemsetD32Async(to, u32::from_le_bytes([a, b, c, d]), count, stream))
            }
            [a, b] => call!(api, cuMemsetD16Async(to, u16::from_le_bytes([a, b]), count, stream)),
            _ => call!(api, cuMemsetD8Async(to, word[0], count, stream)),
        }
    }
}

/// # Safety
///
/// As for [`set_run`], with the words `pitch` bytes apart.
unsafe fn set_strided(
    api: &Api,
    to: u64,
    word: &[u8],
    pitch: usize,
    count: usize,
    stream: CUstream,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        match *word {
            [a, b, c, d] => {
                let value = u32::from_le_bytes([a, b, c, d]);
                call!(api, cuMemsetD2D32Async(to, pitch, value, 1, count, stream))
            }
            [a, b] => {
                let value = u16::from_le_bytes([a, b]);
                call!(api, cuMemsetD2D16Async(to, pitch, value, 1, count, stream))
            }
            _ => call!(api, cuMemsetD2D8Async(to, pitch, word[0], 1, count, stream)),
        }
    }
}
