//! Kernels written to mislead the prover.

use std::sync::Arc;

use crate::case::Case;
use crate::trial::{Side, Trial, Way};

/// Writes `out[%i]`.
const STORE: &str = "mad.wide.s32 %d, %i, 4, %out; st.global.u32 [%d], 1;";

/// A kernel `k(out, n)`, which starts with those two in `%out` and `%n`, and its thread's index in `%t`.
fn module(declarations: &str, body: &str) -> Arc<str> {
    let text = format!(
        ".version 8.8\n.target sm_89\n.address_size 64\n{declarations}\n\
         .visible .entry k(.param .u64 out, .param .u32 n) {{\n\
         .reg .pred %p, %q; .reg .b16 %h; .reg .b32 %n, %t, %i, %j; .reg .b64 %out, %d, %e; \
         ld.param.u64 %out, [out]; ld.param.u32 %n, [n]; mov.u32 %t, %tid.x;\n{body}\nret;\n}}\n"
    );
    text.into()
}

/// One block of four threads, and an `out` of 16 words.
fn case(ptx: &Arc<str>, n: i32) -> Case {
    Case::new(ptx, "k", 1, 4).output(&[0u32; 16]).int(n as usize)
}

#[track_caller]
fn assert_reported(body: &str, n: i32) {
    let mut trial = Trial::new();
    if let Err(why) = trial.compare(&case(&module("", body), n), false) {
        panic!("{why}\n{body}");
    }
    assert_eq!(trial.tally.reported, 1, "{body}");
}

/// Each has an `n` that is proved, so that the rule in question is at work, and one that is wrong.
#[track_caller]
fn assert_told_apart(kernels: &[(&str, i32, i32)]) {
    for &(body, right, wrong) in kernels {
        let body = format!("{body} {STORE}");
        let proof = Side::new(Way::Checked).proof(&case(&module("", &body), right));
        assert!(proof.is_complete(), "{proof}\n{body}");
        assert_reported(&body, wrong);
    }
}

/// The simulator runs these as they are written, so only the proof can show what a GPU would do.
#[track_caller]
fn assert_store_is_tested(bodies: &[&str], n: i32) {
    let lacks_test = |body: &&&str| {
        let case = Case { block: [32, 1, 1], ..case(&module("", &format!("{body} {STORE}")), n) };
        let proof = Side::new(Way::Checked).proof(&case);
        let is_kept = |words| proof.to_string().contains(words);
        !proof.needs_all_tests() && !is_kept("`st.global.u32`") && !is_kept("no test is left out")
    };
    let untested: Vec<_> = bodies.iter().filter(lacks_test).collect();
    assert!(untested.is_empty(), "{untested:#?}");
}

/// ptxas deletes a loop whose results are not used, whether or not it ends.
#[test]
fn loop_that_some_threads_never_leave_is_no_guard() {
    let bodies = [
        "mov.u32 %i, %t; setp.ge.s32 %p, %t, %n; L: @%p bra L;",
        "mov.u32 %i, %t; mov.u32 %j, 0; \
         L: add.u32 %j, %j, 1; and.b32 %j, %j, 3; setp.ne.u32 %p, %j, %t; @%p bra L;",
        "mov.u32 %i, %n; setp.ge.s32 %p, %n, 16; L: @%p bra L;",
        "mov.u32 %i, %t; setp.ge.s32 %p, %t, %n; setp.eq.u32 %q, %n, 0; \
         L: @!%q bra M; st.global.s32 [%out], 1; M: @%p bra L;",
        "mov.u32 %i, %t; setp.lt.s32 %p, %t, %n; L: ld.global.s32 %j, [%out]; setp.eq.u32 %q, %j, 0; \
         @%q bra M; @%p bra END; M: mov.u32 %j, 0; bra L; END:",
    ];
    assert_store_is_tested(&bodies, 16);
}

#[test]
fn loop_that_is_known_to_end_or_that_has_an_effect_is_no_obstacle() {
    for body in [
        "mov.u32 %j, %t; L: add.u32 %j, %j, 3; setp.lt.s32 %p, %j, %n; @%p bra L;",
        "mov.u32 %j, %n; L: shr.u32 %j, %j, 1; setp.gt.u32 %p, %j, %t; @%p bra L;",
        "mov.u32 %j, 1; L: shl.b32 %j, %j, 1; setp.lt.s32 %p, %j, %n; @%p bra L;",
        "L: ld.global.u32 %j, [%out]; setp.ne.u32 %p, %j, 0; @%p bra L;",
        "setp.ge.s32 %p, %t, %n; L: st.global.u32 [%out], 2; @%p bra L;",
        "setp.lt.s32 %p, %t, %n; @%p bra M; L: bra L; M:",
    ] {
        let ptx = module("", &format!("mov.u32 %i, %t; {body} {STORE}"));
        let proof = Side::new(Way::Checked).proof(&case(&ptx, 16));
        assert!(proof.is_complete(), "{proof}\n{body}");
    }
}

