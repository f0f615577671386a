//! Integer arithmetic.

use cuvise_ptx::internal::typed::Flag;
use cuvise_ptx::internal::typed::Opcode::*;

use super::decoder::{Decoded, Decoder, Reject};
use crate::code::Compute;
use crate::gpu::number::{Class, Ty, U32};

pub(super) fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    let ty = d.ty()?;
    if ty.bits > 64 {
        return Err(Reject::Unsupported);
    }
    let writes_carry = d.has(Flag::Cc);
    if writes_carry || matches!(d.opcode, Addc | Subc | Madc) {
        return with_carry(d, ty, writes_carry);
    }
    match d.opcode {
        Add | Sub => add(d, ty),
        Min | Max => extremum(d, ty),
        Neg => d.map([ty], move |inputs| ty.each(inputs, |[a]| a.wrapping_neg())),
        _ if ty.count > 1 => Err(Reject::Unsupported),
        Mul | Mad | Mul24 | Mad24 => multiply(d, ty),
        Div | Rem => divide(d, ty),
        Abs => d.map([ty], move |[a]| ty.int(a).unsigned_abs() as u64),
        Sad => {
            d.map([ty; 3], move |[a, b, c]| c.wrapping_add(ty.int(a).abs_diff(ty.int(b)) as u64))
        }
        _ => dot_product(d, ty),
    }
}

fn add(d: &mut Decoder<'_, '_>, ty: Ty) -> Decoded {
    let saturates = d.has(Flag::Sat);
    match d.opcode {
        _ if saturates || ty.count > 1 => {
            let sign = if d.opcode == Add { 1 } else { -1 };
            let finish = move |sum| if saturates { ty.saturate(sum) } else { sum as u64 };
            d.map([ty; 2], move |inputs| {
                ty.each(inputs, |[a, b]| finish(ty.int(a) + sign * ty.int(b)))
            })
        }
        Add => d.map_fast([ty; 2], |[a, b]| a.wrapping_add(b)),
        _ => d.map_fast([ty; 2], |[a, b]| a.wrapping_sub(b)),
    }
}

fn extremum(d: &mut Decoder<'_, '_>, ty: Ty) -> Decoded {
    let is_min = d.opcode == Min;
    let rank = ty.rank();
    let pick = move |[a, b]: [u64; 2]| if (rank(a) < rank(b)) == is_min { a } else { b };
    if d.has(Flag::Relu) {
        d.map([ty; 2], move |inputs| ty.each(inputs, |pair| ty.int(pick(pair)).max(0) as u64))
    } else if ty.count > 1 {
        d.map([ty; 2], move |inputs| ty.each(inputs, pick))
    } else {
        d.map_fast([ty; 2], pick)
    }
}

/// Division by zero is unspecified, and hardware gives all ones.
fn divide(d: &mut Decoder<'_, '_>, ty: Ty) -> Decoded {
    let wants_quotient = d.opcode == Div;
    let extend = ty.extension();
    d.map([ty; 2], move |inputs| match inputs.map(extend) {
        [_, 0] => u64::MAX,
        [a, b] if ty.is_signed() && wants_quotient => (a as i64).wrapping_div(b as i64) as u64,
        [a, b] if ty.is_signed() => (a as i64).wrapping_rem(b as i64) as u64,
        [a, b] if wants_quotient => a / b,
        [a, b] => a % b,
    })
}

/// The part of a product that an instruction keeps.
#[derive(Clone, Copy)]
struct Multiplication {
    factors: Ty,
    shift: u32,
    is_wide: bool,
}

impl Multiplication {
    fn take(d: &mut Decoder<'_, '_>, ty: Ty) -> Decoded<Self> {
        let is_24 = matches!(d.opcode, Mul24 | Mad24);
        let is_wide = d.has(Flag::Wide);
        let high = if is_24 { 16 } else { ty.bits };
        let shift = if is_wide { 0 } else { d.one_of(&[(Flag::Lo, 0), (Flag::Hi, high)])? };
        Ok(Self { factors: if is_24 { ty.with_bits(24) } else { ty }, shift, is_wide })
    }

