//! Logic, shifts and bit fields.

use cuvise_ptx::internal::typed::Opcode::*;
use cuvise_ptx::internal::typed::{Flag, Operation};

use super::decoder::{Decoded, Decoder, Reject};
use crate::code::{Compute, Spread};
use crate::gpu::number::{PRED, Reduction, Ty, U32};

/// The low `bits` bits, for any count.
fn ones(bits: u64) -> u64 {
    1_u64.checked_shl(bits as u32).map_or(u64::MAX, |bit| bit - 1)
}

pub(super) fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    let ty = d.ty()?;
    if ty.bits > 64 || ty.count > 1 {
        return Err(Reject::Unsupported);
    }
    let bits = u64::from(ty.bits);
    match d.opcode {
        And | Or => logic(d, ty),
        Xor => d.map_fast([ty; 2], |[a, b]| a ^ b),
        Not => d.map_fast([ty], |[a]| !a),
        Cnot => d.map([ty], move |[a]| (a & ty.mask() == 0).into()),
        Shl | Shr => shift(d, ty),
        Popc => d.map([ty], move |[a]| (a & ty.mask()).count_ones().into()),
        Clz => d.map([ty], move |[a]| u64::from((a & ty.mask()).leading_zeros()) + bits - 64),
        Brev => d.map([ty], move |[a]| a.reverse_bits() >> (64 - bits)),
        Bfind => {
            let as_shift = d.has(Flag::Shiftamt);
            d.map([ty], move |[a]| match ty.int(a).max(!ty.int(a)).checked_ilog2() {
                Some(position) if as_shift => bits - 1 - u64::from(position),
                Some(position) => position.into(),
                None => u32::MAX.into(),
            })
        }
        Bfe => d.map([ty, U32, U32], move |[a, start, len]| {
            let field = (ty.int(a) >> (start & 0xff).min(64)) as u64;
            match len & 0xff {
                0 => 0,
                len => ty.with_bits(len.min(bits) as u32).int(field) as u64,
            }
        }),
        Bfi => {
            let (to, inputs) = d.shape([ty, ty, U32, U32])?;
            let insert = Compute::new(to, inputs, |[a, b, start, len]| {
                let place = |value: u64| value.checked_shl(start as u32 & 0xff).unwrap_or(0);
                b & !place(ones(len & 0xff)) | place(a & ones(len & 0xff))
            });
            d.compute(insert.spreading(Spread::Packed))
        }
        Fns => d.map([ty; 3], |[mask, base, offset]| nth_set_bit(mask, base & 31, offset as i32)),
        Lop3 => look_up(d),
        Prmt => permute(d),
        _ => with_amount(d, ty),
    }
}

fn logic(d: &mut Decoder<'_, '_>, ty: Ty) -> Decoded {
    let (to, inputs) = d.shape([ty; 2])?;
    d.compute(match d.opcode {
        And => Compute::vector(to, inputs, |[a, b]| a & b).spreading(Spread::Absorbed(0)),
        _ if ty == PRED => {
            Compute::vector(to, inputs, |[a, b]| a | b).spreading(Spread::Absorbed(1))
        }
        // This is how compilers put the fields of a struct side by side, padding included.
        _ => Compute::vector(to, inputs, |[a, b]| a | b).spreading(Spread::Packed),
    })
}

fn shift(d: &mut Decoder<'_, '_>, ty: Ty) -> Decoded {
    let (to, inputs) = d.shape([ty, U32])?;
    let extend = ty.extension();
    let is_short = |amount: u64| (amount as u32) < 64;
    let compute = match d.opcode {
        Shl => {
            Compute::vector(to, inputs, move |[a, b]| if is_short(b) { a << (b & 63) } else { 0 })
        }
        _ if ty.is_signed() => Compute::vector(to, inputs, move |[a, b]| {
            (extend(a) as i64 >> if is_short(b) { b & 63 } else { 63 }) as u64
        }),
        _ => Compute::vector(
            to,
            inputs,
            move |[a, b]| {
                if is_short(b) { extend(a) >> (b & 63) } else { 0 }
            },
        ),
    };
    d.compute(compute.spreading(Spread::Moved))
}

