//! How a thread leaves a kernel that has [ties](crate::check::select::Ties).
//!
//! Its block has some words in shared memory, after the counters of barriers:
//!
//! | Offset | Has |
//! |---|---|
//! | [`FAILED`] | Whether a thread has failed. A wait for an `mbarrier` then gives up |
//! | [`STAYING`] | How many threads have not left. The last one keeps the block alive for as long as it must |
//! | [`FINISHED`] | How many blocks of the cluster are down to that thread, and above them how many have failed |
//! | [`POOL`] | The registers that warps have given back, and no warpgroup has claimed |
//! | [`GATES`] | For each warpgroup how many of its warps have come to a meeting, and whether one of its threads has left |
//! | [`BLANK`] | What a `wgmma` reads in place of a matrix that is out of bounds |
//!
//! A thread leaves where it is, with no branch, so an assembler has no new place to join a warp. Only the last
//! goes on to more code, and nobody is left to wait for it.

use super::Emitter;
use crate::check::Plan;
use crate::check::family::WARPGROUP;
use crate::check::select::{BLANK_BYTES, Ties};

const FAILED: u32 = 0;
const STAYING: u32 = 4;
const FINISHED: u32 = 8;
pub(super) const POOL: u32 = 12;
const GATES: u32 = 16;
pub(super) const BLANK: u32 = GATES + MAX_WARPGROUPS * GATE_BYTES;

/// What the words are aligned to.
const ALIGNMENT: u32 = 16;

const MAX_WARPGROUPS: u32 = 8;
const GATE_BYTES: u32 = 8;
/// The offset in a gate of the word that says a thread has left.
pub(super) const GONE: u32 = 4;

/// What a block that has failed adds to [`FINISHED`], besides 1.
const FAILURE: u32 = 1 << 16;

/// How long a failed block waits for its copies, in nanoseconds. PTX has no wait for a copy whose `mbarrier` will
/// never end its phase.
const LINGERING: u32 = 1_000_000;

const LAST: &str = "$ck_last";

/// Why a thread leaves.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reason {
    Ended,
    /// It or another has failed.
    Failure,
}

/// How many words of shared memory the table takes.
pub(super) fn words_for(ties: &Ties) -> u32 {
    let bytes = match ties {
        Ties { has_products: true, .. } => BLANK + BLANK_BYTES,
        _ if ties.has_warpgroups() => BLANK,
        _ if ties.is_any() => GATES,
        _ => return 0,
    };
    (bytes + ALIGNMENT) / Plan::WORD_BYTES - 1
}

