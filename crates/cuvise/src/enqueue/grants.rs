//! Telling the simulator what a launch may touch.

use crate::Kernel;
use crate::args::sealed::Bound;
use crate::args::{Class, Values};
use crate::contract::{Declared, Grant, Judge};

/// Declares the views of a launch with no checks, if the driver judges them. The arguments pass through
/// by value, so that the caller can keep them in registers.
#[inline(always)]
pub(crate) fn declare_unchecked<V: Values>(kernel: &Kernel, args: V) -> (V, Option<Declared>) {
    #[cold]
    #[inline(never)]
    fn declare<V: Values>(judge: Judge, args: V) -> (V, Option<Declared>) {
        let declared = args.bind(|bound| judge.declare(&grants_of(&bound), false));
        (args, Some(declared))
    }
    match kernel.0.context.api.judge {
        Some(judge) => declare(judge, args),
        None => (args, None),
    }
}

pub(super) fn grants_of(bound: &Bound<'_>) -> Vec<Grant> {
    let arguments = bound.spans.iter().zip(bound.classes).zip(1..);
    let views = arguments.filter(|((span, class), _)| **class == Class::Buffer || span.is_view());
    let others = bound.declared.iter().chain(bound.fields.iter().map(|it| &it.view));
    views
        .map(|((span, _), number)| span.grant(number))
        .chain(others.map(|it| it.grant(0)))
        .collect()
}
