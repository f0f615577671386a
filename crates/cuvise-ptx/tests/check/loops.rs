//! Which tests a lean kernel takes out of its loops, and what it leaves there.

use cuvise_ptx::internal::check::{Demands, Variant, check_with};
use cuvise_ptx::internal::cut::Builds;

use crate::{Output, module};

const INDEXED: &str = include_str!("../../../../kernels/indexed.ptx");

/// Loads a start, an end and a step into `%r0`, `%r1` and `%r2`, and points `%d1` at `out[%r0]`.
const LOADS: &str =
    "ld.global.u32 %r0, [%in]; ld.global.u32 %r1, [%in+4]; ld.global.u32 %r2, [%in+8];
    mad.wide.s32 %d1, %r0, 4, %out;";

/// Writes `out[%r0]`.
const STORE: &str = "mad.wide.s32 %d0, %r0, 4, %out; st.global.u32 [%d0], 1;";

/// Ends a round of `for (; %r0 < %r1; %r0++)`.
const NEXT: &str = "add.s32 %r0, %r0, 1; setp.lt.s32 %p, %r0, %r1; @%p bra L;";

fn variant_of(ptx: &str, kernel: &str, variant: Variant) -> Output {
    let builds = Builds::new([ptx]).unwrap();
    let demands = Demands { variant, ..Demands::default() };
    let mut checked = check_with(&builds.all()[0], &[kernel], &demands).unwrap();
    Output { plan: checked.plans.remove(0).unwrap(), text: checked.text }
}

fn lean_loop(round: &str) -> Output {
    variant_of(&module("", &format!("{LOADS} L: {round} E:")), "k", Variant::Lean)
}

impl Output {
    /// The text of each loop, from its label to the branch back.
    fn loops(&self) -> Vec<&str> {
        let back = |(end, _)| {
            let label = self.text[end..].split([' ', ';']).nth(1)?;
            self.text.get(self.text.find(&format!("{label}:"))?..end)
        };
        self.text.match_indices("bra ").filter_map(back).collect()
    }

    fn tests_in_loops(&self) -> usize {
        self.loops().iter().map(|it| it.matches("not.pred %ck_pass").count()).sum()
    }
}

#[test]
fn address_that_moves_with_a_counter_is_tested_before_its_loop() {
    let bump = |by| format!("st.global.u32 [%d1], 1; add.s64 %d1, %d1, {by};");
    for round in [
        format!("{STORE} {NEXT}"),
        format!("{STORE} add.s32 %r0, %r0, %r2; setp.lt.s32 %p, %r0, %r1; @%p bra L;"),
        format!("{STORE} sub.s32 %r0, %r0, 3; setp.lt.u32 %p, %r0, %r1; @%p bra E; bra L;"),
        format!("{STORE} setp.eq.s32 %p, %r1, %r0; add.s32 %r0, %r0, 2; @!%p bra L;"),
        format!(
            "mul.lo.s32 %r3, %r0, %r2; mad.wide.s32 %d0, %r3, 4, %out; st.u32 [%d0], 1; {NEXT}"
        ),
        // A counter that moves by a power of two ends in its first lap, or never.
        format!(
            "{STORE} add.s32 %r0, %r0, 1; add.s32 %r1, %r1, 4096; setp.ne.s32 %p, %r1, 0; @%p bra L;"
        ),
        format!("{} add.s32 %r1, %r1, -1; setp.ne.s32 %p, %r1, 0; @%p bra L;", bump("12")),
        format!("mul.wide.s32 %d2, %r2, 4; {} {NEXT}", bump("%d2")),
        format!(
            "mad.wide.s32 %d2, %r1, 4, %out; {} setp.ne.s64 %p, %d1, %d2; @%p bra L;",
            bump("4")
        ),
    ] {
        let output = lean_loop(&round);
        assert_eq!((output.loops().len(), output.tests_in_loops()), (1, 0), "{round}");
        assert!(output.plan.longest[&0] >= 1 << 30, "{round}");
    }
}

#[test]
fn address_that_stays_is_tested_before_a_loop_that_is_not_counted() {
    let output = lean_loop(
        "st.global.u32 [%d1], 1; shr.u32 %r1, %r1, 1; setp.ne.u32 %p, %r1, 0; @%p bra L;",
    );
    assert_eq!((output.loops().len(), output.tests_in_loops()), (1, 0));
    assert!(output.plan.longest.is_empty());
}

