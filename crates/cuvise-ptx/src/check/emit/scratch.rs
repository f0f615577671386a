//! Registers that are each written in one place, for code that needs more than the usual few.

use std::collections::BTreeMap;

use super::Emitter;

/// How many there are of each width. A predicate has 1 bit.
#[derive(Default)]
pub(super) struct Scratch(BTreeMap<u32, usize>);

impl Scratch {
    pub fn declarations(&self) -> String {
        let declare = |(&bits, count)| match bits {
            1 => format!(" .reg .pred %ck_t1_<{count}>;"),
            _ => format!(" .reg .b{bits} %ck_t{bits}_<{count}>;"),
        };
        self.0.iter().map(declare).collect()
    }
}

impl Emitter<'_, '_, '_> {
    /// Puts an instruction whose result is a new register of `bits`, and gives that register's name.
    pub(super) fn compute(&mut self, bits: u32, mnemonic: &str, operands: &[&str]) -> String {
        let count = self.scratch.0.entry(bits).or_default();
        let result = format!("%ck_t{bits}_{count}");
        *count += 1;
        self.put(format!("{mnemonic} {result}, {};", operands.join(", ")));
        result
    }
}
