//! Sharing streams with other libraries.

use std::fmt;

use super::enqueue::Enqueue;
use super::queue::Queue;
use super::{Mode, Stream};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::driver::handle::Owned;
use crate::memory::allocation::Access;
use crate::memory::loan::{Borrower, Loan};
use crate::memory::{Work, check_sound};
use crate::order::stamps;
use crate::sys::CUstream;
use crate::{ArgList, Context, Error, ErrorKind, Result};

/// # Streams of other libraries
impl Context {
    /// Uses another library's stream, which cuvise does not destroy. Null is the legacy default
    /// stream.
    ///
    /// If a [callback](Stream::callback) drops the last clone, the stream may be gone before it can
    /// be waited for. The whole context is then waited for, which spoils a graph capture in it.
    ///
    /// # Errors
    ///
    /// [`WrongContext`] for a stream of another context, and [`InvalidArgument`] for the per-thread
    /// default stream.
    ///
    /// # Safety
    ///
    /// `raw` must be a stream of this driver that outlives the result and its clones, and must not
    /// be capturing a graph while they live.
    pub unsafe fn borrow_stream(&self, raw: CUstream) -> Result<Stream> {
        const PER_THREAD: usize = 2;
        if raw.addr() == PER_THREAD {
            let cause = "the per-thread default stream is a different stream on each thread";
            return Err(Error::argument(cause, "borrow a stream that was created explicitly"));
        }
        let mut owner = std::ptr::null_mut();
        // SAFETY: the caller vouches for the handle.
        self.0.raw.with(|api| unsafe { call!(api, cuStreamGetCtx(raw, &mut owner)) })?;
        if owner != self.as_raw() {
            return Err(Error::wrong_context("this context"));
        }
        Ok(Stream(Mode::Running(Queue::open(self, Owned::borrowed(&self.0.raw, raw), true)?)))
    }
}

/// # Calling other libraries
impl Stream {
    /// Lets another library queue work on this stream that uses the buffers in `uses`.
    ///
    /// The stream is ordered after earlier uses of those buffers, and later uses wait for what
    /// `enqueue` queued, even if it panics. The context is current meanwhile. Until `enqueue` returns,
    /// a conflicting use on another stream, which [`alias_mut`](crate::Buffer::alias_mut) makes
    /// possible, is refused.
    ///
    /// The library could take the data anywhere, so it is given no [poisoned](crate::Buffer::clear_poison)
    /// bytes. If they may come from a checked launch that is still running, this first waits for that.
    ///
    /// Inside [`Context::record`], the raw stream is capturing, and must not be used once the
    /// closure of `record` has ended. At a replay, poison passes through as it does through a kernel.
    ///
    /// ```
    /// use cuvise::ArgList;
    ///
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let stream = context.stream()?;
    /// let mut bytes = stream.zeroed::<u8>(4)?;
    /// let address = bytes.address();
    /// let memset = context.device().driver().table().cuMemsetD8Async.unwrap();
    /// // SAFETY: the four bytes are the buffer's, which is declared as written.
    /// stream.external(ArgList::new().writes(&mut bytes), |raw| unsafe { memset(address, 9, 4, raw) })?;
    /// assert_eq!(stream.to_host(&bytes)?, [9; 4]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Violation`], without calling `enqueue`, if a buffer is poisoned.
    /// [`WrongContext`] for a buffer of another context.
    /// [`InvalidState`] if it is called inside `record`, on another stream than
    /// the closure's, or if another stream has lent one of the buffers for a conflicting use.
    pub fn external<T>(
        &self,
        uses: &ArgList<'_>,
        enqueue: impl FnOnce(CUstream) -> T,
    ) -> Result<T> {
        let _current = self.context().enter()?;
        let mut lending = Lending::new(self);
        lending.add(uses)?;
        // No lock is held here, so `enqueue` may call cuvise too.
        let value = enqueue(self.as_raw());
        lending.end().map(|()| value)
    }
}

/// Buffers that another library has on one stream. Dropping it ends that too, as after a panic.
pub struct Lending<'a> {
    stream: &'a Stream,
    /// `None` unless the library has been let in.
    accesses: Option<Vec<Option<Access<'a>>>>,
    /// They keep graphs and other streams off the buffers.
    loans: Vec<Loan<'a>>,
}

impl<'a> Lending<'a> {
    /// One with no buffers yet.
    pub fn new(stream: &'a Stream) -> Self {
        Self { stream, accesses: None, loans: Vec::new() }
    }

    /// Orders the stream after earlier work on the buffers of `uses`, and adds them.
    ///
    /// # Errors
    ///
    /// Those of [`Stream::external`]. They are then not added.
    pub fn add(&mut self, uses: &ArgList<'a>) -> Result<()> {
        let accesses = uses.accesses();
        match &self.stream.0 {
            Mode::Recording(recorder) => recorder.submit(Work::Compute, accesses, |_| Ok(()))?,
            Mode::Running(queue) => self.loans.extend(lend(queue, accesses)?),
        }
        self.accesses.get_or_insert_default().extend_from_slice(accesses);
        Ok(())
    }

    /// Has later work on the buffers wait for what the library has queued.
    ///
    /// # Errors
    ///
    /// Only if that work can be neither ordered nor waited for. It tells of no violation.
    pub fn end(&mut self) -> Result<()> {
        let Some(accesses) = self.accesses.take() else { return Ok(()) };
        let recorded = self.stream.submit(Work::Compute, &accesses, |_| Ok(()));
        let result = match &self.stream.0 {
            Mode::Running(queue) => recorded.or_else(|_| queue.drain().map(drop)),
            Mode::Recording(_) => recorded,
        };
        self.loans.clear();
        result
    }
}

fn lend<'a>(queue: &Queue, accesses: &[Option<Access<'a>>]) -> Result<Vec<Loan<'a>>> {
    if stamps::is_in_closure(queue.raw_context()) {
        let cause = "inside `record`, another library was given an ordinary stream, so its work would \
                     run once and not be in the graph";
        let fix = "give it the closure's stream: for cudarc, make a `Bridge` of that one";
        return Err(Error::new(ErrorKind::InvalidState, cause, fix));
    }
    let borrower = Borrower::Stream(queue.timeline.id());
    let each = || accesses.iter().flatten();
    let loans = each().map(|access| access.resource.loans.lend(access, borrower)).collect();
    each().try_for_each(check_sound)?;
    queue.submit(Work::Order, accesses, |_| Ok(())).map(|()| loans)
}

impl Drop for Lending<'_> {
    fn drop(&mut self) {
        // If even the wait fails, so will the program's next one.
        let _ = self.end();
    }
}

impl fmt::Debug for Lending<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lending").field("stream", self.stream).finish_non_exhaustive()
    }
}
