//! Sharing streams with other libraries.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::Stream;
use crate::enqueue::Enqueue;
use crate::handle::Owned;
use crate::memory::loan::{Borrower, Loan};
use crate::sys::CUstream;
use crate::{ArgList, Context, Error, ErrorKind, Result, journal, process};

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
    ///
    /// [`InvalidArgument`]: crate::ErrorKind::InvalidArgument
    /// [`WrongContext`]: crate::ErrorKind::WrongContext
    pub unsafe fn borrow_stream(&self, raw: CUstream) -> Result<Stream> {
        const PER_THREAD: usize = 2;
        if raw.addr() == PER_THREAD {
            let cause = "the per-thread default stream is a different stream on each thread";
            return Err(Error::argument(cause, "borrow a stream that was created explicitly"));
        }
        process::check()?;
        self.0.notice_reset();
        let mut owner = std::ptr::null_mut();
        // SAFETY: the caller vouches for the handle.
        self.0.raw.with(|api| unsafe { call!(api, cuStreamGetCtx(raw, &mut owner)) })?;
        if owner != self.as_raw() {
            return Err(Error::wrong_context("this context"));
        }
        Stream::open(self, Owned::borrowed(&self.0.raw, raw), true)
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
    /// Inside [`Context::record`], the raw stream is capturing, and must not be used once the
    /// closure of `record` has ended.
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
    /// [`WrongContext`](ErrorKind::WrongContext) for a buffer of another context.
    /// [`InvalidState`](ErrorKind::InvalidState) if it is called inside `record`, on another stream than
    /// the closure's, or if another stream has lent one of the buffers for a conflicting use.
    pub fn external<T>(
        &self,
        uses: &ArgList<'_>,
        enqueue: impl FnOnce(CUstream) -> T,
    ) -> Result<T> {
        if let Some(recorder) = &self.0.recorder {
            return recorder.external(uses, enqueue);
        }
        if journal::is_in_record(self.raw_context()) {
            let cause = "inside `record`, another library was given an ordinary stream, so its work \
                         would run once and not be in the graph";
            let fix = "give it the closure's stream: for cudarc, make a `Bridge` of that one";
            return Err(Error::new(ErrorKind::InvalidState, cause, fix));
        }
        let _current = self.0.context.enter()?;
        let _loans = loans(uses, self);
        // No lock is held in between, so `enqueue` may call cuvise too.
        self.submit(uses.accesses(), |_| Ok(()))?;
        let outcome = catch_unwind(AssertUnwindSafe(|| enqueue(self.as_raw())));
        let recorded = self.submit(uses.accesses(), |_| Ok(())).or_else(|_| self.drain().map(drop));
        match outcome {
            Ok(value) => recorded.map(|()| value),
            Err(panic) => resume_unwind(panic),
        }
    }
}

/// Keeps graphs and other streams off the buffers of `uses`, while another library has them on `stream`.
pub fn loans<'a>(uses: &ArgList<'a>, stream: &Stream) -> Vec<Loan<'a>> {
    let borrower = Borrower::Stream(stream.0.timeline.id());
    let accesses = uses.accesses().iter().flatten();
    accesses.map(|access| access.resource.loans.lend(access, borrower)).collect()
}
