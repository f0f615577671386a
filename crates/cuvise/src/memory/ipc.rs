//! Sharing memory and events with other processes.

use std::sync::Arc;

use super::allocation::{Allocation, Memory, Place};
use super::{Buffer, Plain, check_sound};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::driver::api::Api;
use crate::driver::release::DropPolicy;
use crate::order::RawEvent;
use crate::sys::{CUipcEventHandle, CUipcMem_flags, CUipcMemHandle};
use crate::{Context, Error, Event, Pod, Result};

/// Names a buffer for another process. Send it as bytes, and open it there with
/// [`Context::open_shared`].
///
/// ```
/// use cuvise::memory::IpcMemory;
///
/// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
/// let buffer = stream.plain::<f32>(1024)?;
/// let name = buffer.share()?;
/// assert_eq!(IpcMemory::from_bytes(name.to_bytes()), name);
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IpcMemory {
    handle: [u8; 64],
    bytes: u64,
}

/// Names an event for another process. Send it as bytes, and open it there with
/// [`Context::open_shared_event`].
///
/// ```
/// use cuvise::memory::IpcEvent;
///
/// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
/// let (_event, name) = stream.shared_event()?;
/// assert_eq!(IpcEvent::from_bytes(name.to_bytes()), name);
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IpcEvent(pub(crate) [u8; 64]);

impl IpcMemory {
    /// The driver's handle, then the buffer's size as 8 little-endian bytes.
    pub fn to_bytes(self) -> [u8; 72] {
        let size = self.bytes.to_le_bytes();
        std::array::from_fn(|index| if index < 64 { self.handle[index] } else { size[index - 64] })
    }

    /// Reverses [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: [u8; 72]) -> Self {
        let size = std::array::from_fn(|index| bytes[64 + index]);
        Self { handle: std::array::from_fn(|index| bytes[index]), bytes: u64::from_le_bytes(size) }
    }
}

impl IpcEvent {
    /// The driver's handle.
    pub fn to_bytes(self) -> [u8; 64] {
        self.0
    }

    /// Reverses [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: [u8; 64]) -> Self {
        Self(bytes)
    }
}

impl<T> Buffer<T, Plain> {
    /// A name by which another process can open this buffer.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the buffer is empty, and [`Unsupported`] if the system cannot share
    /// memory. [`Violation`] if it is [poisoned](Self::clear_poison). The other process is not told of
    /// later poison, so wait for the stream before you tell it that a result is ready.
    #[doc(alias = "cuIpcGetMemHandle")]
    pub fn share(&self) -> Result<IpcMemory> {
        let Some(allocation) = &self.allocation else {
            return Err(Error::argument(
                "an empty buffer has no memory to share",
                "share one with elements",
            ));
        };
        self.region().access(false).iter().try_for_each(check_sound)?;
        // SAFETY: the address is the start of a `cuMemAlloc` block.
        let handle = allocation
            .context
            .0
            .raw
            .with(|api| unsafe { fetch!(api, cuIpcGetMemHandle(allocation.address)) })?;
        Ok(IpcMemory { handle: bytemuck::cast(handle.reserved), bytes: allocation.bytes as u64 })
    }
}

/// # Sharing with other processes
impl Context {
    /// Opens another process's buffer.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if its bytes are not a whole number of `T`. The driver refuses a name that
    /// this process made, or whose buffer has gone.
    ///
    /// # Safety
    ///
    /// `shared` must come from [`Buffer::share`] on a buffer that outlives every use of the result.
    /// cuvise orders the work on each `Buffer` by itself. This one must not race with the other
    /// process's, which a [shared event](crate::Stream::shared_event) can ensure, nor with another
    /// that was opened from the same name.
    #[doc(alias = "cuIpcOpenMemHandle")]
    pub unsafe fn open_shared<T: Pod>(&self, shared: IpcMemory) -> Result<Buffer<T>> {
        let bytes = shared.bytes as usize;
        if bytes.checked_rem(size_of::<T>()) != Some(0) {
            let cause = format!(
                "{bytes} shared bytes are not a whole number of `{}`",
                std::any::type_name::<T>()
            );
            return Err(Error::argument(
                cause,
                "open it with the element type that it was shared with",
            ));
        }
        let handle = CUipcMemHandle { reserved: bytemuck::cast(shared.handle) };
        let flags = CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS.0;
        Buffer::new(self, bytes / size_of::<T>(), |bytes| {
            // Only the newer function counts how often a handle has been opened.
            // SAFETY: the caller vouches for the handle.
            let open = |api: &Api| unsafe {
                match api.table.cuIpcOpenMemHandle_v2 {
                    Some(_) => fetch!(api, cuIpcOpenMemHandle_v2(handle, flags)),
                    None => fetch!(api, cuIpcOpenMemHandle(handle, flags)),
                }
            };
            // SAFETY: the mapping is kept until every use has finished.
            let close = |api: &Api, address| unsafe { call!(api, cuIpcCloseMemHandle(address)) };
            // The other process may free the memory once it hears that this one has dropped it.
            let mapping = self.0.raw.own(open, close)?.deferred(DropPolicy::Foreign);
            let address = mapping.get();
            let memory = Memory::Other(Arc::new(mapping));
            Ok(Arc::new(Allocation::new(self, address, bytes, Place::Device, memory)))
        })
    }

    /// Opens another process's event.
    ///
    /// # Errors
    ///
    /// The driver refuses a name that this process made, or whose event has gone.
    ///
    /// # Safety
    ///
    /// `shared` must come from [`shared_event`](crate::Stream::shared_event), whose event must
    /// outlive the result.
    #[doc(alias = "cuIpcOpenEventHandle")]
    pub unsafe fn open_shared_event(&self, shared: IpcEvent) -> Result<Event> {
        let handle = CUipcEventHandle { reserved: bytemuck::cast(shared.0) };
        // SAFETY: the caller vouches for the handle.
        let open = |api: &Api| unsafe { fetch!(api, cuIpcOpenEventHandle(handle)) };
        let raw = RawEvent::own(&self.0.raw, open)?;
        Ok(Event { raw, is_timed: false, position: None, context: self.clone() })
    }
}
