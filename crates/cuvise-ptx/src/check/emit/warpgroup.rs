//! `wgmma` and `setmaxnreg`, which all 128 threads of a warpgroup must run, or none.
//!
//! Its warps *meet* before it, at a counter of their own. One that finds that a thread has left or failed takes its
//! arrival back, unless the round has ended, and leaves. So all go on, or all leave.

use super::leave::{BLANK, GONE, POOL, Reason};
use super::stop::Note;
use super::{Emitter, condition_of};
use crate::check::analysis::{Storage, instructions_in};
use crate::check::family::{WARPGROUP, is_of_warpgroup};
use crate::check::select::{CalmLoop, Entry, FIELD, Factor, Length, SPANS, UNIT, factors_of};
use crate::check::{Accesses, Cause, DYNAMIC, Member, Reading, Subject};
use crate::syntax::Space;
use crate::typed::{Instruction, Intent, Opcode, Operand, Operation};

/// A descriptor has this many bits of an address in shared memory.
const ADDRESS: u32 = (FIELD + 1) * UNIT - 1;

impl<'a> Emitter<'_, '_, 'a> {
    /// Has the warpgroup meet before the statement `at`, unless it is sure to be whole there.
    pub(super) fn test_warpgroup(&mut self, instruction: &Instruction<'a>, at: usize) {
        let is_product =
            is_of_warpgroup(instruction) && instruction.mnemonic.opcode != Opcode::Setmaxnreg;
        let is_whole = self.is_warpgroup_whole && instruction.guard.is_none()
            || self.is_in_each_calm_round(at);
        if is_product && self.selection.ties.has_warpgroups() && !is_whole {
            self.stop();
            self.under_guard(instruction, |it| it.meet(instruction));
            self.is_warpgroup_whole = instruction.guard.is_none();
        }
    }

    /// Has the warpgroup meet, for all the rounds. No thread that has failed goes on.
    pub(super) fn enter_calm_loop(&mut self, calm: &CalmLoop) {
        let facts = self.facts;
        let blocks = calm.blocks.iter().map(|&id| &facts.flow.blocks[id]);
        let mut code = blocks.flat_map(|block| instructions_in(facts.body, block));
        let (_, product) = code.find(|(_, it)| is_of_warpgroup(it)).expect("each round has one");
        self.stop();
        match calm.entry {
            Entry::Label(_) => self.meet(product),
            Entry::Branch(at) => self.under_guard(facts.instruction_at(at), |it| it.meet(product)),
        }
    }

    /// Whether the statement `at` is a product or a barrier that just the threads which have met come to.
    pub(super) fn is_in_each_calm_round(&self, at: usize) -> bool {
        self.calm_loop.is_some_and(|it| self.selection.running.calm_loops[it].joint.contains(&at))
    }

    /// The whole warp must come here. A report names `instruction`.
    fn meet(&mut self, instruction: &Instruction<'a>) {
        self.halt_after_any_failure(true);
        let gate = self.gate();
        let [again, slow, partial] = [(); 3].map(|()| self.label());
        self.put("setp.eq.u32 %ck_p, 0, 0; vote.sync.ballot.b32 %ck_a32, %ck_p, -1;");
        self.put(format!("setp.ne.u32 %ck_p, %ck_a32, -1; @%ck_p bra.uni {partial};"));
        self.put("mov.u32 %ck_a32, %laneid; setp.eq.u32 %ck_on, %ck_a32, 0; mov.b32 %ck_c32, 0;");
        // Without the warp's barrier, ptxas keeps nothing in uniform registers from here on.
        self.put(format!("@%ck_on atom.shared.add.u32 %ck_c32, [{gate}], 1; bar.warp.sync -1;"));
        self.put(format!(
            "{again}: ld.volatile.shared.u32 %ck_d32, [{gate}]; xor.b32 %ck_a32, %ck_c32, %ck_d32;"
        ));
        self.put(format!("setp.ge.and.u32 %ck_p, %ck_a32, {}, %ck_on;", WARPGROUP / 32));
        self.put(format!("vote.sync.any.pred %ck_p, %ck_p, -1; @!%ck_p bra.uni {slow};"));
        self.aside(&slow, |it| {
            it.look_for_failure();
            it.put(format!("ld.volatile.shared.u32 %ck_a32, [{gate}+{GONE}];"));
            it.put("setp.ne.or.u32 %ck_p, %ck_a32, 0, %ck_p; and.pred %ck_p, %ck_p, %ck_on;");
            it.put("sub.u32 %ck_a32, %ck_d32, 1; mov.b32 %ck_b32, %ck_a32;");
            it.put(format!("@%ck_p atom.shared.cas.b32 %ck_b32, [{gate}], %ck_d32, %ck_a32;"));
            it.put("setp.eq.u32 %ck_p, %ck_b32, %ck_d32; vote.sync.any.pred %ck_p, %ck_p, -1;");
            it.put(format!("@!%ck_p bra.uni {again}; {partial}:"));
            it.look_for_failure();
            it.put("not.pred %ck_bad, %ck_p;");
            let site = it.site(instruction, Cause::PartialWarpgroup);
            it.fail(site, Note::Nothing, std::iter::empty());
            it.stop();
            it.leave(None, Reason::Failure);
        });
    }

