//! What the host keeps of a checked launch, since a record says only which test failed.

use std::sync::Arc;

use crate::ptx::internal::check::Plan;

pub(crate) struct Description {
    pub name: String,
    pub plan: Arc<Plan>,
}

/// `V` is its views, or how many there are.
#[derive(Clone)]
pub(crate) struct Launched<V> {
    pub kernel: Arc<Description>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The dynamic shared memory that the kernel itself has.
    pub shared_bytes: u32,
    /// One for each of the plan's pointers, then the declared views, and then any others.
    pub views: V,
    /// How many views were declared.
    pub declared: u32,
}

impl<V> Launched<V> {
    pub(super) fn with_views<W>(self, views: W) -> Launched<W> {
        let Self { kernel, grid, block, shared_bytes, declared, .. } = self;
        Launched { kernel, grid, block, shared_bytes, views, declared }
    }

    /// The indices of the block and of the thread that has this number in the launch. `None` if there
    /// are so many threads that several have it.
    pub(super) fn thread(&self, mut number: u32) -> Option<[[u32; 3]; 2]> {
        self.block.iter().chain(&self.grid).try_fold(1_u32, |all, &it| all.checked_mul(it))?;
        let mut next = |extent: u32| {
            let index = number % extent.max(1);
            number /= extent.max(1);
            index
        };
        let thread = self.block.map(&mut next);
        Some([self.grid.map(next), thread])
    }
}
