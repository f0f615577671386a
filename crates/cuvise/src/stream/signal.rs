//! Events, callbacks and futures: learning that a stream has got somewhere.

use std::sync::Arc;

use super::enqueue::Enqueue;
use super::{Mode, Stream};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::driver::process;
use crate::memory::IpcEvent;
use crate::order::RawEvent;
use crate::sys::CUevent_flags;
use crate::{Completion, Error, Event, Result};

/// # Events and callbacks
impl Stream {
    /// An event that completes when the work queued so far has.
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let _first = stream.filled(1024, 1u8)?;
    /// let halfway = stream.event()?;
    /// let _second = stream.filled(1024, 2u8)?;
    /// halfway.synchronize()?; // need not wait for the second fill
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidState`] on the stream of [`record`](crate::Context::record).
    #[doc(alias = "cuEventRecord")]
    pub fn event(&self) -> Result<Event> {
        self.event_with(RawEvent::UNTIMED)
    }

    /// Like [`event`](Self::event), and also takes the time, for [`Event::elapsed_since`].
    ///
    /// # Errors
    ///
    /// Those of [`event`](Self::event).
    pub fn timed_event(&self) -> Result<Event> {
        self.event_with(CUevent_flags::CU_EVENT_DEFAULT.0)
    }

    /// Records an event, and names it for another process. Keep the event while that one uses it.
    ///
    /// # Errors
    ///
    /// Those of [`event`](Self::event), and [`Unsupported`] if the system cannot share events.
    #[doc(alias = "cuIpcGetEventHandle")]
    pub fn shared_event(&self) -> Result<(Event, IpcEvent)> {
        let event = self.event_with(CUevent_flags::CU_EVENT_INTERPROCESS.0 | RawEvent::UNTIMED)?;
        let handle = self
            .raw_context()
            // SAFETY: the event is alive.
            .with(|api| unsafe { fetch!(api, cuIpcGetEventHandle(event.as_raw())) })?;
        Ok((event, IpcEvent(bytemuck::cast(handle.reserved))))
    }

    fn event_with(&self, flags: u32) -> Result<Event> {
        let queue = self.queue("an event")?;
        let sleeping = RawEvent::sleeping(queue.settings.sleeping_waits);
        let raw = RawEvent::new(self.raw_context(), flags | sleeping)?;
        // SAFETY: `mark` gives a live stream with its context current.
        let operation = queue.mark(|stream| unsafe { raw.record(stream) })?;
        Ok(Event {
            raw,
            is_timed: flags & RawEvent::UNTIMED == 0,
            position: Some(queue.position(operation)),
            context: self.context(),
        })
    }

    /// Makes later work on this stream wait for `event`, which may be of another GPU. It does not
    /// block the calling thread.
    ///
    /// ```
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// let first = context.stream()?;
    /// let second = context.stream()?;
    /// second.wait(&first.event()?)?;
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`WrongContext`] for an event of another driver, and [`InvalidState`] on the stream of
    /// [`record`](crate::Context::record).
    #[doc(alias = "cuStreamWaitEvent")]
    pub fn wait(&self, event: &Event) -> Result<()> {
        let queue = self.queue("a wait for an event")?;
        if !Arc::ptr_eq(&self.raw_context().api, &event.raw.context().api) {
            return Err(Error::wrong_context("the event"));
        }
        let _current = self.raw_context().enter()?;
        queue.operate(&[], |state| {
            // SAFETY: the stream is alive with its context current, and the driver is the same.
            unsafe { event.raw.hold_back(queue.as_raw()) }?;
            if let Some(it) = &event.position {
                queue.timeline.log().follow(state.operation(), it.timeline.log(), it.operation);
            }
            Ok(())
        })
    }

    /// Runs `callback` on a thread of the driver once the work queued so far has finished or
    /// faulted. Later work on this stream waits for it to return. The driver may have one such
    /// thread for all streams, so a callback that takes long can delay others, and futures too.
    ///
    /// It is given the violation that a wait would return, unless an earlier callback has been. The next
    /// wait still returns that.
    ///
    /// Inside it, cuvise calls fail and must not be waited for; dropping cuvise values is fine. A
    /// panic ends the callback and nothing else.
    ///
    /// ```
    /// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// stream.callback(move |outcome| _ = sender.send(outcome))?;
    /// receiver.recv().unwrap()?;
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidState`] on the stream of [`record`](crate::Context::record). After an error,
    /// `callback` is dropped without being run.
    #[doc(alias = "cuStreamAddCallback", alias = "cuLaunchHostFunc")]
    pub fn callback(&self, callback: impl FnOnce(Result<()>) + Send + 'static) -> Result<()> {
        process::check()?;
        let queue = self.queue("a callback")?;
        let end = queue.position(queue.timeline.latest());
        let with_violation = move |outcome: Result<()>| callback(outcome.and_then(|()| end.show()));
        queue.add_callback(Box::new(with_violation)).map(drop)
    }
}

impl IntoFuture for &Stream {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        match &self.0 {
            Mode::Running(queue) => queue.completion(),
            Mode::Recording(recorder) => Completion::new(|_| Err(recorder.refuse("a wait"))),
        }
    }
}
