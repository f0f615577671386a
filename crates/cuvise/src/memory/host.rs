//! Buffers that the host can read and write: pinned and managed memory.

use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use super::allocation::{Allocation, Memory, Place};
use super::loan::{Borrower, Loan};
use super::{Buffer, HostVisible, Managed, Pinned, Work};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::context::reuse::spares;
use crate::driver::process;
use crate::sys::{self, CUmem_advise};
use crate::{Context, Device, Error, ErrorKind, Pod, Result};

/// A hint about how managed memory will be used.
///
/// ```
/// use cuvise::memory::Advice;
///
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let stream = context.stream()?;
/// let table = stream.managed::<f32>(1024)?;
/// table.advise(Advice::ReadMostly)?;
/// table.advise(Advice::Prefer(context.device()))?;
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Advice<'a> {
    /// It is seldom written, so each processor may keep a copy.
    ReadMostly,
    /// Keep it in host memory where possible.
    PreferHost,
    /// Keep it on this GPU where possible.
    Prefer(&'a Device),
    /// Keep it mapped for this GPU, wherever it is.
    AccessedBy(&'a Device),
}

/// What the driver calls the host, where it expects a device.
const HOST: sys::CUdevice = -1;

/// # Pinned memory
impl Context {
    /// Zeroed page-locked host memory. Copy it with [`Stream::copy`](crate::Stream::copy), which
    /// returns at once.
    ///
    /// Pinning can wait for all work on the GPU. That is spared if a buffer of the same size was
    /// dropped a moment ago and the GPU has finished with it.
    ///
    /// ```
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let stream = context.stream()?;
    /// let result = stream.filled(2, 7u8)?;
    /// let mut landing = context.pinned(2)?;
    /// stream.copy(&result, &mut landing)?;
    /// assert_eq!(*landing.read()?, [7, 7]); // waits for the copy
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`OutOfMemory`] if the system will not pin that much.
    #[doc(alias = "cuMemHostAlloc")]
    pub fn pinned<T: Pod>(&self, len: usize) -> Result<Buffer<T, Pinned>> {
        Buffer::new(self, len, |bytes| {
            process::check()?;
            let block = spares::pinned(self, bytes)?;
            // SAFETY: nothing else uses the memory, and it is this long.
            unsafe { block.get().write_bytes(0, bytes) };
            // With unified addressing, which 64-bit CUDA always has, the GPU uses the same address.
            let address = block.get().expose_provenance() as u64;
            let memory = Memory::Other(Arc::new(block));
            Ok(Arc::new(Allocation::new(self, address, bytes, Place::Pinned, memory)))
        })
        .map(Buffer::stamped_as_set)
    }
}

pub(crate) fn processor(allocation: &Allocation, device: Option<&Device>) -> Result<sys::CUdevice> {
    let Some(device) = device else { return Ok(HOST) };
    if !Arc::ptr_eq(&device.driver().0.api, &allocation.context.0.raw.api) {
        return Err(Error::wrong_context("the device"));
    }
    Ok(device.as_raw())
}

impl<T> Buffer<T, Managed> {
    /// Tells the driver how the memory will be used. Where it takes no advice, this does nothing.
    ///
    /// # Errors
    ///
    /// [`WrongContext`] for a device of another driver.
    #[doc(alias = "cuMemAdvise")]
    pub fn advise(&self, advice: Advice<'_>) -> Result<()> {
        let Some(allocation) =
            self.allocation.as_ref().filter(|allocation| allocation.is_host_visible())
        else {
            return Ok(());
        };
        let (advice, device) = match advice {
            Advice::ReadMostly => (CUmem_advise::CU_MEM_ADVISE_SET_READ_MOSTLY, None),
            Advice::PreferHost => (CUmem_advise::CU_MEM_ADVISE_SET_PREFERRED_LOCATION, None),
            Advice::Prefer(device) => {
                (CUmem_advise::CU_MEM_ADVISE_SET_PREFERRED_LOCATION, Some(device))
            }
            Advice::AccessedBy(device) => {
                (CUmem_advise::CU_MEM_ADVISE_SET_ACCESSED_BY, Some(device))
            }
        };
        let device = processor(allocation, device)?;
        // SAFETY: the range is one managed allocation.
        allocation.context.0.raw.with(|api| unsafe {
            call!(api, cuMemAdvise(allocation.address, allocation.bytes, advice, device))
        })
    }
}

