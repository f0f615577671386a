//! The instructions at which threads meet, or which a thread that has failed must not pass.

use crate::check::family::is_of_warpgroup;
use crate::syntax::Space;
use crate::typed::{Flag, Instruction, Meaning, Opcode, Operand};

/// Whether a thread that has failed must be stopped before it.
pub fn needs_stop(instruction: &Instruction<'_>) -> bool {
    must_not_be_reached_after_failure(instruction)
        || is_of_matrices(instruction)
        || is_of_warpgroup(instruction)
        || matches!(
            instruction.mnemonic.opcode,
            Opcode::Trap | Opcode::WgmmaCommitGroup | Opcode::WgmmaWaitGroup
        )
}

/// Whether it branches, waits for other threads, or costs a branch if it is predicated.
pub fn must_not_be_reached_after_failure(instruction: &Instruction<'_>) -> bool {
    use Opcode::*;
    let is_for_call = |meaning| matches!(meaning, Meaning::Variable(_, Space::Param));
    matches!(
        instruction.mnemonic.opcode,
        Bra | BrxIdx
            | Call
            | Exit
            | Atom
            | Red
            | Nanosleep
            | Griddepcontrol
            | MbarrierTestWait
            | MbarrierTryWait
            | Bar
            | Barrier
            | BarrierCluster
            | BarWarp
            | Activemask
            | Elect
            | Match
            | Redux
            | Shfl
            | Vote
    ) || instruction.read().iter().any(|name| is_for_call(name.meaning))
}

/// Whether all lanes of a warp that have not exited must run it together.
pub fn is_for_whole_warp(instruction: &Instruction<'_>) -> bool {
    let mnemonic = &instruction.mnemonic;
    instruction.guard.is_none() && (mnemonic.opcode == Opcode::Bar || mnemonic.has(Flag::Aligned))
}

pub fn is_of_matrices(instruction: &Instruction<'_>) -> bool {
    use Opcode::*;
    matches!(
        instruction.mnemonic.opcode,
        Mma | Movmatrix
            | Ldmatrix
            | Stmatrix
            | WmmaLoadA
            | WmmaLoadB
            | WmmaLoadC
            | WmmaMma
            | WmmaStoreD
    )
}

/// The lanes that an instruction of a warp says take part in it.
pub fn member_mask<'i, 'a>(instruction: &'i Instruction<'a>) -> Option<&'i Operand<'a>> {
    use Opcode::{BarWarp, Elect, Match, Redux, Shfl, Vote};
    let is_of_warp =
        matches!(instruction.mnemonic.opcode, BarWarp | Elect | Match | Redux | Shfl | Vote);
    instruction.operands.last().filter(|_| is_of_warp && instruction.mnemonic.has(Flag::Sync))
}
