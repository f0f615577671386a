//! Giving everything a value before the kernel's own code runs.
//!
//! A compiler may take a value that was never set for one number in a test and for another in the
//! access, and so delete the test. That holds for local arrays too, which it can keep in registers.

use super::Emitter;
use crate::syntax::Space;
use crate::typed::{Name, Opcode, Type};

/// Local variables up to this size are zeroed with no loop, so that they can still be registers.
const UNROLLED_BYTES: u64 = 1024;

impl Emitter<'_, '_, '_> {
    pub(super) fn start(&mut self) {
        let facts = self.facts;
        self.put("mov.u32 %ck_polls, 0;");
        match self.runs_on() {
            true => self.put("setp.eq.u32 %ck_ok, 0, 0;"),
            false => self.number_thread(),
        }
        if self.plan.shared_words > 0 {
            self.start_counters();
            self.start_ties();
            self.put("bar.sync 0;");
        }
        if self.plan.has_workspace {
            self.load_word(64, "%ck_a64", self.plan.workspace_word());
            self.put("mov.b64 {%ck_workspace_low, %ck_workspace_high}, %ck_a64;");
        }
        for holder in &facts.values.unset {
            let whole = holder.name.text.split('.').next().unwrap_or_default();
            let lanes = ["x", "y", "z", "w"].into_iter().take(holder.register.lanes.into());
            match holder.register.lanes {
                1 => self.zero_as("", whole, holder.register.ty),
                _ => lanes.for_each(|lane| {
                    self.zero_as("", &format!("{whole}.{lane}"), holder.register.ty)
                }),
            }
        }
        let takes_carry = |opcode| matches!(opcode, Opcode::Addc | Opcode::Subc | Opcode::Madc);
        if facts.instructions().any(|(_, it)| takes_carry(it.mnemonic.opcode)) {
            self.put("add.cc.u32 %ck_a32, %ck_polls, 0;");
        }
        for variable in facts.body.variables.iter().filter(|it| it.space == Space::Local) {
            let (Some(bytes), Some(alignment)) = (variable.size(), variable.alignment()) else {
                continue;
            };
            self.zero_local(variable.name, bytes, alignment.min(16));
        }
    }

    /// Puts the thread's number in the launch into `%ck_thread`.
    pub(super) fn number_thread(&mut self) {
        self.put("mov.u32 %ck_thread, %ctaid.z;");
        let axes = ["ctaid.y", "ctaid.x", "tid.z", "tid.y", "tid.x"];
        for axis in axes {
            self.put(format!("mov.u32 %ck_a32, %n{axis}; mov.u32 %ck_b32, %{axis};"));
            self.put("mad.lo.u32 %ck_thread, %ck_thread, %ck_a32, %ck_b32;");
        }
    }

    fn zero_local(&mut self, name: &str, bytes: u64, alignment: u64) {
        let store = |bytes, address: &str| match bytes {
            16 => format!("st.local.v4.b32 [{address}], {{0, 0, 0, 0}};"),
            _ => format!("st.local.b{} [{address}], 0;", 8 * bytes),
        };
        let mut done = 0;
        if bytes > UNROLLED_BYTES {
            done = bytes / alignment * alignment;
            let next = self.label();
            self.put(format!("mov.u64 %ck_a64, {name}; add.u64 %ck_b64, %ck_a64, {done};"));
            self.put(format!(
                "{next}: {} add.u64 %ck_a64, %ck_a64, {alignment};",
                store(alignment, "%ck_a64")
            ));
            self.put(format!("setp.ne.u64 %ck_p, %ck_a64, %ck_b64; @%ck_p bra {next};"));
        }
        while done < bytes {
            let width = alignment.min(1 << (bytes - done).ilog2());
            self.put(store(width, &format!("{name}+{done}")));
            done += width;
        }
    }

    /// Under `guard`, zeroes a register or the part of one that `name` picks.
    pub(super) fn zero(&mut self, guard: &str, name: Name<'_>) {
        let Some(register) = name.register() else { return };
        if register.lanes == 1 || register.part.is_some() {
            return self.zero_as(guard, name.text, register.ty);
        }
        for lane in ["x", "y", "z", "w"].into_iter().take(register.lanes.into()) {
            self.zero_as(guard, &format!("{name}.{lane}"), register.ty);
        }
    }

    fn zero_as(&mut self, guard: &str, name: &str, ty: Type) {
        self.put(match ty.bits() {
            1 => format!("{guard}setp.ne.u32 {name}, 0, 0;"),
            8 => format!("mov.b32 %ck_a32, 0; {guard}cvt.u8.u32 {name}, %ck_a32;"),
            128 => format!("mov.b64 %ck_a64, 0; {guard}mov.b128 {name}, {{%ck_a64, %ck_a64}};"),
            bits => format!("{guard}mov.b{bits} {name}, 0;"),
        });
    }
}
