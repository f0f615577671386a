//! What a thread that fails leaves for the host.
//!
//! Each launch has a record of its own, which starts as zeros. A thread that fails fills it with one
//! store, unless it finds it filled. Threads that fail at the same time may both store. The GPU writes
//! 16 aligned bytes as one, and if it did not, the words would still be those of failures.
//!
//! A panic with more to say than one value makes a second store. That names its thread too, as it may
//! be another's that remains.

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
    /// The complement of the number of the thread that has written the rest.
    pub author: u32,
    /// The words of a panic that follow the two in `value`.
    pub rest: [u32; 3],
}

impl Record {
    /// Its size, and its alignment.
    pub const BYTES: usize = size_of::<Self>();

    /// Reads the memory of a record.
    pub fn from_words([head, value, third, fourth]: [u64; 4]) -> Self {
        let [site, thread] = halves(head);
        let [author, first] = halves(third);
        let [second, third] = halves(fourth);
        Self { site, thread, value, author, rest: [first, second, third] }
    }

    /// As many of the words of a panic as are sure to be those of `thread`.
    pub fn words_of_panic(&self) -> Vec<u32> {
        let rest = self.rest.into_iter().filter(|_| self.author == !self.thread);
        halves(self.value).into_iter().chain(rest).collect()
    }
}

fn halves(word: u64) -> [u32; 2] {
    [word as u32, (word >> 32) as u32]
}