#[test]
fn test_stays_in_its_loop_unless_each_of_its_addresses_is_known_to_be_used() {
    let odd = "and.b32 %r3, %r0, 1; setp.eq.u32 %q, %r3, 1;";
    for round in [
        format!("{odd} mad.wide.s32 %d0, %r0, 4, %out; @%q st.global.u32 [%d0], 1; {NEXT}"),
        format!("{odd} @%q bra A; {STORE} A: {NEXT}"),
        format!("{STORE} {odd} @%q bra E; {NEXT}"),
        format!("{STORE} {odd} @%q exit; {NEXT}"),
        format!("{STORE} {odd} A: @%q bra A; {NEXT}"),
        format!("{STORE} {odd} @%q add.s32 %r0, %r0, 1; {NEXT}"),
        format!("{STORE} sub.s32 %r1, %r1, 1; {NEXT}"),
        format!("{STORE} add.s32 %r2, %r2, 1; add.s32 %r0, %r0, %r2; {NEXT}"),
        format!("setp.ge.s32 %p, %r0, %r1; @%p bra E; {STORE} add.s32 %r0, %r0, 1; bra L;"),
        // These counters could wrap, and end, while the address is still inside a usual view.
        format!(
            "{STORE} add.s32 %r0, %r0, 1; add.s32 %r1, %r1, %r2; setp.gt.s32 %p, %r1, 0; @%p bra L;"
        ),
        format!(
            "{STORE} add.s32 %r0, %r0, 1; add.s32 %r1, %r1, 4097; setp.ne.s32 %p, %r1, 0; @%p bra L;"
        ),
    ] {
        assert_eq!(lean_loop(&round).tests_in_loops(), 1, "{round}");
    }
}

#[test]
fn loop_that_another_branches_straight_into_has_its_test() {
    let odd = "shr.u32 %r0, %r0, 1; setp.eq.u32 %p, %r0, 0;";
    let second =
        "M: st.global.u32 [%d1], 1; shr.u32 %r1, %r1, 1; setp.ne.u32 %p, %r1, 0; @%p bra M;";
    let output = lean_loop(&format!("{STORE} {odd} @%p bra M; bra L; {second}"));
    assert_eq!((output.tests_in_loops(), output.count("@!%ck_ok exit;")), (1, 2));
}

#[test]
fn end_of_a_loop_whose_test_comes_before_it_is_loaded_once() {
    let body = "ld.global.u32 %r0, [%in]; ld.global.u32 %r1, [%out]; mad.wide.s32 %d1, %r0, 4, %out;
        L: st.global.u32 [%d1], 1; add.s64 %d1, %d1, 4; sub.s32 %r1, %r1, 1; setp.ne.s32 %p, %r1, 0; @%p bra L;";
    let output = variant_of(&module("", body), "k", Variant::Lean);
    assert_eq!((output.tests_in_loops(), output.count("ld.relaxed")), (0, 1));
}

#[test]
fn lean_loops_with_loaded_indices_have_no_stop_and_no_new_branch() {
    for (kernel, tests) in [("spmv_thread", 2), ("spmv_warp", 2), ("embedding", 0), ("gather", 1)] {
        let lean = variant_of(INDEXED, kernel, Variant::Lean);
        let full = variant_of(INDEXED, kernel, Variant::Full);
        assert_eq!(lean.tests_in_loops(), tests, "{kernel}");
        assert!(lean.loops().iter().all(|it| !it.contains("exit")), "{kernel}");
        assert_eq!(lean.count("bra "), full.count("bra "), "{kernel}");
        assert!(full.plan.longest.is_empty() && full.loops().iter().all(|it| it.contains("exit")));
    }
}

#[test]
fn failed_thread_runs_on_only_through_indices_that_nothing_writes() {
    let scatter = |view| {
        let one = |it| {
            format!(
                "ld.global.u32 %r{it}, [%d2+{}]; mad.wide.s32 %d0, %r{it}, 4, %out; st.global.u32 [%d0], 1;",
                4 * it
            )
        };
        let start = format!("{LOADS} mad.wide.s32 %d2, %r0, 4, {view};");
        let body = format!("{start} L: {} {} add.s64 %d2, %d2, 8; {NEXT}", one(4), one(5));
        variant_of(&module("", &body), "k", Variant::Lean).tests_in_loops()
    };
    assert_eq!([scatter("%in"), scatter("%out")], [1, 2]);
}

#[test]
fn unsigned_index_of_a_lean_kernel_is_compared_in_32_bits() {
    let body = "ld.global.u32 %r0, [%in]; mad.wide.u32 %d0, %r0, 4, %out; st.global.u32 [%d0], 1;";
    let plan = variant_of(&module("", body), "k", Variant::Lean).plan;
    assert_eq!(plan.bounds.last().unwrap().domain, 0..u32::MAX.into());
    assert_eq!(plan.longest[&0], 4 * u64::from(u32::MAX));
}
