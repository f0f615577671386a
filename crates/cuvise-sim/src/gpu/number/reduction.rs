//! How atomics and reductions combine two values.

use cuvise_ptx::internal::typed::Operation;

use super::mode::{Mode, extremum};
use super::ty::Ty;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Reduction {
    pub operation: Operation,
    pub ty: Ty,
    /// Whether subnormal floats count as zero.
    pub flushes: bool,
}

impl Reduction {
    /// What `old` becomes. A compare-and-swap has a third input, and here only exchanges.
    pub fn apply(self, old: u64, operand: u64) -> u64 {
        self.ty.each([old, operand], |[old, operand]| self.element(old, operand))
    }

    fn element(self, old: u64, operand: u64) -> u64 {
        let ty = self.ty;
        match (ty.format(), self.operation) {
            (_, Operation::Exch | Operation::Cas) => operand,
            (Some(format), operation) => {
                let mode = Mode { flushes: self.flushes, ..Mode::plain(format) };
                let [old, operand] = [old, operand].map(|bits| mode.read(bits));
                mode.write(match operation {
                    Operation::Add => old + operand,
                    _ => extremum(operation == Operation::Min, old, operand),
                })
            }
            (_, Operation::Add | Operation::Popc) => old.wrapping_add(operand),
            (_, Operation::Inc) if old >= operand => 0,
            (_, Operation::Inc) => old + 1,
            (_, Operation::Dec) if old == 0 || old > operand => operand,
            (_, Operation::Dec) => old - 1,
            (_, Operation::Min) => ty.int(old).min(ty.int(operand)) as u64,
            (_, Operation::Max) => ty.int(old).max(ty.int(operand)) as u64,
            (_, Operation::And) => old & operand,
            (_, Operation::Or) => old | operand,
            (_, Operation::Xor) => old ^ operand,
        }
    }
}
