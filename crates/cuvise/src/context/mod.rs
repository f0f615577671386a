//! A context, and what its streams share: events, pinned memory for transfers, and freed memory for reuse.
//!
//! It may use `ranges`, `driver` and `order`.

mod current;
pub(crate) mod event;
pub(crate) mod reuse;
pub(crate) mod staging;
mod watchers;

use std::ffi::c_void;
use std::fmt;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub use self::current::CurrentContext;
use self::reuse::{Caches, Pool};
use self::staging::Staging;
use self::watchers::Watchers;
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::driver::handle::{Owned, RawContext, Tenure};
use crate::driver::process;
use crate::driver::release::{Deferred, DropPolicy};
use crate::driver::reset::{self, Identity};
use crate::order::{Position, Timelines, stamps};
use crate::ptx::internal::check::DEFAULT_STACK_SIZE;
use crate::sys::{CUcontext, CUlimit, CUresult};
use crate::{CudaVersion, Device, Error, ErrorKind, Result, Settings};

/// The home of code, memory and streams on one GPU.
///
/// Clones share it, and it lives until they and all that was made in it are gone. Dropping the last
/// of those gives everything back, which can wait for the GPU.
///
/// Write GPU code as functions of a `&Context`. A program then passes that of a GPU, and a test
/// passes a simulated one.
///
/// ```
/// use cuvise::{Context, Result};
///
/// fn sevens(context: &Context) -> Result<Vec<u8>> {
///     let stream = context.stream()?;
///     stream.to_host(&stream.filled(3, 7)?)
/// }
///
/// let simulated = cuvise_sim::Machine::default().context()?;
/// assert_eq!(sevens(&simulated)?, [7, 7, 7]);
/// # Ok::<(), cuvise::Error>(())
/// ```
///
/// | To | Call |
/// |---|---|
/// | Get a stream | [`stream`](Self::stream), [`stream_with_priority`](Self::stream_with_priority) |
/// | Load code | [`library`](Self::library), [`load_ptx`](Self::load_ptx), [`linker`](Self::linker), [`compiler`](Self::compiler) |
/// | Make a graph | [`record`](Self::record), [`capture`](Self::capture) |
/// | Get special memory | [`pinned`](Self::pinned), [`register`](Self::register), [`growable`](Self::growable). Ordinary buffers come from a stream |
/// | Watch or limit memory | [`memory_usage`](Self::memory_usage), [`trim`](Self::trim), [`set_pool_limit`](Self::set_pool_limit) |
/// | Tune it | [`configure`](Self::configure), [`enter`](Self::enter), [`set_stack_size`](Self::set_stack_size) |
#[derive(Clone)]
#[doc(alias = "CUcontext")]
pub struct Context(pub(crate) Arc<Deferred<ContextCore>>);

pub(crate) struct ContextCore {
    pub raw: Arc<RawContext>,
    device: Device,
    settings: Mutex<Settings>,
    /// What the program has set. The driver's own figure grows by itself, with the frames of the kernels that run.
    stack_size: AtomicU32,
    /// `None` where the driver or the GPU has no pools.
    pub pool: Option<Pool>,
    pub staging: Arc<Staging>,
    pub timelines: Timelines,
    pub caches: Caches,
    pub watchers: Watchers,
    /// Contexts whose memory our kernels may use.
    peers: Mutex<Vec<Weak<RawContext>>>,
    /// Last, so that the other fields can still find out about a reset as they go.
    _identity_block: Option<IdentityBlock>,
}

/// What an [`Identity::Block`] refers to.
struct IdentityBlock {
    _token: Arc<()>,
    _memory: Deferred<Owned<*mut c_void>>,
}

/// Gives a primary context its identity. With none it works as well, and a reset is seen only until
/// somebody uses the context again.
fn identify(context: &Arc<RawContext>) -> Option<IdentityBlock> {
    let Tenure::Primary(_) = context.tenure else { return None };
    let _current = context.enter().ok()?;
    if context.api.version >= CudaVersion::new(12, 0) {
        let _ = context.identity.set(Identity::Context(reset::current_id(&context.api)?));
        return None;
    }
    let token = Arc::new(());
    let memory = context.pin(1).ok()?.deferred(DropPolicy::Slow);
    let identity = Identity::of_block(&context.api, memory.get().addr() as u64, &token).ok()?;
    let _ = context.identity.set(identity);
    Some(IdentityBlock { _token: token, _memory: memory })
}

