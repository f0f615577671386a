//! Loads, stores, atomics and fences.

use cuvise_ptx::internal::syntax::Space;
use cuvise_ptx::internal::typed::{
    self, Cache, Flag, Opcode, Operand, Operation, Order, Qualifier, Suffix,
};

use super::decoder::{Decoded, Decoder, Reject};
use super::moves::elements;
use crate::code::{Action, Atomic, Load, Stack, Store};
use crate::gpu::access::{AccessMode, Intent, Ordering, Scope};
use crate::gpu::number::{F32, Reduction, Ty, U32};

/// The most that one lane moves at once.
const MAX_BYTES: usize = 32;

pub(super) fn scope(d: &mut Decoder<'_, '_>) -> Option<Scope> {
    d.take().map(|scope| match scope {
        typed::Scope::Cta => Scope::Block,
        typed::Scope::Cluster => Scope::Cluster,
        typed::Scope::Gpu | typed::Scope::Gl | typed::Scope::Sys => Scope::Gpu,
    })
}

fn ordering(order: Option<Order>) -> Ordering {
    Ordering {
        acquires: matches!(order, Some(Order::Acquire | Order::AcqRel | Order::Sc)),
        releases: matches!(order, Some(Order::Release | Order::AcqRel | Order::Sc)),
    }
}

/// How a load or a store takes part in the memory model.
fn semantics(d: &mut Decoder<'_, '_>, intent: Intent) -> (AccessMode, Ordering) {
    let order = d.take::<Order>();
    // Code from before the memory model, such as CUB's, goes past the L1 cache to be seen.
    let is_uncached = [Cache::Cg, Cache::Cv, Cache::Wt].into_iter().any(|cache| d.has(cache));
    d.ignore_caching();
    d.ignore(&[Flag::Mmio, Flag::Nc]);
    let is_strong = is_uncached || order.is_some_and(|order| order != Order::Weak);
    let scope = scope(d).unwrap_or(if is_strong { Scope::Gpu } else { Scope::Thread });
    (AccessMode::new(intent, scope), ordering(order))
}

pub(super) fn load(d: &mut Decoder<'_, '_>) -> Decoded {
    let space = d.space();
    let (mode, ordering) = semantics(d, Intent::Read);
    let (ty, count) = elements(d)?;
    let to = d.outputs(0)?;
    let at = d.address(1, space)?;
    if to.len() != count || ty.bytes() * count > MAX_BYTES {
        return Err(Reject::Mismatch);
    }
    let whole = u32::MAX >> (MAX_BYTES - ty.bytes() * count);
    let used = read_elements(d, ty.bytes()) & d.function.used_bytes.unwrap_or(whole) & whole;
    d.emit(Action::Load(Load {
        to: to.into(),
        at,
        ty: Ty { bits: ty.bytes() as u32 * 8, count: 1, ..ty },
        mode,
        ordering,
        used_bytes: (used != whole && used != 0).then_some(used),
        is_for_atomic: ty.bytes() * count == 4 && d.function.words.has(d.operands),
    }))
}

/// A bit for each byte of a vector that goes to a register which some instruction reads.
fn read_elements(d: &Decoder<'_, '_>, size: usize) -> u32 {
    let Some(Operand::Vector(items)) = d.operands.first() else { return u32::MAX };
    let is_read =
        |item: &Operand<'_>| item.register().is_some_and(|it| d.function.slots.is_read(it));
    let element = (1_u32 << size) - 1;
    let read = items.iter().enumerate().filter(|(_, item)| is_read(item));
    read.fold(0, |bytes, (index, _)| bytes | element << (index * size))
}

pub(super) fn store(d: &mut Decoder<'_, '_>) -> Decoded {
    let space = d.space();
    let (mode, ordering) = semantics(d, Intent::Write);
    let (ty, count) = elements(d)?;
    let at = d.address(0, space)?;
    let from = d.inputs(1, ty)?;
    if from.len() != count || ty.bytes() * count > MAX_BYTES {
        return Err(Reject::Mismatch);
    }
    d.emit(Action::Store(Store { at, from: from.into(), size: ty.bytes(), mode, ordering }))
}

pub(super) fn atomic(d: &mut Decoder<'_, '_>) -> Decoded {
    let space = d.space();
    let order = d.take::<Order>();
    let scope = scope(d).unwrap_or(Scope::Gpu);
    d.ignore_caching();
    let (ty, count) = elements(d)?;
    let operation = d.need::<Operation>()?;
    let keeps_subnormals = d.has(Flag::Noftz);

    let gives_value = d.opcode == Opcode::Atom;
    let address = usize::from(gives_value);
    let to = if gives_value { d.outputs(0)? } else { Vec::new() };
    let at = d.address(address, space)?;
    let is_swap = operation == Operation::Cas;
    let expected = if is_swap { d.inputs(address + 1, ty)? } else { Vec::new() };
    let operands = d.inputs(address + 1 + usize::from(is_swap), ty)?;
    if operands.len() != count
        || is_swap && expected.len() != count
        || ty.bytes() * count > MAX_BYTES
    {
        return Err(Reject::Mismatch);
    }
    let flushes = ty.format() == Some(F32) && !keeps_subnormals && at.space != Some(Space::Shared);
    d.emit(Action::Atomic(Box::new(Atomic {
        to,
        at,
        operands,
        expected,
        reduction: Reduction { operation, ty, flushes },
        mode: AccessMode::new(if is_swap { Intent::Swap } else { Intent::Update }, scope),
        // Locks and last-block reductions have always relied on `atom` to acquire, with no fence.
        ordering: Ordering { acquires: gives_value, ..ordering(order) },
    })))
}

pub(super) fn fence(d: &mut Decoder<'_, '_>) -> Decoded {
    let is_about_proxy = |suffix: &Suffix<'_>| {
        matches!(suffix, Suffix::Flag(Flag::Proxy) | Suffix::Qualified(Qualifier::Proxy, _))
    };
    let orders_threads = !d.suffixes.iter().any(is_about_proxy);
    let scope = scope(d).unwrap_or(Scope::Gpu);
    let ordering = d.take().map_or(Ordering::BOTH, |order| ordering(Some(order)));
    d.suffixes.clear();
    if orders_threads { d.emit(Action::Fence(scope, ordering)) } else { Ok(()) }
}

pub(super) fn stack(d: &mut Decoder<'_, '_>) -> Decoded {
    let ty = d.ty()?;
    let change = match d.opcode {
        Opcode::Stackrestore => Stack::Restore(d.input(0, ty)?),
        _ => Stack::Allocate {
            to: d.output(0)?,
            size: d.input_or(1, ty, 0)?,
            alignment: d.input_or(2, U32, 8)?,
        },
    };
    d.emit(Action::Stack(change))
}
