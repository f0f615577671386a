//! Copies and fills. The blocking forms use the legacy stream, and block no more than they must.

use super::prelude::*;
use crate::heap::{Intent, Kind};
use crate::work::{Rows, Source, Work};

const MAX_PITCH: usize = i32::MAX as usize;

impl Call<'_> {
    fn check(&mut self, rows: Rows) -> Status {
        ensure(rows.height == 1 || (rows.width..=MAX_PITCH).contains(&rows.pitch), INVALID_VALUE)?;
        if rows.span().is_some_and(|span| self.pieces(rows.address, span, Intent::Read).is_ok()) {
            return Ok(());
        }
        rows.each().try_for_each(|row| {
            self.pieces(row, rows.width, Intent::Read).map(drop).or(Err(INVALID_VALUE))
        })
    }

    /// Fails for pool memory of another GPU than the queue's, unless the pool is open to this one.
    /// Only a peer copy needs no such access.
    fn check_pool_access(&mut self, queue: u64, address: u64) -> Status {
        let Some(Kind::Pooled(id)) = self.heap.find(address).map(|(_, found)| found.kind) else {
            return Ok(());
        };
        let context = &self.contexts[&self.queues[&queue].context];
        let is_local = self.pools.get(&id).is_none_or(|pool| pool.device == context.device);
        ensure(is_local || context.viewer.granted.contains(&id), INVALID_VALUE)
    }

    /// Whether it is pageable or pinned.
    fn is_on_host(&mut self, address: u64) -> bool {
        self.heap.find(address).is_none_or(|(_, found)| found.kind == Kind::Pinned)
    }

    /// With no stream, the copy is one of the blocking forms.
    fn transfer(&mut self, to: Rows, from: Rows, stream: Option<CUstream>) -> Status {
        let (is_blocking, stream) = (stream.is_none(), stream.unwrap_or(raw(0)));
        let id = self.stream(stream)?;
        if to.width == 0 || to.height == 0 {
            return Ok(());
        }
        for side in [to, from] {
            if self.is_pageable(side.address) {
                ensure(side.address != 0, INVALID_VALUE)
            } else {
                self.check(side).and_then(|()| self.check_pool_access(id, side.address))
            }?;
        }
        let is_early =
            is_blocking || !self.config.late_pageable && self.queues[&id].capture.is_none();
        let is_staged = is_early && self.is_pageable(from.address);
        let is_within_host = self.is_on_host(to.address)
            && self.is_on_host(from.address)
            && self.queues[&id].capture.is_none();
        let mut is_host = |address| {
            self.heap.find(address).is_none_or(|(_, allocation)| allocation.is_host_visible())
        };
        let waits = is_blocking && (is_host(to.address) || !is_staged && is_host(from.address))
            || is_early && self.is_pageable(to.address)
            || is_within_host;
        let from = match self.is_pageable(from.address) {
            true if is_staged => Source::Staged(Self::stage(from).into()),
            true => Source::Pageable(from),
            false => Source::Memory(from),
        };
        let is_to_pageable = self.is_pageable(to.address);
        self.submit(stream, Work::Copy { to, from, is_to_pageable })?;
        if waits { self.drain(id) } else { Ok(()) }
    }

    fn line(&mut self, to: u64, from: u64, bytes: usize, stream: Option<CUstream>) -> Status {
        self.transfer(Rows::line(to, bytes), Rows::line(from, bytes), stream)
    }

    unsafe fn rectangle(&mut self, copy: *const CUDA_MEMCPY2D, stream: Option<CUstream>) -> Status {
        let copy = copy.as_ref().ok_or(INVALID_VALUE)?;
        let side = |ty, host: *const c_void, device: u64, x: usize, y: usize, pitch: usize| {
            let base = match ty {
                CUmemorytype::CU_MEMORYTYPE_HOST => host.expose_provenance() as u64,
                CUmemorytype::CU_MEMORYTYPE_ARRAY => return Err(NOT_SUPPORTED),
                _ => device,
            };
            Ok(Rows {
                address: base.wrapping_add(y.wrapping_mul(pitch).wrapping_add(x) as u64),
                width: copy.WidthInBytes,
                height: copy.Height,
                pitch,
            })
        };
        let to = side(
            copy.dstMemoryType,
            copy.dstHost,
            copy.dstDevice,
            copy.dstXInBytes,
            copy.dstY,
            copy.dstPitch,
        )?;
        self.transfer(
            to,
            side(
                copy.srcMemoryType,
                copy.srcHost,
                copy.srcDevice,
                copy.srcXInBytes,
                copy.srcY,
                copy.srcPitch,
            )?,
            stream,
        )
    }

    fn fill_rows(&mut self, to: Rows, pattern: &[u8], stream: CUstream) -> Status {
        let id = self.stream(stream)?;
        let unit = pattern.len();
        let is_aligned = to.address.is_multiple_of(unit as u64)
            && (to.height == 1 || to.pitch.is_multiple_of(unit));
        ensure(is_aligned, INVALID_VALUE)?;
        self.check(to)?;
        self.check_pool_access(id, to.address)?;
        self.submit(stream, Work::Fill { to, pattern: pattern.to_vec() })
    }

    fn fill(&mut self, address: u64, pattern: &[u8], count: usize, stream: CUstream) -> Status {
        self.fill_2d(address, 0, pattern, [count, 1], stream)
    }

    fn fill_2d(
        &mut self,
        address: u64,
        pitch: usize,
        pattern: &[u8],
        [count, height]: [usize; 2],
        stream: CUstream,
    ) -> Status {
        let width = count.checked_mul(pattern.len()).ok_or(INVALID_VALUE)?;
        self.fill_rows(Rows { address, width, height, pitch }, pattern, stream)
    }

    /// The blocking form, which blocks only for pinned memory.
    fn fill_now(&mut self, address: u64, pattern: &[u8], count: usize) -> Status {
        self.fill(address, pattern, count, raw(0))?;
        let id = self.stream(raw(0))?;
        if count > 0 && self.is_on_host(address) { self.drain(id) } else { Ok(()) }
    }
}

