//! A launch, and what its special registers hold.

use std::sync::Arc;

use cuvise_ptx::internal::typed::Special;

use crate::code::Kernel;
use crate::gpu::lanes::Lanes;
use crate::gpu::shape::{Shape, point};

/// A launch, checked and ready to run.
#[derive(Clone)]
pub(crate) struct Grid {
    pub kernel: Arc<Kernel>,
    pub shape: Shape,
    pub arguments: Vec<u8>,
    /// For a cooperative launch, the address of its barrier. Otherwise 0.
    pub workspace: u64,
    pub multiprocessors: u32,
}

/// Where a warp is in its grid.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub block: [u32; 3],
    pub rank: u32,
    pub warp_in_block: usize,
}

impl Grid {
    /// The index in its block of each lane of each warp, by axis.
    pub(super) fn thread_indices(&self) -> Vec<[Lanes; 3]> {
        let index = |warp, lane| point((warp * 32 + lane) as u64, self.shape.block);
        let of_warp =
            |warp| [0, 1, 2].map(|axis| std::array::from_fn(|lane| index(warp, lane)[axis].into()));
        (0..self.shape.warps_per_block()).map(of_warp).collect()
    }

    /// Any special register but `%tid`. `index` is its axis or its number.
    pub(super) fn special(&self, special: Special, index: usize, at: Position) -> Lanes {
        use Special::*;
        let Shape { blocks, block, cluster, dynamic_shared, .. } = self.shape;
        let by_lane = |f: fn(u64) -> u64| std::array::from_fn(|lane| f(lane as u64));
        let along = |extent: [u32; 3]| extent.get(index).copied();
        let per_cluster = along(cluster).unwrap_or(1);
        let same = match special {
            Laneid => return by_lane(|lane| lane),
            LanemaskEq => return by_lane(|lane| 1 << lane),
            LanemaskLt => return by_lane(|lane| (1 << lane) - 1),
            LanemaskLe => return by_lane(|lane| (2 << lane) - 1),
            LanemaskGt => return by_lane(|lane| (1 << 32) - (2 << lane)),
            LanemaskGe => return by_lane(|lane| (1 << 32) - (1 << lane)),
            Ntid => along(block).unwrap_or(0),
            Ctaid => along(at.block).unwrap_or(0),
            Nctaid => along(blocks).unwrap_or(0),
            Clusterid => along(at.block).unwrap_or(0) / per_cluster,
            Nclusterid => along(blocks).unwrap_or(0) / per_cluster,
            ClusterCtaid => along(at.block).unwrap_or(0) % per_cluster,
            ClusterNctaid => per_cluster,
            ClusterCtarank => at.rank,
            ClusterNctarank => cluster.iter().product(),
            IsExplicitCluster => (cluster != [1; 3]).into(),
            Warpid => at.warp_in_block as u32,
            Nwarpid => 64,
            Smid => at.block[0] % self.multiprocessors,
            Nsmid => self.multiprocessors,
            Gridid => 1,
            DynamicSmemSize => dynamic_shared,
            TotalSmemSize => self.kernel.static_shared() as u32 + dynamic_shared,
            // Cooperative groups find their grid barrier here.
            Envreg if index == 1 => (self.workspace >> 32) as u32,
            Envreg if index == 2 => self.workspace as u32,
            _ => 0,
        };
        [same.into(); 32]
    }
}
