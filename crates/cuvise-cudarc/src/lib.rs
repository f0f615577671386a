//! Shares memory and streams with cudarc, without a copy, so that cuBLAS, cuDNN and NCCL run on
//! cuvise's buffers.
//!
//! A [`Bridge`] shows a cuvise stream to cudarc, and lends it buffers. What cudarc queues on those
//! keeps its place among cuvise's own work on them, so you write no events.
//!
//! A program that stays with cudarc can take just the loading. [`Library`] compiles only the kernels that
//! are asked for, and [`fit`] fits a whole module. For modules that other code loads, such as candle's own,
//! use `cuvise-exec`.
//!
//! ```no_run
//! # let ptx = "";
//! let context = cudarc::driver::CudaContext::new(0)?;
//! let library = cuvise_cudarc::Library::new(&context, ptx)?;
//! let add: cudarc::driver::CudaFunction = library.load_function("badd_f32")?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! cudarc loads or links the driver's library by itself, so these examples need one: NVIDIA's, or the
//! simulator as a C library.

mod load;

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use cudarc::driver::sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE;
use cudarc::driver::{
    CudaContext, CudaSlice, CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, DriverError,
    SyncOnDrop,
};
#[cfg(doc)]
use cuvise::ErrorKind::*;
use cuvise::internal::{Lending, giving_back};
use cuvise::{
    ArgList, Buffer, Context, CurrentContext, Error, ErrorKind, Pod, Result, Stream, View, ViewMut,
};

pub use self::load::{Library, fit};

fn from_cudarc(error: DriverError) -> Error {
    Error::new(
        ErrorKind::Other,
        format!("cudarc failed: {error}"),
        "look the code up in the CUDA driver API's list of results",
    )
}

/// The current context, as the driver library that cudarc calls has it.
fn their_current_context() -> Option<usize> {
    /// cudarc has a function of this name unless it is linked to the driver. The import below then hides this.
    #[allow(dead_code)]
    unsafe fn is_culib_present() -> bool {
        true
    }
    let mut context = std::ptr::null_mut();
    // SAFETY: loading the driver has no precondition, and the pointer is valid for a write.
    let status = unsafe {
        use cudarc::driver::sys::*;
        // With no library, any other call would panic.
        is_culib_present().then(|| cuCtxGetCurrent(&mut context))?
    };
    status.result().ok().map(|()| context.addr())
}

/// One stream, as both libraries see it.
///
/// ```no_run
/// use cuvise_cudarc::Bridge;
///
/// let stream = cuvise::Driver::load()?.device(0)?.primary_context()?.stream()?;
/// // SAFETY: nothing keeps cudarc's stream for longer than the bridge, or captures on it.
/// let bridge = unsafe { Bridge::new(&stream)? };
///
/// let theirs = bridge.cudarc_stream().clone_htod(&[1u8, 2, 3])?;
/// let ours = bridge.adopt(theirs)?;
/// assert_eq!(stream.to_host(&ours)?, [1, 2, 3]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Bridge {
    theirs: Theirs<Arc<CudaStream>>,
    ours: Stream,
}

/// A value of cudarc's. Its destructor replaces the top of the context stack, or expects its
/// context there, so it gets a top of its own.
#[derive(Debug)]
struct Theirs<T> {
    /// `None` only as it goes.
    value: Option<T>,
    context: Context,
}

impl<T> Theirs<T> {
    fn new(value: T, context: Context) -> Self {
        Self { value: Some(value), context }
    }

    fn into_inner(mut self) -> Option<T> {
        self.value.take()
    }
}

impl<T> Deref for Theirs<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("it has its value until it goes")
    }
}

impl<T> Drop for Theirs<T> {
    fn drop(&mut self) {
        let value = self.value.take();
        match self.context.enter() {
            Ok(_current) => drop(value),
            // Where the driver cannot be called, the value leaks.
            Err(_) => std::mem::forget(value),
        }
    }
}

/// Lends buffers to cudarc for the length of [`Bridge::lend`].
///
/// ```no_run
/// # let stream = cuvise::Driver::load()?.device(0)?.primary_context()?.stream()?;
/// # let bridge = unsafe { cuvise_cudarc::Bridge::new(&stream)? };
/// let from = stream.to_device(&[1u8, 2])?;
/// let mut to = stream.zeroed::<u8>(2)?;
/// bridge.lend(|lender| -> Result<(), Box<dyn std::error::Error>> {
///     Ok(bridge.cudarc_stream().memcpy_dtod(&lender.read(&from)?, &mut lender.write(&mut to)?)?)
/// })??;
/// assert_eq!(stream.to_host(&to)?, [1, 2]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Lender<'a> {
    bridge: &'a Bridge,
    lending: RefCell<Lending<'a>>,
    /// What went wrong in a call from cudarc, which has no way to fail.
    failure: OnceLock<Error>,
}

