//! `mov`, and the instructions that turn one address into another.

use cuvise_ptx::internal::syntax::Space;
use cuvise_ptx::internal::typed::{Flag, Opcode, Special, Suffix};

use super::decoder::{Decoded, Decoder, Reject};
use crate::code::{Compute, Spread};
use crate::gpu::lanes::Slot;
use crate::gpu::number::{Ty, U32, U64};
use crate::gpu::window::{in_rank, rank_of, space_of, window};

/// The type and the number of an instruction's elements. A `.b128` is two of 64 bits.
pub(super) fn elements(d: &mut Decoder<'_, '_>) -> Decoded<(Ty, usize)> {
    let count = d.take_if(|suffix| match suffix {
        Suffix::Vector(count @ (2 | 4 | 8)) => Some(usize::from(count)),
        _ => None,
    });
    match (d.ty()?, count.unwrap_or(1)) {
        (Ty { bits: 128, .. }, count) => Ok((U64, 2 * count)),
        other => Ok(other),
    }
}

pub(super) fn mov(d: &mut Decoder<'_, '_>) -> Decoded {
    let (ty, count) = elements(d)?;
    let to = d.outputs(0)?;
    let from = d.inputs(1, ty)?;
    if d.operands.len() != 2 {
        return Err(Reject::Mismatch);
    }
    if let (&[to], &[from]) = (&to[..], &from[..]) {
        return d.copy(to, from);
    }
    let total = (ty.bits * ty.count) as usize * count;
    let written = total / to.len().max(1);
    let given = total / from.len().max(1);
    if ![written, given].iter().all(|bits| bits.is_power_of_two() && *bits <= 64) {
        return Err(Reject::Mismatch);
    }
    // All is read before anything is written.
    let pieces: Decoded<Vec<_>> =
        (0..to.len()).map(|index| cut(d, &from, given, index * written, written)).collect();
    to.into_iter().zip(pieces?).try_for_each(|(to, piece)| d.copy(to, piece))
}

/// A register with the `len` bits from `start` on, of registers of `each` bits that lie side by side.
fn cut(
    d: &mut Decoder<'_, '_>,
    from: &[Slot],
    each: usize,
    start: usize,
    len: usize,
) -> Decoded<Slot> {
    let parts = from.get(start / each..(start + len).div_ceil(each)).ok_or(Reject::Mismatch)?;
    let to = d.function.slots.scratch();
    let bits = U64.with_bits(each as u32).mask();
    let shift = start % each;
    let compute = match *parts {
        [only] => Compute::vector(to, [only], move |[a]| a >> shift).spreading(Spread::Moved),
        [a, b] => Compute::vector(to, [a, b], move |[a, b]| a & bits | b << each)
            .spreading(Spread::Packed),
        [a, b, c, e] => {
            let join =
                move |parts: [u64; 4]| parts.iter().rfold(0, |all, it| all << each | it & bits);
            Compute::vector(to, [a, b, c, e], join).spreading(Spread::Packed)
        }
        _ => return Err(Reject::Mismatch),
    };
    d.compute(compute)?;
    Ok(to.slot)
}

pub(super) fn pointer(d: &mut Decoder<'_, '_>) -> Decoded {
    let space = d.space();
    match d.opcode {
        Opcode::Cvta => {
            let base = space.map_or(0, window);
            let by = if d.has(Flag::To) { base.wrapping_neg() } else { base };
            let ty = d.ty()?;
            let convert = move |[at]: [u64; 1]| if at == 0 { 0 } else { at.wrapping_add(by) };
            d.map_fast([ty], convert)
        }
        Opcode::Isspacep => {
            let space = space.filter(|&space| space != Space::Const).ok_or(Reject::Unsupported)?;
            d.map([U64], move |[address]| (space_of(address) == space).into())
        }
        Opcode::Mapa => {
            let ty = d.ty()?;
            d.map([ty, U32], |[address, rank]| in_rank(address, rank))
        }
        Opcode::Getctarank => {
            let ty = d.ty()?;
            let (to, [address]) = d.shape([ty])?;
            let own = d.special(Special::ClusterCtarank, 0)?;
            d.compute(Compute::new(to, [address, own], |[address, own]| {
                rank_of(address).unwrap_or(own)
            }))
        }
        // A policy is only ever advice to the caches.
        _ => {
            d.suffixes.clear();
            let to = d.output(0)?;
            let zero = d.constant(0);
            d.copy(to, zero)
        }
    }
}
