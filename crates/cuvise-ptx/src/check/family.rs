//! The families of instructions that tie a thread to more than its warp and its block's barriers.

use crate::typed::{Instruction, Meaning, Name, Opcode, Qualifier, Special};

/// The threads of a warpgroup.
pub(super) const WARPGROUP: u32 = 128;

/// Whether it asks if the phase of an `mbarrier` has ended.
pub(super) fn is_wait(instruction: &Instruction<'_>) -> bool {
    matches!(instruction.mnemonic.opcode, Opcode::MbarrierTestWait | Opcode::MbarrierTryWait)
}

/// Whether it starts a write to shared memory that only the phase of an `mbarrier` waits for.
pub(super) fn is_signalled(instruction: &Instruction<'_>) -> bool {
    instruction.mnemonic.is_qualified(Qualifier::Mbarrier)
}

pub(super) fn uses_mbarrier(instruction: &Instruction<'_>) -> bool {
    use Opcode::*;
    let is_own = matches!(
        instruction.mnemonic.opcode,
        MbarrierArrive
            | MbarrierArriveDrop
            | MbarrierCompleteTx
            | MbarrierExpectTx
            | MbarrierInit
            | MbarrierInval
            | CpAsyncMbarrierArrive
    );
    is_own || is_wait(instruction) || is_signalled(instruction)
}

/// Whether all four warps of a warpgroup must run it.
pub(super) fn is_of_warpgroup(instruction: &Instruction<'_>) -> bool {
    use Opcode::{Setmaxnreg, WgmmaFence, WgmmaMmaAsync};
    matches!(instruction.mnemonic.opcode, Setmaxnreg | WgmmaFence | WgmmaMmaAsync)
}

/// Whether it makes an address in another block of the cluster, or writes there without one.
pub(super) fn reaches_cluster(instruction: &Instruction<'_>) -> bool {
    instruction.mnemonic.opcode == Opcode::Mapa
        || instruction.mnemonic.is_qualified(Qualifier::Multicast)
}

/// The driver passes the address of a cooperative launch's barrier in two registers, the high half first.
pub(super) fn half_of_workspace(name: Name<'_>) -> Option<&'static str> {
    match name.meaning {
        Meaning::Special(Special::Envreg, Some(1)) => Some("%ck_workspace_high"),
        Meaning::Special(Special::Envreg, Some(2)) => Some("%ck_workspace_low"),
        _ => None,
    }
}

pub(super) fn reads_workspace(instruction: &Instruction<'_>) -> bool {
    instruction.read().into_iter().any(|name| half_of_workspace(name).is_some())
}
