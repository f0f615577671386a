//! Control flow, and which decoder each opcode goes to.

use cuvise_ptx::syntax::{Operand, Space};

use super::decode::{
    Builder, Decoded, Decoder, Dst, Op, Preset, Reject, Slot, Symbol, invalid, op,
};
use super::number::{PRED, Ty, U32, U64};
use super::sync::Collective;
use super::{
    Outcome, Problem, compare, convert, copy, fault, float, integer, matrix, memory, sync,
};

/// A thread's local memory, as on hardware.
const MAX_LOCAL: u64 = 512 << 10;

/// What an instruction does to the lanes that run it.
pub(super) enum Flow {
    Next(Op),
    /// Like `Next`, but the lanes are probably waiting for others, so those go first.
    Yield(Op),
    Together(Collective),
    /// To a label, by its number.
    Jump(usize),
    /// To the entry of a table, by its number, that a register selects.
    Select(Slot, usize),
    Call(Call),
    Return,
    Exit,
    Barrier(Barrier),
    /// Arrives at the cluster's barrier, or with `true` waits there.
    Cluster(bool),
}

pub(super) struct Call {
    /// A register that holds the function's address.
    pub target: Slot,
    pub arguments: Vec<Place>,
    pub results: Vec<Place>,
}

/// Where an argument or a result is kept.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Register(Dst),
    /// An offset in the frame, and a size.
    Frame(u64, u64),
}

#[derive(Clone, Copy)]
pub(super) struct Barrier {
    pub id: Slot,
    pub threads: Option<Slot>,
    pub waits: bool,
    /// For `bar.red`: the operation, the result and the predicate.
    pub reduction: Option<(&'static str, Dst, Slot)>,
}

/// The end of `bytes` of local memory at `start`, if a thread may have that much.
pub(super) fn grow_stack(lane: usize, start: u64, bytes: u64) -> Outcome<u64> {
    match start.saturating_add(bytes) {
        end @ ..=MAX_LOCAL => Ok(end),
        _ => fault(Problem::OutOfBounds, lane, "the stack has outgrown 512 KiB of local memory"),
    }
}

pub(super) fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    let is_float = d
        .modifiers
        .iter()
        .find_map(|modifier| Ty::parse(modifier))
        .is_some_and(|ty| ty.format().is_some());
    match d.opcode {
        "add" | "sub" | "mul" | "mad" | "div" | "neg" | "abs" | "min" | "max" if is_float => {
            float::decode(d)
        }
        "fma" | "rcp" | "sqrt" | "rsqrt" | "sin" | "cos" | "lg2" | "ex2" | "tanh" | "copysign"
        | "testp" => float::decode(d),
        "add" | "sub" | "mul" | "mad" | "div" | "neg" | "abs" | "min" | "max" | "addc" | "subc"
        | "madc" | "mul24" | "mad24" | "rem" | "sad" | "and" | "or" | "xor" | "not" | "cnot"
        | "shl" | "shr" | "shf" | "popc" | "clz" | "brev" | "bfind" | "bfe" | "bfi" | "fns"
        | "bmsk" | "szext" | "lop3" | "prmt" | "dp4a" | "dp2a" => integer::decode(d),
        "setp" | "set" | "selp" | "slct" => compare::decode(d),
        "cvt" => convert::decode(d),
        "mov" | "ld" | "ldu" | "st" | "atom" | "red" | "cvta" | "isspacep" | "mapa"
        | "getctarank" | "createpolicy" | "alloca" | "stacksave" | "stackrestore" => {
            memory::decode(d)
        }
        "cp" => copy::decode(d),
        "mbarrier" => copy::mbarrier(d),
        "bar" if d.modifiers.contains(&"warp") => sync::decode(d),
        "shfl" | "vote" | "match" | "redux" | "elect" | "activemask" => sync::decode(d),
        "fence" | "membar" => sync::fence(d),
        "mma" | "wmma" | "ldmatrix" | "stmatrix" | "movmatrix" => matrix::decode(d),
        "bar" | "barrier" => barrier(d),
        "bra" | "brx" | "call" | "ret" | "exit" => {
            d.ignore("uni idx");
            transfer(d)
        }
        "trap" | "brkpt" => op(|cx| {
            fault(Problem::Trap, cx.mask.trailing_zeros() as usize, "the kernel ran `trap`")
        }),
        // Hints, and a wait for the previous kernel, which here has always finished.
        "nanosleep" | "prefetch" | "prefetchu" | "applypriority" | "discard" | "griddepcontrol"
        | "setmaxnreg" | "pmevent" => {
            d.modifiers.clear();
            Ok(if d.opcode == "nanosleep" { Flow::Yield } else { Flow::Next }(Box::new(|_| Ok(()))))
        }
        "tex"
        | "tld4"
        | "txq"
        | "suld"
        | "sust"
        | "sured"
        | "suq"
        | "istypep"
        | "wgmma"
        | "tcgen05"
        | "tensormap"
        | "multimem"
        | "clusterlaunchcontrol"
        | "clmad"
        | "fabric" => Err(Reject::Unsupported),
        video
            if video.strip_prefix('v').is_some_and(|rest| {
                ["add", "sub", "abs", "min", "max", "sh", "mad", "set", "avrg"]
                    .iter()
                    .any(|name| rest.starts_with(name))
            }) =>
        {
            Err(Reject::Unsupported)
        }
        other => invalid(format!("Not a name of any known instruction: '{other}'")),
    }
}

