//! What may stand in a checked kernel. Whatever is not listed here is refused.

use super::TWIN_SUFFIX;
use super::source::Source;
use crate::Refusal;
use crate::syntax::{Attribute, Item, Space, Variable};
use crate::typed::{
    Flag, Instruction, Meaning, Opcode, Qualifier, Special, StateSpace, Suffix, Type,
};

/// How the names that the pass makes up begin, after their `%` or `$`.
const OWN_PREFIX: &str = "ck_";

const NOT_UNDERSTOOD: &str = "cuvise does not understand it";
const CLUSTER_MEMORY: &str = "it reaches the memory of other blocks in the cluster";
const TEXTURES: &str = "textures and surfaces are reached through handles, which have no bounds";

/// What to do with an instruction that is allowed.
pub(super) enum Treatment {
    Keep,
    /// It is a hint to the caches, with an address that nothing else would check.
    Omit,
}

/// Refuses a module with anything at its top level that could change what a kernel means.
pub(super) fn module(source: &Source<'_, '_>) -> Result<(), Refusal> {
    let own = source.declared_at(super::DYNAMIC);
    for item in source.items {
        let (name, at) = match item {
            Item::Function(function) => (function.name, function.at),
            Item::Variable(variable) if Some(variable.at) == own => continue,
            Item::Variable(variable) => (variable.name, variable.at),
            Item::Other { name: ".pragma", .. } => continue,
            Item::Other { name, span } => {
                return Err(source.refuse(span.start, name, NOT_UNDERSTOOD));
            }
            _ => continue,
        };
        if name.trim_start_matches(['%', '$']).starts_with(OWN_PREFIX)
            && name.starts_with(['%', '$'])
            || name.ends_with(TWIN_SUFFIX)
        {
            return Err(source.refuse(at, name, "names of this form are kept for the checks"));
        }
    }
    Ok(())
}

/// Refuses variables so large that a compiler's sums of their sizes wrap. `own` is what others take outside
/// global memory, and the result includes these.
pub(super) fn sizes<'v, 'a: 'v>(
    source: &Source<'_, 'a>,
    variables: impl IntoIterator<Item = &'v Variable<'a>>,
    mut own: u64,
) -> Result<u64, &'static str> {
    const MAX_OWN_BYTES: u64 = 1 << 20;
    const MAX_GLOBAL_BYTES: u64 = u32::MAX as u64;
    for variable in variables {
        let bytes = source.size_of(variable).unwrap_or(0);
        let room = bytes.saturating_add(variable.alignment().unwrap_or(0));
        match variable.space {
            Space::Global if room > MAX_GLOBAL_BYTES => return Err("a variable has 4 GiB or more"),
            Space::Global => {}
            Space::Shared if room <= MAX_OWN_BYTES / 4 => {}
            _ => own = own.saturating_add(room),
        }
    }
    if own > MAX_OWN_BYTES { Err("its variables are larger than any GPU allows") } else { Ok(own) }
}

/// Whether a kernel keeps this attribute.
pub(super) fn attribute(attribute: &Attribute<'_>) -> Result<Treatment, &'static str> {
    match attribute.name {
        ".maxntid" | ".reqntid" | ".minnctapersm" | ".maxnctapersm" | ".maxnreg"
        | ".explicitcluster" | ".reqnctapercluster" | ".maxclusterrank" => Ok(Treatment::Keep),
        ".pragma" => Ok(Treatment::Omit),
        _ => Err(NOT_UNDERSTOOD),
    }
}

/// Why a function that has no body cannot be called.
pub(super) fn missing_function(name: &str) -> &'static str {
    match name {
        "malloc" | "free" => "memory from the kernel's heap has no known bounds",
        _ if name.starts_with("cudaLaunch") || name.starts_with("__cudaCDP") => {
            "it launches a kernel that has no checks"
        }
        _ => "no input defines it, so give the linker the PTX that does",
    }
}

