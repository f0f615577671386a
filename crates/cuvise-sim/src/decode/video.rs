//! The video instructions, which compute with the bytes and halves of registers.

use cuvise_ptx::internal::typed::Opcode::*;
use cuvise_ptx::internal::typed::{Flag, Operand, Operation, RegisterPart};

use super::compare::Relation;
use super::decoder::{Decoded, Decoder, Reject};
use crate::code::Compute;
use crate::gpu::lanes::Slot;
use crate::gpu::number::{Class, Ty, U32};

/// What follows the dot of `%r1.b20`: the bits of a part, and the parts, lowest first.
struct Selector {
    bits: u32,
    parts: Vec<u32>,
}

/// One byte or half of a register, or all of it.
#[derive(Clone, Copy)]
struct Selection {
    ty: Ty,
    shift: u32,
}

/// What an instruction does to each pair of inputs.
#[derive(Clone, Copy)]
struct Primary {
    opcode: cuvise_ptx::internal::typed::Opcode,
    relation: Option<Relation>,
    wraps: bool,
}

fn selector(d: &Decoder<'_, '_>, index: usize) -> Decoded<Option<Selector>> {
    let (Operand::Name(name) | Operand::Negated(name)) = d.operand(index)? else { return Ok(None) };
    if name.register().is_none_or(|register| register.part != Some(RegisterPart::Selector)) {
        return Ok(None);
    }
    let written = name.text.rsplit('.').next().unwrap_or_default();
    Ok(Some(Selector {
        bits: if written.starts_with('b') { 8 } else { 16 },
        parts: written.chars().rev().filter_map(|digit| digit.to_digit(10)).collect(),
    }))
}

impl Selection {
    fn take(d: &Decoder<'_, '_>, index: usize, ty: Ty) -> Decoded<Self> {
        let Some(Selector { bits, parts }) = selector(d, index)? else {
            return Ok(Self { ty, shift: 0 });
        };
        match parts[..] {
            [part] if part * bits < 32 => Ok(Self { ty: ty.with_bits(bits), shift: part * bits }),
            _ => Err(Reject::Mismatch),
        }
    }

    fn read(self, register: u64) -> i128 {
        self.ty.int(register >> self.shift)
    }

    /// `register` with this field replaced.
    fn merge(self, register: u64, value: i128) -> u64 {
        register & !(self.ty.mask() << self.shift) | (value as u64 & self.ty.mask()) << self.shift
    }
}

impl Primary {
    fn take(d: &mut Decoder<'_, '_>) -> Self {
        let wraps = d.choice(&[(Flag::Wrap, true), (Flag::Clamp, false)]) == Some(true);
        Self { opcode: d.opcode, relation: d.take().map(Relation::of), wraps }
    }

    fn apply(self, a: i128, b: i128) -> i128 {
        let amount = if self.wraps { b & 31 } else { b.clamp(0, 32) };
        match self.opcode {
            Vadd | Vadd2 | Vadd4 => a + b,
            Vsub | Vsub2 | Vsub4 => a - b,
            Vabsdiff | Vabsdiff2 | Vabsdiff4 => (a - b).abs(),
            Vmin | Vmin2 | Vmin4 => a.min(b),
            Vmax | Vmax2 | Vmax4 => a.max(b),
            // A half goes away from zero.
            Vavrg2 | Vavrg4 => (a + b + i128::from(a + b >= 0)) >> 1,
            Vshl => a << amount,
            Vshr => a >> amount,
            _ => self.relation.is_some_and(|relation| relation.holds(a, b)).into(),
        }
    }
}

/// The types of the result and of the two inputs. A comparison names no type for its result.
fn types(d: &mut Decoder<'_, '_>) -> Decoded<[Ty; 3]> {
    let result = if matches!(d.opcode, Vset | Vset2 | Vset4) { U32 } else { d.ty()? };
    let types = [result, d.ty()?, d.ty()?];
    let is_word = |ty: &Ty| ty.bits == 32 && ty.format().is_none();
    if types.iter().all(is_word) { Ok(types) } else { Err(Reject::Mismatch) }
}

fn inputs(d: &mut Decoder<'_, '_>) -> Decoded<[Slot; 3]> {
    Ok([d.input(1, U32)?, d.input(2, U32)?, d.input_or(3, U32, 0)?])
}

