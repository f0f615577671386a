//! Pinning the program's own memory.
//!
//! A machine without concurrent managed access plays Windows, where the GPU has such memory at
//! another address than the host.

use super::prelude::*;
use crate::heap::MemoryKind;
use crate::heap::contents::{Backing, Contents, Registered};

const ALL_FLAGS: c_uint = 15;
const PAGE: u64 = 4096;

impl Call<'_> {
    /// Each piece of registered memory, with the GPU's address for it.
    fn registrations(&self) -> impl Iterator<Item = (u64, Registered)> {
        self.heap.live.iter().filter_map(|(&start, it)| Some((start, it.registered?)))
    }

    /// The GPU's address for a byte of registered memory.
    pub fn registered_at(&self, host: u64) -> Option<u64> {
        self.registrations().find_map(|(start, it)| {
            host.checked_sub(it.host)
                .filter(|&offset| offset < it.len as u64)
                .map(|offset| start + offset)
        })
    }

    fn register_host(&mut self, host: u64, len: usize, flags: c_uint) -> Status {
        let (context, device) = self.current()?;
        self.forbid_in_capture()?;
        let end = host.checked_add(len as u64).ok_or(INVALID_VALUE)?;
        ensure(host != 0 && len > 0 && flags <= ALL_FLAGS, INVALID_VALUE)?;
        let is_read_only = flags & CU_MEMHOSTREGISTER_READ_ONLY != 0;
        ensure(!is_read_only || self.config.is_at_least(11, 1), INVALID_VALUE)?;
        self.stall(device, "cuMemHostRegister");

        let overlaps = |start: u64, len: usize| start < end && host < start + len as u64;
        let is_registered = self.registrations().any(|(_, it)| overlaps(it.host, it.len));
        ensure(!is_registered, CUresult::CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)?;
        let last_before_end = self.heap.live.range(..end).next_back();
        ensure(
            !last_before_end.is_some_and(|(&start, it)| overlaps(start, it.len)),
            INVALID_VALUE,
        )?;

        let address = if self.config.concurrent_managed {
            host
        } else {
            let in_page = host % PAGE;
            self.heap.reserve(len + in_page as usize, PAGE).ok_or(OUT_OF_MEMORY)? + in_page
        };
        let contents =
            Contents::new(Backing::Registered(Registered { host, len, is_read_only }), None);
        let origin = "cuMemHostRegister".into();
        self.heap.insert(address, MemoryKind::Pinned, context, origin, contents);
        Ok(())
    }

    /// As with unpinning, the memory goes before the wait.
    fn unregister_host(&mut self, host: u64) -> Status {
        let found = self.registrations().find(|(_, it)| it.host == host);
        let (start, _) = found.ok_or(CUresult::CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED)?;
        let device = self.device_of(start)?;
        self.free(start, |kind| kind == MemoryKind::Pinned)?;
        self.stall(device, "cuMemHostUnregister");
        Ok(())
    }
}

pub(super) fn register(table: &mut DriverApi) {
    serve!(table.cuMemHostRegister_v2, CURRENT, |call, host, bytes, flags| {
        call.register_host(host.expose_provenance() as u64, bytes, flags)
    });

    serve!(table.cuMemHostUnregister, CURRENT, |call, host| call.unregister_host(host.id()));
}