/// A buffer as cudarc's libraries take it. They can write it if `WRITE` is true.
///
/// ```no_run
/// # let stream = cuvise::Driver::load()?.device(0)?.primary_context()?.stream()?;
/// # let bridge = unsafe { cuvise_cudarc::Bridge::new(&stream)? };
/// let numbers = stream.to_device(&[1u8, 2])?;
/// let copy = bridge.lend(|lender| -> Result<_, Box<dyn std::error::Error>> {
///     let lent = lender.read(&numbers)?; // has cudarc's `DevicePtr`
///     Ok(bridge.cudarc_stream().clone_dtoh(&lent)?)
/// })??;
/// assert_eq!(copy, [1, 2]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Lent<'l, T, const WRITE: bool> {
    bridge: &'l Bridge,
    failure: &'l OnceLock<Error>,
    address: u64,
    len: usize,
    marker: PhantomData<T>,
}

impl Bridge {
    /// Shows `stream` to cudarc. It must be of a primary context, and of the driver library that
    /// cudarc loads.
    ///
    /// To put cuBLAS into a graph, make a bridge of the stream inside [`Context::record`], and move the
    /// handle there with its `set_stream`. A bridge of another stream refuses to lend meanwhile.
    ///
    /// # Errors
    ///
    /// [`WrongContext`] if the stream is not of a primary context, or cudarc loads another driver
    /// library. [`Other`] if cudarc fails.
    ///
    /// # Safety
    ///
    /// Whatever holds [`cudarc_stream`](Self::cudarc_stream), such as a `CudaBlas`, must be dropped
    /// before the last clone of `stream` and the bridge. Nothing may begin a graph capture on it.
    /// The stream of `record` may be given work only inside that closure, and a graph must not be
    /// replayed once a library has freed memory of its own that the recorded work uses.
    pub unsafe fn new(stream: &Stream) -> Result<Self> {
        let context = stream.context();
        let refuse = |cause, fix| Err(Error::new(ErrorKind::WrongContext, cause, fix));
        // cudarc replaces the top of the context stack, so it gets a top of its own.
        let _current = context.enter()?;
        if their_current_context() != Some(context.as_raw().addr()) {
            return refuse(
                "cudarc does not load the driver library that cuvise uses",
                "put that library first on the loader's path, and use `Driver::load`",
            );
        }
        let their_context = CudaContext::new(context.device().ordinal()).map_err(from_cudarc)?;
        if their_context.cu_ctx().addr() != context.as_raw().addr() {
            return refuse(
                "cudarc can share only a primary context",
                "use `Device::primary_context`",
            );
        }
        // SAFETY: the stream is of that context, and the caller keeps it alive for long enough.
        let theirs = unsafe { their_context.wrap_borrowed_stream(stream.as_raw().cast()) };
        Ok(Self { theirs: Theirs::new(theirs, context), ours: stream.clone() })
    }

    /// The stream to make cuBLAS, cuDNN and NCCL handles on.
    pub fn cudarc_stream(&self) -> &Arc<CudaStream> {
        &self.theirs
    }

    /// Runs `work` with the context current. What it queues on the buffers that it is lent keeps
    /// its place among cuvise's work on them.
    ///
    /// # Errors
    ///
    /// [`InvalidState`] inside [`Context::record`], if a lent buffer was used on
    /// another stream than the bridge's. The graph would lack that work.
    pub fn lend<'a, T>(&'a self, work: impl FnOnce(&Lender<'a>) -> T) -> Result<T> {
        let _current = self.ours.context().enter()?;
        let mut lender = Lender {
            bridge: self,
            lending: RefCell::new(Lending::new(&self.ours)),
            failure: OnceLock::new(),
        };
        let output = work(&lender);
        let ended = lender.lending.get_mut().end();
        lender.failure.take().map_or(ended, Err).map(|()| output)
    }

