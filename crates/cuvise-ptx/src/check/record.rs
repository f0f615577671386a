//! What a thread that fails leaves for the host.
//!
//! Each launch has a record of its own, which starts as zeros. A thread that fails fills it with one
//! store, unless it finds it filled. Threads that fail at the same time may both store. The GPU writes
//! 16 aligned bytes as one, and if it did not, the words would still be those of failures.

/// One launch's record, as it lies in memory.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Record {
    /// An index into [`Plan::sites`](super::Plan::sites) plus one, or 0 if no thread has failed. So
    /// it is also the flag that tells other threads to stop waiting.
    pub site: u32,
    /// The thread's number in the launch, modulo 2^32. Threads count before blocks, and x before y.
    pub thread: u32,
    /// What failed the test. The site says how to read it.
    pub value: u64,
}

impl Record {
    /// Its size, and its alignment.
    pub const BYTES: usize = size_of::<Self>();

    /// Reads the two words of a record.
    pub fn from_words([rest, value]: [u64; 2]) -> Self {
        Self { value, site: rest as u32, thread: (rest >> 32) as u32 }
    }
}
