//! Pinning host memory that already exists, such as a memory map.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr;
use std::sync::Arc;

use super::allocation::{Allocation, Memory, Place};
use super::{AsView, Buffer, Pinned, View};
use crate::driver::api::Api;
use crate::driver::handle::{Owned, Shared};
use crate::driver::process;
use crate::driver::release::{Deferred, DropPolicy};
use crate::sys::{self, CUdevice_attribute, CUresult};
use crate::{Context, CudaVersion, Error, ErrorKind, Pod, Result};

/// Pinned memory that nothing may write, from [`Context::register_read_only`]. It dereferences to a
/// buffer, and a reference to it can be a kernel's input or the source of a copy.
///
/// ```
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let stream = context.stream()?;
/// let weights = context.register_read_only(&[1.0f32, 2.0][..])?;
/// assert_eq!(stream.to_host(&weights)?, [1.0, 2.0]);
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Debug)]
pub struct ReadOnly<T>(Buffer<T, Pinned>);

impl<T> Deref for ReadOnly<T> {
    type Target = Buffer<T, Pinned>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> AsView for ReadOnly<T> {
    type Element = T;

    fn as_view(&self) -> View<'_, T> {
        self.0.view()
    }
}

/// The owner of some memory, at an address that does not change. Unlike a `Box`, it can be moved while
/// pointers into the owner are in use.
struct Owner<O>(Shared<*mut O>);

impl<O> Owner<O> {
    /// Also gives the only way to reach the owner, which is good until it is dropped or taken out.
    fn new(owner: O) -> (Self, *mut O) {
        let owner = Box::into_raw(Box::new(owner));
        (Self(Shared(owner)), owner)
    }

    fn into_inner(self) -> O {
        // SAFETY: it came from a box, its memory is no longer used, and it is not dropped again.
        *unsafe { Box::from_raw(ManuallyDrop::new(self).0.get()) }
    }
}

impl<O> Drop for Owner<O> {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and its memory is no longer used.
        drop(unsafe { Box::from_raw(self.0.get()) });
    }
}

struct Registration<O: 'static> {
    // Declared first, so that the memory is unregistered before it is freed.
    _pinned: Owned<*mut c_void>,
    _owner: Deferred<Owner<O>>,
}

/// # Pinning your own memory
impl Context {
    /// Pins the memory of `owner`, such as a `Vec` or a writable memory map, where it is. The result is
    /// like one from [`pinned`](Self::pinned), with the owner's elements in it.
    ///
    /// The owner is dropped after the buffer's last use, on any thread. Registering can wait for all
    /// work on the GPU.
    ///
    /// ```
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let stream = context.stream()?;
    /// let mut numbers = context.register(vec![1u32, 2, 3])?;
    /// stream.fill(numbers.slice_mut(1..)?, 9)?;
    /// assert_eq!(*numbers.read()?, [1, 9, 9]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) if some of the memory is pinned already.
    /// [`Unsupported`](ErrorKind::Unsupported) or [`OutOfMemory`](ErrorKind::OutOfMemory) if the system
    /// will not pin it. The error [gives the owner back](Error::take_back).
    #[doc(alias = "cuMemHostRegister")]
    pub fn register<T: Pod, O>(&self, owner: O) -> Result<Buffer<T, Pinned>>
    where
        O: DerefMut<Target = [T]> + Send + Sync + 'static,
    {
        let (owner, inside) = Owner::new(owner);
        // SAFETY: the owner is borrowed this once, for as long as it is kept.
        unsafe { self.register_raw(O::deref_mut(&mut *inside), 0, owner) }
    }