fn label(d: &Decoder<'_, '_>, index: usize) -> Decoded<usize> {
    let &Operand::Name(name, 0) = d.operand(index)? else { return d.mismatch() };
    let found = d.builder.scopes.iter().rev().find_map(|scope| scope.labels.get(name));
    found.map_or_else(|| invalid(format!("Unknown symbol '{name}'")), |&number| Ok(number))
}

fn transfer(d: &mut Decoder<'_, '_>) -> Decoded {
    Ok(match d.opcode {
        "bra" => Flow::Jump(label(d, 0)?),
        "brx" => Flow::Select(d.input(0, U32)?, label(d, 1)?),
        "ret" => Flow::Return,
        "exit" => Flow::Exit,
        _ => {
            let first = usize::from(matches!(d.operand(0)?, Operand::List(_)));
            let results = if first == 1 { places(d, 0)? } else { Vec::new() };
            Flow::Call(Call {
                target: d.input(first, U64)?,
                arguments: places(d, first + 1)?,
                results,
            })
        }
    })
}

fn places(d: &mut Decoder<'_, '_>, index: usize) -> Decoded<Vec<Place>> {
    let Some(Operand::List(items)) = d.operands.get(index) else { return Ok(Vec::new()) };
    let mut places = Vec::new();
    for item in items {
        match *item {
            Operand::Name(name, 0) => places
                .extend(d.builder.lookup(name).and_then(|symbol| Place::of(symbol, d.builder))?),
            Operand::Single(_) => {
                places.push(Place::Register(Dst { slot: d.source(item, U32)?, mask: 0 }))
            }
            _ => places.push(Place::Register(Dst { slot: d.source(item, U64)?, mask: 0 })),
        }
    }
    Ok(places)
}

impl Place {
    /// A vector register is passed an element at a time.
    pub fn of(symbol: Symbol, builder: &Builder<'_>) -> Decoded<Vec<Self>> {
        match symbol {
            Symbol::Memory(Space::Param, Preset::Local(offset)) => {
                Ok(vec![Self::Frame(offset, builder.sizes[&offset])])
            }
            Symbol::Register { slot, bits, count } => Ok((slot..slot + count)
                .map(|slot| Self::Register(Dst { slot, mask: U64.with_bits(bits).mask() }))
                .collect()),
            _ => Err(Reject::Unsupported),
        }
    }
}

fn barrier(d: &mut Decoder<'_, '_>) -> Decoded {
    d.ignore("cta aligned release acquire relaxed");
    if d.has("cluster") {
        return Ok(Flow::Cluster(d.need("arrive wait")? == "wait"));
    }
    let kind = d.need("sync arrive red")?;
    let (first, end) =
        if kind == "red" { (1, d.operands.len().saturating_sub(1)) } else { (0, d.operands.len()) };
    let reduction = match kind {
        "red" => {
            Some((d.need("popc and or")?, d.ty().and_then(|_| d.output(0))?, d.input(end, PRED)?))
        }
        _ => None,
    };
    let threads = (first + 1 < end).then(|| d.input(first + 1, U32)).transpose()?;
    Ok(Flow::Barrier(Barrier {
        id: d.input(first, U32)?,
        threads,
        waits: kind != "arrive",
        reduction,
    }))
}
