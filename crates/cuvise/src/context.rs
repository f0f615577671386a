//! A context: the home of streams, memory and modules on one GPU.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::handle::{self, Owned, RawContext};
use crate::memory::pool::Pool;
use crate::order::Lane;
use crate::sys::{CUcontext, CUevent, CUlimit, CUresult};
use crate::transfer::Chunks;
use crate::{Device, Error, ErrorKind, Result, Settings, Stream, process};

/// A context on one GPU. Clones share it, and it lives until they and all that was made in it are
/// gone.
#[derive(Clone)]
#[doc(alias = "CUcontext")]
pub struct Context(pub(crate) Arc<ContextCore>);

pub(crate) struct ContextCore {
    pub raw: Arc<RawContext>,
    pub device: Device,
    pub settings: Mutex<Settings>,
    /// `None` where the driver or the GPU has no pools.
    pub pool: Option<Pool>,
    pub chunks: Chunks,
    /// Each open stream. Closing one removes it, which breaks the cycle.
    pub lanes: Mutex<Vec<Arc<Lane>>>,
    /// Contexts whose memory our kernels may use.
    pub peers: Mutex<Vec<Arc<RawContext>>>,
    /// Follows the latest write to a module's variable. New streams wait for it.
    pub globals_written: Mutex<Option<Owned<CUevent>>>,
}

/// Keeps a context current on this thread until it is dropped.
#[must_use = "the context is current only while this is kept"]
#[derive(Debug)]
pub struct CurrentContext(Context, PhantomData<*const ()>);

impl Context {
    pub(crate) fn new(device: Device, raw: Arc<RawContext>) -> Result<Self> {
        let (settings, chunks, lanes, peers, globals_written) = Default::default();
        let pool = Pool::new(&device, &raw)?;
        Ok(Self(Arc::new(ContextCore {
            raw,
            device,
            settings,
            pool,
            chunks,
            lanes,
            peers,
            globals_written,
        })))
    }

    /// Its GPU.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Keeps the context current on this thread for a scope. No cuvise call needs that, but each
    /// saves two driver calls by it, and libraries such as cuBLAS expect it.
    #[doc(alias = "cuCtxPushCurrent")]
    pub fn enter(&self) -> Result<CurrentContext> {
        process::check()?;
        self.0.raw.push()?;
        Ok(CurrentContext(self.clone(), PhantomData))
    }

    /// Tunes the streams that are made from now on.
    pub fn configure(&self, settings: Settings) {
        if !process::is_forked() {
            *self.0.settings.lock() = settings;
        }
    }

    /// Waits for the work on every stream of this context that cuvise knows. It leaves other
    /// libraries' streams alone, and so cannot spoil their graph captures.
    #[doc(alias = "cuCtxSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        self.streams()?.iter().try_for_each(Stream::synchronize)
    }

    pub(crate) fn streams(&self) -> Result<Vec<Stream>> {
        process::check()?;
        Ok(self.0.lanes.lock().iter().filter_map(Stream::upgrade).collect())
    }

    /// Lets kernels of this context take the buffers of `peer` as arguments. Copies between
    /// contexts work without it.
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
        let mut peers = self.0.peers.lock();
        if !peers.iter().any(|known| Arc::ptr_eq(known, &peer.0.raw)) {
            peers.push(Arc::clone(&peer.0.raw));
        }
        Ok(())
    }

    /// Sets the bytes of stack for each GPU thread, which deep recursion needs.
    #[doc(alias = "cuCtxSetLimit")]
    pub fn set_stack_size(&self, bytes: usize) -> Result<()> {
        self.set_limit(CUlimit::CU_LIMIT_STACK_SIZE, bytes)
    }

    /// Sets the bytes that kernels can `malloc`. Do it before the first kernel that does.
    pub fn set_heap_size(&self, bytes: usize) -> Result<()> {
        self.set_limit(CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE, bytes)
    }

    /// Sets the bytes that hold kernels' `printf` output. Do it before the first kernel prints.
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

impl Drop for CurrentContext {
    fn drop(&mut self) {
        if !process::is_forked() {
            handle::pop(&self.0.0.raw.api);
        }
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
