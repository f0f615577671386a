//! The instructions of tensor cores.

use cuvise_ptx::internal::typed::{
    Flag, Opcode, Operand, Operation, Qualifier, Rounding, Shape, Suffix, Type,
};

use super::decoder::{Decoded, Decoder, Reject};
use crate::code::{
    Action, EightByEight, Fragment, GroupProduct, Layout, LeftOperand, Matrix, Product, Scale, Tile,
};
use crate::gpu::lanes::Destination;
use crate::gpu::number::{F16, PRED, Ty, U32, U64};

const HALF: Ty = Ty::float(F16, 16);

fn emit(d: &mut Decoder<'_, '_>, matrix: Matrix) -> Decoded {
    d.ignore(&[Flag::Sync, Flag::Aligned]);
    d.emit(Action::Matrix(Box::new(matrix)))
}

fn dimensions(d: &mut Decoder<'_, '_>) -> Decoded<[usize; 3]> {
    let Shape { m, n, k } = d.need()?;
    let sizes = [m, n, k.unwrap_or(0)].map(usize::from);
    let is_usual = |size: &usize| (4..=256).contains(size) && size.is_multiple_of(4);
    if sizes.iter().all(is_usual) { Ok(sizes) } else { Err(Reject::Unsupported) }
}

fn is_by_rows(d: &mut Decoder<'_, '_>) -> Decoded<bool> {
    d.one_of(&[(Flag::Row, true), (Flag::Col, false)])
}

fn read_registers(d: &mut Decoder<'_, '_>, index: usize, ty: Ty) -> Decoded<Vec<Destination>> {
    Ok(d.inputs(index, ty)?.into_iter().map(|slot| Destination { slot, bits: u64::MAX }).collect())
}

fn fragment(
    ty: Ty,
    size: [usize; 2],
    layout: Layout,
    registers: Vec<Destination>,
) -> Decoded<Fragment> {
    let is_one_number = ty.count == 1 && ty.bits <= 64;
    Fragment::new(ty, size, layout, registers).filter(|_| is_one_number).ok_or(Reject::Unsupported)
}

/// `mma` and `wmma.mma`
pub(super) fn product(d: &mut Decoder<'_, '_>) -> Decoded {
    let is_wmma = d.opcode == Opcode::WmmaMma;
    let [m, n, k] = dimensions(d)?;
    let is_row_by_column = is_by_rows(d)? & !is_by_rows(d)?;
    if !is_wmma && (!is_row_by_column || n != 8) {
        return Err(Reject::Unsupported);
    }
    d.has(Rounding::Rn);
    d.has(Operation::Popc);
    d.has(Operation::And);
    let is_xor = d.has(Operation::Xor);
    let kind = d.qualified(Qualifier::Kind);
    let types: Vec<_> = std::iter::from_fn(|| d.take().and_then(Ty::of)).collect();
    let ([result, left, right, addend], scale) = match types[..] {
        [result, addend] => ([result, HALF, HALF, addend], None),
        [result, left, right, addend] => ([result, left, right, addend], None),
        [result, left, right, addend, scale] => ([result, left, right, addend], Some(scale)),
        _ => return Err(Reject::Unsupported),
    };

    let layout = |layout| if is_wmma { Layout::Opaque } else { layout };
    let factor = |d: &mut Decoder<'_, '_>, index, ty: Ty, size, place| {
        // Among the wider formats, four bits stand in the middle of a byte.
        let is_padded = ty.bits == 4 && matches!(kind, Some("f8f6f4" | "mxf8f6f4"));
        let stored = if is_padded { ty.with_bits(8) } else { ty };
        let packed = fragment(stored, size, layout(place), read_registers(d, index, ty)?)?;
        Ok(Fragment { padding: if is_padded { 2 } else { 0 }, ..packed })
    };
    let product = Product {
        d: fragment(result, [m, n], layout(Layout::Accumulator), d.outputs(0)?)?,
        a: factor(d, 1, left, [m, k], Layout::A)?,
        b: factor(d, 2, right, [k, n], Layout::B)?,
        c: fragment(addend, [m, n], layout(Layout::Accumulator), read_registers(d, 3, addend)?)?,
        scales: scale.map(|ty| scales(d, ty, kind)).transpose()?,
        saturates: d.has(Flag::Satfinite),
        is_xor,
    };
    emit(d, Matrix::Product(Box::new(product)))
}