    /// Takes over one of cudarc's buffers. It is freed after its last use.
    ///
    /// # Errors
    ///
    /// [`WrongContext`] for a slice of another context, and [`InvalidState`] inside
    /// [`Context::record`]. The error [gives the slice back](Error::take_back).
    pub fn adopt<T: Pod + Send + Sync>(&self, mut slice: CudaSlice<T>) -> Result<Buffer<T>> {
        let _current = match self.order_after(&slice) {
            Ok(current) => current,
            Err(error) => return Err(giving_back(error, slice)),
        };
        let len = slice.len();
        let (address, _) = slice.device_ptr_mut(&self.theirs);
        let owner = Theirs::new(slice, self.ours.context());
        // SAFETY: the slice owns these elements, and our stream now follows all work on them.
        unsafe { self.ours.adopt(address, len, owner) }.map_err(|error| {
            match error.take_back::<Theirs<CudaSlice<T>>>().and_then(Theirs::into_inner) {
                Some(slice) => giving_back(error, slice),
                None => error,
            }
        })
    }

    /// Makes the context current, and has the stream wait for the work on `slice`.
    fn order_after<T>(&self, slice: &CudaSlice<T>) -> Result<CurrentContext> {
        if slice.context().cu_ctx() != self.theirs.context().cu_ctx() {
            return Err(Error::new(
                ErrorKind::WrongContext,
                "the slice belongs to another context than the bridge",
                "use a bridge on its GPU",
            ));
        }
        let current = self.ours.context().enter()?;
        // With its tracking off, cudarc would not order this stream after the slice's own.
        self.theirs.join(slice.stream()).map_err(from_cudarc)?;
        Ok(current)
    }
}

impl<'a> Lender<'a> {
    /// Lends a buffer or view to be read.
    ///
    /// # Errors
    ///
    /// Those of [`Stream::external`], such as a `Violation` for poisoned bytes.
    pub fn read<T: 'a>(&self, buffer: impl Into<View<'a, T>>) -> Result<Lent<'_, T, false>> {
        let view = buffer.into();
        self.lending.borrow_mut().add(ArgList::new().reads(view))?;
        Ok(self.lent_at(view.address(), view.len()))
    }

    /// Lends a buffer or view to be written.
    ///
    /// # Errors
    ///
    /// Those of [`Stream::external`], such as a `Violation` for poisoned bytes.
    pub fn write<T: 'a>(&self, buffer: impl Into<ViewMut<'a, T>>) -> Result<Lent<'_, T, true>> {
        let view = buffer.into();
        let address = view.address();
        let len = view.len();
        self.lending.borrow_mut().add(ArgList::new().writes(view))?;
        Ok(self.lent_at(address, len))
    }

    fn lent_at<T, const WRITE: bool>(&self, address: u64, len: usize) -> Lent<'_, T, WRITE> {
        Lent { bridge: self.bridge, failure: &self.failure, address, len, marker: PhantomData }
    }
}

impl<T, const WRITE: bool> DeviceSlice<T> for Lent<'_, T, WRITE> {
    fn len(&self) -> usize {
        self.len
    }

    fn stream(&self) -> &Arc<CudaStream> {
        &self.bridge.theirs
    }
}

impl<T, const WRITE: bool> DevicePtr<T> for Lent<'_, T, WRITE> {
    /// A use on any stream but the bridge's is ordered by waiting before and after it.
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (u64, SyncOnDrop<'a>) {
        let Bridge { theirs, ours } = self.bridge;
        if stream.cu_stream() == theirs.cu_stream() {
            return (self.address, SyncOnDrop::Sync(None));
        }
        if theirs.capture_status() == Ok(CU_STREAM_CAPTURE_STATUS_ACTIVE) {
            // The work is going to run, so it must follow the buffer's real uses, on whatever stream.
            // `trim` is the one wait for them that `record` allows.
            let error = ours.context().trim().err().unwrap_or_else(outside_the_graph);
            let _ = self.failure.set(error);
        } else {
            stream.context().record_err(theirs.synchronize());
        }
        (self.address, SyncOnDrop::Sync(Some(stream)))
    }
}

fn outside_the_graph() -> Error {
    Error::new(
        ErrorKind::InvalidState,
        "inside `record`, cudarc used a lent buffer on another stream, so the graph lacks that work",
        "move the library's handle to `Bridge::cudarc_stream` with its `set_stream`",
    )
}

impl<T> DevicePtrMut<T> for Lent<'_, T, true> {
    fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (u64, SyncOnDrop<'a>) {
        self.device_ptr(stream)
    }
}

impl<T, const WRITE: bool> fmt::Debug for Lent<'_, T, WRITE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lent").field("address", &self.address).field("len", &self.len).finish()
    }
}
