//! The operands of bulk copies and of `mbarrier`s, and the waits for them.

use super::stop::Note;
use super::{Emitter, condition_of};
use crate::check::select::{
    Allowed, BULK_ALIGNMENT, Need, coordinates_of, limits_of, positions_of, ranks_of,
};
use crate::check::{Cause, MapUse};
use crate::typed::{Edges, Extent, Flag, Instruction, Memory, Opcode, Operand};

impl<'f, 'a> Emitter<'_, 'f, 'a> {
    pub(super) fn test_asynchronous_operands(&mut self, instruction: &Instruction<'a>, at: usize) {
        for Allowed { operand, least, most, multiple_of, name } in
            limits_of(self.facts, instruction, at)
        {
            self.put(format!("mov.b32 %ck_a32, {operand}; sub.u32 %ck_b32, %ck_a32, {least};"));
            self.put(format!("setp.gt.u32 %ck_bad, %ck_b32, {};", most - least));
            self.put(format!("and.b32 %ck_b32, %ck_a32, {};", multiple_of - 1));
            self.put("setp.ne.or.u32 %ck_bad, %ck_b32, 0, %ck_bad;");
            self.skip_if_bad(instruction, at, name);
        }
        if let Some(innermost) = coordinates_of(instruction).first() {
            self.load_map_word(instruction, at);
            self.put(format!("mov.b32 %ck_a32, {innermost}; and.b32 %ck_b32, %ck_b32, %ck_a32;"));
            self.put("setp.ne.u32 %ck_bad, %ck_b32, 0;");
            self.skip_if_bad(
                instruction,
                at,
                "a coordinate at a multiple of 16 bytes, as a tile's first must be",
            );
        }
        if let Some(ranks) = ranks_of(instruction) {
            let ranks = self.compute(16, "mov.b16", &[&ranks.to_string()]);
            self.put(format!("cvt.u32.u16 %ck_a32, {ranks}; mov.u32 %ck_b32, %cluster_nctarank;"));
            self.put("shr.u32 %ck_b32, %ck_a32, %ck_b32; setp.ne.u32 %ck_bad, %ck_b32, 0;");
            self.skip_if_bad(instruction, at, "a mask of blocks that the cluster has");
        }
    }

    /// Has the thread fail if `%ck_bad` and the instruction's guard both hold, and reports `%ck_a32`.
    fn skip_if_bad(&mut self, instruction: &Instruction<'a>, at: usize, name: &'static str) {
        if let Some(guard) = condition_of(instruction) {
            self.put(format!("and.pred %ck_bad, %ck_bad, {guard};"));
        }
        let site = self.site(instruction, Cause::Operand(name));
        self.fail(site, Note::Short, std::iter::once(at));
    }

    /// Puts the halves of the word of a copy's map into `%ck_a32` and `%ck_b32`.
    fn load_map_word(&mut self, instruction: &Instruction<'a>, at: usize) {
        let Memory::Accesses(accesses) = instruction.memory() else { return };
        let Some(map) = accesses.iter().find(|it| it.extent == Extent::Tensor) else { return };
        let positions = positions_of(self.facts, &self.plan.maps, instruction, at);
        for (count, position) in positions.into_iter().enumerate() {
            self.load_word(64, "%ck_b64", self.plan.maps_word() + position);
            if count == 0 {
                self.put("mov.b64 %ck_c64, %ck_b64;");
                continue;
            }
            let MapUse { field, .. } = self.plan.maps[position];
            let name = self.facts.function.parameters[field.argument].name;
            let offset = (field.offset as i64).wrapping_sub(map.address.offset);
            let base = map.address.base.map_or("0", |it| it.text);
            self.put(format!(
                "mov.u64 %ck_d64, {name}; cvta.{}.u64 %ck_d64, %ck_d64;",
                self.parameters
            ));
            self.put(format!(
                "add.s64 %ck_d64, %ck_d64, {offset}; setp.eq.u64 %ck_p, %ck_d64, {base};"
            ));
            self.put("selp.b64 %ck_c64, %ck_b64, %ck_c64, %ck_p;");
        }
        self.put("mov.b64 {%ck_a32, %ck_b32}, %ck_c64;");
    }

    /// Sets `%ck_more` to how far a tile goes past its first byte.
    pub(super) fn measure_tile(&mut self, need: &Need<'f, 'a>) {
        self.load_map_word(need.instruction, need.at);
        self.put("sub.u32 %ck_a32, %ck_a32, 1; cvt.u64.u32 %ck_more, %ck_a32;");
    }

    /// Sets `%ck_on` if a bulk copy has any bytes, `%ck_lead` to how many at its start are left out, and `%ck_more`
    /// to how far the last lies after the first. If all are left out, that is too far for shared memory.
    pub(super) fn measure_bulk(&mut self, size: &Operand<'a>, edges: Edges<'_, 'a>) {
        self.put(format!("mov.b32 %ck_a32, {size}; setp.ne.u32 %ck_on, %ck_a32, 0;"));
        match edges {
            Edges::Whole => self.put("mov.u32 %ck_b32, 0; mov.u32 %ck_c32, 0;"),
            Edges::Ignored(left, right) => {
                self.put(format!("mov.b32 %ck_b32, {left}; mov.b32 %ck_c32, {right};"));
            }
            Edges::Masked(mask) => {
                let mask = self.compute(16, "mov.b16", &[&mask.to_string()]);
                self.put(format!("cvt.u32.u16 %ck_d32, {mask}; setp.eq.u32 %ck_p, %ck_d32, 0;"));
                self.put("selp.b32 %ck_d32, 0xffff, %ck_d32, %ck_p; brev.b32 %ck_b32, %ck_d32;");
                self.put("clz.b32 %ck_b32, %ck_b32; clz.b32 %ck_c32, %ck_d32;");
                self.put(format!("sub.u32 %ck_c32, %ck_c32, {};", 32 - BULK_ALIGNMENT));
            }
        }
        self.put("cvt.u64.u32 %ck_lead, %ck_b32; sub.u32 %ck_a32, %ck_a32, %ck_b32;");
        self.put("sub.u32 %ck_a32, %ck_a32, %ck_c32; sub.u32 %ck_a32, %ck_a32, 1;");
        self.put("cvt.u64.u32 %ck_more, %ck_a32;");
    }

    /// Puts the wait for an `mbarrier`. If it fails, the thread looks whether that may be for good. One that runs on
    /// after a failure is then told that the wait has succeeded.
    pub(super) fn wait(&mut self, instruction: &Instruction<'a>, at: usize) {
        let Some(has_ended) = instruction.operands.first() else { return };
        let succeeds = format!("setp.eq.u32 {has_ended}, 0, 0;");
        let unguarded = Instruction { guard: None, ..instruction.clone() };
        self.under_guard(instruction, |it| {
            if it.broken.contains(&at) {
                return it.put(&succeeds);
            }
            let [look, back] = [(); 2].map(|()| it.label());
            it.put(match it.runs_on() && it.tested.contains(&at) {
                true => format!("{succeeds} @%ck_ok {unguarded}"),
                false => unguarded.to_string(),
            });
            it.put(format!("@!{has_ended} bra {look}; {back}:"));
            it.aside(&look, |it| {
                it.look_for_failure();
                it.give_up();
                it.put(format!("@%ck_p {succeeds} bra {back};"));
            });
        });
    }

    /// What follows a barrier of the warp, the block or the cluster, which is the statement `at`.
    pub(super) fn after_barrier(&mut self, instruction: &Instruction<'a>, at: usize) {
        let ties = &self.selection.ties;
        let mnemonic = &instruction.mnemonic;
        if !matches!(
            mnemonic.opcode,
            Opcode::Bar | Opcode::Barrier | Opcode::BarWarp | Opcode::BarrierCluster
        ) {
            return;
        }
        let only_arrives = mnemonic.has(Flag::Arrive);
        if mnemonic.opcode == Opcode::BarrierCluster && ties.reaches_cluster {
            let guard = super::guard_of(instruction);
            self.put(format!("{guard}setp.eq.u32 %ck_arrived, {}, 1;", u32::from(only_arrives)));
        }
        if !only_arrives && ties.may_publish(self.facts, at) {
            self.look_for_failure();
            self.give_up();
        }
    }
}
