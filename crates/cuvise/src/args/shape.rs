//! The shape of a launch: its grid, its blocks and their shared memory.

use std::num::NonZero;

/// The size of a grid, a block or a cluster. It converts from a number, a pair or a triple.
///
/// ```
/// use cuvise::Extent;
///
/// assert_eq!(Extent::from((16, 16)), Extent::from([16, 16, 1]));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent(pub(crate) [u32; 3]);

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

/// The shape of a launch: its blocks, their threads and their shared memory. An empty grid launches
/// nothing, and is no error.
///
/// ```
/// use cuvise::Launch;
///
/// // A thread for each of 1,000 elements.
/// let each = Launch::linear(1000);
/// // A thread for each pixel, in tiles of 16 by 16.
/// let image = Launch::new((640 / 16, 480 / 16), (16, 16));
/// // One block of 128 threads, with a float of dynamic shared memory for each.
/// let reduction = Launch::new(1, 128).shared_memory(128 * 4);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Launch {
    size: Size,
    shared_bytes: u32,
    pub(crate) cluster: Option<Extent>,
    pub(crate) is_cooperative: bool,
    pub(crate) is_dependent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Size {
    Threads(usize),
    Blocks { grid: Extent, block: Option<Extent> },
}

/// A [`Launch`] with the kernel's defaults filled in.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

/// The block of a kernel, for a launch that gives none.
#[derive(Clone, Copy)]
pub(crate) struct DefaultBlock {
    pub size: [u32; 3],
    width: NonZero<u32>,
}

impl DefaultBlock {
    pub fn new(size: [u32; 3]) -> Self {
        Self { size, width: NonZero::new(size[0]).unwrap_or(NonZero::<u32>::MIN) }
    }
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
    /// [default size](crate::Kernel::default_block). The last block is usually too large, so the kernel must
    /// test its index.
    ///
    /// ```
    /// # let context = cuvise_sim::Machine::default().context()?;
    /// # let stream = context.stream()?;
    /// # let saxpy = context.library(cuvise_sim::SAXPY)?.checked("saxpy")?;
    /// let x = stream.filled(1000, 1.0f32)?;
    /// let mut y = stream.zeroed::<f32>(1000)?;
    /// // Four blocks of 256 threads, of which the last 24 do nothing.
    /// stream.run(&saxpy, cuvise::Launch::linear(x.len()), (3.0f32, &x, &mut y, 1000u32))?;
    /// assert_eq!(stream.to_host(&y)?, [3.0; 1000]);
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    #[inline]
    pub fn linear(threads: usize) -> Self {
        Self::of(Size::Threads(threads))
    }

    /// A `grid` of blocks, each of `block` threads.
    ///
    /// ```
    /// let width = 1920u32;
    /// let height = 1080u32;
    /// let launch = cuvise::Launch::new((width.div_ceil(32), height.div_ceil(8)), (32, 8));
    /// ```
    #[inline]
    pub fn new(grid: impl Into<Extent>, block: impl Into<Extent>) -> Self {
        Self::of(Size::Blocks { grid: grid.into(), block: Some(block.into()) })
    }

    /// A `grid` of blocks of the kernel's [default size](crate::Kernel::default_block), as kernels from
    /// Triton need.
    #[inline]
    pub fn grid(grid: impl Into<Extent>) -> Self {
        Self::of(Size::Blocks { grid: grid.into(), block: None })
    }

    /// Gives each block this many bytes of dynamic shared memory. Above 48 KiB, first call
    /// [`Kernel::allow_shared_memory`](crate::Kernel::allow_shared_memory).
    #[inline]
    pub fn shared_memory(self, bytes: u32) -> Self {
        Self { shared_bytes: bytes, ..self }
    }

    /// Groups the blocks into clusters. It needs sm_90.
    pub fn cluster(self, cluster: impl Into<Extent>) -> Self {
        Self { cluster: Some(cluster.into()), ..self }
    }

    /// Runs all blocks at once, so that they can synchronise with each other, as `grid.sync()` does.
    #[doc(alias = "cuLaunchCooperativeKernel")]
    pub fn cooperative(self) -> Self {
        Self { is_cooperative: true, ..self }
    }

    /// Lets the kernel start before the stream's previous kernel has ended. It must then run
    /// `griddepcontrol.wait` before it touches memory. Before sm_90 this is an ordinary launch.
    /// So it is for a checked kernel too, unless each way through that has the wait before it uses global memory.
    #[doc(alias = "CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION")]
    pub fn dependent(self) -> Self {
        Self { is_dependent: true, ..self }
    }

    /// With the grid and the block of `shape`, whatever a kernel's defaults are.
    #[inline(always)]
    pub(crate) fn with(self, Shape { grid, block, .. }: Shape) -> Self {
        Self { size: Size::Blocks { grid: Extent(grid), block: Some(Extent(block)) }, ..self }
    }

    #[inline(always)]
    pub(crate) fn dependent_only_if(self, is_allowed: bool) -> Self {
        Self { is_dependent: self.is_dependent && is_allowed, ..self }
    }

    #[inline(always)]
    pub(crate) fn shared_bytes(&self) -> u32 {
        self.shared_bytes
    }

    /// A copy made field by field. Passing it to a slow path, in place of the original, lets the fast
    /// path keep the original in registers.
    #[inline(always)]
    pub(crate) fn copied(self) -> Self {
        Self { ..self }
    }

    #[inline(always)]
    pub(crate) fn is_special(&self) -> bool {
        self.cluster.is_some() || self.is_cooperative || self.is_dependent
    }

    /// Fills in the kernel's defaults. A count of blocks that overflows becomes `u32::MAX`, which the
    /// driver refuses.
    #[inline(always)]
    pub(crate) fn resolve(&self, default: &DefaultBlock) -> Shape {
        let (grid, block) = match self.size {
            Size::Blocks { grid, block } => (grid.0, block.map_or(default.size, |block| block.0)),
            Size::Threads(threads) => {
                let blocks = threads.div_ceil(default.width.get() as usize);
                ([u32::try_from(blocks).unwrap_or(u32::MAX), 1, 1], default.size)
            }
        };
        Shape { grid, block, shared_bytes: self.shared_bytes }
    }
}
