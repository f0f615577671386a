//! Launches.

use std::sync::Arc;

use cuvise_ptx::Signature;

use super::prelude::*;
use crate::exec::{self, Grid};
use crate::gpu::shape::Shape;
use crate::state::contract::Contract;
use crate::state::objects::FunctionHandle;
use crate::state::work::{Launch, Work};

const MAX_BLOCKS: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
const MAX_CLUSTER: u32 = 8;

/// A launch as its caller gives it.
#[derive(Default)]
pub(super) struct Request {
    pub function: CUfunction,
    pub blocks: [u32; 3],
    pub block: [u32; 3],
    pub shared: u32,
    pub pointers: *mut *mut c_void,
    pub extra: *mut *mut c_void,
    pub cluster: Option<[u32; 3]>,
    pub is_cooperative: bool,
}

fn volume(extent: [u32; 3]) -> u32 {
    extent.into_iter().fold(1, u32::saturating_mul)
}

fn is_within(extent: [u32; 3], limits: [u32; 3]) -> bool {
    (0..3).all(|axis| (1..=limits[axis]).contains(&extent[axis]))
}

impl Request {
    /// Copies the arguments now, from a list of pointers or from a packed buffer.
    unsafe fn arguments(&self, signature: &Signature) -> Status<Vec<u8>> {
        let mut packed = vec![0; signature.argument_bytes() as usize];
        if !self.extra.is_null() {
            let mut given = [std::ptr::null_mut(); 2];
            let mut pair = self.extra;
            while let key @ (1 | 2) = pair.read().addr() {
                given[key - 1] = pair.add(1).read();
                pair = pair.add(2);
            }
            let [buffer, size] = given;
            let is_enough = size.cast::<usize>().as_ref().is_some_and(|&len| len >= packed.len());
            ensure(self.pointers.is_null() && !buffer.is_null() && is_enough, INVALID_VALUE)?;
            return Ok(items(buffer.cast(), packed.len())?.to_vec());
        }
        let parameters = signature.parameters().unwrap_or_default();
        for (parameter, value) in parameters.iter().zip(items(self.pointers, parameters.len())?) {
            let value = items(value.cast(), parameter.size() as usize)?;
            packed[parameter.offset() as usize..][..value.len()].copy_from_slice(value);
        }
        Ok(packed)
    }
}

impl Call<'_> {
    /// Checks a launch, and makes work of it.
    pub(super) unsafe fn prepare(&mut self, request: &Request) -> Status<Work> {
        let &Request { function, blocks, block, shared, is_cooperative, .. } = request;
        let (context, _) = self.current()?;
        let &mut FunctionHandle { module, ref kernel, max_dynamic_shared, .. } =
            self.function(function)?;
        let kernel = Arc::clone(kernel);
        let signature = &kernel.signature;
        let threads = volume(block);
        ensure(self.modules[&module].context == context, INVALID_HANDLE)?;
        ensure(is_within(blocks, MAX_BLOCKS), INVALID_VALUE)?;
        ensure(is_within(block, MAX_BLOCK) && threads <= 1024, INVALID_VALUE)?;
        ensure(signature.required_block().is_none_or(|required| required == block), INVALID_VALUE)?;
        ensure(signature.max_threads().is_none_or(|most| threads <= most), INVALID_VALUE)?;
        ensure(shared as usize <= max_dynamic_shared, INVALID_VALUE)?;
        ensure(
            threads <= self.max_threads(function)?,
            CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
        )?;

        let cluster = request.cluster.or(kernel.required_cluster).unwrap_or([1; 3]);
        let is_allowed = kernel.required_cluster.is_none_or(|required| required == cluster)
            && (1..=MAX_CLUSTER).contains(&volume(cluster))
            && (0..3).all(|axis| blocks[axis] % cluster[axis] == 0)
            && (cluster == [1; 3] || self.config.gpu.number() >= 90);
        ensure(is_allowed, CUresult::CUDA_ERROR_INVALID_CLUSTER_SIZE)?;

        let arguments = request.arguments(signature)?;
        let multiprocessors = self.config.board.multiprocessors;
        if is_cooperative {
            let room = self.occupancy(function, threads, shared as usize)? * multiprocessors;
            ensure(volume(blocks) <= room, CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE)?;
        }
        let shape = Shape { blocks, block, cluster, dynamic_shared: shared, is_cooperative };
        let grid = Grid { kernel, shape, arguments, workspace: 0, multiprocessors };
        if self.config.checks.only_warns
            && let Err(report) = exec::check_size(&grid, self.config.checks)
        {
            // The program can go on only if the launch is refused before it starts.
            self.findings.warn(report);
            return Err(CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
        }
        Ok(Work::Launch(Arc::new(Launch { grid, module, contract: Contract::current() })))
    }

    unsafe fn start(&mut self, request: &Request, stream: CUstream) -> Status {
        let work = self.prepare(request)?;
        self.submit(stream, work)
    }
}

unsafe extern "C" fn cuLaunchKernel(
    function: CUfunction,
    x: c_uint,
    y: c_uint,
    z: c_uint,
    width: c_uint,
    height: c_uint,
    depth: c_uint,
    shared: c_uint,
    stream: CUstream,
    pointers: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> CUresult {
    let blocks = [x, y, z];
    let block = [width, height, depth];
    let request =
        Request { function, blocks, block, shared, pointers, extra, ..Request::default() };
    on_machine("cuLaunchKernel", function, |call| call.start(&request, stream))
}

unsafe extern "C" fn cuLaunchCooperativeKernel(
    function: CUfunction,
    x: c_uint,
    y: c_uint,
    z: c_uint,
    width: c_uint,
    height: c_uint,
    depth: c_uint,
    shared: c_uint,
    stream: CUstream,
    pointers: *mut *mut c_void,
) -> CUresult {
    let request = Request {
        function,
        blocks: [x, y, z],
        block: [width, height, depth],
        shared,
        pointers,
        is_cooperative: true,
        ..Request::default()
    };
    on_machine("cuLaunchCooperativeKernel", function, |call| call.start(&request, stream))
}

pub(super) fn register(table: &mut DriverApi) {
    table.cuLaunchKernel = Some(cuLaunchKernel);
    table.cuLaunchCooperativeKernel = Some(cuLaunchCooperativeKernel);

    serve!(table.cuLaunchKernelEx, function, |call, config, function, pointers, extra| {
        let config = config.as_ref().ok_or(INVALID_VALUE)?;
        let mut request = Request {
            function,
            blocks: [config.gridDimX, config.gridDimY, config.gridDimZ],
            block: [config.blockDimX, config.blockDimY, config.blockDimZ],
            shared: config.sharedMemBytes,
            pointers,
            extra,
            ..Request::default()
        };
        for CUlaunchAttribute { id, value, .. } in items(config.attrs, config.numAttrs as usize)? {
            match *id {
                CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION => {
                    request.cluster =
                        Some([value.clusterDim.x, value.clusterDim.y, value.clusterDim.z]);
                }
                CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE => {
                    request.is_cooperative = value.cooperative != 0
                }
                _ => {}
            }
        }
        call.start(&request, config.hStream)
    });
}
