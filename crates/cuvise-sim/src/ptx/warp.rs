//! The state of a warp and of its block, as instructions see it.

use super::decode::Dst;
use super::race::{Clocks, Shadow};
use super::schedule::{Environment, Grid};
use super::{Lanes, lanes};

/// What belongs to a warp's threads, whichever function they are in.
pub(super) struct Warp {
    /// Its number in the cluster.
    pub index: usize,
    /// Its block's rank in the cluster.
    pub rank: usize,
    /// The number of its first thread in the block.
    pub first_thread: usize,
    /// Lanes that have not exited.
    pub live: u32,
    pub carry: u32,
    pub local: [Vec<u8>; 32],
    /// The end of each lane's local memory in use.
    pub stack: Lanes,
    /// Asynchronous copies, which land only when they are waited for.
    pub copies: Vec<PendingCopy>,
    /// How many groups of copies each lane has committed.
    pub groups: [u32; 32],
}

pub(super) struct PendingCopy {
    pub lane: usize,
    pub group: u32,
    pub to: u64,
    pub bytes: Vec<u8>,
}

/// A block's shared memory.
pub(super) struct Shared {
    pub bytes: Vec<u8>,
    pub is_written: Vec<bool>,
    pub shadow: Shadow,
}

/// Everything that one instruction can touch.
pub(super) struct Cx<'a, 'e> {
    pub registers: &'a mut [Lanes],
    /// The lanes that run it.
    pub mask: u32,
    /// Its line in the PTX.
    pub line: u32,
    pub warp: &'a mut Warp,
    /// By rank in the cluster.
    pub shared: &'a mut [Shared],
    pub clocks: &'a mut Clocks,
    pub grid: &'a Grid,
    pub environment: &'a mut Environment<'e>,
}

impl Cx<'_, '_> {
    #[inline]
    pub fn write(&mut self, to: Dst, values: &Lanes) {
        store(self.registers, self.mask, to, values);
    }
}

#[inline]
pub(super) fn store(registers: &mut [Lanes], mask: u32, to: Dst, values: &Lanes) {
    let register = &mut registers[to.slot];
    if mask == u32::MAX {
        *register = values.map(|value| value & to.mask);
    } else {
        lanes(mask).for_each(|lane| register[lane] = values[lane] & to.mask);
    }
}

/// The lanes in which a predicate is true.
#[inline]
pub(super) fn ballot(predicate: &Lanes) -> u32 {
    predicate.iter().rev().fold(0, |mask, &value| mask << 1 | value as u32 & 1)
}

/// The coordinates of the `index`-th point of `extent`.
pub(super) fn point(index: u64, extent: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = extent.map(u64::from);
    if index < x {
        [index as u32, 0, 0]
    } else {
        [index % x, index / x % y, index / x / y].map(|n| n as u32)
    }
}

/// A special register that never changes in a thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Special {
    Axis(&'static str, usize),
    Scalar(&'static str),
}

impl Special {
    pub fn parse(name: &str) -> Option<Self> {
        const AXES: &str =
            "tid ntid ctaid nctaid clusterid nclusterid cluster_ctaid cluster_nctaid";
        const SCALARS: &str = "laneid warpid nwarpid smid nsmid gridid cluster_ctarank cluster_nctarank \
            is_explicit_cluster lanemask_eq lanemask_lt lanemask_le lanemask_gt lanemask_ge \
            dynamic_smem_size total_smem_size envreg1 envreg2";
        let name = name.strip_prefix('%')?;
        let find =
            |names: &'static str, name| names.split_whitespace().find(|&known| known == name);
        match name.split_once('.') {
            Some((name, axis)) => Some(Self::Axis(
                find(AXES, name)?,
                ["x", "y", "z"].iter().position(|&known| known == axis)?,
            )),
            None => find(SCALARS, name).map(Self::Scalar),
        }
    }

    pub fn values(self, warp: &Warp, block: [u32; 3], grid: &Grid, multiprocessors: u32) -> Lanes {
        let each = |f: &dyn Fn(u64) -> u64| std::array::from_fn(|lane| f(lane as u64));
        let same = match self {
            Self::Axis("tid", axis) => {
                return each(&|lane| {
                    point(warp.first_thread as u64 + lane, grid.block)[axis].into()
                });
            }
            Self::Axis("ntid", axis) => grid.block[axis],
            Self::Axis("ctaid", axis) => block[axis],
            Self::Axis("nctaid", axis) => grid.blocks[axis],
            Self::Axis("clusterid", axis) => block[axis] / grid.cluster[axis],
            Self::Axis("nclusterid", axis) => grid.blocks[axis] / grid.cluster[axis],
            Self::Axis("cluster_ctaid", axis) => block[axis] % grid.cluster[axis],
            Self::Axis(_, axis) => grid.cluster[axis],
            Self::Scalar("laneid") => return each(&|lane| lane),
            Self::Scalar("lanemask_eq") => return each(&|lane| 1 << lane),
            Self::Scalar("lanemask_lt") => return each(&|lane| (1 << lane) - 1),
            Self::Scalar("lanemask_le") => return each(&|lane| (2 << lane) - 1),
            Self::Scalar("lanemask_gt") => return each(&|lane| (1 << 32) - (2 << lane)),
            Self::Scalar("lanemask_ge") => return each(&|lane| (1 << 32) - (1 << lane)),
            Self::Scalar("warpid") => warp.first_thread as u32 / 32,
            Self::Scalar("nwarpid") => 64,
            Self::Scalar("smid") => block[0] % multiprocessors,
            Self::Scalar("nsmid") => multiprocessors,
            Self::Scalar("cluster_ctarank") => warp.rank as u32,
            Self::Scalar("cluster_nctarank") => grid.cluster.iter().product(),
            Self::Scalar("is_explicit_cluster") => (grid.cluster != [1; 3]).into(),
            Self::Scalar("dynamic_smem_size") => grid.dynamic_shared,
            Self::Scalar("total_smem_size") => grid.shared_bytes() as u32,
            // Cooperative groups find their grid barrier here.
            Self::Scalar("envreg1") => (grid.workspace >> 32) as u32,
            Self::Scalar("envreg2") => grid.workspace as u32,
            Self::Scalar(_) => 1,
        };
        [same.into(); 32]
    }
}