    fn of(self, a: u64, b: u64) -> u64 {
        (self.factors.int(a).wrapping_mul(self.factors.int(b)) >> self.shift) as u64
    }
}

fn multiply(d: &mut Decoder<'_, '_>, ty: Ty) -> Decoded {
    let product = Multiplication::take(d, ty)?;
    let addend = if matches!(d.opcode, Mad | Mad24) { Some(d.input(3, ty)?) } else { None };
    if d.operands.len() != 3 + usize::from(addend.is_some()) {
        return Err(Reject::Mismatch);
    }
    let to = d.output(0)?;
    let inputs = [d.input(1, ty)?, d.input(2, ty)?, addend.unwrap_or_else(|| d.constant(0))];
    let unsigned = |value: u64| u64::from(value as u32);
    let signed = |value: u64| value as i32 as u64;
    let compute = match (product.factors.bits, product.shift) {
        _ if d.has(Flag::Sat) => Compute::new(to, inputs, move |[a, b, c]| {
            ty.saturate(ty.int(product.of(a, b)) + ty.int(c))
        }),
        (32, 0) if product.is_wide && ty.is_signed() => {
            Compute::vector(to, inputs, move |[a, b, c]| {
                signed(a).wrapping_mul(signed(b)).wrapping_add(c)
            })
        }
        (32, 0) => Compute::vector(to, inputs, move |[a, b, c]| {
            unsigned(a).wrapping_mul(unsigned(b)).wrapping_add(c)
        }),
        (64, 0) => Compute::vector(to, inputs, |[a, b, c]| a.wrapping_mul(b).wrapping_add(c)),
        _ => Compute::new(to, inputs, move |[a, b, c]| product.of(a, b).wrapping_add(c)),
    };
    d.compute(compute)
}

fn dot_product(d: &mut Decoder<'_, '_>, ty: Ty) -> Decoded {
    let terms = if d.opcode == Dp4a { 4 } else { 2 };
    let first_byte = if terms == 4 { 0 } else { d.one_of(&[(Flag::Lo, 0), (Flag::Hi, 2)])? };
    let left = ty.with_bits(32 / terms);
    let right = d.ty()?.with_bits(8);
    d.map([U32; 3], move |[a, b, c]| {
        let product = |term: u32| {
            left.int(a >> (term * left.bits)) * right.int(b >> ((first_byte + term) * 8))
        };
        c.wrapping_add((0..terms).map(product).sum::<i128>() as u64)
    })
}

/// The flag is the carry of `a + !b + 1` in a subtraction, as in hardware. A chain of subtractions
/// cannot tell that from the manual's borrow.
fn with_carry(d: &mut Decoder<'_, '_>, ty: Ty, writes_carry: bool) -> Decoded {
    let reads_carry = matches!(d.opcode, Addc | Subc | Madc);
    let subtracts = matches!(d.opcode, Sub | Subc);
    let (to, [a, b]) = match d.opcode {
        Mad | Madc => {
            let product = Multiplication::take(d, ty)?;
            let (to, [a, b, c]) = d.shape([ty; 3])?;
            (to, [d.derived([a, b], move |[a, b]| product.of(a, b)), c])
        }
        Add | Addc | Sub | Subc => d.shape([ty; 2])?,
        _ => return Err(Reject::Unsupported),
    };
    let flag = d.function.slots.carry();
    let inputs = [a, b, if reads_carry { flag.slot } else { d.constant(subtracts.into()) }];
    let unsigned = Ty { class: Class::Unsigned, ..ty };
    let sum = move |[a, b, carry]: [u64; 3]| {
        unsigned.int(a) + unsigned.int(if subtracts { !b } else { b }) + i128::from(carry)
    };
    let result = d.derived(inputs, move |inputs| sum(inputs) as u64);
    if writes_carry {
        let carry = Compute::new(flag, inputs, move |inputs| (sum(inputs) >> ty.bits) as u64);
        d.compute(carry)?;
    }
    d.copy(to, result)
}
