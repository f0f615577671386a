//! Integer and bit instructions.

use cuvise_ptx::syntax::Operand;

use super::decode::{Decoded, Decoder, Reject, op};
use super::lanes;
use super::number::{Class, PRED, Ty, U32};

/// The low `bits` bits, for any count.
fn ones(bits: u64) -> u64 {
    1_u64.checked_shl(bits as u32).map_or(u64::MAX, |bit| bit - 1)
}

pub(super) fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    let ty = d.ty()?;
    if ty.bits > 64 {
        return Err(Reject::Unsupported);
    }
    if matches!(d.opcode, "addc" | "subc" | "madc") || d.modifiers.contains(&"cc") {
        return with_carry(d, ty);
    }
    let (bits, top) = (u64::from(ty.bits), u64::from(ty.bits) - 1);
    match d.opcode {
        "add" | "sub" => {
            let (sign, saturate) = (if d.opcode == "add" { 1 } else { -1 }, d.has("sat"));
            if ty.count == 1 && !saturate {
                return d.map([ty; 2], move |[a, b]| a.wrapping_add(b.wrapping_mul(sign as u64)));
            }
            let finish = move |sum| if saturate { ty.saturate(sum) } else { sum as u64 };
            d.map([ty; 2], move |inputs| {
                ty.each(inputs, |[a, b]| finish(ty.int(a) + sign * ty.int(b)))
            })
        }
        "min" | "max" => {
            let (is_min, floor) = (d.opcode == "min", if d.has("relu") { 0 } else { i128::MIN });
            d.map([ty; 2], move |inputs| {
                ty.each(inputs, |[a, b]| {
                    ty.int(if (ty.int(a) < ty.int(b)) == is_min { a } else { b }).max(floor) as u64
                })
            })
        }
        "neg" => d.map([ty], move |inputs| ty.each(inputs, |[a]| a.wrapping_neg())),
        _ if ty.count > 1 => Err(Reject::Unsupported),
        "mul" | "mad" | "mul24" | "mad24" => multiply(d, ty),
        // Division by zero is unspecified; hardware gives all ones.
        "div" => {
            d.map([ty; 2], move |[a, b]| ty.int(a).checked_div(ty.int(b)).unwrap_or(-1) as u64)
        }
        "rem" => {
            d.map([ty; 2], move |[a, b]| ty.int(a).checked_rem(ty.int(b)).unwrap_or(-1) as u64)
        }
        "abs" => d.map([ty], move |[a]| ty.int(a).unsigned_abs() as u64),
        "sad" => {
            d.map([ty; 3], move |[a, b, c]| c.wrapping_add(ty.int(a).abs_diff(ty.int(b)) as u64))
        }
        "and" => d.map([ty; 2], |[a, b]| a & b),
        "or" => d.map([ty; 2], |[a, b]| a | b),
        "xor" => d.map([ty; 2], |[a, b]| a ^ b),
        "not" => d.map([ty], |[a]| !a),
        "cnot" => d.map([ty], move |[a]| (a & ty.mask() == 0).into()),
        "shl" => d.map([ty, U32], |[a, b]| a.checked_shl(b as u32).unwrap_or(0)),
        "shr" => d.map([ty, U32], move |[a, b]| (ty.int(a) >> (b as u32).min(64)) as u64),
        "popc" => d.map([ty], move |[a]| (a & ty.mask()).count_ones().into()),
        "clz" => d.map([ty], move |[a]| u64::from((a & ty.mask()).leading_zeros()) + bits - 64),
        "brev" => d.map([ty], move |[a]| a.reverse_bits() >> (64 - bits)),
        "bfind" => {
            let as_shift = d.has("shiftamt");
            d.map([ty], move |[a]| match ty.int(a).max(!ty.int(a)).checked_ilog2().map(u64::from) {
                Some(position) => {
                    if as_shift {
                        top - position
                    } else {
                        position
                    }
                }
                None => u32::MAX.into(),
            })
        }
        "bfe" => d.map([ty, U32, U32], move |[a, start, len]| {
            match ((ty.int(a) >> (start & 0xff).min(64)) as u64, len & 0xff) {
                (_, 0) => 0,
                (field, len) => ty.with_bits(len.min(bits) as u32).int(field) as u64,
            }
        }),
        "bfi" => d.map([ty, ty, U32, U32], |[a, b, start, len]| {
            let shift = |value: u64| value.checked_shl(start as u32 & 0xff).unwrap_or(0);
            b & !shift(ones(len & 0xff)) | shift(a & ones(len & 0xff))
        }),
        "fns" => d.map([ty; 3], |[mask, base, offset]| {
            let (is_set, offset) = (|bit: &u64| mask >> bit & 1 == 1, offset as i32);
            let found = match offset {
                0 => Some(base & 31).filter(is_set),
                1.. => (base & 31..32).filter(is_set).nth(offset as usize - 1),
                _ => (0..=base & 31).rev().filter(is_set).nth(offset.unsigned_abs() as usize - 1),
            };
            found.unwrap_or(u32::MAX.into())
        }),
        "shf" | "bmsk" | "szext" => {
            let wraps = d.need("wrap clamp")? == "wrap";
            let amount = move |n: u64| if wraps { n & 31 } else { (n & U32.mask()).min(32) };
            let joined = |low: u64, high: u64| high << 32 | low & U32.mask();
            match (d.opcode, d.choice("l r")) {
                ("shf", Some("l")) => {
                    d.map([ty; 3], move |[a, b, n]| joined(a, b) << amount(n) >> 32)
                }
                ("shf", _) => d.map([ty; 3], move |[a, b, n]| joined(a, b) >> amount(n)),
                ("bmsk", _) => {
                    d.map([ty; 2], move |[start, width]| ones(amount(width)) << amount(start))
                }
                _ => d.map([ty; 2], move |[a, n]| {
                    if amount(n) == 0 { 0 } else { ty.with_bits(amount(n) as u32).int(a) as u64 }
                }),
            }
        }
        "lop3" => lookup(d),
        "prmt" => permute(d),
        "dp4a" | "dp2a" => {
            let (terms, first) = if d.opcode == "dp4a" {
                (4, 0)
            } else {
                (2, if d.need("lo hi")? == "hi" { 2 } else { 0 })
            };
            let (left, right) = (ty.with_bits(32 / terms), d.ty()?.with_bits(8));
            d.map([U32; 3], move |[a, b, c]| {
                let product = |term: u32| {
                    left.int(a >> (term * left.bits)) * right.int(b >> ((first + term) * 8))
                };
                c.wrapping_add((0..terms).map(product).sum::<i128>() as u64)
            })
        }
        _ => Err(Reject::Unsupported),
    }
}

