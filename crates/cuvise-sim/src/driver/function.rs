//! A kernel's properties, and how many of its blocks fit a multiprocessor.

use CUfunction_attribute as A;
use cuvise_ptx::Signature;

use super::prelude::*;
use crate::state::objects::FunctionHandle;

/// The attributes that can be set and change nothing here: the carve-out, and those of clusters.
const PREFERENCES: std::ops::Range<u32> = A::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT.0
    ..A::CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE.0 + 1;

pub(super) unsafe fn tell_parameter(
    signature: &Signature,
    index: usize,
    offset: *mut usize,
    size: *mut usize,
) -> Status {
    let parameter = signature.parameters().and_then(|all| all.get(index)).ok_or(INVALID_VALUE)?;
    offer(size, parameter.size() as usize);
    put(offset, parameter.offset() as usize)
}

impl Call<'_> {
    /// A library's kernel may stand wherever a function does.
    pub(super) fn function(&mut self, handle: CUfunction) -> Status<&mut FunctionHandle> {
        self.current()?;
        let id = if self.kernels.contains_key(&handle.id()) {
            self.function_of(handle.id())?
        } else {
            handle.id()
        };
        self.functions.get_mut(&id).ok_or(INVALID_HANDLE)
    }

    pub(super) fn max_threads(&mut self, function: CUfunction) -> Status<u32> {
        let limit = self.config.max_threads;
        let FunctionHandle { kernel, usage, .. } = self.function(function)?;
        let limit = limit.min(32 * usage.warps());
        let signature = &kernel.signature;
        let required =
            signature.required_block().map(|block| block.into_iter().fold(1, u32::saturating_mul));
        Ok(required.or(signature.max_threads()).map_or(limit, |bound| bound.min(limit)))
    }

    /// How many blocks fit a multiprocessor.
    pub(super) fn occupancy(
        &mut self,
        function: CUfunction,
        threads: u32,
        dynamic_shared: usize,
    ) -> Status<u32> {
        ensure(threads > 0, INVALID_VALUE)?;
        let room = self.config.multiprocessor();
        let shared = dynamic_shared.saturating_add(self.function(function)?.kernel.static_shared());
        if threads > self.max_threads(function)? || shared > room.shared_per_block {
            return Ok(0);
        }
        let by_memory = room.shared / (shared + room.reserved_shared).max(1);
        let warps = self.function(function)?.usage.warps().min(room.threads / 32);
        Ok(room.blocks.min(by_memory as u32).min(warps / threads.div_ceil(32)))
    }

    pub(super) fn function_attribute(&mut self, handle: CUfunction, attribute: A) -> Status<c_int> {
        let max_threads = self.max_threads(handle)?;
        let gpu = self.config.gpu;
        let FunctionHandle { kernel, usage, max_dynamic_shared, preferences, .. } =
            self.function(handle)?;
        let cluster =
            |axis: usize| kernel.required_cluster.map_or(0, |cluster| cluster[axis] as usize);
        if let Some(&value) = preferences.get(&attribute.0) {
            return Ok(value);
        }
        let value = match attribute {
            A::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => max_threads as usize,
            A::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => kernel.static_shared(),
            A::CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES => kernel.code.constant_bytes,
            A::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES => usage.local_bytes as usize,
            A::CU_FUNC_ATTRIBUTE_NUM_REGS => usage.registers as usize,
            A::CU_FUNC_ATTRIBUTE_PTX_VERSION | A::CU_FUNC_ATTRIBUTE_BINARY_VERSION => {
                gpu.number().into()
            }
            A::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => *max_dynamic_shared,
            A::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH => cluster(0),
            A::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT => cluster(1),
            A::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH => cluster(2),
            _ => ensure(attribute.0 < PREFERENCES.end, INVALID_VALUE).map(|()| 0)?,
        };
        Ok(value as c_int)
    }

    pub(super) fn set_attribute(
        &mut self,
        handle: CUfunction,
        attribute: A,
        value: c_int,
    ) -> Status {
        let room = self.config.multiprocessor().shared_per_block;
        let function = self.function(handle)?;
        if attribute == A::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES {
            ensure(
                value >= 0 && value as usize + function.kernel.static_shared() <= room,
                INVALID_VALUE,
            )?;
            function.max_dynamic_shared = value as usize;
        } else {
            ensure(PREFERENCES.contains(&attribute.0), INVALID_VALUE)?;
            function.preferences.insert(attribute.0, value);
        }
        Ok(())
    }

    /// The largest block of those that put the most threads on a multiprocessor, and how many fill
    /// the GPU.
    unsafe fn best_block(
        &mut self,
        grid: *mut c_int,
        block: *mut c_int,
        function: CUfunction,
        shared: impl Fn(u32) -> usize,
        limit: c_int,
    ) -> Status {
        let most = self.max_threads(function)?.min(if limit > 0 { limit as u32 } else { u32::MAX });
        let mut best = (0, most, 0);
        for threads in (1..=most.div_ceil(32)).map(|warps| most.min(32 * warps)) {
            let blocks = self.occupancy(function, threads, shared(threads))?;
            best = best.max((blocks * threads, threads, blocks));
        }
        let (_, threads, blocks) = best;
        put(grid, (blocks * self.config.board.multiprocessors) as c_int)?;
        put(block, threads as c_int)
    }
}

