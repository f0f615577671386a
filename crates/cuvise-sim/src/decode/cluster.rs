//! Instructions that write to the shared memory of a cluster, and tell an `mbarrier` there. They
//! land at once.

use cuvise_ptx::internal::syntax::Space;
use cuvise_ptx::internal::typed::{Flag, Opcode, Qualifier, Type};
use smallvec::smallvec;

use super::decoder::{Decoded, Decoder, Reject};
use super::memory;
use crate::code::{Action, BarrierChange, Mbarrier, Store};
use crate::gpu::access::{AccessMode, Ordering};

/// The size of the answer to `try_cancel`.
const ANSWER_BYTES: usize = 16;

/// The barrier is the last operand.
fn complete(d: &mut Decoder<'_, '_>, bytes: usize) -> Decoded {
    let at = d.address(d.operands.len() - 1, Some(Space::Shared))?;
    let change = BarrierChange::CompleteBytes(d.constant(bytes as u64));
    d.emit(Action::Mbarrier(Box::new(Mbarrier { at, change, to: None })))
}

/// `st.async` and `red.async`
pub(super) fn write(d: &mut Decoder<'_, '_>) -> Decoded {
    let signals = d.qualified(Qualifier::Mbarrier).is_some();
    if d.opcode == Opcode::StAsync { memory::store(d) } else { memory::atomic(d) }?;
    match d.actions.last() {
        Some(Action::Store(store)) if signals => complete(d, store.size * store.from.len()),
        Some(Action::Atomic(atomic)) if signals => complete(d, atomic.reduction.ty.bytes()),
        _ => Ok(()),
    }
}

/// A block may ask to do the work of one that has not started. That may always be refused, and here
/// is.
pub(super) fn launch_control(d: &mut Decoder<'_, '_>) -> Decoded {
    let zero = d.constant(0);
    if d.has(Flag::QueryCancel) {
        d.suffixes.clear();
        return d.outputs(0)?.into_iter().try_for_each(|to| d.copy(to, zero));
    }
    d.ignore(&[Flag::TryCancel, Flag::Async]);
    d.has(Type::B128);
    d.qualified(Qualifier::Mbarrier).ok_or(Reject::Unsupported)?;
    let space = d.space();
    let answer = Store {
        at: d.address(0, space)?,
        from: smallvec![zero; 2],
        size: ANSWER_BYTES / 2,
        mode: AccessMode::WRITE,
        ordering: Ordering::default(),
    };
    d.emit(Action::Store(answer))?;
    complete(d, ANSWER_BYTES)
}
