//! Instructions that the lanes of a warp run together.

use cuvise_ptx::internal::typed::{Flag, Opcode};
use smallvec::smallvec;

use super::decoder::{Decoded, Decoder};
use crate::code::{Action, Exchange, ExchangeKind, Shuffle, Vote};
use crate::gpu::number::{PRED, Reduction, U32};

pub(super) fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    if d.opcode == Opcode::Activemask {
        d.ty()?;
        let to = d.output(0)?;
        return d.emit(Action::ActiveMask(to));
    }
    let members = if d.has(Flag::Sync) {
        d.input(d.operands.len().saturating_sub(1), U32)?
    } else {
        // Without `.sync`, the members are whichever lanes are here.
        let active = d.function.slots.scratch();
        d.emit(Action::ActiveMask(active))?;
        active.slot
    };
    let (kind, inputs) = match d.opcode {
        Opcode::BarWarp => (ExchangeKind::Synchronise, smallvec![]),
        Opcode::Elect => (ExchangeKind::Elect, smallvec![]),
        Opcode::Shfl => {
            let mode = d.one_of(&[
                (Flag::Up, Shuffle::Up),
                (Flag::Down, Shuffle::Down),
                (Flag::Bfly, Shuffle::Butterfly),
                (Flag::Idx, Shuffle::Index),
            ])?;
            let ty = d.ty()?;
            (
                ExchangeKind::Shuffle(mode),
                smallvec![d.input(1, ty)?, d.input(2, U32)?, d.input(3, U32)?],
            )
        }
        Opcode::Vote => {
            let mode = d.one_of(&[
                (Flag::All, Vote::All),
                (Flag::Any, Vote::Any),
                (Flag::Uni, Vote::Uniform),
                (Flag::Ballot, Vote::Ballot),
            ])?;
            d.ty()?;
            (ExchangeKind::Vote(mode), smallvec![d.input(1, PRED)?])
        }
        Opcode::Match => {
            let wants_all = d.one_of(&[(Flag::All, true), (Flag::Any, false)])?;
            let ty = d.ty()?;
            (ExchangeKind::Match { ty, wants_all }, smallvec![d.input(1, ty)?])
        }
        _ => {
            let reduction = Reduction { operation: d.need()?, ty: d.ty()?, flushes: false };
            let is_absolute = d.has(Flag::Abs);
            let keeps_nan = d.has(Flag::NaN);
            let kind = ExchangeKind::Reduce { reduction, is_absolute, keeps_nan };
            (kind, smallvec![d.input(1, reduction.ty)?])
        }
    };
    let outputs = if d.opcode == Opcode::BarWarp { smallvec![] } else { d.outputs(0)?.into() };
    d.emit(Action::Exchange(Box::new(Exchange { kind, members, inputs, outputs })))
}