impl Emitter<'_, '_, '_> {
    /// Sets the words up, which a barrier must follow.
    pub(super) fn start_ties(&mut self) {
        let ties = &self.selection.ties;
        if !ties.is_any() {
            return;
        }
        let counters = self.selection.counting.counters * Plan::WORD_BYTES;
        self.put(format!("add.u32 %ck_ties, %ck_counters, {};", counters + ALIGNMENT - 1));
        self.put(format!("and.b32 %ck_ties, %ck_ties, -{ALIGNMENT};"));
        let thread = self.thread_in_block();
        self.put("mov.u32 %ck_a32, %ntid.x; mov.u32 %ck_b32, %ntid.y; mov.u32 %ck_c32, %ntid.z;");
        self.put("mul.lo.u32 %ck_a32, %ck_a32, %ck_b32; mul.lo.u32 %ck_d32, %ck_a32, %ck_c32;");
        self.put(format!("setp.eq.u32 %ck_p, {thread}, 0;"));
        self.put("@%ck_p st.shared.v4.u32 [%ck_ties], {0, %ck_d32, 0, 0};");
        if ties.has_warpgroups() {
            // A warpgroup that the block has only a part of has lost its other threads from the start.
            let gate = self.gate();
            self.put(format!("sub.u32 %ck_d32, %ck_d32, {thread};"));
            self.put(format!("set.lt.u32.u32 %ck_d32, %ck_d32, {WARPGROUP};"));
            self.test_if_first_of_warpgroup();
            self.put(format!("@%ck_on st.shared.v2.u32 [{gate}], {{0, %ck_d32}};"));
        }
        if let Some(registers) = ties.registers {
            self.put(format!("mov.u32 %ck_registers, {registers};"));
        }
        if ties.reaches_cluster {
            // No block may be reached before it has started.
            self.put(
                "barrier.cluster.arrive; barrier.cluster.wait; setp.ne.u32 %ck_arrived, 0, 0;",
            );
        }
    }

    /// A register with the thread's number in its block.
    fn thread_in_block(&mut self) -> String {
        let thread = self.compute(32, "mov.u32", &["%tid.z"]);
        ["y", "x"].into_iter().fold(thread, |outer, axis| {
            let count = self.compute(32, "mov.u32", &[&format!("%ntid.{axis}")]);
            let own = self.compute(32, "mov.u32", &[&format!("%tid.{axis}")]);
            self.compute(32, "mad.lo.u32", &[&outer, &count, &own])
        })
    }

    /// Sets `%ck_on` in one thread of each warpgroup.
    pub(super) fn test_if_first_of_warpgroup(&mut self) {
        let thread = self.thread_in_block();
        let within = self.compute(32, "and.b32", &[&thread, &(WARPGROUP - 1).to_string()]);
        self.put(format!("setp.eq.u32 %ck_on, {within}, 0;"));
    }

    /// A register with the address of the warpgroup's gate.
    pub(super) fn gate(&mut self) -> String {
        let thread = self.thread_in_block();
        let group = self.compute(32, "shr.u32", &[&thread, &WARPGROUP.ilog2().to_string()]);
        let first = self.compute(32, "add.u32", &["%ck_ties", &GATES.to_string()]);
        self.compute(32, "mad.lo.u32", &[&group, &GATE_BYTES.to_string(), &first])
    }

    /// Tells the block of a failure, under `guard`.
    pub(super) fn announce_failure(&mut self, guard: &str) {
        self.put(format!("{guard}st.volatile.shared.u32 [%ck_ties+{FAILED}], 1;"));
    }

    /// Sets `%ck_p` if a thread has failed that this one can wait for at an `mbarrier`.
    pub(super) fn look_for_failure(&mut self) {
        if !self.selection.ties.reaches_cluster {
            self.put(format!("ld.volatile.shared.u32 %ck_seen, [%ck_ties+{FAILED}];"));
            return self.put("setp.ne.u32 %ck_p, %ck_seen, 0;");
        }
        self.put("setp.ne.u32 %ck_p, 0, 0;");
        self.in_each_block(&format!(
            "ld.volatile.shared::cluster.u32 %ck_seen, [%ck_b32+{FAILED}]; \
             setp.ne.or.u32 %ck_p, %ck_seen, 0, %ck_p;"
        ));
    }

    /// Runs `code` for each block of the cluster, with the address of that one's words in `%ck_b32`.
    fn in_each_block(&mut self, code: &str) {
        let next = self.label();
        self.put(format!("mov.u32 %ck_a32, %cluster_nctarank; {next}: .pragma \"nounroll\";"));
        self.put(
            "sub.u32 %ck_a32, %ck_a32, 1; mapa.shared::cluster.u32 %ck_b32, %ck_ties, %ck_a32;",
        );
        self.put(format!("{code} setp.ne.u32 %ck_q, %ck_a32, 0; @%ck_q bra {next};"));
    }

    /// Has the threads leave for which `condition` holds, or all.
    pub(super) fn leave(&mut self, condition: Option<&str>, reason: Reason) {
        self.note_departure();
        let ties = &self.selection.ties;
        let guard = condition.map(|it| format!("@{it} ")).unwrap_or_default();
        if reason == Reason::Failure && self.plan.waits_for_previous {
            self.put(format!("{guard}griddepcontrol.wait;"));
        }
        if ties.has_bulk_stores {
            self.put(format!(
                "{guard}cp.async.bulk.commit_group; {guard}cp.async.bulk.wait_group 0;"
            ));
        }
        match reason {
            Reason::Failure if ties.is_any() => self.announce_failure(&guard),
            Reason::Ended if ties.registers.is_some() => {
                self.put(format!("{guard}red.shared.add.u32 [%ck_ties+{POOL}], %ck_registers;"));
            }
            _ => {}
        }
        if ties.has_warpgroups() {
            let gate = self.gate();
            self.put(format!("{guard}st.volatile.shared.u32 [{gate}+{GONE}], 1;"));
        }
        if !ties.lingers() {
            return self.put(format!("{guard}exit;"));
        }
        // It is 0 in the threads that stay.
        let staying = self.compute(32, "mov.u32", &["0"]);
        self.put(format!(
            "{guard}atom.acq_rel.cta.shared.add.u32 {staying}, [%ck_ties+{STAYING}], -1;"
        ));
        let has_others = self.compute(1, "setp.gt.u32", &[&staying, "1"]);
        self.put(format!("@{has_others} exit; {guard}bra {LAST};"));
    }

    /// The same for a `condition` that the whole warp agrees on. A warp with products under way needs that.
    pub(super) fn leave_together(&mut self, condition: &str) {
        if !self.runs_on() {
            return self.leave(Some(condition), Reason::Failure);
        }
        let out = self.label();
        self.put(format!("@{condition} bra.uni {out};"));
        self.aside(&out, |it| it.leave(None, Reason::Failure));
    }

    /// Notes that a thread can leave here, or waits for one that can.
    pub(super) fn note_departure(&mut self) {
        self.is_warp_whole = false;
        self.is_warpgroup_whole = false;
        self.disturbed.extend(self.calm_loop);
    }

    /// What the last thread of a block does.
    pub(super) fn linger(&mut self) {
        let ties = &self.selection.ties;
        if !ties.lingers() {
            return;
        }
        self.put(format!("{LAST}: ld.volatile.shared.u32 %ck_seen, [%ck_ties+{FAILED}];"));
        if ties.reaches_cluster {
            self.wait_for_cluster();
        }
        if ties.has_signalled_copies {
            let again = self.label();
            self.put("setp.eq.u32 %ck_p, %ck_seen, 0; @%ck_p exit; mov.u64 %ck_a64, %globaltimer;");
            self.put(format!("{again}: nanosleep.u32 {};", LINGERING / 8));
            self.put("mov.u64 %ck_b64, %globaltimer; sub.u64 %ck_b64, %ck_b64, %ck_a64;");
            self.put(format!("setp.lt.u64 %ck_p, %ck_b64, {LINGERING}; @%ck_p bra {again};"));
        }
        self.put("exit;");
    }

    /// Stays until no other block can reach this one, and leaves in `%ck_seen` how many have failed. Meanwhile it
    /// arrives at each barrier of the cluster, which would otherwise wait for it.
    fn wait_for_cluster(&mut self) {
        let [again, done] = [(); 2].map(|()| self.label());
        self.put(format!("mad.lo.u32 %ck_seen, %ck_seen, {FAILURE}, 1;"));
        self.in_each_block(&format!(
            "red.release.cluster.shared::cluster.add.u32 [%ck_b32+{FINISHED}], %ck_seen;"
        ));
        self.put(format!(
            "{again}: ld.acquire.cluster.shared.u32 %ck_seen, [%ck_ties+{FINISHED}];"
        ));
        self.put(format!("and.b32 %ck_a32, %ck_seen, {};", FAILURE - 1));
        self.put("mov.u32 %ck_b32, %cluster_nctarank; setp.eq.u32 %ck_p, %ck_a32, %ck_b32;");
        self.put(format!("@%ck_p bra {done}; @!%ck_arrived barrier.cluster.arrive;"));
        self.put(format!("barrier.cluster.wait; setp.ne.u32 %ck_arrived, 0, 0; bra {again};"));
        self.put(format!("{done}: shr.u32 %ck_seen, %ck_seen, {};", FAILURE.ilog2()));
    }
}