fn scales(d: &mut Decoder<'_, '_>, ty: Ty, kind: Option<&str>) -> Decoded<[Scale; 2]> {
    d.one_of(&[(Flag::BlockScale, ())])?;
    let format = ty.format().ok_or(Reject::Unsupported)?;
    let stretches = match (d.qualified(Qualifier::ScaleVec), kind) {
        (Some("1X"), _) | (None, Some("mxf8f6f4")) => 1,
        (Some("2X"), _) | (None, Some("mxf4")) => 2,
        (Some("4X"), _) => 4,
        _ => return Err(Reject::Unsupported),
    };
    let mut scale = |index| {
        let [byte, thread] = d.inputs(index + 1, U32)?[..] else { return Err(Reject::Mismatch) };
        Ok(Scale { format, stretches, data: d.input(index, U32)?, byte, thread })
    };
    Ok([scale(4)?, scale(6)?])
}

/// `wgmma.mma_async`
pub(super) fn group_product(d: &mut Decoder<'_, '_>) -> Decoded {
    let [_, n, depth] = dimensions(d)?;
    let result = d.ty()?;
    let types = [d.ty()?, d.ty()?];
    if types.iter().any(|ty| !matches!(ty.bits * ty.count, 8 | 16 | 32) || ty.bytes() * depth != 32)
    {
        return Err(Reject::Unsupported);
    }
    let is_in_registers = matches!(d.operand(1)?, Operand::Vector(_));
    let a = if is_in_registers {
        let registers = read_registers(d, 1, types[0])?;
        LeftOperand::Registers(fragment(types[0], [16, depth], Layout::A, registers)?)
    } else {
        LeftOperand::Descriptor(d.input(1, U64)?)
    };
    let immediate = |index| d.immediate(index).ok().map(|value| value as i32);
    let is_negated = (immediate(4) == Some(-1)) != (immediate(5) == Some(-1));
    let is_transposed = if is_in_registers {
        [false, immediate(6) == Some(1)]
    } else {
        [immediate(6) == Some(1), immediate(7) == Some(1)]
    };
    let product = GroupProduct {
        d: fragment(result, [16, n], Layout::Accumulator, d.outputs(0)?)?,
        a,
        b: d.input(2, U64)?,
        types,
        is_transposed,
        depth,
        accumulates: d.input(3, PRED)?,
        is_negated,
        saturates: d.has(Flag::Satfinite),
    };
    emit(d, Matrix::GroupProduct(product))
}

/// `wmma.load` and `wmma.store`
pub(super) fn tile(d: &mut Decoder<'_, '_>) -> Decoded {
    let [m, n, k] = dimensions(d)?;
    let size @ [rows, columns] = match d.opcode {
        Opcode::WmmaLoadA => [m, k],
        Opcode::WmmaLoadB => [k, n],
        _ => [m, n],
    };
    let is_by_rows = is_by_rows(d)?;
    let space = d.space();
    let ty = d.ty()?;
    if ty.bits < 8 {
        return Err(Reject::Unsupported);
    }
    let loads = d.opcode != Opcode::WmmaStoreD;
    let registers = if loads { d.outputs(0)? } else { read_registers(d, 1, ty)? };
    let tile = Tile {
        fragment: fragment(ty, size, Layout::Opaque, registers)?,
        at: d.address(usize::from(loads), space)?,
        stride: d.input_or(2, U32, if is_by_rows { columns } else { rows } as u64)?,
        is_by_rows,
    };
    emit(d, if loads { Matrix::LoadTile(tile) } else { Matrix::StoreTile(tile) })
}

/// `ldmatrix`, `stmatrix` and `movmatrix`
pub(super) fn eight_by_eight(d: &mut Decoder<'_, '_>) -> Decoded {
    if !d.has(Shape { m: 8, n: 8, k: None }) || !d.has(Type::B16) {
        return Err(Reject::Unsupported);
    }
    let space = d.space();
    let transposes = d.has(Flag::Trans);
    d.take_if(|suffix| matches!(suffix, Suffix::Count(1 | 2 | 4)).then_some(()));
    let stacked = |registers: Vec<Destination>| match registers.len() {
        count @ (1 | 2 | 4) => fragment(HALF, [8 * count, 8], Layout::A, registers),
        _ => Err(Reject::Mismatch),
    };
    let rows = |registers| stacked(registers).map(|fragment| EightByEight { fragment, transposes });
    let matrix = match d.opcode {
        Opcode::Ldmatrix => Matrix::LoadRows(rows(d.outputs(0)?)?, d.address(1, space)?),
        Opcode::Stmatrix => {
            Matrix::StoreRows(rows(read_registers(d, 1, U32)?)?, d.address(0, space)?)
        }
        _ => {
            let from = Destination { slot: d.input(1, U32)?, bits: u64::MAX };
            Matrix::Transpose { to: stacked(vec![d.output(0)?])?, from: stacked(vec![from])? }
        }
    };
    emit(d, matrix)
}
