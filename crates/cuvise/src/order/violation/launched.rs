//! What the host keeps of a checked launch, since a record says only which test failed.

use std::sync::Arc;

use super::shelf::Hint;
use crate::ptx::internal::check::Plan;

pub(crate) struct Description {
    pub name: String,
    pub plan: Arc<Plan>,
    hint: Hint,
}

#[derive(Clone, Copy)]
pub(crate) struct Launched {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The dynamic shared memory that the kernel itself has.
    pub shared_bytes: u32,
    /// How many views it has: one for each of the plan's pointers, then the declared ones, and then any
    /// others.
    pub views: u32,
    /// How many of them were declared.
    pub declared: u32,
}

impl Description {
    pub fn new(name: &str, plan: &Arc<Plan>) -> Self {
        Self { name: name.to_owned(), plan: Arc::clone(plan), hint: Hint::default() }
    }
}

impl AsRef<Hint> for Description {
    #[inline(always)]
    fn as_ref(&self) -> &Hint {
        &self.hint
    }
}

impl Launched {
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