pub(super) fn scalar(d: &mut Decoder<'_, '_>) -> Decoded {
    let [ty, left, right] = types(d)?;
    let primary = Primary::take(d);
    let saturates = d.has(Flag::Sat);
    let secondary = d.take::<Operation>();
    let result = Selection::take(d, 0, ty)?;
    let left = Selection::take(d, 1, left)?;
    let right = Selection::take(d, 2, right)?;
    let to = d.output(0)?;
    let compute = Compute::new(to, inputs(d)?, move |[a, b, c]| {
        let value = primary.apply(left.read(a), right.read(b));
        let value = if saturates { result.ty.clamp(value) } else { value };
        match secondary {
            Some(Operation::Min) => value.min(ty.int(c)) as u64,
            Some(Operation::Max) => value.max(ty.int(c)) as u64,
            Some(_) => (value + ty.int(c)) as u64,
            None => result.merge(c, value),
        }
    });
    d.compute(compute)
}

/// An instruction on `count` elements of each register at once.
pub(super) fn packed(d: &mut Decoder<'_, '_>, count: u32) -> Decoded {
    let bits = 32 / count;
    let [ty, left, right] = types(d)?.map(|ty| ty.with_bits(bits));
    let primary = Primary::take(d);
    let saturates = d.has(Flag::Sat);
    let accumulates = d.has(Operation::Add);
    let parts = |index, first: u32, limit: u32| match selector(d, index)? {
        None => Ok((first..first + count).collect()),
        Some(it) if it.bits == bits && it.parts.iter().all(|&part| part < limit) => Ok(it.parts),
        Some(_) => Err(Reject::Mismatch),
    };
    let written: Vec<u32> = parts(0, 0, count)?;
    // These count through the elements of `a` and then those of `b`.
    let lefts = parts(1, 0, 2 * count)?;
    let rights = parts(2, count, 2 * count)?;
    if lefts.len() != count as usize || rights.len() != count as usize {
        return Err(Reject::Mismatch);
    }
    let to = d.output(0)?;
    let compute = Compute::new(to, inputs(d)?, move |[a, b, c]| {
        let both = b << 32 | a & U32.mask();
        let read = |ty, part: u32| Selection { ty, shift: part * bits }.read(both);
        let mut result = c;
        for element in (0..count).filter(|element| written.contains(element)) {
            let index = element as usize;
            let value = primary.apply(read(left, lefts[index]), read(right, rights[index]));
            let value = if saturates { ty.clamp(value) } else { value };
            result = if accumulates {
                result.wrapping_add(value as u64)
            } else {
                Selection { ty, shift: element * bits }.merge(result, value)
            };
        }
        result
    });
    d.compute(compute)
}

/// `vmad`
pub(super) fn multiply_add(d: &mut Decoder<'_, '_>) -> Decoded {
    let [_, left, right] = types(d)?;
    let adds_one = d.has(Flag::Po);
    let saturates = d.has(Flag::Sat);
    let scale = d.choice(&[(Flag::Shr7, 7), (Flag::Shr15, 15)]).unwrap_or(0);
    let mut inputs = [0; 3];
    let mut signs = [1; 3];
    for index in 0..3 {
        inputs[index] = match *d.operand(index + 1)? {
            Operand::Negated(name) => {
                signs[index] = -1;
                d.named(name, 0)?
            }
            ref other => d.source(other, U32)?,
        };
    }
    let product_sign = signs[0] * signs[1];
    let is_product_signed = left.is_signed() || right.is_signed() || product_sign < 0;
    let word = |is_signed| if is_signed { Ty { class: Class::Signed, ..U32 } } else { U32 };
    let result = word(is_product_signed || signs[2] < 0);
    let left = Selection::take(d, 1, left)?;
    let right = Selection::take(d, 2, right)?;
    let to = d.output(0)?;
    d.compute(Compute::new(to, inputs, move |[a, b, c]| {
        let product = product_sign * left.read(a) * right.read(b);
        let value = (product + signs[2] * result.int(c) + i128::from(adds_one)) >> scale;
        if saturates { result.saturate(value) } else { value as u64 }
    }))
}