fn host(pointer: *const c_void) -> u64 {
    pointer.expose_provenance() as u64
}

entry_points! {
    fn cuMemcpy(call, to: CUdeviceptr, from: CUdeviceptr, bytes: usize) via 0 { call.line(to, from, bytes, None) }
    fn cuMemcpyHtoD_v2(call, to: CUdeviceptr, from: *const c_void, bytes: usize) via 0 { call.line(to, host(from), bytes, None) }
    fn cuMemcpyDtoH_v2(call, to: *mut c_void, from: CUdeviceptr, bytes: usize) via 0 { call.line(host(to), from, bytes, None) }
    fn cuMemcpyDtoD_v2(call, to: CUdeviceptr, from: CUdeviceptr, bytes: usize) via 0 { call.line(to, from, bytes, None) }
    fn cuMemcpy2D_v2(call, copy: *const CUDA_MEMCPY2D) via 0 { call.rectangle(copy, None) }

    fn cuMemcpyAsync(call, to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream) via stream {
        call.line(to, from, bytes, Some(stream))
    }

    fn cuMemcpyHtoDAsync_v2(call, to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream) via stream {
        call.line(to, host(from), bytes, Some(stream))
    }

    fn cuMemcpyDtoHAsync_v2(call, to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: CUstream) via stream {
        call.line(host(to), from, bytes, Some(stream))
    }

    fn cuMemcpyDtoDAsync_v2(call, to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream) via stream {
        call.line(to, from, bytes, Some(stream))
    }

    fn cuMemcpyPeerAsync(call, to: CUdeviceptr, _into: CUcontext, from: CUdeviceptr, _out_of: CUcontext, bytes: usize, stream: CUstream) via stream {
        // It names its contexts, so the stream's need not be current.
        let (id, to, from) = (call.stream(stream)?, Rows::line(to, bytes), Rows::line(from, bytes));
        call.check(to).and(call.check(from))?;
        call.enqueue(id, Work::Copy { to, from: Source::Memory(from), is_to_pageable: false }, None).map(drop)
    }

    fn cuMemcpy2DAsync_v2(call, copy: *const CUDA_MEMCPY2D, stream: CUstream) via stream { call.rectangle(copy, Some(stream)) }

    fn cuMemsetD8_v2(call, to: CUdeviceptr, value: u8, count: usize) via 0 { call.fill_now(to, &[value], count) }
    fn cuMemsetD16_v2(call, to: CUdeviceptr, value: u16, count: usize) via 0 { call.fill_now(to, &value.to_le_bytes(), count) }
    fn cuMemsetD32_v2(call, to: CUdeviceptr, value: u32, count: usize) via 0 { call.fill_now(to, &value.to_le_bytes(), count) }

    fn cuMemsetD8Async(call, to: CUdeviceptr, value: u8, count: usize, stream: CUstream) via stream {
        call.fill(to, &[value], count, stream)
    }

    fn cuMemsetD16Async(call, to: CUdeviceptr, value: u16, count: usize, stream: CUstream) via stream {
        call.fill(to, &value.to_le_bytes(), count, stream)
    }

    fn cuMemsetD32Async(call, to: CUdeviceptr, value: u32, count: usize, stream: CUstream) via stream {
        call.fill(to, &value.to_le_bytes(), count, stream)
    }

    fn cuMemsetD2D8Async(call, to: CUdeviceptr, pitch: usize, value: u8, count: usize, height: usize, stream: CUstream) via stream {
        call.fill_2d(to, pitch, &value.to_le_bytes(), [count, height], stream)
    }

    fn cuMemsetD2D16Async(call, to: CUdeviceptr, pitch: usize, value: u16, count: usize, height: usize, stream: CUstream) via stream {
        call.fill_2d(to, pitch, &value.to_le_bytes(), [count, height], stream)
    }

    fn cuMemsetD2D32Async(call, to: CUdeviceptr, pitch: usize, value: u32, count: usize, height: usize, stream: CUstream) via stream {
        call.fill_2d(to, pitch, &value.to_le_bytes(), [count, height], stream)
    }
}