unsafe extern "C" fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
    out: *mut c_int,
    function: CUfunction,
    threads: c_int,
    shared: usize,
) -> CUresult {
    on_machine("cuOccupancyMaxActiveBlocksPerMultiprocessor", function, |call| {
        put(out, call.occupancy(function, threads.max(0) as u32, shared)? as c_int)
    })
}

unsafe extern "C" fn cuOccupancyMaxPotentialBlockSize(
    grid: *mut c_int,
    block: *mut c_int,
    function: CUfunction,
    varying: CUoccupancyB2DSize,
    shared: usize,
    limit: c_int,
) -> CUresult {
    // The caller's function may take a lock of its own, so it is not called under the machine's.
    let sizes: Vec<_> =
        (1..=32).map(|warps| varying.map_or(shared, |size| size(32 * warps))).collect();
    on_machine("cuOccupancyMaxPotentialBlockSize", function, |call| {
        call.best_block(grid, block, function, |threads| sizes[(threads as usize - 1) / 32], limit)
    })
}

pub(super) fn register(table: &mut DriverApi) {
    serve!(table.cuFuncGetAttribute, function, |call, out, attribute, function| {
        put(out, call.function_attribute(function, attribute)?)
    });

    serve!(table.cuFuncSetAttribute, function, |call, function, attribute, value| {
        call.set_attribute(function, attribute, value)
    });

    serve!(table.cuFuncSetCacheConfig, function, |call, function, _config| {
        call.function(function).map(drop)
    });

    serve!(table.cuFuncGetModule, function, |call, out, function| {
        put(out, raw(call.function(function)?.module))
    });

    serve!(table.cuFuncGetParamInfo, function, |call, function, index, offset, size| {
        tell_parameter(&call.function(function)?.kernel.signature, index, offset, size)
    });

    table.cuOccupancyMaxActiveBlocksPerMultiprocessor =
        Some(cuOccupancyMaxActiveBlocksPerMultiprocessor);

    entry!(
        table.cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
        |out, function, threads, shared, _flags| {
            cuOccupancyMaxActiveBlocksPerMultiprocessor(out, function, threads, shared)
        }
    );

    table.cuOccupancyMaxPotentialBlockSize = Some(cuOccupancyMaxPotentialBlockSize);

    entry!(
        table.cuOccupancyMaxPotentialBlockSizeWithFlags,
        |grid, block, function, varying, shared, limit, _flags| {
            cuOccupancyMaxPotentialBlockSize(grid, block, function, varying, shared, limit)
        }
    );
}