/// The factors' type, and how far to shift the product.
fn product_shape(d: &mut Decoder<'_, '_>, ty: Ty) -> Decoded<(Ty, u32)> {
    let is_24 = d.opcode.ends_with("24");
    let shift = if d.need("lo hi wide")? != "hi" {
        0
    } else if is_24 {
        16
    } else {
        ty.bits
    };
    Ok((if is_24 { ty.with_bits(24) } else { ty }, shift))
}

#[inline]
fn product((ty, shift): (Ty, u32), a: u64, b: u64) -> u64 {
    (ty.int(a).wrapping_mul(ty.int(b)) >> shift) as u64
}

fn multiply(d: &mut Decoder<'_, '_>, ty: Ty) -> Decoded {
    let shape = product_shape(d, ty)?;
    match (d.opcode.starts_with("mul"), d.has("sat")) {
        (true, _) => d.map([ty; 2], move |[a, b]| product(shape, a, b)),
        (_, false) => d.map([ty; 3], move |[a, b, c]| product(shape, a, b).wrapping_add(c)),
        (_, true) => {
            d.map([ty; 3], move |[a, b, c]| ty.saturate(ty.int(product(shape, a, b)) + ty.int(c)))
        }
    }
}

/// The flag is the carry of `a + !b + 1` in a subtraction, as in hardware. A chain of subtractions
/// cannot tell that from the manual's borrow.
fn with_carry(d: &mut Decoder<'_, '_>, ty: Ty) -> Decoded {
    let (reads, writes, subtracts) =
        (d.opcode.len() == 4, d.has("cc"), d.opcode.starts_with("sub"));
    let (to, [a, b]) = if d.opcode.starts_with("mad") {
        let (shape, (to, [a, b, c])) = (product_shape(d, ty)?, d.shape([ty; 3])?);
        (to, [d.derived([a, b], move |[a, b]| product(shape, a, b)), c])
    } else {
        d.shape([ty; 2])?
    };
    let unsigned = Ty { class: Class::Unsigned, ..ty };
    op(move |cx| {
        for lane in lanes(cx.mask) {
            let (a, b) = (cx.registers[a][lane], cx.registers[b][lane]);
            let carry = if reads { cx.warp.carry >> lane & 1 } else { subtracts.into() };
            let sum =
                unsigned.int(a) + unsigned.int(if subtracts { !b } else { b }) + i128::from(carry);
            cx.registers[to.slot][lane] = sum as u64 & to.mask;
            if writes {
                cx.warp.carry = cx.warp.carry & !(1 << lane) | ((sum >> ty.bits) as u32) << lane;
            }
        }
        Ok(())
    })
}

