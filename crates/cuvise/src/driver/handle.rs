//! Ownership of driver handles, and making their context current.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use super::api::Api;
use super::process;
use super::release::{Deferred, DropPolicy, Releaser};
use super::reset::{self, Identity};
use crate::sys::{self, CUcontext, CUdevice, CUresult, CUstreamCaptureMode};
use crate::{Error, ErrorKind, Result};

/// An address that no context has, and that does not mean "no context" either.
const WAS_RESET: usize = usize::MAX;

/// A driver handle that may cross threads.
#[derive(Clone, Copy)]
pub(crate) struct Shared<H>(pub H);

// SAFETY: a handle is an opaque name, and the driver API may be called with it from any thread.
unsafe impl<H: Copy> Send for Shared<H> {}
// SAFETY: as above.
unsafe impl<H: Copy> Sync for Shared<H> {}

impl<H: Copy> Shared<H> {
    /// Unlike `.0`, this makes a closure capture the whole wrapper.
    #[inline]
    pub fn get(self) -> H {
        self.0
    }
}

/// How we came by a context, and so how to give it up.
#[derive(Clone, Copy)]
pub(crate) enum Tenure {
    Primary(CUdevice),
    Created,
}

/// A context that stays alive while anything in it does.
pub(crate) struct RawContext {
    pub api: Arc<Api>,
    pub raw: Shared<CUcontext>,
    pub tenure: Tenure,
    pub releaser: Arc<Releaser>,
    /// The address in `raw`, or `WAS_RESET`. One comparison with the current context then shows
    /// both that ours is current and that it may be used.
    usable: AtomicUsize,
    /// What shows a reset. There is none if the context is not a primary one, or the driver gave none.
    pub identity: OnceLock<Identity>,
}

/// Pops the context that was pushed, if one was. It stays on its thread.
pub(crate) struct Current<'a>(Option<&'a Api>, PhantomData<*const ()>);

impl RawContext {
    /// # Safety
    ///
    /// The caller hands over one retain of `raw`, or its ownership, as `tenure` says.
    pub unsafe fn new(api: &Arc<Api>, raw: CUcontext, tenure: Tenure) -> Arc<Self> {
        Arc::new(Self {
            api: Arc::clone(api),
            raw: Shared(raw),
            tenure,
            releaser: Arc::default(),
            usable: AtomicUsize::new(raw.addr()),
            identity: OnceLock::new(),
        })
    }

    #[inline]
    pub fn is_reset(&self) -> bool {
        self.usable.load(Relaxed) == WAS_RESET
    }

    /// Asks whether no other library has reset the context. Where the driver cannot be called, it goes by
    /// the last answer.
    pub fn is_alive(&self) -> bool {
        self.enter().is_ok() || !self.is_reset()
    }

    /// The same, and a callback of another context has some other thread ask for it.
    pub fn is_surely_alive(self: &Arc<Self>) -> bool {
        if process::callback_context().is_some_and(|it| it != self.raw.0.addr()) {
            let (sender, answer) = mpsc::channel();
            let context = Arc::clone(self);
            let _ = thread::Builder::new().spawn(move || sender.send(context.is_alive()));
            // The driver could make that thread wait for this very callback.
            let _ = answer.recv_timeout(Duration::from_secs(1));
        }
        self.is_alive()
    }

    /// Fails unless it [is alive](Self::is_alive).
    pub fn check_alive(&self) -> Result<()> {
        if self.is_alive() { Ok(()) } else { Err(Self::reset_error()) }
    }

    #[cold]
    pub fn reset_error() -> Error {
        let cause = "another library has reset the context, which destroyed all that was in it";
        let fix = "ask `Device::primary_context` for a new one, and make everything again";
        Error::new(ErrorKind::InvalidState, cause, fix)
            .with_code(CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED)
    }