    /// Puts a `setmaxnreg`. One that asks for more waits until other warps give them back, and those may have
    /// failed. So the registers are first claimed from a count of ours, in a loop that can give up.
    pub(super) fn set_registers(&mut self, instruction: &Instruction<'a>) {
        let (Some(_), [count]) = (self.selection.ties.registers, &instruction.operands[..]) else {
            return;
        };
        let takes_more = instruction.mnemonic.has(Operation::Inc);
        self.stop();
        self.under_guard(instruction, |it| {
            it.put(format!("mov.u32 %ck_a32, {count};"));
            let wrong = if takes_more { "lt" } else { "gt" };
            it.put(format!("setp.{wrong}.u32 %ck_bad, %ck_a32, %ck_registers;"));
            let cause =
                Cause::Operand("a count of registers that `setmaxnreg` can go to from here");
            let site = it.site(instruction, cause);
            it.fail(site, Note::Short, std::iter::empty());
            if takes_more {
                it.halt(true);
                it.claim_registers(count);
            }
            it.meet(instruction);
            it.put(Instruction { guard: None, ..instruction.clone() }.to_string());
            if !takes_more {
                it.put(format!("sub.u32 %ck_a32, %ck_registers, {count};"));
                it.put(format!("red.shared.add.u32 [%ck_ties+{POOL}], %ck_a32;"));
            }
            it.put(format!("mov.u32 %ck_registers, {count};"));
        });
    }

    /// One thread claims for its whole warpgroup.
    fn claim_registers(&mut self, count: &Operand<'a>) {
        let [again, done] = [(); 2].map(|()| self.label());
        self.test_if_first_of_warpgroup();
        self.put(format!("sub.u32 %ck_d32, {count}, %ck_registers;"));
        self.put(format!("mul.lo.u32 %ck_d32, %ck_d32, {WARPGROUP}; setp.ne.u32 %ck_bad, 0, 0;"));
        self.put(format!("@!%ck_on bra {done}; {again}:"));
        self.poll();
        self.put(format!("mov.pred %ck_bad, %ck_p; @%ck_bad bra {done};"));
        self.put(format!("ld.volatile.shared.u32 %ck_a32, [%ck_ties+{POOL}];"));
        self.put(format!("setp.lt.u32 %ck_p, %ck_a32, %ck_d32; @%ck_p bra {again};"));
        self.put("sub.u32 %ck_b32, %ck_a32, %ck_d32;");
        self.put(format!("atom.shared.cas.b32 %ck_b32, [%ck_ties+{POOL}], %ck_a32, %ck_b32;"));
        self.put(format!("setp.ne.u32 %ck_p, %ck_b32, %ck_a32; @%ck_p bra {again};"));
        self.put(format!("{done}: vote.sync.any.pred %ck_bad, %ck_bad, -1;"));
        self.leave_together("%ck_bad");
    }

    /// Puts a `wgmma`. No thread may miss it, so one whose descriptor is out of bounds runs it with another.
    pub(super) fn product(&mut self, instruction: &Instruction<'a>, at: usize) {
        let mut operands: Vec<_> = instruction.operands.iter().map(Operand::to_string).collect();
        let factors = factors_of(instruction).filter(|_| !self.selection.has_right_operands(at));
        for factor in factors.into_iter().flatten() {
            let descriptor = self.compute(64, "mov.b64", &[&operands[factor.position]]);
            self.test_descriptor(instruction, &descriptor, &factor);
            self.put(format!(
                "add.u32 %ck_a32, %ck_ties, {BLANK}; bfe.u32 %ck_a32, %ck_a32, 4, 14;"
            ));
            let blank = self.compute(64, "cvt.u64.u32", &["%ck_a32"]);
            operands[factor.position] =
                self.compute(64, "selp.b64", &[&blank, &descriptor, "%ck_bad"]);
        }
        let guard = super::guard_of(instruction);
        self.put(format!("{guard}{} {};", instruction.mnemonic, operands.join(", ")));
    }

