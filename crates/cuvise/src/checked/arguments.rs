//! Whether each argument is of the kind that its parameter is used as.

use smallvec::SmallVec;

use super::{CheckedCore, Limits};
use crate::args::Class;
use crate::args::sealed::Bound;
use crate::memory::Span;
use crate::ptx::internal::check::Kind;
use crate::{Error, Result};

/// A set of classes for each argument, which for a tuple is a constant.
#[derive(Clone, Copy)]
pub(crate) struct Classes(u128);

impl Classes {
    const BITS: usize = 5;

    /// The most arguments that it can describe.
    pub const MAX_ARGUMENTS: usize = u128::BITS as usize / Self::BITS;

    #[inline(always)]
    fn one(index: usize, class: Class) -> u128 {
        let bit = (class as usize).min(Class::Bytes as usize);
        1 << (Self::BITS * index + bit)
    }

    pub(super) fn unusual_for(kinds: &[Kind], limits: &Limits) -> Self {
        use Class::{Address, Buffer, Bytes, Float, Integer};
        let mut set = 0;
        for (index, &kind) in kinds.iter().enumerate().take(Self::MAX_ARGUMENTS) {
            for class in [Buffer, Integer, Float, Address, Bytes] {
                if !suits(class, kind) || (limits.bounds(index) && class != Buffer) {
                    set |= Self::one(index, class);
                }
            }
        }
        Self(set)
    }

    /// Whether it has the class of any of these arguments, or they are too many to tell.
    #[inline(always)]
    pub fn has_any(self, classes: &[Class]) -> bool {
        if classes.len() > Self::MAX_ARGUMENTS {
            return true;
        }
        let mut given = 0;
        for (index, &class) in classes.iter().enumerate() {
            given |= Self::one(index, class);
        }
        self.0 & given != 0
    }
}

/// Whether it can be passed whatever its value.
fn suits(class: Class, kind: Kind) -> bool {
    match (kind, class) {
        (Kind::Pointer, _) => class == Class::Buffer,
        (Kind::Unknown, _) | (_, Class::Bytes | Class::Opaque) => true,
        (Kind::Integer, _) => class == Class::Integer,
        (Kind::Float, _) => class == Class::Float,
        (Kind::NotFloat, _) => class != Class::Float,
    }
}

/// What each argument lets the kernel reach. They must have the sizes of the parameters.
pub(crate) fn spans_of(kernel: &CheckedCore, bound: &Bound<'_>) -> Result<SmallVec<[Span; 24]>> {
    let mut spans: SmallVec<[Span; 24]> = SmallVec::from_slice(bound.spans);
    for (index, (&class, &kind)) in bound.classes.iter().zip(&kernel.plan.kinds).enumerate() {
        if !suits(class, kind) {
            let span = (kind == Kind::Pointer).then(|| declared_from(bound, index)).flatten();
            spans[index] = span.ok_or_else(|| mismatch(index, class, kind))?;
        }
    }
    for &index in &kernel.plan.trusts_arguments {
        let may_write = |&other: &usize| {
            other != index
                && spans[other].extent.is_mutable()
                && spans[other].overlaps(spans[index])
        };
        if let Some(other) = (0..spans.len()).find(may_write) {
            let cause = format!(
                "the kernel takes addresses, or the conditions of accesses, from argument {}, and argument {} may write the same memory",
                index + 1,
                other + 1
            );
            return Err(Error::argument(cause, "pass a copy for one of them"));
        }
    }
    Ok(spans)
}

/// The rest of the declared view that the address in an argument points into.
fn declared_from(bound: &Bound<'_>, index: usize) -> Option<Span> {
    let class = bound.classes[index];
    if !matches!(class, Class::Integer | Class::Address | Class::Bytes) || bound.sizes[index] != 8 {
        return None;
    }
    // SAFETY: the value has 8 bytes, and in these classes all are initialised.
    let address = unsafe { bound.pointers[index].cast::<u64>().read_unaligned() };
    if address == 0 && class != Class::Integer {
        return Some(Span::default());
    }
    let rests = bound.declared.iter().filter_map(|view| {
        let left = view.extent.bytes().checked_sub(address.checked_sub(view.address)?)?;
        Some(Span { address, extent: view.extent.with_bytes(left) })
    });
    rests.max_by_key(|rest| rest.extent.bytes())
}

#[cold]
fn mismatch(index: usize, class: Class, kind: Kind) -> Error {
    let given = match class {
        Class::Buffer => "a buffer",
        Class::Integer => "an integer",
        Class::Float => "a float",
        Class::Address => "a raw pointer",
        Class::Bytes | Class::Opaque => "plain bytes",
    };
    let fix = match (kind, class) {
        (Kind::Pointer, Class::Float | Class::Opaque) => {
            "pass a buffer, or `None::<&Buffer<T>>` for null"
        }
        (Kind::Pointer, _) => {
            "pass a buffer, or `None::<&Buffer<T>>` for null; an address must lie in a view that \
             `ArgList::reads` or `writes` declares"
        }
        _ => {
            "check the order and the types of the arguments; `ByValue(x)` passes any bits as a number"
        }
    };
    Error::argument(
        format!("argument {} is {given}, and the kernel takes {kind} there", index + 1),
        fix,
    )
}
