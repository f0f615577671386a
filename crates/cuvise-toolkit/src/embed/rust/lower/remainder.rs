//! Making `%` on floats exact.
//!
//! LLVM computes `x - trunc(x / y) * y`, which makes `1.0 % 0.1` negative. Nothing else that stable Rust can
//! write truncates a float to a float, so each such instruction marks a `%`.

use std::collections::BTreeMap;

use cuvise_ptx::internal::typed::{Instruction, Opcode, Operand, Rounding, Type};

use super::edit::{Edits, Preamble};
use super::unit::{Code, Unit};

/// By the statement that gives the result, `x` and `y` but for its sign. `None` stands for 1.
pub type Remainders<'a> = BTreeMap<usize, (Operand<'a>, Option<Operand<'a>>)>;

pub fn find<'a>(code: &Code<'_, 'a>) -> Remainders<'a> {
    let is_quotient = |operand: &Operand<'a>| is_truncated(code, operand);
    let operands = |(at, instruction): (usize, &Instruction<'a>)| {
        let (x, y) = match (instruction.mnemonic.opcode, &instruction.operands[..]) {
            (Opcode::Fma, [_, quotient, y, x]) if is_quotient(quotient) => (x, Some(y)),
            (Opcode::Fma, [_, y, quotient, x]) if is_quotient(quotient) => (x, Some(y)),
            (Opcode::Sub, [_, x, quotient]) if is_quotient(quotient) => (x, None),
            _ => return None,
        };
        Some((at, (x.clone(), y.cloned())))
    };
    code.instructions().filter_map(operands).collect()
}

fn is_truncated<'a>(code: &Code<'_, 'a>, operand: &Operand<'a>) -> bool {
    let Operand::Name(name) = *operand else { return false };
    code.definition(name).is_some_and(|Instruction { mnemonic, operands, .. }| {
        match mnemonic.opcode {
            Opcode::Neg => is_truncated(code, &operands[1]),
            Opcode::Cvt => mnemonic.has(Rounding::Rzi) && !mnemonic.all().any(Type::is_integer),
            _ => false,
        }
    })
}

/// LLVM then takes `x` itself if `y` is infinite, and so even if `x` is too.
fn remove_choices<'a>(code: &Code<'_, 'a>, remainders: &Remainders<'a>, edits: &mut Edits) {
    let writer =
        |operand: &Operand<'a>| code.writers.get(&operand.register()?.id)?.first().copied();
    for (_, Instruction { mnemonic, operands, span, .. }) in code.instructions() {
        if let (Opcode::Selp, [result, _, rest, is_infinite]) = (mnemonic.opcode, &operands[..])
            && let Some((_, Some(Operand::Name(_)))) =
                writer(rest).and_then(|at| remainders.get(&at))
            && let Some(test) = writer(is_infinite).and_then(|at| code.instruction(at))
            && (test.mnemonic.opcode == Opcode::Testp
                || test.operands.contains(&Operand::Double(f64::INFINITY)))
        {
            let bits = mnemonic.get().map_or(32, Type::bits);
            edits.replace(span, &format!("mov.b{bits} {result}, {rest};"));
        }
    }
}

/// Calls `cuvise-device`'s function in place of each.
pub fn replace<'a>(
    unit: &Unit<'_, 'a>,
    code: &Code<'_, 'a>,
    remainders: &Remainders<'a>,
    edits: &mut Edits,
    preamble: &mut Preamble,
) {
    remove_choices(code, remainders, edits);
    for (&at, (x, y)) in remainders {
        let Some(Instruction { mnemonic, operands, span, .. }) = code.instruction(at) else {
            continue;
        };
        let bits = mnemonic.get().map_or(32, Type::bits);
        let name = format!("cuvise_remainder_f{bits}");
        let Some(function) = unit.position_of(&name).map(|it| unit.functions[it].function) else {
            continue;
        };
        let head = &unit.text[function.start..function.body.unwrap_or(function.end) - 1];
        preamble.declare(&format!("{};", head.trim_end()));

        let y = y.as_ref().map_or("1.0".into(), Operand::to_string);
        let call = format!(
            "{{\n.param .b{bits} x;\n.param .b{bits} y;\n.param .b{bits} rest;\n\
             st.param.f{bits} [x], {x};\nst.param.f{bits} [y], {y};\n\
             call.uni (rest), {name}, (x, y);\nld.param.f{bits} {}, [rest];\n}}",
            operands[0]
        );
        edits.replace(span, &call);
    }
}