/// ptxas moves the store above the branch. A checked kernel's loop has a way out, which prevents that.
#[test]
fn branch_into_a_loop_with_no_way_out_is_no_guard_in_the_original() {
    let body = format!("mov.u32 %i, %t; setp.lt.s32 %p, %t, %n; @%p bra M; L: bra L; M: {STORE}");
    let proof =
        Side::new(Way::Checked).proof(&Case { block: [32, 1, 1], ..case(&module("", &body), 16) });
    assert!(!proof.is_complete(), "{proof}");
}

/// ptxas hands the stored value to the load, and then drops what would bound it.
#[test]
fn value_that_was_never_set_stays_so_through_memory() {
    let bodies = [
        "st.global.s32 [%out], %j; ld.global.u32 %i, [%out]; and.b32 %i, %i, 15;",
        ".local .u32 own; ld.local.u32 %j, [own]; \
         st.global.s32 [%out], %j; ld.global.u32 %i, [%out]; min.u32 %i, %i, 15;",
    ];
    assert_store_is_tested(&bodies, 0);
}

#[test]
fn remainder_of_a_long_sum_may_still_be_negative() {
    for terms in 0..50 {
        let sum = "popc.b32 %j, %t; add.s32 %i, %i, %j;".repeat(terms);
        let index = "rem.s32 %i, %i, 4; or.b32 %i, %i, 8; or.b32 %i, %i, 1;";
        assert_reported(&format!("sub.s32 %i, %t, %n; {sum} {index} {STORE}"), 3);
    }
}

#[test]
fn offset_on_an_operand_of_or_counts_in_a_test_for_zero() {
    let guard = "or.b32 %j, %t, %n; or.b32 %j, %j+1, %t; setp.ne.u32 %p, %j, 0; @%p ret;";
    assert_reported(&format!("{guard} mov.u32 %i, %n; {STORE}"), -1);
}

#[test]
fn variable_of_a_function_that_has_returned_is_not_reached_on_the_stack() {
    for (variable, name) in [(".local .align 4 .b8 own[16];", "own"), ("", "given")] {
        let function = format!(
            ".func (.param .b64 result) f(.param .b32 given) {{ {variable} .reg .b64 d; \
             mov.u64 d, {name}; cvta.local.u64 d, d; st.param.b64 [result], d; ret; }}"
        );
        let body = "{ .param .b32 a; .param .b64 r; st.param.b32 [a], 1; call (r), f, (a); \
                    ld.param.b64 %d, [r]; } st.u32 [%d], 7; st.global.u32 [%out], 1;";
        // A report would do, and so would a kernel whose variables outlive their calls.
        if let Err(why) = Trial::new().compare(&case(&module(&function, body), 0), false) {
            assert!(why.ends_with("with checks: nothing is found"), "{why}");
        }
    }
}

#[test]
fn arithmetic_that_wraps_or_changes_sign_is_not_proved() {
    assert_told_apart(&[
        ("add.s32 %i, %t, %n; rem.s32 %i, %i, 16;", 5, -2),
        ("add.s32 %j, %t, %n; setp.ge.s32 %p, %j, 4; @%p ret; mov.u32 %i, %j;", 0, i32::MAX),
        ("add.s32 %i, %t, %n; abs.s32 %i, %i; min.s32 %i, %i, 15;", -9, i32::MIN),
        ("add.s32 %i, %t, %n; shr.u32 %i, %i, 31; shl.b32 %i, %i, 4;", 7, -1),
        ("add.s32 %i, %t, %n; cvt.s32.s8 %i, %i; min.s32 %i, %i, 15;", 100, 126),
        ("add.s32 %i, %t, %n; cvt.u16.u32 %h, %i; cvt.u32.u16 %i, %h;", 12, -1),
        ("mov.u32 %i, 1; shl.b32 %i, %i, %n; sub.s32 %i, %i, 1;", 4, 32),
        ("add.s32 %i, %t, %n; bfe.s32 %i, %i, 1, 4;", 8, 14),
        ("add.s32 %i, %t, %n; mul.hi.s32 %i, %i, 1431655766;", 40, -1),
    ]);
}