    /// Makes the context current. Since our last call, another library may have changed the current
    /// context, or reset ours and so freed its memory. So the driver is asked every time. Usually one
    /// answer settles both.
    #[inline(always)]
    pub fn enter(&self) -> Result<Current<'_>> {
        process::check()?;
        match self.identity.get() {
            Some(&Identity::Context(id)) if reset::current_id(&self.api) == Some(id) => {
                Ok(Current(None, PhantomData))
            }
            _ => self.enter_and_ask(),
        }
    }

    #[inline(never)]
    fn enter_and_ask(&self) -> Result<Current<'_>> {
        let Tenure::Primary(device) = self.tenure else { return self.enter_unchecked() };
        let identity = self.identity.get();
        let current = match identity {
            Some(Identity::Context(_)) => {
                self.push().map(|()| Current(Some(&self.api), PhantomData))
            }
            _ => self.enter_unchecked(),
        };
        let answer = identity.filter(|_| current.is_ok()).and_then(|it| it.has_changed(&self.api));
        if !self.is_reset() && answer.unwrap_or_else(|| reset::is_inactive(&self.api, device)) {
            // The driver may give the values of our handles to others, so none reaches it again.
            self.usable.store(WAS_RESET, Relaxed);
            return Err(Self::reset_error());
        }
        current
    }

    /// Like [`enter`](Self::enter), and sees only a reset that is known already. It is for a launch, which
    /// touches no memory on the host, after [`process::check`].
    #[inline(always)]
    pub fn enter_unchecked(&self) -> Result<Current<'_>> {
        // SAFETY: the driver is initialised.
        let current = unsafe { fetch!(&self.api, cuCtxGetCurrent()) }?;
        if current.addr() == self.usable.load(Relaxed) {
            return Ok(Current(None, PhantomData));
        }
        self.push()?;
        Ok(Current(Some(&self.api), PhantomData))
    }

    #[inline(always)]
    pub fn push(&self) -> Result<()> {
        if self.is_reset() {
            return Err(Self::reset_error());
        }
        // SAFETY: `self` keeps the context alive.
        unsafe { call!(&self.api, cuCtxPushCurrent_v2(self.raw.0)) }
    }

    /// Runs `work` with the context current, and with this thread exempt from other threads'
    /// graph captures. A global capture anywhere would otherwise forbid allocating, freeing and
    /// waiting here, and be spoiled by the attempt.
    pub fn with<T>(&self, work: impl FnOnce(&Api) -> Result<T>) -> Result<T> {
        let _current = self.enter()?;
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: `mode` is valid to read and write.
        unsafe { call!(&self.api, cuThreadExchangeStreamCaptureMode(&mut mode)) }?;
        let result = work(&self.api);
        // SAFETY: as above.
        let _ = unsafe { call!(&self.api, cuThreadExchangeStreamCaptureMode(&mut mode)) };
        result
    }

    /// Runs `work` with whatever context now has our handle current, to free what a reset spared.
    fn with_successor(&self, work: impl FnOnce(&Api) -> Result<()>) -> Result<()> {
        // SAFETY: a primary context keeps its handle through resets, and we still hold a retain.
        unsafe { call!(&self.api, cuCtxPushCurrent_v2(self.raw.0)) }?;
        let _current = Current(Some(&self.api), PhantomData);
        work(&self.api)
    }

    /// Page-locks new host memory for every context.
    pub fn pin(self: &Arc<Self>, bytes: usize) -> Result<Owned<*mut c_void>> {
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        self.own(
            // SAFETY: the driver checks the size.
            |api| unsafe { fetch!(api, cuMemHostAlloc(bytes, flags)) },
            // SAFETY: whoever holds the memory keeps it until its copies have finished.
            |api, raw| unsafe { call!(api, cuMemFreeHost(raw)) },
        )
    }

    /// Runs `create` as [`with`](Self::with) does, and owns the handle that it returns.
    pub fn own<H: Copy>(
        self: &Arc<Self>,
        create: impl FnOnce(&Api) -> Result<H>,
        destroy: fn(&Api, H) -> Result<()>,
    ) -> Result<Owned<H>> {
        Ok(Owned {
            raw: Shared(self.with(create)?),
            context: Arc::clone(self),
            destroy: Some(destroy),
            survives_reset: false,
        })
    }
}

/// Pops the top of this thread's context stack, which the caller pushed.
#[inline]
pub(crate) fn pop(api: &Api) {
    if let Some(pop) = api.table.cuCtxPopCurrent_v2 {
        // SAFETY: the pointer is valid for a write. A failure leaves nothing to undo.
        let _ = unsafe { pop(&mut std::ptr::null_mut()) };
    }
}

impl Drop for Current<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(api) = self.0 {
            pop(api);
        }
    }
}

impl Drop for RawContext {
    fn drop(&mut self) {
        let api = Arc::clone(&self.api);
        let raw = self.raw;
        let tenure = self.tenure;
        self.releaser.run(DropPolicy::Slow, move || {
            // SAFETY: this gives up what `new` took over. Every child has gone, and each stream
            // finished its work when it went.
            let _ = unsafe {
                match tenure {
                    Tenure::Primary(device) => call!(&api, cuDevicePrimaryCtxRelease_v2(device)),
                    Tenure::Created => call!(&api, cuCtxDestroy_v2(raw.get())),
                }
            };
        });
    }
}

/// A handle that is destroyed on drop, from any thread, with its context current.
pub(crate) struct Owned<H: Copy + 'static> {
    raw: Shared<H>,
    pub context: Arc<RawContext>,
    destroy: Option<fn(&Api, H) -> Result<()>>,
    survives_reset: bool,
}

impl<H: Copy> Owned<H> {
    /// A handle that someone else destroys.
    pub fn borrowed(context: &Arc<RawContext>, raw: H) -> Self {
        Self {
            raw: Shared(raw),
            context: Arc::clone(context),
            destroy: None,
            survives_reset: false,
        }
    }

    /// Marks a pool, its memory or virtual memory, which a reset leaves for us to free.
    pub fn surviving_reset(mut self) -> Self {
        self.survives_reset = true;
        self
    }

    /// Has the handle destroyed by this policy, and not simply where it is dropped.
    pub fn deferred(self, policy: DropPolicy) -> Deferred<Self> {
        let releaser = Arc::clone(&self.context.releaser);
        Deferred::new(self, releaser, policy)
    }

    #[inline]
    pub fn get(&self) -> H {
        self.raw.0
    }

    /// Notes that the handle was destroyed some other way, or must never be.
    pub fn disown(&mut self) {
        self.destroy = None;
    }
}

impl<H: Copy> Drop for Owned<H> {
    fn drop(&mut self) {
        let Some(destroy) = self.destroy else { return };
        let context = Arc::clone(&self.context);
        let raw = self.raw;
        let survives_reset = self.survives_reset;
        self.context.releaser.run(DropPolicy::Quick, move || {
            // An error from `destroy` is ignored: it has no caller to go to, and a sticky one comes back
            // on the next call. A failure to make the context current is worth a second try.
            let destroy = |api: &Api| destroy(api, raw.get()).or(Ok(()));
            let attempt = || match survives_reset && context.is_reset() {
                true => context.with_successor(destroy),
                false => context.with(destroy),
            };
            let _ = attempt().or_else(|_| attempt());
        });
    }
}