impl Device {
    /// The context that this GPU shares with the CUDA runtime and other libraries. cuvise never
    /// resets it or changes its flags. If another library has reset it, this gives a new one, and
    /// the old one and all that was made in it give errors from then on.
    ///
    /// ```
    /// # let device = cuvise_sim::Machine::default().driver()?.device(0)?;
    /// let context = device.primary_context()?;
    /// assert_eq!(context, device.primary_context()?);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`NoDevice`] if the GPU is reserved for another process, and [`OutOfMemory`] if it has no room
    /// for a context.
    #[doc(alias = "cuDevicePrimaryCtxRetain")]
    pub fn primary_context(&self) -> Result<Context> {
        let api = self.api()?;
        // Declared before the lock, as dropping the last clone of a context can take long.
        let known;
        let mut primaries = self.driver().0.primaries.lock();
        let core = primaries.get(&self.ordinal()).and_then(Weak::upgrade);
        known = core.and_then(|core| core.downcast().ok()).map(Context);
        if let Some(context) = known.as_ref().filter(|context| context.0.raw.is_alive()) {
            return Ok(context.clone());
        }
        // SAFETY: the handle is the driver's own, and `RawContext` takes over the retain.
        let raw = unsafe {
            let raw = fetch!(api, cuDevicePrimaryCtxRetain(self.as_raw()))?;
            RawContext::new(api, raw, Tenure::Primary(self.as_raw()))
        };
        let context = Context::new(self.clone(), raw)?;
        primaries.insert(self.ordinal(), Arc::downgrade(&context.0) as _);
        Ok(context)
    }

    /// A new context with memory and modules of its own. The GPU runs one context at a time, so
    /// most programs want [`primary_context`](Self::primary_context).
    ///
    /// # Errors
    ///
    /// Those of [`primary_context`](Self::primary_context).
    #[doc(alias = "cuCtxCreate")]
    pub fn create_context(&self) -> Result<Context> {
        let api = self.api()?;
        // SAFETY: the handle is the driver's own. Creation pushes the context, so the pop restores
        // the thread's stack; `RawContext` destroys it.
        let raw = unsafe {
            let raw = fetch!(api, cuCtxCreate_v2(0, self.as_raw()))?;
            let raw = RawContext::new(api, raw, Tenure::Created);
            fetch!(api, cuCtxPopCurrent_v2())?;
            raw
        };
        Context::new(self.clone(), raw)
    }
}

/// # Waiting, settings and limits
impl Context {
    fn new(device: Device, raw: Arc<RawContext>) -> Result<Self> {
        let releaser = Arc::clone(&raw.releaser);
        let core = ContextCore {
            _identity_block: identify(&raw),
            pool: Pool::new(&device, &raw)?,
            raw,
            device,
            settings: Mutex::default(),
            staging: Arc::default(),
            timelines: Timelines::default(),
            caches: Caches::default(),
            watchers: Watchers::default(),
            stack_size: DEFAULT_STACK_SIZE.into(),
            peers: Mutex::default(),
        };
        Ok(Self(Arc::new(Deferred::new(core, releaser, DropPolicy::Last))))
    }

    /// Its GPU.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Tunes the streams that are made from now on.
    pub fn configure(&self, settings: Settings) {
        if !process::is_forked() {
            *self.0.settings.lock() = settings;
        }
    }