fn lookup(d: &mut Decoder<'_, '_>) -> Decoded {
    let evaluate = |[a, b, c, table]: [u64; 4]| {
        let pick = |row: u64, bit: u64, value: u64| if row & bit == 0 { !value } else { value };
        (0..8)
            .filter(|row| table >> row & 1 == 1)
            .fold(0, |out, row| out | pick(row, 4, a) & pick(row, 2, b) & pick(row, 1, c))
            & U32.mask()
    };
    let Some(combine) = d.choice("and or") else { return d.map([U32; 4], evaluate) };
    let (Operand::Pair(..), &[value, predicate]) = (d.operand(0)?, &d.outputs(0)?[..]) else {
        return d.mismatch();
    };
    let inputs = [d.input(1, U32)?, d.input(2, U32)?, d.input(3, U32)?, d.input(4, U32)?];
    let (result, other) = (d.derived(inputs, evaluate), d.input(5, PRED)?);
    let test = d.derived([result, other], move |[result, other]| {
        super::compare::combine(Some(combine), result != 0, other)
    });
    super::memory::moves(vec![value, predicate], vec![result, test])
}

fn permute(d: &mut Decoder<'_, '_>) -> Decoded {
    // Each mode is a table of ordinary selectors, indexed by the low two bits of the operand.
    let table = d.choice("f4e b4e rc8 ecl ecr rc16").map(|mode| match mode {
        "f4e" => [0x3210, 0x4321, 0x5432, 0x6543],
        "b4e" => [0x5670, 0x6701, 0x7012, 0x0123],
        "rc8" => [0x0000, 0x1111, 0x2222, 0x3333],
        "ecl" => [0x3210, 0x3211, 0x3222, 0x3333],
        "ecr" => [0x0000, 0x1110, 0x2210, 0x3210],
        _ => [0x1010, 0x3232, 0x1010, 0x3232],
    });
    d.map([U32; 3], move |[a, b, c]| {
        let (bytes, selectors) = (
            (b << 32 | a & U32.mask()).to_le_bytes(),
            table.map_or(c, |table| table[c as usize & 3]),
        );
        let select = |selector: u64| {
            let byte = bytes[selector as usize & 7];
            if selector & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
        };
        u32::from_le_bytes([0, 4, 8, 12].map(|shift| select(selectors >> shift))).into()
    })
}
