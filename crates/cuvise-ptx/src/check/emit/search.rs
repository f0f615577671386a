//! The test of an address that was not traced, against all that the kernel may reach.

use super::{BLOCK, Emitter};
use crate::check::analysis::{Storage, Value};
use crate::check::select::{Need, Rest, Test};
use crate::check::{Extent, Plan};
use crate::syntax::Space;
use crate::typed::{Intent, Meaning, Name};

impl<'f, 'a> Emitter<'_, 'f, 'a> {
    /// Sets `%ck_bad` unless the access lies inside something. It leaves the address in `%ck_a64`,
    /// and the start and the extent of the nearest view before it in `%ck_b64` and `%ck_c64`.
    pub(super) fn search(&mut self, test: &Test<'f, 'a>, condition: Option<&str>) {
        let need = &test.members[0];
        let done = self.label();
        self.address(need, 0, &format!("%ck_a{}", need.bits));
        if need.bits == 32 {
            self.put("cvt.u64.u32 %ck_a64, %ck_a32;");
        }
        self.put(match need.rest {
            Rest::Size(_) | Rest::Rows { .. } => {
                format!("add.u64 %ck_g64, %ck_more, {};", need.bytes - 1)
            }
            _ => format!("mov.u64 %ck_g64, {};", need.bytes - 1),
        });
        self.put("mov.u64 %ck_b64, 0; mov.u64 %ck_c64, 0; setp.eq.u32 %ck_bad, 0, 0;");
        if let Some(condition) = condition {
            self.put(format!("not.pred %ck_p, {condition}; @%ck_p bra {done};"));
        }
        let search = need.may_be_global().then(|| self.label());
        if let Some(search) = &search {
            self.find_own_table();
            self.bisect(search);
            self.put(format!("and.b64 %ck_f64, %ck_c64, {};", Extent::BYTES_MASK));
            if need.intent != Intent::Read {
                self.put("setp.lt.s64 %ck_p, %ck_c64, 0; selp.b64 %ck_f64, %ck_f64, 0, %ck_p;");
            }
            self.test_inside("%ck_b64");
            self.put(format!("@!%ck_bad bra {done};"));
        }
        for storage in self.variables(need) {
            self.start_of(storage, need, &format!("%ck_d{}", need.bits));
            if need.bits == 32 {
                self.put("cvt.u64.u32 %ck_d64, %ck_d32;");
            }
            self.put(match storage.bytes {
                Some(bytes) => format!("mov.u64 %ck_f64, {bytes};"),
                None => format!("ld.param.u64 %ck_f64, [{BLOCK}+{}];", 8 * Plan::DYNAMIC_SHARED),
            });
            self.test_inside("%ck_d64");
        }
        if let Some(search) = &search {
            self.put(format!("@!%ck_bad bra {done};"));
            self.find_second_table(&done);
            self.put(format!("bra {search};"));
        }
        self.put(format!("{done}:"));
    }

    /// Clears `%ck_bad` if the access's first and last byte lie in the `%ck_f64` bytes at `start`.
    fn test_inside(&mut self, start: &str) {
        self.put(format!(
            "sub.u64 %ck_e64, %ck_a64, {start}; setp.ge.u64 %ck_p, %ck_e64, %ck_f64;"
        ));
        self.put(
            "add.u64 %ck_e64, %ck_e64, %ck_g64; setp.ge.or.u64 %ck_p, %ck_e64, %ck_f64, %ck_p;",
        );
        self.put("and.pred %ck_bad, %ck_bad, %ck_p;");
    }

    /// Puts the launch's table into `%ck_d64`, and its length into `%ck_b32`. `%ck_q` says whether it
    /// is among the parameters.
    fn find_own_table(&mut self) {
        let word = 8 * self.plan.table_word();
        self.put(
            "setp.eq.u32 %ck_first, 0, 0; mov.u64 %ck_near_start, 0; mov.u64 %ck_near_extent, 0;",
        );
        self.put(format!(
            "ld.param.u32 %ck_b32, [{BLOCK}+{word}]; ld.param.u64 %ck_d64, [{BLOCK}+{}];",
            word + 8
        ));
        self.put(format!("setp.eq.u64 %ck_q, %ck_d64, 0; mov.u64 %ck_e64, {BLOCK};"));
        self.put(format!("@%ck_q add.u64 %ck_d64, %ck_e64, {};", word + 16));
    }

    /// The same for the table of a replay's further views. It goes to `none` if there is no such table,
    /// or if that has been searched too.
    fn find_second_table(&mut self, none: &str) {
        self.put("setp.gt.u64 %ck_p, %ck_near_start, %ck_b64;");
        self.put(
            "@%ck_p mov.b64 %ck_b64, %ck_near_start; @%ck_p mov.b64 %ck_c64, %ck_near_extent;",
        );
        self.put("mov.b64 %ck_near_start, %ck_b64; mov.b64 %ck_near_extent, %ck_c64;");

        // Only a graph's launch has the number 0, and a cell that is long enough.
        self.put(format!("ld.param.u64 %ck_d64, [{BLOCK}+{}];", 8 * Plan::NUMBER));
        self.put(format!("setp.eq.and.u64 %ck_p, %ck_d64, 0, %ck_first; @!%ck_p bra {none};"));
        self.put(format!("ld.param.u64 %ck_d64, [{BLOCK}+{}];", 8 * Plan::CELL));
        self.put(
            "ld.global.v2.u64 {%ck_e64, %ck_d64}, [%ck_d64+16]; cvt.u32.u64 %ck_b32, %ck_e64;",
        );
        self.put(format!("setp.eq.u32 %ck_p, %ck_b32, 0; @%ck_p bra {none};"));
        self.put("setp.ne.u32 %ck_first, 0, 0; setp.ne.u32 %ck_q, 0, 0;");
    }

    /// Bisects a table for the last entry that starts at or before the address, from the label `next`
    /// on. The first entry starts at 0.
    fn bisect(&mut self, next: &str) {
        self.put(format!("{next}: .pragma \"nounroll\"; shr.u32 %ck_c32, %ck_b32, 1;"));
        self.put("sub.u32 %ck_b32, %ck_b32, %ck_c32; mad.wide.u32 %ck_e64, %ck_c32, 16, %ck_d64;");
        self.put("mov.u64 %ck_f64, 0; @%ck_q ld.param.u64 %ck_f64, [%ck_e64]; @!%ck_q ld.global.u64 %ck_f64, [%ck_e64];");
        self.put("setp.le.u64 %ck_p, %ck_f64, %ck_a64; @%ck_p mov.b64 %ck_d64, %ck_e64;");
        self.put(format!("setp.gt.u32 %ck_p, %ck_b32, 1; @%ck_p bra {next};"));
        self.put("@%ck_q ld.param.v2.u64 {%ck_b64, %ck_c64}, [%ck_d64];");
        self.put("@!%ck_q ld.global.v2.u64 {%ck_b64, %ck_c64}, [%ck_d64];");
    }

    /// The variables that an access may reach: those whose address the kernel takes, and those that
    /// its family shares, whose address it may find in memory.
    fn variables(&self, need: &Need<'f, 'a>) -> Vec<Storage<'a>> {
        let facts = self.facts;
        let values = &facts.values;
        let is_reached = |&(index, name): &(usize, &Name<'a>)| match name.meaning {
            // A parameter has no generic address unless the kernel asks for one.
            Meaning::Parameter(_) if need.space.is_none() => {
                values.all.contains(&Value::Generic(index))
            }
            Meaning::Variable(_, Space::Param) => false,
            _ => true,
        };
        let named = values.variables.iter().enumerate().filter(is_reached).map(|(_, name)| *name);
        let shared = self
            .state
            .iter()
            .map(|name| Name { text: "", meaning: facts.source.module.meaning(name) });
        let mut all: Vec<_> = named.chain(shared).filter_map(|name| facts.storage(name)).collect();
        all.retain(|storage| need.may_reach(storage.space));
        all.sort_by_key(|storage| storage.name);
        all.dedup_by_key(|storage| storage.name);
        all
    }
}
