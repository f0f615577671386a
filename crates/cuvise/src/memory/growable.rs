//! Buffers that grow in place.

use std::sync::Arc;

use super::allocation::{Allocation, Memory, Place};
use super::reservation::Reservation;
use super::{Buffer, Growable};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::driver::release::{Deferred, DropPolicy};
use crate::{Context, Pod, Result};

/// # Memory that grows
impl Context {
    /// An empty buffer that [`Stream::grow`](crate::Stream::grow) can lengthen up to `max_len`
    /// without moving it. Only addresses are set aside now.
    ///
    /// # Errors
    ///
    /// [`OutOfMemory`] if there are not that many addresses, and [`Unsupported`] if the GPU has no
    /// virtual memory.
    #[doc(alias = "cuMemAddressReserve")]
    pub fn growable<T: Pod>(&self, max_len: usize) -> Result<Buffer<T, Growable>> {
        let mut buffer = Buffer::new(self, max_len, |bytes| {
            let reservation = Reservation::new(&self.0.raw, self.device(), bytes)?;
            let address = reservation.address();
            let releaser = Arc::clone(&self.0.raw.releaser);
            let memory =
                Memory::Reserved(Arc::new(Deferred::new(reservation, releaser, DropPolicy::Slow)));
            Ok(Arc::new(Allocation::new(self, address, bytes, Place::Private, memory)))
        })?;
        buffer.len = 0;
        Ok(buffer)
    }
}
