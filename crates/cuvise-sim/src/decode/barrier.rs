//! The barriers of blocks and clusters, and those in memory.

use cuvise_ptx::internal::typed::Opcode::{self, *};
use cuvise_ptx::internal::typed::{Flag, Order, Scope, Type};

use super::decoder::{Decoded, Decoder};
use crate::code::{self, Action, BarrierChange, Mbarrier, Tally};
use crate::gpu::number::{PRED, U32, U64};

/// The bits of an `mbarrier`'s state that hold its pending arrivals.
const PENDING: u64 = (1 << 20) - 1;

pub(super) fn block(d: &mut Decoder<'_, '_>) -> Decoded {
    d.has(Scope::Cta);
    let is_aligned = d.has(Flag::Aligned) || d.opcode == Opcode::Bar;
    let kind = d.one_of(&[Flag::Sync, Flag::Arrive, Flag::Red].map(|flag| (flag, flag)))?;
    let mut numbers = 0..d.operands.len();
    let mut tally = None;
    if kind == Flag::Red {
        d.ty()?;
        numbers = 1..d.operands.len().saturating_sub(1);
        let operation = d.need()?;
        tally = Some(Tally { operation, to: d.output(0)?, predicate: d.input(numbers.end, PRED)? });
    }
    let barrier = code::Barrier {
        id: d.input(numbers.start, U32)?,
        threads: numbers.nth(1).map(|index| d.input(index, U32)).transpose()?,
        waits: kind != Flag::Arrive,
        is_aligned,
        tally,
    };
    d.emit(Action::Barrier(Box::new(barrier)))
}

pub(super) fn cluster(d: &mut Decoder<'_, '_>) -> Decoded {
    d.take::<Order>();
    d.ignore(&[Flag::Aligned]);
    let waits = d.one_of(&[(Flag::Wait, true), (Flag::Arrive, false)])?;
    d.emit(if waits { Action::WaitForCluster } else { Action::ArriveInCluster })
}

/// `mbarrier`
pub(super) fn in_memory(d: &mut Decoder<'_, '_>) -> Decoded {
    let space = d.space();
    let expects_bytes = d.has(Flag::ExpectTx);
    let is_parity = d.has(Flag::Parity);
    d.take::<Order>();
    d.take::<Scope>();
    d.has(Type::B64);
    d.ignore(&[Flag::NoComplete]);
    if d.opcode == MbarrierPendingCount {
        return d.map([U64], |[state]| state & PENDING);
    }
    let arrives = matches!(d.opcode, MbarrierArrive | MbarrierArriveDrop);
    let tests = matches!(d.opcode, MbarrierTestWait | MbarrierTryWait);
    let to = if arrives || tests { Some(d.output(0)?) } else { None };
    let address = usize::from(to.is_some());
    let at = d.address(address, space)?;
    let value = d.input_or(address + 1, U64, 1)?;
    let drops = d.opcode == MbarrierArriveDrop;
    let change = match d.opcode {
        MbarrierInit => BarrierChange::Init { count: value },
        MbarrierInval => BarrierChange::Invalidate,
        MbarrierExpectTx => BarrierChange::Arrive { count: d.constant(0), bytes: value, drops },
        MbarrierCompleteTx => BarrierChange::CompleteBytes(value),
        _ if tests => BarrierChange::Test { phase: value, is_parity },
        _ if expects_bytes => BarrierChange::Arrive { count: d.constant(1), bytes: value, drops },
        _ => BarrierChange::Arrive { count: value, bytes: d.constant(0), drops },
    };
    d.emit(Action::Mbarrier(Box::new(Mbarrier { at, change, to })))
}