fn nth_set_bit(mask: u64, base: u64, offset: i32) -> u64 {
    let is_set = |bit: &u64| mask >> bit & 1 == 1;
    let found = match offset {
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(offset as usize - 1),
        _ => (0..=base).rev().filter(is_set).nth(offset.unsigned_abs() as usize - 1),
    };
    found.unwrap_or(u32::MAX.into())
}

/// The instructions whose amount either wraps or is clamped.
fn with_amount(d: &mut Decoder<'_, '_>, ty: Ty) -> Decoded {
    let wraps = d.one_of(&[(Flag::Wrap, true), (Flag::Clamp, false)])?;
    let amount = move |given: u64| if wraps { given & 31 } else { (given & U32.mask()).min(32) };
    let goes_left = d.choice(&[(Flag::L, true), (Flag::R, false)]);
    let joined = |low: u64, high: u64| high << 32 | low & U32.mask();
    match d.opcode {
        Shf if goes_left == Some(true) => {
            d.map([ty; 3], move |[a, b, by]| joined(a, b) << amount(by) >> 32)
        }
        Shf => d.map([ty; 3], move |[a, b, by]| joined(a, b) >> amount(by)),
        Bmsk => d.map([ty; 2], move |[start, width]| ones(amount(width)) << amount(start)),
        _ => d.map([ty; 2], move |[a, width]| match amount(width) {
            0 => 0,
            width => ty.with_bits(width as u32).int(a) as u64,
        }),
    }
}

fn look_up(d: &mut Decoder<'_, '_>) -> Decoded {
    let evaluate = |[a, b, c, table]: [u64; 4]| {
        let term = |row: u64| {
            let pick = |bit: u64, value: u64| if row & bit == 0 { !value } else { value };
            pick(4, a) & pick(2, b) & pick(1, c)
        };
        let terms = (0..8).filter(|row| table >> row & 1 == 1).map(term);
        terms.fold(0, |result, term| result | term) & U32.mask()
    };
    let Some(operation) = d.take::<Operation>() else { return d.map([U32; 4], evaluate) };
    let [value, predicate] = d.outputs(0)?[..] else { return Err(Reject::Mismatch) };
    let inputs = [d.input(1, U32)?, d.input(2, U32)?, d.input(3, U32)?, d.input(4, U32)?];
    let result = d.derived(inputs, evaluate);
    let other = d.input(5, PRED)?;
    let combine = Reduction { operation, ty: PRED, flushes: false };
    d.compute(Compute::new(predicate, [result, other], move |[result, other]| {
        combine.apply((result != 0).into(), other)
    }))?;
    d.copy(value, result)
}

fn permute(d: &mut Decoder<'_, '_>) -> Decoded {
    // Each mode is a table of ordinary selectors, indexed by the low two bits of the operand.
    let table = d.choice(&[
        (Flag::F4e, [0x3210, 0x4321, 0x5432, 0x6543]),
        (Flag::B4e, [0x5670, 0x6701, 0x7012, 0x0123]),
        (Flag::Rc8, [0x0000, 0x1111, 0x2222, 0x3333]),
        (Flag::Ecl, [0x3210, 0x3211, 0x3222, 0x3333]),
        (Flag::Ecr, [0x0000, 0x1110, 0x2210, 0x3210]),
        (Flag::Rc16, [0x1010, 0x3232, 0x1010, 0x3232]),
    ]);
    let (to, inputs) = d.shape([U32; 3])?;
    let compute = Compute::new(to, inputs, move |[a, b, c]| {
        let bytes = (b << 32 | a & U32.mask()).to_le_bytes();
        let selectors = table.map_or(c, |table| table[c as usize & 3]);
        let select = |selector: u64| {
            let byte = bytes[selector as usize & 7];
            if selector & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
        };
        u32::from_le_bytes([0, 4, 8, 12].map(|shift| select(selectors >> shift))).into()
    });
    d.compute(compute.spreading(Spread::Packed))
}
