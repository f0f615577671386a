//! Launching a kernel.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use super::Enqueue;
use crate::args::Values;
use crate::args::shape::{Extent, Launch, Shape};
use crate::driver::api::Api;
use crate::sys::{CUlaunchAttribute, CUlaunchAttributeID, CUlaunchConfig, CUresult, CUstream};
use crate::{Error, ErrorKind, Kernel, Result};

/// # Safety
///
/// As for [`Stream::launch`](crate::Stream::launch).
#[inline(never)]
pub(crate) unsafe fn submit(
    target: &impl Enqueue,
    kernel: &Kernel,
    launch: Launch,
    args: &impl Values,
) -> Result<()> {
    args.bind(|bound| {
        admit_arguments(target, kernel, bound.sizes)?;
        let shape = kernel.shape(&launch);
        if shape.is_empty() {
            return Ok(());
        }
        let result = target.submit_launch(kernel, &launch, bound.accesses, |stream| {
            // SAFETY: the arguments match, and the caller vouches for the rest.
            unsafe { enqueue_any(kernel, &launch, stream, bound.pointers) }
        });
        result.map_err(|error| explain(error, kernel, shape))
    })
}

/// Fails unless `kernel` can be launched on `target` with arguments of these sizes.
#[inline]
pub(super) fn admit_arguments(target: &impl Enqueue, kernel: &Kernel, sizes: &[u32]) -> Result<()> {
    if !Arc::ptr_eq(target.raw_context(), &kernel.0.context) {
        return Err(Error::wrong_context("the kernel"));
    }
    if kernel.0.function.sizes.as_deref().is_some_and(|expected| expected != sizes) {
        return Err(kernel.wrong_arguments(sizes));
    }
    Ok(())
}

/// # Safety
///
/// As for [`enqueue`].
#[inline]
pub(super) unsafe fn enqueue_any(
    kernel: &Kernel,
    launch: &Launch,
    stream: CUstream,
    pointers: &[*const c_void],
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if launch.is_special() {
            enqueue_special(kernel, launch, stream, pointers)
        } else {
            enqueue(&kernel.0.context.api, kernel, kernel.shape(launch), stream, pointers)
        }
    }
}

/// # Safety
///
/// There must be one pointer for each parameter, to a value of its size, and the stream's context
/// must be current. The contract of [`Stream::launch`](crate::Stream::launch) covers the rest.
#[inline(always)]
pub(crate) unsafe fn enqueue(
    api: &Api,
    kernel: &Kernel,
    shape: Shape,
    stream: CUstream,
    pointers: &[*const c_void],
) -> Result<()> {
    let Shape { grid: [x, y, z], block: [width, height, depth], shared_bytes: shared } = shape;
    let function = kernel.as_raw();
    // The driver only reads the pointers, whatever its signature says.
    let pointers = pointers.as_ptr().cast_mut().cast();
    // SAFETY: the caller's promise. The module is kept until the stream's work has finished.
    unsafe {
        call!(
            api,
            cuLaunchKernel(
                function,
                x,
                y,
                z,
                width,
                height,
                depth,
                shared,
                stream,
                pointers,
                ptr::null_mut()
            )
        )
    }
}

/// # Safety
///
/// As for [`enqueue`].
unsafe fn enqueue_special(
    kernel: &Kernel,
    launch: &Launch,
    stream: CUstream,
    pointers: &[*const c_void],
) -> Result<()> {
    let shape = kernel.shape(launch);
    let Shape { grid: [x, y, z], block: [width, height, depth], shared_bytes: shared } = shape;
    let api = &kernel.0.context.api;
    let function = kernel.as_raw();
    let parameters = pointers.as_ptr().cast_mut().cast();
    let has_clusters = kernel.module().context().device().arch().number() >= 90;

    let attribute = |id| CUlaunchAttribute { id, ..Default::default() };
    let mut attributes = Vec::new();
    if let Some(Extent([x, y, z])) = launch.cluster {
        if !has_clusters {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "clusters need sm_90 or later",
                "launch without a cluster",
            ));
        }
        let mut cluster = attribute(CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
        cluster.value.clusterDim.x = x;
        cluster.value.clusterDim.y = y;
        cluster.value.clusterDim.z = z;
        attributes.push(cluster);
    }
    if launch.is_dependent && has_clusters {
        let mut dependent =
            attribute(CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
        dependent.value.programmaticStreamSerializationAllowed = 1;
        attributes.push(dependent);
    }
    // SAFETY: the caller's promise covers each of these calls, and `attributes` outlives the last.
    unsafe {
        // The older calls serve where they can, as every driver has them.
        match (attributes.is_empty(), launch.is_cooperative) {
            (true, true) => {
                return call!(
                    api,
                    cuLaunchCooperativeKernel(
                        function, x, y, z, width, height, depth, shared, stream, parameters
                    )
                );
            }
            (true, false) => return enqueue(api, kernel, shape, stream, pointers),
            (false, true) => {
                let mut cooperative =
                    attribute(CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
                cooperative.value.cooperative = 1;
                attributes.push(cooperative);
            }
            (false, false) => {}
        }
        let config = CUlaunchConfig {
            gridDimX: x,
            gridDimY: y,
            gridDimZ: z,
            blockDimX: width,
            blockDimY: height,
            blockDimZ: depth,
            sharedMemBytes: shared,
            hStream: stream,
            attrs: attributes.as_mut_ptr(),
            numAttrs: attributes.len() as u32,
        };
        call!(api, cuLaunchKernelEx(&config, function, parameters, ptr::null_mut()))
    }
}

/// The driver says only "invalid value" of a bad shape. This works out which limit was broken.
#[cold]
#[inline(never)]
pub(crate) fn explain(error: Error, kernel: &Kernel, shape: Shape) -> Error {
    let Shape { grid, block, shared_bytes: shared } = shape;
    let error = kernel.0.context.check_alive().err().unwrap_or(error);
    let error = error.during(format!(
        "cannot launch `{}` with grid {grid:?} and block {block:?}",
        kernel.name()
    ));
    if error.kind() != ErrorKind::InvalidArgument {
        return error;
    }
    let threads = block.into_iter().fold(1, u32::saturating_mul);
    let max_threads = kernel.0.function.max_threads;
    let fix = match kernel.0.function.required_block {
        Some(required) if required != block => {
            format!("the kernel requires blocks of {required:?}: use `Launch::grid`")
        }
        _ if threads == 0 || threads > max_threads || block[2] > 64 => {
            format!(
                "use 1 to {max_threads} threads a block for this kernel, and at most 64 along z"
            )
        }
        _ if grid[0] > i32::MAX as u32 || grid[1].max(grid[2]) > 65_535 => {
            "keep the grid to 2,147,483,647 blocks along x and 65,535 along y and z".to_owned()
        }
        _ if shared > 0 && error.is(CUresult::CUDA_ERROR_INVALID_VALUE) => {
            format!("call `Kernel::allow_shared_memory({shared})` first, or ask for less")
        }
        _ => return error,
    };
    error.with_fix(fix)
}