    /// Waits for the work on every stream of this context that cuvise knows. It leaves other
    /// libraries' streams alone, and so cannot spoil their graph captures.
    ///
    /// ```
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// let first = context.stream()?;
    /// let second = context.stream()?;
    /// let _buffers = [first.filled(64, 1u8)?, second.filled(64, 2u8)?];
    /// context.synchronize()?;
    /// assert!(first.is_done()? && second.is_done()?);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Violation`] if a checked kernel has failed, and no error has said so yet. Its data stays
    /// [poisoned](crate::Buffer::clear_poison). [`InvalidState`] in the closure of a graph.
    #[doc(alias = "cuCtxSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        if stamps::is_in_closure(&self.0.raw) {
            return Err(Error::unrecordable("a wait"));
        }
        self.0.timelines.tell(&self.drain()?)
    }

    /// Waits like [`synchronize`](Self::synchronize), and leaves violations for another wait.
    fn drain(&self) -> Result<Vec<Position>> {
        process::check()?;
        let reached = self.0.timelines.synchronize()?;
        self.0.raw.releaser.catch_up();
        Ok(reached)
    }

    /// Lets kernels of this context take the buffers of `peer` as arguments. Copies between
    /// contexts work without it.
    ///
    /// # Errors
    ///
    /// [`Unsupported`] if this GPU [cannot reach](Device::can_access) the other's memory.
    #[doc(alias = "cuCtxEnablePeerAccess", alias = "cuMemPoolSetAccess")]
    pub fn enable_peer_access(&self, peer: &Self) -> Result<()> {
        if !self.device().can_access(peer.device())? {
            let cause = format!(
                "GPU {} cannot reach the memory of GPU {}",
                self.device().ordinal(),
                peer.device().ordinal()
            );
            return Err(Error::new(
                ErrorKind::Unsupported,
                cause,
                "copy between them with `Stream::copy`",
            ));
        }
        peer.0.raw.check_alive()?;
        // SAFETY: both contexts are alive and of one driver.
        match self.0.raw.with(|api| unsafe { call!(api, cuCtxEnablePeerAccess(peer.as_raw(), 0)) })
        {
            Err(error) if !error.is(CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) => {
                return Err(error);
            }
            _ => {}
        }
        if let Some(pool) = &peer.0.pool {
            pool.open_to(self.device())?;
        }
        let peer = Arc::downgrade(&peer.0.raw);
        let mut peers = self.0.peers.lock();
        peers.retain(|known| known.strong_count() > 0 && !known.ptr_eq(&peer));
        peers.push(peer);
        Ok(())
    }

    /// Sets the bytes of stack for each GPU thread, which deep recursion needs. They are 1,024 at first.
    ///
    /// A checked kernel that recurses too deeply for them fails with a [`Violation`]. If it has variables, it keeps the
    /// size that was set when it was loaded.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] or [`OutOfMemory`] if the GPU cannot give each thread that much.
    #[doc(alias = "cuCtxSetLimit")]
    pub fn set_stack_size(&self, bytes: usize) -> Result<()> {
        self.set_limit(CUlimit::CU_LIMIT_STACK_SIZE, bytes)?;
        self.0.stack_size.store(bytes.try_into().unwrap_or(u32::MAX), Relaxed);
        Ok(())
    }

    /// Sets the bytes that kernels can `malloc`. Do it before the first kernel that does.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if such a kernel has run in this context.
    pub fn set_heap_size(&self, bytes: usize) -> Result<()> {
        self.set_limit(CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE, bytes)
    }

    /// Sets the bytes that hold kernels' `printf` output. Do it before the first kernel prints.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if a kernel that prints has run in this context.
    pub fn set_printf_size(&self, bytes: usize) -> Result<()> {
        self.set_limit(CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE, bytes)
    }

    fn set_limit(&self, limit: CUlimit, bytes: usize) -> Result<()> {
        // SAFETY: the driver checks both values.
        self.0.raw.with(|api| unsafe { call!(api, cuCtxSetLimit(limit, bytes)) })
    }

    /// The driver's handle, valid while `self` is.
    pub fn as_raw(&self) -> CUcontext {
        self.0.raw.raw.0
    }
}

impl ContextCore {
    pub fn settings(&self) -> Settings {
        *self.settings.lock()
    }

    pub fn stack_size(&self) -> u32 {
        self.stack_size.load(Relaxed)
    }

    /// Whether our kernels may use the memory of `other`.
    pub fn has_peer(&self, other: &Self) -> bool {
        self.peers.lock().iter().any(|peer| peer.as_ptr() == Arc::as_ptr(&other.raw))
    }
}

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Context {}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("device", &self.0.device.ordinal())
            .field("raw", &self.as_raw())
            .finish()
    }
}
