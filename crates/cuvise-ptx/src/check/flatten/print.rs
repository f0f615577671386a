//! Calls of the driver's `vprintf` and `__assertfail`.
//!
//! `vprintf` reads whatever its format says, unchecked. So it gets a copy of the format that no
//! kernel can reach, and a copy of the arguments and of each string. The loads that make those
//! copies are checked like any other.

use std::fmt::Write;

use super::Flattener;
use super::call::copy;
use super::format::{Conversion, Format};
use super::frame::{Frame, Home};
use crate::Refusal;
use crate::syntax::{self, Linkage, joined};
use crate::typed::{Body, Call, Instruction, Meaning, Opcode, Operand, Statement, Type};

/// How many moves a constant is followed through.
const MAX_MOVES: usize = 8;

impl<'a> Flattener<'_, '_, 'a> {
    pub(super) fn print(
        &mut self,
        frame: &mut Frame<'a>,
        instruction: &Instruction<'a>,
        call: &Call<'_, 'a>,
        index: usize,
    ) -> Result<(), Refusal> {
        let source = self.source;
        let refuse = |reason| source.refuse(instruction.span.start, "vprintf", reason);
        let [format, arguments] = call.arguments else {
            return Err(refuse("it takes two arguments"));
        };
        let format = self.string(&frame.body(), format, index);
        let format = format.ok_or_else(|| refuse("its format is not a string literal"))?;
        let Format { text: format, fields } = Format::parse(&format)
            .ok_or_else(|| refuse("its format is not one that CUDA documents"))?;

        // It is declared outside the kernel, so the kernel's name keeps it apart from others.
        let literal = format!("{}_{}", self.names.rename("a format"), self.callers[0]);
        let bytes = joined(format.iter().chain(&[0]));
        let length = format.len() + 1;
        let _ = write!(self.preamble, ".global .align 1 .b8 {literal}[{length}] = {{{bytes}}}; ");

        let given = self.names.register(Type::B64);
        let arguments = frame.home(source, &mut self.names, arguments).map_err(refuse)?;
        self.put(copy(&arguments, &Home::Register(given.clone(), 64), 8).map_err(refuse)?);
        let block = self.copy_arguments(&fields, &given);

        let address = self.names.register(Type::B64);
        let printed = self.names.register(Type::B32);
        self.put("{ .param .b64 $ck_format; .param .b64 $ck_arguments; .param .b32 $ck_printed;");
        self.put(format!("cvta.global.u64 {address}, {literal};"));
        self.put(format!("st.param.b64 [$ck_format], {address};"));
        self.put(format!("cvta.local.u64 {address}, {block};"));
        self.put(format!("st.param.b64 [$ck_arguments], {address};"));
        self.put("call ($ck_printed), vprintf, ($ck_format, $ck_arguments);");
        self.put(format!("ld.param.b32 {printed}, [$ck_printed]; }}"));
        for result in call.results {
            let result = frame.home(source, &mut self.names, result).map_err(refuse)?;
            self.put(copy(&Home::Register(printed.clone(), 32), &result, 4).map_err(refuse)?);
        }
        Ok(())
    }

    /// Copies the arguments at the address in `given` to a new variable, and gives its name.
    fn copy_arguments(&mut self, fields: &[Conversion], given: &str) -> String {
        let room = 8 * fields.len().max(1);
        let declare = |name: &str| format!(".local .align 8 .b8 {name}[{room}]");
        let block = self.names.variable("the arguments of printf", declare);
        let mut end = 0_u64;
        for field in fields {
            let bytes = if let Conversion::Number(bytes) = field { *bytes } else { 8 };
            let offset = end.next_multiple_of(bytes);
            end = offset + bytes;
            let ty = if bytes == 8 { Type::B64 } else { Type::B32 };
            let value = self.names.register(ty);
            self.put(format!("ld.{ty} {value}, [{given}+{offset}];"));
            match field {
                Conversion::Text(most) => self.copy_string(&value, *most),
                Conversion::Number(_) => {}
            }
            self.put(format!("st.local.{ty} [{block}+{offset}], {value};"));
        }
        block
    }