impl<T: Pod, K: HostVisible> Buffer<T, K> {
    /// Waits for the GPU's writes, then lends the elements to the host.
    ///
    /// Managed memory can be borrowed only where the host may touch it while kernels run, which
    /// excludes Windows and WSL. There, copy it with [`to_host`](crate::Stream::to_host).
    ///
    /// # Errors
    ///
    /// [`Violation`] if any element is [poisoned](Self::clear_poison). [`Unsupported`] for managed memory on such a system.
    pub fn read(&self) -> Result<HostRef<'_, T>> {
        let (borrow, start) = self.borrow(false)?;
        Ok(HostRef { elements: ptr::slice_from_raw_parts(start, self.len), _borrow: borrow })
    }

    /// Waits for all the GPU's uses, then lends the elements to the host mutably.
    ///
    /// # Errors
    ///
    /// Those of [`read`](Self::read).
    pub fn write(&mut self) -> Result<HostMut<'_, T>> {
        let (borrow, start) = self.borrow(true)?;
        Ok(HostMut { elements: ptr::slice_from_raw_parts_mut(start, self.len), _borrow: borrow })
    }

    fn borrow(&self, write: bool) -> Result<(Option<Loan<'_>>, *mut T)> {
        let Some(allocation) = &self.allocation else {
            return Ok((None, NonNull::dangling().as_ptr()));
        };
        process::check()?;
        if K::IS_MANAGED && !allocation.is_host_visible() {
            let cause = "on this system the host may crash if it touches managed memory while any kernel runs";
            return Err(Error::new(
                ErrorKind::Unsupported,
                cause,
                "copy it with `Stream::to_host` and `Stream::upload`",
            ));
        }
        let access = self.region().copy_access(write);
        // A mutable borrow can read too.
        Work::Set.stamp(&[self.region().copy_access(false), access.clone()]);
        let borrow = access.map(|access| allocation.loans.lend(&access, Borrower::Host));
        for pending in allocation.ledger.pending().iter().filter(|pending| write || pending.write) {
            pending.timeline.wait_for(pending.operation)?;
        }
        allocation.context.0.raw.check_alive()?;
        allocation.poison.check(self.region().range())?;
        Ok((borrow, ptr::with_exposed_provenance_mut(allocation.on_host(self.address) as usize)))
    }
}

/// A buffer's elements, borrowed by the host. It dereferences to a slice.
///
/// ```
/// # let context = cuvise_sim::Machine::default().context()?;
/// let pinned = context.pinned::<u8>(4)?;
/// let bytes = pinned.read()?;
/// assert!(bytes.iter().all(|&byte| byte == 0));
/// # Ok::<(), cuvise::Error>(())
/// ```
pub struct HostRef<'a, T> {
    // A pointer, as the borrow may end inside a function that was given `self`.
    elements: *const [T],
    _borrow: Option<Loan<'a>>,
}

/// A buffer's elements, borrowed mutably by the host. It dereferences to a slice.
///
/// ```
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let stream = context.stream()?;
/// let mut pinned = context.pinned::<u8>(2)?;
/// pinned.write()?[1] = 5;
/// assert_eq!(stream.to_host(&pinned)?, [0, 5]);
/// # Ok::<(), cuvise::Error>(())
/// ```
pub struct HostMut<'a, T> {
    elements: *mut [T],
    _borrow: Option<Loan<'a>>,
}

macro_rules! host_guard {
    ($guard:ident) => {
        // SAFETY: the guard stands for a reference to the elements.
        unsafe impl<T: Send + Sync> Send for $guard<'_, T> {}
        // SAFETY: as above.
        unsafe impl<T: Sync> Sync for $guard<'_, T> {}

        impl<T> Deref for $guard<'_, T> {
            type Target = [T];

            fn deref(&self) -> &[T] {
                // SAFETY: the elements are initialised and aligned, and no conflicting work is
                // pending. Borrowing the buffer bars new work by streams, and the `Loan` by graphs.
                unsafe { &*self.elements }
            }
        }

        impl<T: std::fmt::Debug> std::fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                (**self).fmt(f)
            }
        }
    };
}

host_guard!(HostRef);
host_guard!(HostMut);

impl<T> DerefMut for HostMut<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and this guard is exclusive.
        unsafe { &mut *self.elements }
    }
}
