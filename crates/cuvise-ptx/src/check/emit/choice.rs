//! The test of an address that comes from one of a few arguments, as that of `in ? in : out` does.

use super::{BLOCK, Emitter};
use crate::check::select::{Choice, Test};
use crate::check::{Cause, Plan, Reading, Subject};

impl<'f, 'a> Emitter<'_, 'f, 'a> {
    /// Sets `%ck_bad` unless the access is within one of `limits`. Each has a site of its own. That
    /// of the nearest view before the address is left in `%ck_f32`, and the offset in `%ck_a64`.
    pub(super) fn choose(&mut self, test: &Test<'f, 'a>, limits: &[Choice]) {
        let need = &test.members[0];
        self.address(need, test.lowest, "%ck_d64");
        self.put("setp.eq.u32 %ck_bad, 0, 0;");
        for (position, &Choice { argument, limit }) in limits.iter().enumerate() {
            let parameter = self.facts.function.parameters[argument].name;
            let word = Plan::LIMITS + 2 * limit;
            self.put(format!(
                "ld.param.b64 %ck_b64, [{parameter}]; sub.s64 %ck_b64, %ck_d64, %ck_b64;"
            ));
            self.put(format!("ld.param.b64 %ck_c64, [{BLOCK}+{}];", 8 * word));
            self.put("setp.ge.and.u64 %ck_bad, %ck_b64, %ck_c64, %ck_bad;");

            let cause = Cause::Access {
                subject: Subject::Candidate(argument),
                reading: Reading::offset_of(64),
                members: self.members(test),
            };
            let site = self.site(need.instruction, cause, limit);
            if position == 0 {
                self.put(format!("mov.b64 %ck_a64, %ck_b64; mov.u32 %ck_f32, {site};"));
                continue;
            }
            self.put(
                "setp.lt.u64 %ck_q, %ck_b64, %ck_a64; selp.b64 %ck_a64, %ck_b64, %ck_a64, %ck_q;",
            );
            self.put(format!("selp.b32 %ck_f32, {site}, %ck_f32, %ck_q;"));
        }
    }
}
