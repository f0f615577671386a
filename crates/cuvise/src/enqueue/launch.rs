//! Launching a kernel.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use super::Enqueue;
use crate::api::Api;
use crate::args::Values;
use crate::sys::{CUlaunchAttribute, CUlaunchAttributeID, CUlaunchConfig, CUstream};
use crate::{Error, ErrorKind, Kernel, Result};

/// The size of a grid, a block or a cluster. It converts from a number, a pair or a triple.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent([u32; 3]);

impl From<u32> for Extent {
    fn from(x: u32) -> Self {
        Self([x, 1, 1])
    }
}

impl From<(u32, u32)> for Extent {
    fn from((x, y): (u32, u32)) -> Self {
        Self([x, y, 1])
    }
}

impl From<(u32, u32, u32)> for Extent {
    fn from(extent: (u32, u32, u32)) -> Self {
        Self(extent.into())
    }
}

impl From<[u32; 3]> for Extent {
    fn from(extent: [u32; 3]) -> Self {
        Self(extent)
    }
}

/// The shape of a launch. An empty grid launches nothing, and is no error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Launch {
    size: Size,
    shared_bytes: u32,
    cluster: Option<Extent>,
    is_cooperative: bool,
    is_dependent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Size {
    Threads(usize),
    Blocks { grid: Extent, block: Option<Extent> },
}

/// A [`Launch`] with the kernel's defaults filled in.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
}

impl Shape {
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        let [x, y, z] = self.grid;
        x == 0 || y == 0 || z == 0
    }
}

impl Launch {
    #[inline]
    fn of(size: Size) -> Self {
        Self { size, shared_bytes: 0, cluster: None, is_cooperative: false, is_dependent: false }
    }

    /// At least `threads` threads along x, in blocks of the kernel's
    /// [default size](Kernel::default_block). The kernel must check its index.
    #[inline]
    pub fn linear(threads: usize) -> Self {
        Self::of(Size::Threads(threads))
    }

    /// A `grid` of blocks, each of `block` threads.
    #[inline]
    pub fn new(grid: impl Into<Extent>, block: impl Into<Extent>) -> Self {
        Self::of(Size::Blocks { grid: grid.into(), block: Some(block.into()) })
    }

    /// A `grid` of blocks of the kernel's [default size](Kernel::default_block), as kernels from
    /// Triton need.
    #[inline]
    pub fn grid(grid: impl Into<Extent>) -> Self {
        Self::of(Size::Blocks { grid: grid.into(), block: None })
    }

    /// Gives each block this many bytes of dynamic shared memory. Above 48 KiB, first call
    /// [`Kernel::allow_shared_memory`].
    #[inline]
    pub fn shared_memory(self, bytes: u32) -> Self {
        Self { shared_bytes: bytes, ..self }
    }

    /// Groups the blocks into clusters. It needs sm_90.
    pub fn cluster(self, cluster: impl Into<Extent>) -> Self {
        Self { cluster: Some(cluster.into()), ..self }
    }

    /// Runs all blocks at once, so that they can synchronise with each other.
    #[doc(alias = "cuLaunchCooperativeKernel")]
    pub fn cooperative(self) -> Self {
        Self { is_cooperative: true, ..self }
    }

    /// Lets the kernel start before the stream's previous kernel has ended. It must then run
    /// `griddepcontrol.wait` before it touches memory. Before sm_90 this is an ordinary launch.
    #[doc(alias = "CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION")]
    pub fn dependent(self) -> Self {
        Self { is_dependent: true, ..self }
    }

    pub(crate) fn independent(self) -> Self {
        Self { is_dependent: false, ..self }
    }

    #[inline(always)]
    pub(crate) fn shared_bytes(&self) -> u32 {
        self.shared_bytes
    }

    /// A copy that is made field by field, so that the original needs no place in memory.
    #[inline(always)]
    pub(crate) fn copied(self) -> Self {
        Self { ..self }
    }

    #[inline(always)]
    pub(crate) fn is_special(&self) -> bool {
        self.cluster.is_some() || self.is_cooperative || self.is_dependent
    }

    /// A grid too large to express is one that the driver will refuse.
    #[inline(always)]
    pub(crate) fn resolve(&self, kernel: &Kernel) -> Shape {
        let default = kernel.0.function.block;
        let (grid, block) = match self.size {
            Size::Blocks { grid, block } => (grid.0, block.map_or(default, |block| block.0)),
            Size::Threads(threads) => {
                let blocks = threads.div_ceil(kernel.0.function.block_width.get() as usize);
                ([u32::try_from(blocks).unwrap_or(u32::MAX), 1, 1], default)
            }
        };
        Shape { grid, block, shared_bytes: self.shared_bytes }
    }
}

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
        let shape = launch.resolve(kernel);
        if shape.is_empty() {
            return Ok(());
        }
        let result = target.submit(bound.accesses, |stream| {
            // SAFETY: the arguments match, and the caller vouches for the rest.
            let enqueue = || unsafe { enqueue_any(kernel, &launch, stream, bound.pointers) };
            match kernel.0.context.api.judge {
                Some(judge) => judge.during(&bound, None, enqueue),
                None => enqueue(),
            }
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
    target.expect_launch(kernel)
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
            enqueue(&kernel.0.context.api, kernel, launch.resolve(kernel), stream, pointers)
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
    let shape = launch.resolve(kernel);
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
        (cluster.value.clusterDim.x, cluster.value.clusterDim.y, cluster.value.clusterDim.z) =
            (x, y, z);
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
        _ if shared > 0 && error.code() == Some(1) => {
            format!("call `Kernel::allow_shared_memory({shared})` first, or ask for less")
        }
        _ => return error,
    };
    error.with_fix(fix)
}
