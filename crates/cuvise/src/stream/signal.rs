//! Events, callbacks and futures: learning that a stream has got somewhere.

use std::sync::Arc;

use super::Stream;
use crate::callback::{self, Callback};
use crate::enqueue::Enqueue;
use crate::memory::IpcEvent;
use crate::order::{Position, RawEvent};
use crate::sys::CUevent_flags;
use crate::{Completion, Error, Event, Result, process};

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
    ///
    /// [`InvalidState`]: crate::ErrorKind::InvalidState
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
    ///
    /// [`Unsupported`]: crate::ErrorKind::Unsupported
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
        self.refuse_to_record("an event")?;
        let sleeping = RawEvent::sleeping(self.0.settings.sleeping_waits);
        let raw = RawEvent::new(self.raw_context(), flags | sleeping)?;
        // SAFETY: `submit` gives a live stream with its context current.
        let operation = self.submit_numbered(&[], |stream| unsafe { raw.record(stream) })?;
        Ok(Event {
            raw,
            is_timed: flags & RawEvent::UNTIMED == 0,
            position: Some(self.position(operation)),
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
    ///
    /// [`InvalidState`]: crate::ErrorKind::InvalidState
    /// [`WrongContext`]: crate::ErrorKind::WrongContext
    #[doc(alias = "cuStreamWaitEvent")]
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.refuse_to_record("a wait for an event")?;
        if !Arc::ptr_eq(&self.raw_context().api, &event.raw.context().api) {
            return Err(Error::wrong_context("the event"));
        }
        let _current = self.raw_context().enter()?;
        self.operate(&[], |state| {
            // SAFETY: the stream is alive with its context current, and the driver is the same.
            unsafe { event.raw.hold_back(self.as_raw()) }?;
            if let Some(Position { timeline, operation }) = &event.position {
                self.0.timeline.follow(state.operation(), timeline, *operation);
            }
            Ok(())
        })
    }

    /// Runs `callback` on a thread of the driver once the work queued so far has finished or
    /// faulted. Later work on this stream waits for it to return. The driver may have one such
    /// thread for all streams, so a callback that takes long can delay others, and futures too.
    ///
    /// It is given a checked kernel's violation too, which the next wait still returns.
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
    ///
    /// [`InvalidState`]: crate::ErrorKind::InvalidState
    #[doc(alias = "cuStreamAddCallback", alias = "cuLaunchHostFunc")]
    pub fn callback(&self, callback: impl FnOnce(Result<()>) + Send + 'static) -> Result<()> {
        process::check()?;
        self.refuse_to_record("a callback")?;
        let Position { timeline, operation } = self.position(self.0.timeline.latest());
        let with_news = move |outcome: Result<()>| {
            callback(outcome.and_then(|()| timeline.peek_at_violations(operation)));
        };
        self.add_callback(Box::new(with_news)).map(drop)
    }

    fn add_callback(&self, callback: Callback) -> Result<u64> {
        // What a refused callback holds must not be dropped under the stream's lock.
        let mut callback = Some(callback);
        let api = &self.raw_context().api;
        // SAFETY: `submit` gives a live stream with its context current.
        self.submit_numbered(&[], |stream| unsafe { callback::add(api, stream, &mut callback) })
    }

    fn position(&self, operation: u64) -> Position {
        Position { timeline: Arc::clone(&self.0.timeline), operation }
    }
}

impl IntoFuture for &Stream {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        Completion::new(|wake| {
            self.refuse_to_record("a wait")?;
            // The callback itself has not finished when it wakes the task.
            Ok(Some(self.position(self.add_callback(wake)? - 1)))
        })
    }
}
