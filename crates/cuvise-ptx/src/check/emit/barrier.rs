//! Barriers that count their threads.
//!
//! A barrier for the whole block does not wait for threads that have exited. One with a count does, and
//! for ever. So a warp goes to it only once it knows that all the others will: it first arrives at a
//! counter in shared memory, and waits there in a loop that looks for a failure.
//!
//! A counter's high half numbers the rounds. Each of `n` warps adds an `n`th of a round, rounded up, and
//! the last takes the excess away. A warp that gives up takes its share back, unless the round has ended.

use super::{Emitter, condition_of};
use crate::check::select::barrier_operands;
use crate::check::{DYNAMIC, Plan};
use crate::typed::{Flag, Instruction};

/// What a whole round adds to a counter.
const ROUND: u32 = 1 << 16;

impl Emitter<'_, '_, '_> {
    /// Zeroes the counters, which lie after the kernel's own dynamic shared memory.
    pub(super) fn start_counters(&mut self) {
        if self.plan.counters == 0 {
            return;
        }
        self.load_word(32, "%ck_shared", Plan::DYNAMIC_SHARED);
        self.put(format!("mov.u32 %ck_counters, {DYNAMIC}; add.u32 %ck_a32, %ck_shared, 3;"));
        self.put("and.b32 %ck_a32, %ck_a32, -4; add.u32 %ck_counters, %ck_counters, %ck_a32;");
        self.put("mov.u32 %ck_a32, %tid.x; mov.u32 %ck_b32, %tid.y; mov.u32 %ck_c32, %tid.z;");
        self.put("or.b32 %ck_a32, %ck_a32, %ck_b32; or.b32 %ck_a32, %ck_a32, %ck_c32;");
        self.put("setp.eq.u32 %ck_p, %ck_a32, 0;");
        for offset in (0..self.plan.counters).map(|number| number * Plan::COUNTER_BYTES) {
            self.put(format!("@%ck_p st.shared.u32 [%ck_counters+{offset}], 0;"));
        }
        self.put("bar.sync 0;");
    }

    /// The kernel must not take the counters for a part of its memory.
    pub(super) fn with_own_shared_size(&self, text: String) -> String {
        if self.plan.counters == 0 {
            text
        } else {
            text.replace("%dynamic_smem_size", "%ck_shared")
        }
    }

    /// Comes before a barrier, whose operands have been tested.
    pub(super) fn wait_for_count(&mut self, instruction: &Instruction<'_>) {
        let (Some(number), Some(threads)) = barrier_operands(instruction) else { return };
        let [again, decided, after] = [(); 3].map(|()| self.label());
        if let Some(guard) = condition_of(instruction) {
            self.put(format!("not.pred %ck_p, {guard}; @%ck_p bra {after};"));
        }
        // The lowest lane that has not exited stands for the warp.
        self.put("setp.eq.u32 %ck_p, 0, 0; vote.sync.ballot.b32 %ck_a32, %ck_p, -1;");
        self.put("mov.u32 %ck_b32, %lanemask_lt; and.b32 %ck_a32, %ck_a32, %ck_b32;");
        self.put(format!(
            "setp.ne.u32 %ck_bad, 0, 0; setp.ne.u32 %ck_p, %ck_a32, 0; @%ck_p bra {decided};"
        ));

        let counter = "[%ck_c32]";
        let (warps, share, arrival) = ("%ck_b32", "%ck_d32", "%ck_e32");
        self.put(format!(
            "mov.b32 %ck_c32, {number}; mad.lo.u32 %ck_c32, %ck_c32, {}, %ck_counters;",
            Plan::COUNTER_BYTES
        ));
        self.put(format!(
            "mov.b32 {warps}, {threads}; shr.u32 {warps}, {warps}, 5; max.u32 {warps}, {warps}, 1;"
        ));
        self.put(format!("div.u32 {share}, {}, {warps}; add.u32 {share}, {share}, 1;", ROUND - 1));
        self.put(format!("atom.shared.add.u32 {arrival}, {counter}, {share};"));
        self.put(format!(
            "and.b32 %ck_a32, {arrival}, {}; add.u32 %ck_a32, %ck_a32, {share};",
            ROUND - 1
        ));
        self.put(format!("setp.ge.u32 %ck_q, %ck_a32, {ROUND};"));
        self.put(format!(
            "mul.lo.u32 %ck_a32, {warps}, {share}; sub.u32 %ck_a32, {ROUND}, %ck_a32;"
        ));
        self.put(format!("setp.ne.and.u32 %ck_p, %ck_a32, 0, %ck_q; @%ck_p red.shared.add.u32 {counter}, %ck_a32;"));

        if instruction.mnemonic.has(Flag::Arrive) {
            return self.put(format!("{decided}: bar.warp.sync -1; {after}:"));
        }
        self.put(format!("{again}: ld.volatile.shared.u32 %ck_f32, {counter};"));
        self.put(format!(
            "xor.b32 %ck_a32, %ck_f32, {arrival}; setp.ge.u32 %ck_p, %ck_a32, {ROUND};"
        ));
        self.put(format!("@%ck_p bra {decided};"));
        self.poll();
        self.put(format!("@!%ck_p bra {again}; sub.u32 %ck_a32, %ck_f32, {share};"));
        self.put(format!("atom.shared.cas.b32 %ck_a32, {counter}, %ck_f32, %ck_a32;"));
        self.put(format!("setp.eq.u32 %ck_bad, %ck_a32, %ck_f32; @!%ck_bad bra {again};"));
        self.put(format!(
            "{decided}: vote.sync.any.pred %ck_bad, %ck_bad, -1; @%ck_bad exit; {after}:"
        ));
    }
}
