//! Kernels that address dynamic shared memory from 0, and declare no variable for it.
//!
//! It starts at 0 only on some GPUs, so each such address has the real start added. The access is then
//! one of a variable, like any other.

use super::Flattener;
use super::frame::{Frame, Printed};
use crate::check::DYNAMIC;
use crate::syntax::Space;
use crate::typed::{Address, Flag, Instruction, Opcode, Operand, StateSpace, Type};

const WRONG_SPACE: &str = "its address is not one of its space";

/// How the instructions so far reach shared memory.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SharedUse {
    Unused,
    /// They do, and none has named a variable there.
    FromZero,
    Named,
    /// The whole kernel was found to be `FromZero`, and is being printed again.
    Rebased,
}

impl SharedUse {
    pub fn note(&mut self, instruction: &Instruction<'_>) {
        if instruction.read().iter().any(|name| name.space() == Some(Space::Shared)) {
            *self = Self::Named;
        } else if *self == Self::Unused && has_shared_address(instruction) {
            *self = Self::FromZero;
        }
    }
}

fn has_shared_address(instruction: &Instruction<'_>) -> bool {
    instruction.mnemonic.all().any(|space: StateSpace| space.base() == Space::Shared)
        && !matches!(instruction.mnemonic.opcode, Opcode::Isspacep | Opcode::Fence)
}

impl<'a> Flattener<'_, '_, 'a> {
    /// The instruction with its guard, and with any shared address counted from the real start.
    pub(super) fn rebased(
        &mut self,
        frame: &mut Frame<'a>,
        instruction: &Instruction<'a>,
        guard: &str,
    ) -> Printed {
        let code = frame.instruction(self.source, &mut self.names, instruction)?;
        if !has_shared_address(instruction) {
            return Ok(format!("{guard}{code}"));
        }
        let Instruction { mnemonic, operands, .. } = instruction;
        let addresses = operands.iter().filter(|it| matches!(it, Operand::Address(_)));
        if addresses.count() > 1 && mnemonic.opcode != Opcode::CpAsync {
            return Err("the kernel names no shared variable for it");
        }
        let address = operands.iter().find_map(|operand| match operand {
            Operand::Address(address @ Address { base, .. }) => {
                Some((operand, base, address.offset))
            }
            _ => None,
        });
        let ty = match address {
            Some((_, None, _)) => Type::B32,
            Some((_, Some(base), _)) => base.register().ok_or(WRONG_SPACE)?.ty,
            None => mnemonic.get().ok_or("its operands are not understood")?,
        };
        let bits = ty.bits();
        let start = self.names.register(match bits {
            32 => Type::B32,
            64 => Type::B64,
            _ => return Err(WRONG_SPACE),
        });
        let mut print = |operand| frame.operand(self.source, &mut self.names, operand);
        let rest = match (address, &operands[..]) {
            (Some((operand, base, offset)), _) => {
                let old = print(operand)?;
                let base = base.map_or(Operand::Integer(0), Operand::Name);
                let base = frame.operand(self.source, &mut self.names, &base)?;
                let code = code.replacen(&old, &format!("[{start}+{offset}]"), 1);
                format!("add.s{bits} {start}, {start}, {base}; {guard}{code}")
            }
            (None, [to, _]) if mnemonic.has(Flag::To) => {
                format!("{guard}{code} {guard}sub.s{bits} {0}, {0}, {start};", print(to)?)
            }
            (None, [to, from]) => format!(
                "add.s{bits} {start}, {start}, {}; {guard}{mnemonic} {}, {start};",
                print(from)?,
                print(to)?
            ),
            _ => return Err("its operands are not understood"),
        };
        Ok(format!("mov.u{bits} {start}, {DYNAMIC}; {rest}"))
    }
}