    /// Like [`register`](Self::register), for memory that may only be read, such as a map of a model's
    /// weights. Copies from it then go straight to the GPU, and return at once.
    ///
    /// ```
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let stream = context.stream()?;
    /// # let map: std::sync::Arc<[u8]> = [0, 1, 2, 3].into();
    /// let file = context.register_read_only(map)?;
    /// let mut tensor = stream.zeroed(2)?;
    /// stream.copy(file.slice(1..3)?, &mut tensor)?;
    /// assert_eq!(stream.to_host(&tensor)?, [1, 2]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`register`](Self::register). Not every driver and system can pin pages that are mapped
    /// as read-only. Upload them with [`Stream::to_device`](crate::Stream::to_device) there.
    #[doc(alias = "CU_MEMHOSTREGISTER_READ_ONLY")]
    pub fn register_read_only<T: Pod, O>(&self, owner: O) -> Result<ReadOnly<T>>
    where
        O: Deref<Target = [T]> + Send + Sync + 'static,
    {
        let attribute = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED;
        // A driver before 11.1 answers a query of this attribute with an error.
        let has_flag = self.0.raw.api.version >= CudaVersion::new(11, 1)
            && self.device().attribute(attribute)? != 0;
        let flags = if has_flag { sys::CU_MEMHOSTREGISTER_READ_ONLY } else { 0 };
        let (owner, inside) = Owner::new(owner);
        // SAFETY: the owner is borrowed this once, for as long as it is kept. `ReadOnly` gives out no
        // mutable view.
        unsafe {
            let elements = ptr::from_ref(O::deref(&*inside)).cast_mut();
            self.register_raw(elements, flags, owner).map(ReadOnly)
        }
    }

    /// # Safety
    ///
    /// `elements` must stay valid until `owner` is dropped, for all that the result is used for.
    unsafe fn register_raw<T, O: Send + Sync + 'static>(
        &self,
        elements: *mut [T],
        flags: u32,
        owner: Owner<O>,
    ) -> Result<Buffer<T, Pinned>> {
        Buffer::new(self, elements.len(), |bytes| {
            let start = elements.cast::<c_void>();
            // SAFETY: the caller's promise.
            let (pinned, address) = match unsafe { self.pin_in_place(start, bytes, flags) } {
                Ok(pinned) => pinned,
                Err(error) => return Err(error.giving_back(owner.into_inner())),
            };
            let releaser = || Arc::clone(&self.0.raw.releaser);
            let _owner = Deferred::new(owner, releaser(), DropPolicy::Foreign);
            let registration = Registration { _pinned: pinned, _owner };
            let memory =
                Memory::Other(Arc::new(Deferred::new(registration, releaser(), DropPolicy::Slow)));
            let mut allocation = Allocation::new(self, address, bytes, Place::Pinned, memory);
            allocation.host_address = start.expose_provenance() as u64;
            Ok(Arc::new(allocation))
        })
        .map(Buffer::stamped_as_set)
    }

    /// Also gives the GPU's address for them.
    ///
    /// # Safety
    ///
    /// The `bytes` at `start` must stay valid until the result is dropped.
    unsafe fn pin_in_place(
        &self,
        start: *mut c_void,
        bytes: usize,
        flags: u32,
    ) -> Result<(Owned<*mut c_void>, u64)> {
        process::check()?;
        let flags = flags | sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        let register = |api: &Api| {
            // SAFETY: the caller's promise.
            unsafe { call!(api, cuMemHostRegister_v2(start, bytes, flags)) }.map(|()| start)
        };
        // SAFETY: the allocation holds it back until all uses have finished.
        let unregister = |api: &Api, start| unsafe { call!(api, cuMemHostUnregister(start)) };
        let pin = || self.0.raw.own(register, unregister);
        let pinned = match self.trimming(pin) {
            // An earlier buffer of the same memory may have been dropped, and not yet released.
            Err(error) if error.is(ALREADY_REGISTERED) => self.trim().and_then(|()| pin()),
            pinned => pinned,
        };
        let pinned = pinned.map_err(|error| explain(error, bytes))?;
        // SAFETY: the memory was just registered.
        let locate = |api: &Api| unsafe { fetch!(api, cuMemHostGetDevicePointer_v2(start, 0)) };
        Ok((pinned, self.0.raw.with(locate)?))
    }
}

const ALREADY_REGISTERED: CUresult = CUresult::CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;

fn explain(error: Error, bytes: usize) -> Error {
    let cannot = format!("cannot pin {bytes} bytes of host memory");
    if error.is(ALREADY_REGISTERED) {
        let fix = "register it once, and share that buffer or split it";
        return Error::argument("some of them are pinned already", fix)
            .with_call("cuMemHostRegister_v2")
            .with_code(ALREADY_REGISTERED)
            .during(cannot);
    }
    match error.kind() {
        ErrorKind::Fault | ErrorKind::InvalidState => error,
        _ => error.during(cannot).with_fix(
            "upload it with `Stream::to_device`; or if it is a read-only map, map it copy-on-write",
        ),
    }
}
