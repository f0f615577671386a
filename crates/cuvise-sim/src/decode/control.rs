//! Branches, calls and returns.

use cuvise_ptx::internal::typed::{Flag, LabelId, Meaning, Opcode, Operand};

use super::decoder::{Decoded, Decoder, Reject};
use super::operand::unknown;
use crate::code::{Action, Invocation, Passed};
use crate::gpu::lanes::Destination;
use crate::gpu::number::{U32, U64};

pub(super) fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    d.ignore(&[Flag::Uni]);
    let action = match d.opcode {
        Opcode::Bra => Action::Jump(label(d, 0)?.0),
        Opcode::BrxIdx => {
            let table = d.function.tables.get(&label(d, 1)?).ok_or(Reject::Mismatch)?;
            let targets = table.iter().map(|label| label.0).collect();
            Action::Select { index: d.input(0, U32)?, targets }
        }
        Opcode::Call => {
            let has_results = matches!(d.operand(0)?, Operand::List(_));
            let callee = usize::from(has_results);
            Action::Call(Box::new(Invocation {
                target: d.input(callee, U64)?,
                arguments: passed(d, callee + 1)?,
                results: if has_results { passed(d, 0)? } else { Vec::new() },
            }))
        }
        Opcode::Ret => Action::Return,
        Opcode::Exit => Action::Exit,
        _ => Action::Trap,
    };
    d.emit(action)
}

fn label(d: &Decoder<'_, '_>, index: usize) -> Decoded<LabelId> {
    let &Operand::Name(name) = d.operand(index)? else { return Err(Reject::Mismatch) };
    match name.meaning {
        Meaning::Label(label) => Ok(label),
        _ => Err(unknown(name)),
    }
}

fn passed(d: &mut Decoder<'_, '_>, index: usize) -> Decoded<Vec<Passed>> {
    let Some(Operand::List(items)) = d.operands.get(index) else { return Ok(Vec::new()) };
    let mut places = Vec::new();
    for item in items {
        if let Operand::Name(name) = *item {
            places.extend(d.function.passed(name)?);
        } else if index == 0 {
            // Only a register or a variable can take a result.
            return Err(Reject::Mismatch);
        } else if let Operand::Double(value) = *item {
            places.push(Passed::Decimal(value));
        } else {
            let ty = if matches!(item, Operand::Single(_)) { U32 } else { U64 };
            places
                .push(Passed::Register(Destination { slot: d.source(item, ty)?, bits: u64::MAX }));
        }
    }
    Ok(places)
}
