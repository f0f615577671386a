//! What a kernel as it was written tells its compiler, and the flattened one does not.
//!
//! A proof is of the flattened kernel. It holds for the original only if that has none of these, since a
//! compiler may do anything where a promise is broken. To reach another block or the grid's barrier is a promise
//! too: that the block is still there, or that the barrier is in order.

use crate::check::family::{is_wait, reaches_cluster, reads_workspace};
use crate::check::source::Source;
use crate::syntax::{Function, Item, Space, Span, Variable};
use crate::typed::{
    Body, Cache, Flag, Instruction, Meaning, Opcode, Operand, Qualifier, Statement,
};

/// Whether the module has any that hold for all its functions.
pub(super) fn of_module(source: &Source<'_, '_>) -> bool {
    source.items.iter().any(|item| matches!(item, Item::Other { name: ".pragma", .. }))
}

pub(super) fn of_function(
    source: &Source<'_, '_>,
    function: &Function<'_>,
    body: &Body<'_>,
) -> bool {
    let is_hint =
        |span: &Span| source.text[span.clone()].split_whitespace().eq([".pragma", "\"nounroll\""]);
    let of_statement = |(at, statement): (usize, &Statement<'_>)| match statement {
        Statement::Instruction(instruction) => of_instruction(instruction, &body.statements[..at]),
        Statement::Pragma(span) => !is_hint(span),
        _ => false,
    };
    function.attributes.iter().any(|it| !function.is_kernel || it.name == ".pragma")
        || may_return_own_address(function, body)
        || function.parameters.iter().any(|it| of_parameter(source, it))
        || body.statements.iter().enumerate().any(of_statement)
}

/// A flattened function's variables outlive its call, and the original's do not.
fn may_return_own_address(function: &Function<'_>, body: &Body<'_>) -> bool {
    let is_own = |operand: &Operand<'_>| {
        !matches!(operand, Operand::Address(_) | Operand::List(_))
            && operand
                .names()
                .iter()
                .any(|it| matches!(it.space(), Some(Space::Local | Space::Param)))
    };
    let takes_address = |statement: &Statement<'_>| matches!(statement, Statement::Instruction(it) if it.operands.iter().any(is_own));
    !function.results.is_empty() && body.statements.iter().any(takes_address)
}

/// `.ptr` says nothing if it allows global memory, and any address there.
fn of_parameter(source: &Source<'_, '_>, parameter: &Variable<'_>) -> bool {
    let Some((_, pointee)) = source.text[parameter.at..parameter.name_at].split_once(".ptr") else {
        return false;
    };
    let words = || pointee.split_whitespace();
    !words().eq([".align", "1"]) && !words().eq([".global", ".align", "1"])
}

fn of_instruction(instruction: &Instruction<'_>, before: &[Statement<'_>]) -> bool {
    let Instruction { guard, mnemonic, operands, .. } = instruction;
    match mnemonic.opcode {
        // These have addresses that nothing tests, or that all lanes must share.
        Opcode::Applypriority
        | Opcode::Discard
        | Opcode::Prefetch
        | Opcode::Prefetchu
        | Opcode::CpAsyncBulkPrefetch
        | Opcode::CpAsyncBulkPrefetchTensor
        | Opcode::Ldu => true,
        // It says whether the count goes up or down.
        Opcode::Setmaxnreg => true,
        _ if mnemonic.is_qualified(Qualifier::Tensormap) => true,
        _ if reaches_cluster(instruction) || reads_workspace(instruction) => true,
        Opcode::Bra if only_waits_again(instruction, before) => false,
        Opcode::BrxIdx => mnemonic.has(Flag::Uni),
        Opcode::Createpolicy => false,
        _ if mnemonic.has(Flag::Uni) && guard.is_some() => true,
        _ if mnemonic.has(Cache::L2CacheHint) => {
            !operands.get(policy_of(instruction)).is_some_and(|it| is_policy(it, before))
        }
        _ => instruction
            .call()
            .is_some_and(|call| call.callee.register().is_some() || call.callee.text == "vprintf"),
    }
}

/// Whether a branch closes a loop that has nothing but the wait for an `mbarrier`. Its `.uni` decides only
/// how long a lane waits, and no proof rests on that.
fn only_waits_again(branch: &Instruction<'_>, before: &[Statement<'_>]) -> bool {
    let mut code = before.iter().rev().filter(|it| !matches!(it, Statement::Location(_)));
    match (code.next(), code.next(), &branch.operands[..]) {
        (
            Some(Statement::Instruction(wait)),
            Some(Statement::Label(label)),
            [Operand::Name(to)],
        ) => is_wait(wait) && to.meaning == Meaning::Label(*label),
        _ => false,
    }
}

/// The position of the operand of `.L2::cache_hint`.
pub(super) fn policy_of(instruction: &Instruction<'_>) -> usize {
    let after = usize::from(instruction.mnemonic.has(Flag::CpMask));
    instruction.operands.len().saturating_sub(1 + after)
}

/// Whether a `createpolicy` among the last of the statements `before` has made the operand.
fn is_policy(operand: &Operand<'_>, before: &[Statement<'_>]) -> bool {
    const NEAR: usize = 32;
    let straight =
        before.iter().rev().take(NEAR).take_while(|it| !matches!(it, Statement::Label(_)));
    let mut writers = straight.filter_map(|statement| match statement {
        Statement::Instruction(it)
            if it.written().iter().any(|it| it.register() == operand.register()) =>
        {
            Some(it)
        }
        _ => None,
    });
    writers
        .next()
        .is_some_and(|it| it.mnemonic.opcode == Opcode::Createpolicy && it.guard.is_none())
}