    /// Leaves its verdict in `%ck_bad`.
    fn test_descriptor(
        &mut self,
        instruction: &Instruction<'a>,
        descriptor: &str,
        factor: &Factor,
    ) {
        self.find_bytes(descriptor, factor);
        let variables = self.facts.values.variables.iter().filter_map(|&it| self.facts.storage(it));
        let mut variables: Vec<_> = variables.filter(|it| it.space == Space::Shared).collect();
        if variables.is_empty() {
            variables.push(Storage {
                name: DYNAMIC,
                space: Space::Shared,
                bytes: None,
                alignment: 1,
            });
        }
        self.put("setp.eq.u32 %ck_bad, 0, 0;");
        for Storage { name, bytes, .. } in &variables {
            let bytes = bytes.map_or("%ck_shared".into(), |it| it.to_string());
            self.put(format!("mov.u32 %ck_c32, {name}; and.b32 %ck_c32, %ck_c32, {ADDRESS};"));
            self.put("setp.lt.u32 %ck_q, %ck_d32, %ck_c32; sub.u32 %ck_b32, %ck_e32, %ck_c32;");
            self.put(format!("setp.ge.or.u32 %ck_p, %ck_b32, {bytes}, %ck_q;"));
            self.put("and.pred %ck_bad, %ck_bad, %ck_p;");
        }
        let subject = match variables[..] {
            [only] => {
                self.put(
                    "sub.u32 %ck_a32, %ck_d32, %ck_c32; selp.b32 %ck_a32, %ck_a32, %ck_b32, %ck_q;",
                );
                self.subject_of(only)
            }
            _ => {
                self.put("mov.u32 %ck_a32, %ck_e32;");
                Subject::Anything(Some(Space::Shared))
            }
        };
        if let Some(guard) = condition_of(instruction) {
            self.put(format!("and.pred %ck_bad, %ck_bad, {guard};"));
        }
        let site = self.site_of_read(instruction, subject);
        self.fail(site, Note::Short, std::iter::empty());
    }

    /// Puts the first byte that a descriptor can reach into `%ck_d32`, and the last into `%ck_e32`. An assembler
    /// knows most of its bits, and leaves little of this.
    fn find_bytes(&mut self, descriptor: &str, factor: &Factor) {
        self.put(format!("mov.b64 {{%ck_a32, %ck_b32}}, {descriptor};"));
        let start = self.compute(32, "and.b32", &["%ck_a32", &FIELD.to_string()]);
        let leading = self.compute(32, "bfe.u32", &["%ck_a32", "16", "14"]);
        let stride = self.compute(32, "and.b32", &["%ck_b32", &FIELD.to_string()]);
        self.put("shr.u32 %ck_b32, %ck_b32, 30; mov.u32 %ck_e32, 0; mov.u32 %ck_f32, 0;");
        for (mode, span) in SPANS.into_iter().enumerate() {
            let Length { fixed, leading: leads, strides } = factor.length(span);
            self.put(format!("mad.lo.u32 %ck_c32, {leading}, {}, {};", leads * UNIT, fixed - 1));
            self.put(format!("mad.lo.u32 %ck_c32, {stride}, {}, %ck_c32;", strides * UNIT));
            self.put(format!(
                "setp.eq.u32 %ck_p, %ck_b32, {mode}; selp.b32 %ck_e32, %ck_c32, %ck_e32, %ck_p;"
            ));
            self.put(format!("selp.b32 %ck_f32, {}, %ck_f32, %ck_p;", span - 1));
        }
        self.put(format!(
            "mul.lo.u32 %ck_d32, {start}, {UNIT}; add.u32 %ck_e32, %ck_e32, %ck_d32;"
        ));
        self.put("or.b32 %ck_e32, %ck_e32, %ck_f32; not.b32 %ck_f32, %ck_f32;");
        self.put("and.b32 %ck_d32, %ck_d32, %ck_f32;");
    }

    /// A site whose value is the offset of a byte that is read.
    fn site_of_read(&mut self, instruction: &Instruction<'a>, subject: Subject) -> usize {
        let member = Member {
            offset: 0,
            bytes: 1,
            is_variable: true,
            alignment: 1,
            intent: Intent::Read,
            is_supported: true,
            is_remote: false,
            place: self.flat.place(&instruction.span),
        };
        let accesses = Accesses { subject, reading: Reading::whole(32), members: vec![member] };
        self.site(instruction, Cause::Access(vec![accesses]))
    }
}
