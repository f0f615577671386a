//! Telling the simulator what a launch may touch.

use smallvec::SmallVec;

use crate::args::Class;
use crate::args::sealed::Bound;
use crate::contract::{Grant, Judge};

/// Runs `launch` with its views declared to `judge`. A checked kernel also has the grants `own`.
#[inline(never)]
pub(super) fn judged<T>(
    judge: Judge,
    bound: &Bound<'_>,
    own: Option<&[Grant]>,
    launch: impl FnOnce() -> T,
) -> T {
    let mut grants = SmallVec::<[Grant; 32]>::new();
    for (index, span) in bound.spans.iter().enumerate() {
        if bound.classes[index] == Class::Buffer || !span.extent.is_null() {
            grants.push(span.grant(index as u32 + 1));
        }
    }
    grants.extend(bound.declared.iter().map(|span| span.grant(0)));
    grants.extend_from_slice(own.unwrap_or_default());
    judge.granting(&grants, own.is_some(), launch)
}
