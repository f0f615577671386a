//! The test of an address that was not traced, against all that the kernel may reach.

use super::{BLOCK, Emitter};
use crate::check::Plan;
use crate::check::analysis::{Storage, Value};
use crate::check::select::{Need, Test};
use crate::syntax::Space;
use crate::typed::{Intent, Meaning, Name};

impl<'f, 'a> Emitter<'_, 'f, 'a> {
    /// Sets `%ck_bad` unless the access lies inside something. It leaves the address in `%ck_a64`.
    pub(super) fn search(&mut self, test: &Test<'f, 'a>) {
        let need = &test.members[0];
        self.first_byte(need, test.lowest, &format!("%ck_a{}", need.bits));
        if need.bits == 32 {
            self.put("cvt.u64.u32 %ck_a64, %ck_a32;");
        }
        self.put("setp.eq.u32 %ck_bad, 0, 0;");
        let writes = test.members.iter().any(|need| need.intent != Intent::Read);
        if need.may_be_global() {
            self.search_tables(test, writes);
        }
        for storage in self.variables(need, writes) {
            self.start_of(storage, need, &format!("%ck_b{}", need.bits));
            if need.bits == 32 {
                self.put("cvt.u64.u32 %ck_b64, %ck_b32;");
            }
            match storage.bytes {
                Some(bytes) => self.put(format!("mov.u64 %ck_c64, {bytes};")),
                None => self.load_word(64, "%ck_c64", Plan::DYNAMIC_SHARED),
            }
            self.accept_if_inside(test);
        }
    }

    /// Clears `%ck_bad` if the access lies in the `%ck_c64` bytes at `%ck_b64`.
    fn accept_if_inside(&mut self, test: &Test<'f, 'a>) {
        self.put("sub.u64 %ck_e64, %ck_a64, %ck_b64;");
        self.test_outside(&test.members[0], test.span - 1);
        self.put("and.pred %ck_bad, %ck_bad, %ck_p;");
    }

    /// Looks in the launch's own table, and then in that of a replay's further views. All threads go
    /// the same way, as each branch depends only on the tables' lengths.
    fn search_tables(&mut self, test: &Test<'f, 'a>, writes: bool) {
        let word = self.plan.table_word();
        let [next, done] = [(); 2].map(|()| self.label());
        // `%ck_q` says whether the entries are in the block.
        self.load_word(64, "%ck_b64", word);
        self.load_word(64, "%ck_c64", word + 1);
        self.load_word(64, "%ck_d64", word + 2);
        self.put(format!(
            "setp.eq.u32 %ck_first, 0, 0; setp.eq.u64 %ck_q, %ck_d64, 0; mov.u64 %ck_e64, {BLOCK};"
        ));
        self.put(format!("@%ck_q add.u64 %ck_d64, %ck_e64, {};", 8 * (word + Plan::TABLE_HEAD)));

        self.put(format!("{next}: .pragma \"nounroll\";"));
        if writes {
            self.put("mad.lo.u64 %ck_d64, %ck_b64, 16, %ck_d64; mov.u64 %ck_b64, %ck_c64;");
        }
        self.bisect(&test.members[0]);
        self.accept_if_inside(test);

        self.load_word(64, "%ck_e64", word + 3);
        self.put(format!("setp.ne.and.u64 %ck_p, %ck_e64, 0, %ck_first; @!%ck_p bra {done};"));
        self.put(
            "ld.global.v2.u64 {%ck_b64, %ck_c64}, [%ck_e64]; ld.global.u64 %ck_d64, [%ck_e64+16];",
        );
        self.put("setp.ne.u32 %ck_first, 0, 0; setp.ne.u32 %ck_q, 0, 0;");
        self.put(format!("setp.ne.u64 %ck_p, %ck_b64, 0; @%ck_p bra {next}; {done}:"));
    }

    /// Among the `%ck_b64` entries at `%ck_d64`, finds the last that starts at or before the access. It
    /// leaves that one's address in `%ck_b64`, and its length in `%ck_c64`.
    fn bisect(&mut self, need: &Need<'f, 'a>) {
        let next = self.label();
        let block = self.parameters;
        let sought = if need.rest.is_variable() {
            "add.u64 %ck_c64, %ck_a64, %ck_skip;"
        } else {
            "mov.u64 %ck_c64, %ck_a64;"
        };
        self.put(format!("{sought} cvt.u32.u64 %ck_b32, %ck_b64;"));
        self.put(format!("{next}: .pragma \"nounroll\"; shr.u32 %ck_c32, %ck_b32, 1;"));
        self.put("sub.u32 %ck_b32, %ck_b32, %ck_c32; mad.wide.u32 %ck_e64, %ck_c32, 16, %ck_d64;");
        self.put(format!("mov.u64 %ck_f64, 0; @%ck_q ld.{block}.u64 %ck_f64, [%ck_e64];"));
        self.put("@!%ck_q ld.global.u64 %ck_f64, [%ck_e64];");
        self.put("setp.le.u64 %ck_p, %ck_f64, %ck_c64; selp.b64 %ck_d64, %ck_e64, %ck_d64, %ck_p;");
        self.put(format!("setp.gt.u32 %ck_p, %ck_b32, 1; @%ck_p bra {next};"));
        self.put(format!("@%ck_q ld.{block}.v2.u64 {{%ck_b64, %ck_c64}}, [%ck_d64];"));
        self.put("@!%ck_q ld.global.v2.u64 {%ck_b64, %ck_c64}, [%ck_d64];");
    }

    /// The variables that an access may reach: those whose address the kernel takes, and those whose
    /// address it may find in memory. It writes none that the module only reads.
    fn variables(&self, need: &Need<'f, 'a>, writes: bool) -> Vec<Storage<'a>> {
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
            .all()
            .chain(self.state.constants.iter().copied())
            .map(|name| Name { text: "", meaning: facts.source.module.meaning(name) });
        let allowed = |name: Name<'a>| {
            let is_own = !matches!(name.meaning, Meaning::ModuleVariable(_, Space::Global));
            let storage = facts.storage(name)?;
            (is_own || !writes || self.state.may_write(storage.name)).then_some(storage)
        };
        let mut all: Vec<_> = named.chain(shared).filter_map(allowed).collect();
        all.retain(|storage| need.may_reach(storage.space));
        all.sort_by_key(|storage| storage.name);
        all.dedup_by_key(|storage| storage.name);
        all
    }
}
