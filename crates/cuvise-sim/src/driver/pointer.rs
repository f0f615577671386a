//! What the driver knows of an address.

use CUpointer_attribute as A;

use super::prelude::*;
use crate::heap::MemoryKind;

/// All zeros stand for an address that the driver does not know.
#[derive(Default)]
struct Pointer {
    context: u64,
    memory_type: u32,
    on_device: u64,
    on_host: u64,
    buffer: u64,
    is_managed: bool,
    is_exportable: bool,
    ordinal: u32,
    start: u64,
    len: u64,
    pool: u64,
}

impl Pointer {
    unsafe fn tell(&self, attribute: A, out: *mut c_void) -> Status {
        let word = |value: u32| put(out.cast(), value);
        let long = |value: u64| put(out.cast(), value);
        match attribute {
            A::CU_POINTER_ATTRIBUTE_CONTEXT => long(self.context),
            A::CU_POINTER_ATTRIBUTE_MEMORY_TYPE => word(self.memory_type),
            A::CU_POINTER_ATTRIBUTE_DEVICE_POINTER => long(self.on_device),
            A::CU_POINTER_ATTRIBUTE_HOST_POINTER => long(self.on_host),
            A::CU_POINTER_ATTRIBUTE_SYNC_MEMOPS => word(self.is_managed.into()),
            A::CU_POINTER_ATTRIBUTE_BUFFER_ID => long(self.buffer),
            A::CU_POINTER_ATTRIBUTE_IS_MANAGED => word(self.is_managed.into()),
            A::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => word(self.ordinal),
            A::CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE => word(self.is_exportable.into()),
            A::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR => long(self.start),
            A::CU_POINTER_ATTRIBUTE_RANGE_SIZE => long(self.len),
            A::CU_POINTER_ATTRIBUTE_MAPPED => word((self.len > 0).into()),
            A::CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE => long(self.pool),
            _ => Err(NOT_SUPPORTED),
        }
    }
}

impl Call<'_> {
    fn pointer(&mut self, address: u64) -> Option<Pointer> {
        let on_device =
            if self.heap.is_pageable(address) { self.registered_at(address)? } else { address };
        let (start, _) = self.heap.find(on_device)?;
        let allocation = &self.heap.live[&start];
        let pool = if let MemoryKind::Pooled(pool) = allocation.kind { pool } else { 0 };
        let of_context = self.contexts.get(&allocation.context).map(|context| context.device);
        let on_host = match allocation.registered {
            Some(registered) => registered.host + (on_device - start),
            None if allocation.is_host_visible() => address,
            None => 0,
        };
        let memory_type = match allocation.kind {
            MemoryKind::Pinned => CUmemorytype::CU_MEMORYTYPE_HOST,
            _ => CUmemorytype::CU_MEMORYTYPE_DEVICE,
        };
        Some(Pointer {
            context: if pool == 0 { allocation.context } else { 0 },
            memory_type: memory_type.0,
            on_device,
            on_host,
            buffer: allocation.id,
            is_managed: allocation.kind == MemoryKind::Managed,
            is_exportable: allocation.kind == MemoryKind::Plain,
            ordinal: self.pools.get(&pool).map(|pool| pool.device).or(of_context).unwrap_or(0)
                as u32,
            start,
            len: allocation.len as u64,
            pool,
        })
    }
}

pub(super) fn register(table: &mut DriverApi) {
    serve!(table.cuPointerGetAttribute, CURRENT, |call, out, attribute, address| {
        let pointer = call.pointer(address).ok_or(INVALID_VALUE)?;
        ensure(
            attribute != A::CU_POINTER_ATTRIBUTE_HOST_POINTER || pointer.on_host != 0,
            INVALID_VALUE,
        )?;
        pointer.tell(attribute, out)
    });

    // Unlike the call for one attribute, this succeeds for an address that the driver does not know.
    serve!(table.cuPointerGetAttributes, CURRENT, |call, count, attributes, outs, address| {
        let pointer = call.pointer(address).unwrap_or_default();
        let mut wanted =
            items(attributes, count as usize)?.iter().zip(items(outs, count as usize)?);
        wanted.try_for_each(|(&attribute, &out)| pointer.tell(attribute, out))
    });
}
