//! Instructions that write to the shared memory of a cluster, and tell an `mbarrier` there.

use cuvise_ptx::internal::syntax::Space;
use cuvise_ptx::internal::typed::{Flag, Opcode, Qualifier, Type};

use super::decoder::{Decoded, Decoder, Reject};
use super::memory;
use crate::code::{Action, Address, Copying, Message};
use crate::gpu::lanes::Slot;
use crate::gpu::number::Reduction;

/// The barrier is the last operand.
fn send(
    d: &mut Decoder<'_, '_>,
    to: Address,
    from: Vec<Slot>,
    size: usize,
    reduction: Option<Reduction>,
) -> Decoded {
    let barrier = d.address(d.operands.len() - 1, to.space.map(|_| Space::Shared))?;
    let message = Message { to, from, size, reduction, barrier };
    d.emit(Action::Copy(Box::new(Copying::Message(message))))
}

/// `st.async` and `red.async`. With no barrier, nothing can wait for one, and it lands at once.
pub(super) fn write(d: &mut Decoder<'_, '_>) -> Decoded {
    let signals = d.qualified(Qualifier::Mbarrier).is_some();
    if d.opcode == Opcode::StAsync { memory::store(d) } else { memory::atomic(d) }?;
    match d.actions.pop_if(|_| signals) {
        Some(Action::Store(it)) => send(d, it.at, it.from.to_vec(), it.size, None),
        Some(Action::Atomic(it)) => {
            send(d, it.at, it.operands, it.reduction.ty.bytes(), Some(it.reduction))
        }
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
    let answer = d.address(0, space)?;
    send(d, answer, vec![zero; 2], size_of::<u64>(), None)
}
