//! Asynchronous copies, and the tensor maps that steer some of them.

use cuvise_ptx::internal::syntax::Space;
use cuvise_ptx::internal::typed::Opcode::*;
use cuvise_ptx::internal::typed::{Flag, Operand, Operation, Order, Qualifier, Scope, Type};

use super::decoder::{Decoded, Decoder, Reject};
use crate::code::{
    Action, BarrierChange, BulkBytes, BulkCopy, BulkSource, Completion, Copying, MapEdit, Mbarrier,
    SmallCopy, SourceSize, TensorPlace,
};
use crate::gpu::number::{Reduction, Ty, U32, U64};
use crate::gpu::tensor::Field;

const MAX_RANK: usize = 5;

fn emit(d: &mut Decoder<'_, '_>, copying: Copying) -> Decoded {
    d.emit(Action::Copy(Box::new(copying)))
}

pub(super) fn small(d: &mut Decoder<'_, '_>) -> Decoded {
    let copying = match d.opcode {
        CpAsyncCommitGroup => Copying::CommitSmall,
        CpAsyncWaitGroup => Copying::WaitForSmall { keep: Some(d.immediate(0)? as u32) },
        CpAsyncWaitAll => Copying::WaitForSmall { keep: None },
        _ => Copying::Small(small_copy(d)?),
    };
    emit(d, copying)
}

fn small_copy(d: &mut Decoder<'_, '_>) -> Decoded<SmallCopy> {
    d.ignore_caching();
    let to_space = d.space();
    let from_space = d.space();
    let size @ (4 | 8 | 16) = d.immediate(2)? as usize else { return Err(Reject::Mismatch) };
    // The fourth operand is told by its type: "ignore the source", its size, or a policy.
    let source_size = match d.operands.get(3) {
        None => SourceSize::Whole,
        Some(Operand::Not(_)) => SourceSize::NoneIf(d.input(3, U32)?),
        Some(operand) => match operand.register().map(|register| register.ty.bits()) {
            Some(1) => SourceSize::NoneIf(d.input(3, U32)?),
            Some(64) => SourceSize::Whole,
            _ => SourceSize::Given(d.input(3, U32)?),
        },
    };
    let to = d.address(0, to_space)?;
    Ok(SmallCopy { to, from: d.address(1, from_space)?, size, source_size })
}

/// `cp.async.mbarrier.arrive`
pub(super) fn arrive_after(d: &mut Decoder<'_, '_>) -> Decoded {
    let space = d.space();
    let arrivals = d.has(Flag::Noinc).into();
    d.has(Type::B64);
    let at = d.address(0, space)?;
    emit(d, Copying::WaitForSmall { keep: None })?;
    let change =
        BarrierChange::Arrive { count: d.constant(arrivals), bytes: d.constant(0), drops: false };
    d.emit(Action::Mbarrier(Box::new(Mbarrier { at, change, to: None })))
}

pub(super) fn bulk_group(d: &mut Decoder<'_, '_>) -> Decoded {
    let copying = match d.opcode {
        CpAsyncBulkCommitGroup => Copying::CommitBulk,
        _ => {
            Copying::WaitForBulk { keep: d.immediate(0)? as u32, is_for_reading: d.has(Flag::Read) }
        }
    };
    emit(d, copying)
}

