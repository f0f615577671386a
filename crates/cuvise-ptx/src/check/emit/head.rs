//! The checked kernel's parameters and attributes, with which it must fit wherever its original does.

use super::{BLOCK, Emitter};
use crate::check::Plan;
use crate::syntax::{Space, joined};
use crate::typed::{Instruction, Meaning, Opcode, StateSpace, Suffix};

/// The two parameters of a kernel that [takes memory](Plan::takes_memory).
const RECORD: &str = "$ck_record";
const MEMORY: &str = "$ck_memory";

impl Emitter<'_, '_, '_> {
    /// All that comes before the body.
    pub(super) fn head(&mut self, threads: Option<u32>) -> String {
        let parameters = if self.plan.takes_memory() {
            self.point_at_parameters();
            format!(".param .u64 {RECORD}, .param .u64 {MEMORY}")
        } else {
            let block = format!(".param .align 16 .b8 {BLOCK}[{}]", 8 * self.plan.words());
            joined(self.flat.parameters.iter().chain([&block]))
        };
        let Plan { entry, .. } = &self.plan;
        let attributes = self.attributes(threads);
        format!("{}.visible .entry {entry}({parameters}){attributes}", self.flat.preamble)
    }

    fn attributes(&self, threads: Option<u32>) -> String {
        let has = |name| self.facts.function.extent(name).is_some();
        let mut all = self.flat.attributes.clone();
        // `setmaxnreg` counts from the registers that these give.
        let threads = threads.filter(|_| self.selection.ties.registers.is_none());
        if let Some(threads) = threads {
            all.retain(|it| !it.starts_with(" .maxnreg") && !it.starts_with(" .maxntid"));
            all.extend((!has(".reqntid")).then(|| format!(" .maxntid {threads}")));
        }
        // Told only the size of a block, ptxas aims for several blocks to a multiprocessor, and may
        // spill without limit for that.
        let has_size = threads.is_some() || has(".maxntid") || has(".reqntid");
        if has_size && !has(".minnctapersm") && !has(".maxnctapersm") {
            all.push(" .minnctapersm 1".into());
        }
        all.concat()
    }

    /// Makes each parameter's name a register that holds its address.
    fn point_at_parameters(&mut self) {
        let names = self.facts.function.parameters.iter().map(|parameter| parameter.name);
        let places = self.plan.signature.parameters().unwrap_or_default().iter();
        let own = names.zip(places.map(|place| place.offset() as usize));
        let all: Vec<_> = own.chain([(BLOCK, self.plan.block_offset())]).collect();
        self.put(format!("ld.param.u64 %ck_a64, [{MEMORY}];"));
        for (name, offset) in all {
            self.put(format!(".reg .b64 {name}; add.u64 {name}, %ck_a64, {offset};"));
        }
    }

    /// Has an instruction that reaches the kernel's parameters find them where they are.
    pub(super) fn relocate_parameters(&self, instruction: &mut Instruction<'_>) {
        let is_for_call = |meaning| matches!(meaning, Meaning::Variable(_, Space::Param));
        let reaches_them = matches!(instruction.mnemonic.opcode, Opcode::Ld | Opcode::Cvta)
            && !instruction.read().iter().any(|name| is_for_call(name.meaning));
        if reaches_them && self.plan.takes_memory() {
            let global = Suffix::Space(StateSpace::Global);
            instruction.mnemonic = instruction.mnemonic.replace(StateSpace::Param, global);
        }
    }

    /// Puts the address of the launch's record into `%ck_record`.
    pub(super) fn load_record_address(&mut self) {
        match self.plan.takes_memory() {
            true => self.put(format!("ld.param.u64 %ck_record, [{RECORD}];")),
            false => self.load_word(64, "%ck_record", Plan::RECORD),
        }
    }
}