    /// Points `address`, unless it is null, at a copy of up to `most` bytes of its string.
    fn copy_string(&mut self, address: &str, most: u64) {
        let declare = |name: &str| format!(".local .align 8 .b8 {name}[{}]", most + 1);
        let copy = self.names.variable("a string for printf", declare);
        let [to, left, byte, stops] =
            [Type::B64, Type::B32, Type::B16, Type::Pred].map(|ty| self.names.register(ty));
        let [next, end, done] = [(); 3].map(|()| self.names.label());
        self.put(format!("setp.eq.u64 {stops}, {address}, 0; @{stops} bra {done};"));
        self.put(format!("mov.u64 {to}, {copy}; mov.u32 {left}, {most};"));
        self.put(format!("{next}: setp.eq.u32 {stops}, {left}, 0; @{stops} bra {end};"));
        self.put(format!("ld.u8 {byte}, [{address}];"));
        self.put(format!("setp.eq.u16 {stops}, {byte}, 0; @{stops} bra {end};"));
        self.put(format!("st.local.u8 [{to}], {byte}; add.u64 {to}, {to}, 1;"));
        self.put(format!(
            "add.u64 {address}, {address}, 1; sub.u32 {left}, {left}, 1; bra {next};"
        ));
        self.put(format!("{end}: mov.b16 {byte}, 0; st.local.u8 [{to}], {byte};"));
        self.put(format!("cvta.local.u64 {address}, {copy}; {done}:"));
    }

    /// The condition and the place that `assert` passes, if they are constants.
    pub(super) fn assertion(
        &self,
        body: &Body<'a>,
        call: &Call<'_, 'a>,
        index: usize,
    ) -> Option<String> {
        let [condition, file, line, ..] = call.arguments else { return None };
        let text = |operand| {
            Some(String::from_utf8_lossy(&self.string(body, operand, index)?).into_owned())
        };
        let condition = text(condition)?;
        Some(match (text(file), constant(body, line, index)) {
            (Some(file), Some(Operand::Integer(line))) => format!("`{condition}` at {file}:{line}"),
            _ => format!("`{condition}`"),
        })
    }

    /// The literal that is passed as `argument` to the call at `index`, without its NUL.
    fn string(&self, body: &Body<'a>, argument: &Operand<'a>, index: usize) -> Option<Vec<u8>> {
        let Operand::Name(name) = constant(body, argument, index)? else { return None };
        let Meaning::ModuleVariable(id, _) = name.meaning else { return None };
        let variable = self.source.variable(id).filter(|it| it.linkage != Linkage::Extern)?;
        if syntax::type_size(variable.ty) != Some(1) {
            return None;
        }
        let bytes = match variable.initial_value(self.source.text).ok()?? {
            syntax::Operand::Vector(bytes) => bytes,
            _ => return None,
        };
        let byte = |operand| match operand {
            syntax::Operand::Integer(value) => Some(value as u8),
            _ => None,
        };
        bytes.into_iter().map(byte).take_while(|byte| *byte != Some(0)).collect()
    }
}

/// The number or the variable whose address is passed as `argument` to the call at `index`.
fn constant<'a>(body: &Body<'a>, argument: &Operand<'a>, mut index: usize) -> Option<Operand<'a>> {
    let mut operand = argument;
    for _ in 0..MAX_MOVES {
        let &Operand::Name(name) = operand else { return Some(operand.clone()) };
        (index, operand) = match name.meaning {
            Meaning::Register(_) => {
                // The last write in the same block, or else the only one in the function.
                let writes = |(_, it): &(usize, &Instruction<'a>)| it.written().contains(&name);
                let mut all =
                    body.statements.iter().enumerate().filter_map(instruction).filter(writes);
                let only = all.next().filter(|_| all.next().is_none());
                let (at, write) = before(body, index).find(writes).or(only)?;
                let is_move = matches!(write.mnemonic.opcode, Opcode::Mov | Opcode::Cvta);
                (at, write.operands.get(1).filter(|_| is_move && write.guard.is_none())?)
            }
            Meaning::Variable(..) => {
                before(body, index).find_map(|(at, it)| match &it.operands[..] {
                    [Operand::Address(to), value] if to.base == Some(name) => Some((at, value)),
                    _ => None,
                })?
            }
            _ => return Some(operand.clone()),
        };
    }
    None
}

fn instruction<'b, 'a>(
    (at, statement): (usize, &'b Statement<'a>),
) -> Option<(usize, &'b Instruction<'a>)> {
    match statement {
        Statement::Instruction(instruction) => Some((at, instruction)),
        _ => None,
    }
}

/// The instructions that lead straight to statement `index`, the nearest first.
fn before<'b, 'a>(
    body: &'b Body<'a>,
    index: usize,
) -> impl Iterator<Item = (usize, &'b Instruction<'a>)> {
    let straight = body.statements[..index].iter().enumerate().rev();
    straight.take_while(|(_, it)| !matches!(it, Statement::Label(_))).filter_map(instruction)
}
