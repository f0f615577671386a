//! Working out the limits of a launch. This is most of what `run` adds to `launch`, so all that does
//! not depend on the views is done beforehand.

use std::mem::{MaybeUninit, replace};

use crate::memory::Span;
use crate::ptx::internal::check::{Extent, Limit, Plan, Region};

/// A plan's limits, by the region that they are of.
pub(crate) struct Limits {
    /// One list for each parameter.
    arguments: Box<[Box<[Rule]>]>,
    shared: Box<[Rule]>,
}

struct Rule {
    limit: Limit,
    /// Where in the block the two words of its set are.
    word: u32,
    /// Whether it is the first of its set to be worked out.
    is_first: bool,
    /// What marks an extent as this rule's.
    mark: u64,
}

impl Limits {
    pub fn of(plan: &Plan) -> Self {
        let mut is_started = vec![false; plan.limits.len()];
        let mut rules_of = |region| {
            let mut rules = Vec::new();
            for (set, limits) in plan.limits.iter().enumerate() {
                let own = limits.iter().enumerate().filter(|(_, it)| it.region == region);
                rules.extend(own.map(|(position, &limit)| Rule {
                    limit,
                    word: (Plan::LIMITS + 2 * set) as u32,
                    is_first: !replace(&mut is_started[set], true),
                    mark: Extent::default().with_index(position).0,
                }));
            }
            rules.into_boxed_slice()
        };
        let arguments = (0..plan.kinds.len()).map(Region::Argument).map(&mut rules_of).collect();
        Self { arguments, shared: rules_of(Region::DynamicShared) }
    }

    /// Whether any limit is of this argument.
    pub fn bounds(&self, index: usize) -> bool {
        !self.arguments[index].is_empty()
    }

    /// Works out the limits of one argument.
    ///
    /// # Safety
    ///
    /// `block` must have room for the plan's words, and `index` must be a parameter's. It must have
    /// been called on this block for each earlier argument that it [`bounds`](Self::bounds).
    #[inline(always)]
    pub unsafe fn write_argument(&self, index: usize, span: Span, block: *mut MaybeUninit<u64>) {
        // SAFETY: the caller's promise.
        unsafe { apply(self.arguments.get_unchecked(index), span, block) }
    }

    /// Works out the limits of dynamic shared memory.
    ///
    /// # Safety
    ///
    /// As for an argument that comes after all the others.
    #[inline(always)]
    pub unsafe fn write_shared(&self, bytes: u32, block: *mut MaybeUninit<u64>) {
        let span = Span { address: 0, extent: Extent::new(bytes.into(), 1, true) };
        // SAFETY: the caller's promise.
        unsafe { apply(&self.shared, span, block) }
    }
}

/// # Safety
///
/// Each rule's words must be in `block`, and have been written unless it is the first of its set.
#[inline(always)]
unsafe fn apply(rules: &[Rule], span: Span, block: *mut MaybeUninit<u64>) {
    for rule in rules {
        let value = rule.limit.value(span.address, span.extent);
        // SAFETY: the caller's promise.
        unsafe {
            let least = block.add(rule.word as usize).cast::<[u64; 2]>();
            if rule.is_first || value < (*least)[0] {
                least.write([value, span.extent.0 | rule.mark]);
            }
        }
    }
}
