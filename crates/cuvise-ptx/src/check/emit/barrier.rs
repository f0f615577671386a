//! Barriers that count their threads.
//!
//! A barrier for the whole block does not wait for threads that have exited. One with a count does, and
//! for ever. So a warp goes to it only once it knows that all the others will: it first arrives at a
//! counter in shared memory, and waits there in a loop that looks for a failure.
//!
//! A counter's high half numbers the rounds. Each of `n` warps adds an `n`th of a round, rounded up, and
//! the last takes the excess away. A warp that gives up takes its share back, unless the round has ended.
//!
//! Some warps may come to the same barrier with no count. They add their shares too, and do not wait.

use super::{Emitter, condition_of};
use crate::check::select::barrier_operands;
use crate::check::{DYNAMIC, Plan};
use crate::typed::{Flag, Instruction};

/// What a whole round adds to a counter.
const ROUND: u32 = 1 << 16;

const COUNTER: &str = "[%ck_c32]";
/// The barrier's number.
const NUMBER: &str = "%ck_f32";
const WARPS: &str = "%ck_b32";
const SHARE: &str = "%ck_d32";
/// What the counter was before the warp's share.
const ARRIVAL: &str = "%ck_e32";

impl Emitter<'_, '_, '_> {
    /// Zeroes the counters, which lie after the kernel's own dynamic shared memory. A barrier must follow.
    pub(super) fn start_counters(&mut self) {
        self.load_word(32, "%ck_shared", Plan::DYNAMIC_SHARED);
        self.put(format!("mov.u32 %ck_counters, {DYNAMIC}; add.u32 %ck_a32, %ck_shared, 3;"));
        self.put("and.b32 %ck_a32, %ck_a32, -4; add.u32 %ck_counters, %ck_counters, %ck_a32;");
        self.put("mov.u32 %ck_a32, %tid.x; mov.u32 %ck_b32, %tid.y; mov.u32 %ck_c32, %tid.z;");
        self.put("or.b32 %ck_a32, %ck_a32, %ck_b32; or.b32 %ck_a32, %ck_a32, %ck_c32;");
        self.put("setp.eq.u32 %ck_p, %ck_a32, 0;");
        for number in 0..self.selection.counting.counters {
            self.put(format!(
                "@%ck_p st.shared.u32 [%ck_counters+{}], 0;",
                number * Plan::WORD_BYTES
            ));
        }
    }

    /// Puts a barrier, whose operands have been tested, with its use of the counter.
    pub(super) fn count_barrier(&mut self, barrier: &Instruction<'_>) {
        let (Some(number), threads) = barrier_operands(barrier) else { return };
        let [arrived, after] = [(); 2].map(|()| self.label());
        if let Some(guard) = condition_of(barrier) {
            self.put(format!("not.pred %ck_p, {guard}; @%ck_p bra {after};"));
        }
        self.put(format!("mov.b32 {NUMBER}, {number};"));
        match threads {
            Some(threads) => self.put(format!("mov.b32 {WARPS}, {threads};")),
            None => self.put(format!(
                "mov.u32 {WARPS}, %ntid.x; mov.u32 %ck_a32, %ntid.y; mov.u32 %ck_c32, %ntid.z; \
                 mul.lo.u32 %ck_a32, %ck_a32, %ck_c32; mad.lo.u32 {WARPS}, {WARPS}, %ck_a32, 31;"
            )),
        }
        self.arrive(&arrived);
        if threads.is_some() && !barrier.mnemonic.has(Flag::Arrive) {
            self.wait_for_round(&arrived);
            self.put(format!("{arrived}: vote.sync.any.pred %ck_bad, %ck_bad, -1;"));
            self.leave_together("%ck_bad");
        } else {
            self.put(format!("{arrived}: bar.warp.sync -1;"));
        }
        self.put(barrier.to_string());
        if threads.is_none() {
            self.undo_unfinished_round(&after);
        }
        self.put(format!("{after}:"));
    }

    /// Adds the warp's share, given the count of threads in [`WARPS`]. The lowest lane that has not exited
    /// does that, and has `%ck_on` set. The others go to `skip`.
    fn arrive(&mut self, skip: &str) {
        self.put("setp.eq.u32 %ck_p, 0, 0; vote.sync.ballot.b32 %ck_a32, %ck_p, -1;");
        self.put("mov.u32 %ck_c32, %lanemask_lt; and.b32 %ck_a32, %ck_a32, %ck_c32;");
        self.put("setp.ne.u32 %ck_bad, 0, 0; setp.eq.u32 %ck_on, %ck_a32, 0;");
        self.put(format!("mad.lo.u32 %ck_c32, {NUMBER}, {}, %ck_counters;", Plan::WORD_BYTES));
        self.put(format!("shr.u32 {WARPS}, {WARPS}, 5; max.u32 {WARPS}, {WARPS}, 1;"));
        self.put(format!("div.u32 {SHARE}, {}, {WARPS}; add.u32 {SHARE}, {SHARE}, 1;", ROUND - 1));
        self.put(format!("mov.b32 {ARRIVAL}, 0; @!%ck_on bra {skip};"));

        self.put(format!("atom.shared.add.u32 {ARRIVAL}, {COUNTER}, {SHARE};"));
        self.put(format!("and.b32 %ck_a32, {ARRIVAL}, {};", ROUND - 1));
        self.put(format!(
            "add.u32 %ck_a32, %ck_a32, {SHARE}; setp.ge.u32 %ck_q, %ck_a32, {ROUND};"
        ));
        self.put(format!(
            "mul.lo.u32 %ck_a32, {WARPS}, {SHARE}; sub.u32 %ck_a32, {ROUND}, %ck_a32;"
        ));
        self.put("setp.ne.and.u32 %ck_p, %ck_a32, 0, %ck_q;");
        self.put(format!("@%ck_p red.shared.add.u32 {COUNTER}, %ck_a32;"));
    }

    /// Loads the counter into `%ck_b32`, and sets `%ck_p` if the round of the arrival has ended.
    fn look_at_counter(&mut self) {
        self.put(format!("ld.volatile.shared.u32 %ck_b32, {COUNTER};"));
        self.put(format!(
            "xor.b32 %ck_a32, %ck_b32, {ARRIVAL}; setp.ge.u32 %ck_p, %ck_a32, {ROUND};"
        ));
    }

    /// Goes to `ended` when the round has. If a thread fails first, it gives up and sets `%ck_bad`.
    fn wait_for_round(&mut self, ended: &str) {
        let again = self.label();
        self.put(format!("{again}:"));
        self.look_at_counter();
        self.put(format!("@%ck_p bra {ended};"));
        self.poll();
        self.put(format!("@!%ck_p bra {again}; sub.u32 %ck_a32, %ck_b32, {SHARE};"));
        self.put(format!("atom.shared.cas.b32 %ck_a32, {COUNTER}, %ck_b32, %ck_a32;"));
        self.put(format!("setp.eq.u32 %ck_bad, %ck_a32, %ck_b32; @!%ck_bad bra {again};"));
    }

    /// A barrier for the whole block has not waited for warps that had exited. The others then take their
    /// shares back, and meet again so that none starts the next round before that.
    fn undo_unfinished_round(&mut self, done: &str) {
        self.look_at_counter();
        self.put("not.pred %ck_p, %ck_p; and.pred %ck_p, %ck_p, %ck_on;");
        self.put(format!("vote.sync.any.pred %ck_p, %ck_p, -1; @!%ck_p bra {done};"));
        self.put(format!(
            "neg.s32 {SHARE}, {SHARE}; @%ck_on red.shared.add.u32 {COUNTER}, {SHARE};"
        ));
        self.put(format!("barrier.sync {NUMBER};"));
    }
}