pub(super) fn instruction(instruction: &Instruction<'_>) -> Result<Treatment, &'static str> {
    let verdict = opcode(instruction.mnemonic.opcode)?;
    if !instruction.is_known() {
        return Err(NOT_UNDERSTOOD);
    }
    instruction.mnemonic.suffixes.iter().try_for_each(suffix)?;
    for name in instruction.read() {
        // The driver passes the address of a cooperative launch's barrier in these two.
        if let Meaning::Special(Special::Envreg, Some(1 | 2)) = name.meaning {
            return Err("it synchronises the grid through memory of the driver's");
        }
    }
    Ok(verdict)
}

fn suffix(suffix: &Suffix<'_>) -> Result<(), &'static str> {
    match suffix {
        Suffix::Space(StateSpace::SharedCluster) => Err(CLUSTER_MEMORY),
        Suffix::Type(Type::Texref | Type::Samplerref | Type::Surfref) => Err(TEXTURES),
        Suffix::Flag(Flag::Mmio | Flag::Unified | Flag::Multimem) => {
            Err("it reaches the memory of other devices")
        }
        Suffix::Flag(Flag::Bulk | Flag::Tensor | Flag::Tensormap) => Err(NOT_UNDERSTOOD),
        Suffix::Qualified(
            Qualifier::Kind | Qualifier::ScaleVec | Qualifier::Scaled | Qualifier::Sp,
            _,
        ) => Ok(()),
        Suffix::Qualified(..) | Suffix::Unknown(_) => Err(NOT_UNDERSTOOD),
        _ => Ok(()),
    }
}

/// There is no wildcard, so that a new opcode needs a decision here.
fn opcode(opcode: Opcode) -> Result<Treatment, &'static str> {
    use Opcode::*;
    match opcode {
        Abs | Add | Addc | Clmad | Copysign | Cos | Div | Dp2a | Dp4a | Ex2 | Fma | Lg2 | Mad
        | Mad24 | Madc | Max | Min | Mul | Mul24 | Neg | Rcp | Rem | Rsqrt | Sad | Sin | Sqrt
        | Sub | Subc | Tanh | Testp | And | Bfe | Bfi | Bfind | Bmsk | Brev | Clz | Cnot | Fns
        | Lop3 | Not | Or | Popc | Prmt | Shf | Shl | Shr | Szext | Xor | Vabsdiff | Vabsdiff2
        | Vabsdiff4 | Vadd | Vadd2 | Vadd4 | Vavrg2 | Vavrg4 | Vmad | Vmax | Vmax2 | Vmax4
        | Vmin | Vmin2 | Vmin4 | Vset | Vset2 | Vset4 | Vshl | Vshr | Vsub | Vsub2 | Vsub4
        | Cvt | CvtPack | Mov | Selp | Set | Setp | Slct | Cvta | Isspacep | Createpolicy => {
            Ok(Treatment::Keep)
        }
        Atom | Ld | Ldu | Red | St | CpAsync | CpAsyncCommitGroup | CpAsyncWaitAll
        | CpAsyncWaitGroup | Ldmatrix | Stmatrix | WmmaLoadA | WmmaLoadB | WmmaLoadC
        | WmmaStoreD => Ok(Treatment::Keep),
        Bra | Brkpt | BrxIdx | Call | Exit | Nanosleep | Pmevent | Ret | Trap => {
            Ok(Treatment::Keep)
        }
        Activemask | BarWarp | Elect | Match | Redux | Shfl | Vote | Bar | Barrier
        | BarrierCluster | Fence | Griddepcontrol | Membar | Mma | Movmatrix | WmmaMma => {
            Ok(Treatment::Keep)
        }
        Applypriority | Discard | Prefetch | Prefetchu => Ok(Treatment::Omit),

        Alloca | Stackrestore | Stacksave => Err("its stack memory has no fixed bounds"),
        Getctarank | Mapa | RedAsync | StAsync | Clusterlaunchcontrol => Err(CLUSTER_MEMORY),
        Istypep | Suld | Suq | Sured | Sust | Tex | Tld4 | Txq => Err(TEXTURES),
        Multimem | Fabric => Err("it reaches the memory of other devices"),
        StBulk
        | CpAsyncBulk
        | CpAsyncBulkCommitGroup
        | CpAsyncBulkPrefetch
        | CpAsyncBulkPrefetchTensor
        | CpAsyncBulkTensor
        | CpAsyncBulkWaitGroup
        | CpReduceAsyncBulk
        | CpReduceAsyncBulkTensor
        | Tensormap => Err("bulk copies are not supported"),
        CpAsyncMbarrierArrive
        | MbarrierArrive
        | MbarrierArriveDrop
        | MbarrierCheckLayout
        | MbarrierCompleteTx
        | MbarrierExpectTx
        | MbarrierInit
        | MbarrierInval
        | MbarrierPendingCount
        | MbarrierTestWait
        | MbarrierTryWait => {
            Err("a thread that stops would leave the others waiting on the `mbarrier`")
        }
        Tcgen05 | WgmmaCommitGroup | WgmmaFence | WgmmaMmaAsync | WgmmaWaitGroup => {
            Err("it reaches memory through descriptors")
        }
        Setmaxnreg => Err("it changes the registers that a warp has"),
        Spcompress | Spdecompress => Err(NOT_UNDERSTOOD),
    }
}
