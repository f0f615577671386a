//! Tests of what is no address, and would fault the GPU all the same.

use super::stop::Note;
use super::{Emitter, condition_of, guard_of};
use crate::check::Cause;
use crate::check::analysis::{mask, table_of};
use crate::check::select::{
    BARRIERS, barrier_operands, is_for_whole_warp, is_of_matrices, member_mask,
};
use crate::typed::{Address, Flag, Instruction, Opcode, Operand};

/// The most threads that a block has.
const MAX_THREADS: u32 = 1024;

impl<'a> Emitter<'_, '_, 'a> {
    pub(super) fn test_operands(&mut self, instruction: &Instruction<'a>, at: usize) {
        use Opcode::*;
        match instruction.mnemonic.opcode {
            BrxIdx => {
                let count = table_of(self.facts.body, at).len();
                self.put(format!("mov.b32 %ck_a32, {};", instruction.operands[0]));
                self.put(format!("setp.ge.u32 %ck_bad, %ck_a32, {count};"));
                self.stop_if_bad(instruction, Cause::Branch(count));
            }
            Bar | Barrier => self.test_barrier(instruction),
            _ => member_mask(instruction)
                .into_iter()
                .for_each(|it| self.test_mask(instruction, it, at)),
        }
    }

    /// Stops the thread if `%ck_bad` and the instruction's guard both hold, and reports `%ck_a32`.
    fn stop_if_bad(&mut self, instruction: &Instruction<'_>, cause: Cause) {
        if let Some(guard) = condition_of(instruction) {
            self.put(format!("and.pred %ck_bad, %ck_bad, {guard};"));
        }
        let site = self.site(instruction, cause);
        self.fail(site, Note::Short, std::iter::empty());
        self.halt(is_for_whole_warp(instruction));
    }

    /// A compiler refuses wrong constants.
    fn test_barrier(&mut self, instruction: &Instruction<'_>) {
        let is_variable = |operand: &&Operand<'_>| !matches!(operand, Operand::Integer(_));
        let (number, threads) = barrier_operands(instruction);
        if let Some(number) = number.filter(is_variable) {
            self.put(format!(
                "mov.b32 %ck_a32, {number}; setp.ge.u32 %ck_bad, %ck_a32, {BARRIERS};"
            ));
            self.stop_if_bad(instruction, Cause::Barrier);
        }
        if let Some(threads) = threads.filter(is_variable) {
            self.put(format!(
                "mov.b32 %ck_a32, {threads}; setp.gt.u32 %ck_bad, %ck_a32, {MAX_THREADS};"
            ));
            self.put("and.b32 %ck_b32, %ck_a32, 31; setp.ne.or.u32 %ck_bad, %ck_b32, 0, %ck_bad;");
            if instruction.mnemonic.has(Flag::Arrive) {
                self.put("setp.eq.or.u32 %ck_bad, %ck_a32, 0, %ck_bad;");
            }
            self.stop_if_bad(instruction, Cause::Barrier);
        }
    }

    fn test_mask(&mut self, instruction: &Instruction<'a>, members: &Operand<'a>, at: usize) {
        let is_full = self.facts.constant(members, at).is_some_and(|it| it & mask(32) == mask(32));
        if !is_full {
            self.put(format!("mov.b32 %ck_a32, {members}; mov.u32 %ck_b32, %lanemask_eq;"));
            self.put("and.b32 %ck_b32, %ck_b32, %ck_a32; setp.eq.u32 %ck_bad, %ck_b32, 0;");
            self.stop_if_bad(instruction, Cause::Mask);
        }
    }

    /// A matrix instruction needs all 32 lanes. Those that have stopped cast no vote, so the others
    /// learn of it here, and stop too.
    pub(super) fn test_warp(&mut self, instruction: &Instruction<'_>) {
        if self.is_warp_whole || !is_of_matrices(instruction) {
            return;
        }
        self.halt(is_for_whole_warp(instruction));
        let guard = guard_of(instruction);
        self.put("setp.eq.u32 %ck_p, 0, 0; mov.b32 %ck_a32, -1;");
        self.put(format!("{guard}vote.sync.ballot.b32 %ck_a32, %ck_p, -1;"));
        self.put("setp.ne.u32 %ck_bad, %ck_a32, -1;");
        self.stop_if_bad(instruction, Cause::PartialWarp);
        self.is_warp_whole = guard.is_empty();
    }

    /// The instruction's text. If only some lanes' addresses count and were tested, the others get
    /// copies of those, as sm_75 wants a valid one from every lane.
    pub(super) fn with_every_lane_valid(
        &mut self,
        instruction: &Instruction<'a>,
        at: usize,
    ) -> String {
        let text = instruction.to_string();
        let base = instruction.operands.iter().find_map(|operand| match operand {
            Operand::Address(Address { base: Some(base), .. }) => Some((base, base.register()?)),
            _ => None,
        });
        let (Some(lanes), Some((base, register))) = (self.idle_lanes.remove(&at), base) else {
            return text;
        };
        let guard = guard_of(instruction);
        let copy = |half| format!("{guard}shfl.sync.idx.b32 {half}, {half}, %ck_c32, 31, -1;");
        self.put(format!("mov.u32 %ck_c32, %laneid; and.b32 %ck_c32, %ck_c32, {};", lanes - 1));
        let bits = register.ty.bits();
        if bits == 32 {
            self.put(format!("mov.b32 %ck_a32, {base}; {}", copy("%ck_a32")));
        } else {
            self.put(format!(
                "mov.b64 {{%ck_a32, %ck_b32}}, {base}; {} {}",
                copy("%ck_a32"),
                copy("%ck_b32")
            ));
            self.put("mov.b64 %ck_a64, {%ck_a32, %ck_b32};");
        }
        text.replace(&format!("[{base}"), &format!("[%ck_a{bits}"))
    }
}
