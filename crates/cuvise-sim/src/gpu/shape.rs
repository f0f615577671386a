//! The blocks and threads of a launch, and the order in which they run.
//!
//! A *team* is the blocks that are resident together: one cluster, which is usually one block, or a
//! whole cooperative grid. Blocks are numbered cluster by cluster, and warps within their team.

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub blocks: [u32; 3],
    pub block: [u32; 3],
    pub cluster: [u32; 3],
    pub dynamic_shared: u32,
    pub is_cooperative: bool,
}

fn volume(extent: [u32; 3]) -> u64 {
    extent.into_iter().map(u64::from).product()
}

/// The coordinates of the `index`-th point of `extent`.
pub(crate) fn point(index: u64, extent: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = extent.map(u64::from);
    if index < x {
        [index as u32, 0, 0]
    } else {
        [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
    }
}

impl Shape {
    pub fn threads_per_block(&self) -> usize {
        volume(self.block) as usize
    }

    pub fn warps_per_block(&self) -> usize {
        self.threads_per_block().div_ceil(32)
    }

    pub fn blocks_per_cluster(&self) -> usize {
        volume(self.cluster) as usize
    }

    pub fn blocks_per_team(&self) -> usize {
        if self.is_cooperative { volume(self.blocks) as usize } else { self.blocks_per_cluster() }
    }

    pub fn warps_per_team(&self) -> usize {
        self.blocks_per_team() * self.warps_per_block()
    }

    pub fn teams(&self) -> u64 {
        volume(self.blocks) / self.blocks_per_team() as u64
    }

    /// The index in the grid of the `block`-th block of a team.
    pub fn block_index(&self, team: u64, block: usize) -> [u32; 3] {
        let number = team * self.blocks_per_team() as u64 + block as u64;
        let size = volume(self.cluster);
        let clusters = [0, 1, 2].map(|axis| self.blocks[axis] / self.cluster[axis]);
        let cluster = point(number / size, clusters);
        let within = point(number % size, self.cluster);
        [0, 1, 2].map(|axis| cluster[axis] * self.cluster[axis] + within[axis])
    }

    /// The number in its block of a thread of a team.
    pub fn thread_number(&self, warp: usize, lane: usize) -> usize {
        warp % self.warps_per_block() * 32 + lane
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_block_belongs_to_one_team_and_a_cluster_is_not_split() {
        let shape = Shape {
            blocks: [4, 2, 3],
            block: [33, 1, 1],
            cluster: [2, 2, 1],
            dynamic_shared: 0,
            is_cooperative: false,
        };
        let team = |team| [0, 1, 2, 3].map(|block| shape.block_index(team, block));
        assert_eq!(team(3), [[2, 0, 1], [3, 0, 1], [2, 1, 1], [3, 1, 1]]);
        let all: std::collections::HashSet<_> = (0..shape.teams()).flat_map(team).collect();
        assert_eq!(all.len(), 24);
        assert_eq!(shape.warps_per_team(), 8);
    }
}