pub(super) fn bulk(d: &mut Decoder<'_, '_>) -> Decoded {
    d.ignore_caching();
    d.take::<Order>();
    d.take::<Scope>();
    let to_space = d.space();
    let from_space = d.space();
    let uses_barrier = d.qualified(Qualifier::Mbarrier) == Some("complete_tx::bytes");
    let is_multicast = d.qualified(Qualifier::Multicast).is_some();
    let is_for_pair = d.qualified(Qualifier::CtaGroup).is_some_and(|blocks| blocks != "1");
    if is_for_pair || uses_barrier == d.has(Flag::BulkGroup) {
        return Err(Reject::Unsupported);
    }
    let keeps_subnormals = d.has(Flag::Noftz);
    let reduction = d.take::<Operation>().map(|operation| {
        let ty = d.take().and_then(Ty::of).unwrap_or(U32);
        Reduction { operation, ty, flushes: !keeps_subnormals && ty.is_single() }
    });

    let mut operands = 2..;
    let mut next = || operands.next().unwrap_or_default();
    let is_tensor = matches!(d.opcode, CpAsyncBulkTensor | CpReduceAsyncBulkTensor);
    let mut source = match to_space {
        _ if !is_tensor => {
            let size = d.input(next(), U32)?;
            let margins = match d.has(Flag::IgnoreOob) {
                true => [d.input(next(), U32)?, d.input(next(), U32)?],
                false => [d.constant(0); 2],
            };
            let byte_mask = match d.has(Flag::CpMask) {
                true => d.input(d.operands.len() - 1, U32)?,
                false => d.constant(u16::MAX.into()),
            };
            let to = d.address(0, to_space)?;
            let from = d.address(1, from_space)?;
            BulkSource::Bytes(BulkBytes { to, from, size, margins, byte_mask })
        }
        Some(Space::Shared) => {
            BulkSource::FromTensor { to: d.address(0, to_space)?, tensor: tensor_place(d, 1)? }
        }
        _ => BulkSource::ToTensor { tensor: tensor_place(d, 0)?, from: d.address(1, from_space)? },
    };
    let completion = if uses_barrier {
        Completion::Barrier(d.address(next(), Some(Space::Shared))?)
    } else {
        Completion::Group
    };
    match &mut source {
        BulkSource::FromTensor { tensor, .. } if d.has(Flag::Im2col) => {
            tensor.filter_offsets = Some(d.inputs(next(), U32)?);
        }
        BulkSource::ToTensor { tensor, .. } if d.has(Flag::Im2colNoOffs) => {
            tensor.filter_offsets = Some(Vec::new());
        }
        _ => {}
    }
    let multicast = is_multicast.then(|| d.input(next(), U32)).transpose()?;
    emit(d, Copying::Bulk(BulkCopy { source, reduction, completion, multicast }))
}

fn tensor_place(d: &mut Decoder<'_, '_>, index: usize) -> Decoded<TensorPlace> {
    use Flag::{Dim1, Dim2, Dim3, Dim4, Dim5};
    let rank = d.one_of(&[(Dim1, 1), (Dim2, 2), (Dim3, 3), (Dim4, 4), (Dim5, MAX_RANK)])?;
    d.ignore(&[Flag::Tile]);
    let (map, rest) = d.place(index, None)?;
    let coordinates = match rest {
        [Operand::Vector(items)] => items,
        items => items,
    };
    if coordinates.len() != rank {
        return Err(Reject::Mismatch);
    }
    let coordinates = coordinates.iter().map(|it| d.source(it, U32)).collect::<Decoded<_>>()?;
    Ok(TensorPlace { map, coordinates, filter_offsets: None })
}

/// `tensormap`
pub(super) fn edit_map(d: &mut Decoder<'_, '_>) -> Decoded {
    let space = d.space();
    if d.has(Flag::CpFenceproxy) {
        d.suffixes.clear();
        let to = d.address(0, space)?;
        let from = d.address(1, Some(Space::Shared))?;
        return d.emit(Action::EditMap(Box::new(MapEdit::Copy { to, from })));
    }
    d.ignore(&[Flag::Replace, Flag::Tile]);
    d.has(Type::B1024);
    d.ty()?;
    let axis = |d: &Decoder<'_, '_>| match d.immediate(1)? as usize {
        axis @ ..MAX_RANK => Ok(axis),
        _ => Err(Reject::Mismatch),
    };
    let field = match d.need::<Flag>()? {
        Flag::GlobalAddress => Field::Address,
        Flag::Rank => Field::LastAxis,
        Flag::Elemtype => Field::ElementType,
        Flag::InterleaveLayout => Field::Interleave,
        Flag::SwizzleMode => Field::Swizzle,
        Flag::SwizzleAtomicity => Field::SwizzleAtomicity,
        Flag::FillMode => Field::FillsWithNan,
        Flag::GlobalDim => Field::Extent(axis(d)?),
        Flag::GlobalStride => Field::Stride(axis(d)?),
        Flag::BoxDim => Field::BoxExtent(axis(d)?),
        Flag::ElementStride => Field::Step(axis(d)?),
        _ => return Err(Reject::Unsupported),
    };
    let at = d.address(0, space)?;
    let value = d.input(d.operands.len() - 1, U64)?;
    d.emit(Action::EditMap(Box::new(MapEdit::Replace { at, field, value })))
}