#[test]
fn fact_holds_only_on_the_way_where_it_was_found() {
    assert_told_apart(&[
        (
            "add.s32 %i, %t, 14; setp.lt.s32 %p, %i, 16; setp.ne.or.s32 %p, %n, 0, %p; @!%p ret;",
            0,
            1,
        ),
        ("add.s32 %i, %t, 14; setp.lt.s32 %p|%q, %i, %n; @%q ret;", 16, 17),
        (
            "add.s32 %i, %t, 14; setp.lt.s32 %p, %i, 16; setp.ne.s32 %q, %n, 0; \
             @%q setp.lt.s32 %p, %i, 17; @!%p ret;",
            0,
            1,
        ),
        (
            "setp.lt.s32 %p, %t, 2; selp.b32 %i, 15, 0, %p; setp.ge.s32 %p, %t, 2; \
             selp.b32 %j, 0, %n, %p; add.s32 %i, %i, %j;",
            0,
            1,
        ),
    ]);
}

#[test]
fn invariant_of_a_loop_does_not_prove_itself() {
    let round = |step: &str, test: &str| {
        format!("mov.u32 %i, 0; L: {STORE} {step} setp.{test}; @%p bra L; mov.u32 %i, 0;")
    };
    assert_told_apart(&[
        (&round("add.s32 %i, %i, 2;", "ne.s32 %p, %i, %n"), 16, 15),
        (&round("add.s32 %i, %i, %n;", "lt.s32 %p, %i, 16"), 3, -1),
        (&round("add.s32 %i, %i, 1;", "le.u32 %p, %i, %n"), 15, -1),
        (&round("mov.u32 %j, %i; add.s32 %i, %i, 1;", "lt.s32 %p, %j, %n"), 15, 16),
    ]);
}

#[test]
fn comparison_is_a_fact_only_if_both_sides_of_an_or_have_it() {
    let either = |of_even: &str, of_odd: &str| {
        format!(
            ".reg .pred %r; mul.lo.u32 %i, %t, 6; and.b32 %j, %t, 1; setp.eq.u32 %q, %j, 0; \
             setp.lt.s32 %p, {of_even}, %n; and.pred %p, %p, %q; not.pred %q, %q; \
             setp.lt.s32 %r, {of_odd}, %n; and.pred %r, %r, %q; or.pred %p, %p, %r; @!%p ret;"
        )
    };
    assert_told_apart(&[(&either("%i", "%i"), 16, 19)]);
    assert_reported(&format!("{} {STORE}", either("%i", "%t")), 16);
}

/// As Rust's `Option<&mut u32>` is.
#[test]
fn pointer_that_may_be_null_is_proved_only_behind_a_test_for_that() {
    let kernel = |null: u32| {
        format!(
            "setp.lt.u32 %p, %t, %n; mad.wide.u32 %d, %t, 4, %out; selp.b64 %d, %d, 0, %p; \
             setp.eq.u64 %q, %d, {null}; @%q bra END; st.global.u32 [%d], 1; END:"
        )
    };
    let proof = Side::new(Way::Checked).proof(&case(&module("", &kernel(0)), 2));
    assert!(proof.is_complete(), "{proof}");
    assert_reported(&kernel(8), 2);
}

#[test]
fn panic_is_left_out_only_of_a_launch_that_cannot_come_to_it() {
    let panic = ".func $panic0() { // cuvise-panic-1 lib.rs:1:1 too far\n\ttrap;\n}";
    // The second panic depends on memory, and the way to it passes one that is ruled out.
    let body = "setp.ge.u32 %p, %t, %n; @%p bra FAR; ld.global.u32 %j, [%out]; setp.eq.u32 %q, %j, 7; \
                @%q bra SEVEN; ret; SEVEN: setp.ge.u32 %p, %t, 9; @%p bra FAR; call $panic0, (); ret; \
                FAR: call $panic0, ();";
    let ptx = module(panic, body);
    for (n, first, reported) in [(4, 0u32, 0), (3, 0, 1), (4, 7, 1)] {
        let case = Case::new(&ptx, "k", 1, 4).output(&[first]).int(n);
        let proof = Side::new(Way::Checked).proof(&case);
        assert_eq!(proof.needs_all_tests(), n == 3, "{proof}");
        let mut trial = Trial::new();
        trial.compare(&case, false).unwrap();
        assert_eq!(trial.tally.reported, reported, "{n} {first}");
    }
}
