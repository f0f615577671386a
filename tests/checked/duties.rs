//! Each thing that a proof must show, and each rule about branches, loops and memory, at its edge.

use cuvise::ptx::internal::check::{Demands, Variant, check_with};
use cuvise::ptx::internal::cut::Builds;

use crate::case::{Argument, Case};
use crate::trial::{Outcome, Side, Way};

const HUGE: i32 = i32::MAX;

/// `STORE` in a body writes byte `%i` of `out`.
const STORE: &str = "cvt.s64.s32 %d, %i; add.u64 %d, %d, %out; st.global.u8 [%d], 1";

const MATRIX: &str = "wmma.load.a.sync.aligned.row.m16n16k16.global.f16
    {%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}, [%out], %a;";

/// How many threads a block has, the scalars `a` and `b`, and the bytes of `out`.
type Numbers = (u32, i32, i32, usize);

/// It starts with its parameters in registers of their names, and its thread's index in `%t` and `%i`.
fn module(declarations: &str, body: &str) -> String {
    format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n{declarations}
         .extern .shared .align 16 .b8 dynamic[];
         .visible .entry k(.param .u64 out, .param .u64 in, .param .u32 a, .param .u32 b) {{
         .reg .pred %p, %q; .reg .b32 %a, %b, %t, %i, %j, %k, %r<8>; .reg .b64 %out, %in, %d, %e;
         .shared .align 16 .b8 tile[16];
         ld.param.u64 %out, [out]; ld.param.u64 %in, [in]; ld.param.u32 %a, [a]; ld.param.u32 %b, [b];
         mov.u32 %t, %tid.x; mov.u32 %i, %t;\n{}\nret;\n}}",
        body.replace("STORE", STORE)
    )
}

fn case(body: &str, (threads, a, b, bytes): Numbers) -> Case {
    let case = Case::new(&module("", body).into(), "k", 1, threads).shared(8);
    let case = case.output(&vec![0u8; bytes]).input(&[7u32]);
    case.with(Argument::Int(a as u32)).with(Argument::Int(b as u32))
}

#[track_caller]
fn assert_proved(side: &mut Side, case: &Case) {
    let proof = side.proof(case);
    assert!(proof.is_complete(), "{proof}\n{}", case.ptx);
    let outcome = side.outcome(case);
    assert!(matches!(outcome, Outcome::Done(_)), "{outcome}\n{}", case.ptx);
}

#[track_caller]
fn assert_reported(side: &mut Side, case: &Case) {
    assert!(!side.proof(case).is_complete(), "{}", case.ptx);
    let outcome = side.outcome(case);
    assert!(matches!(outcome, Outcome::Violation(_)), "{outcome}\n{}", case.ptx);
}

/// The wrong launch follows the right one, whose verdict the kernel remembers.
#[track_caller]
fn assert_apart(right: &Case, wrong: &Case) {
    let side = &mut Side::new(Way::Checked);
    assert_proved(side, right);
    assert_reported(side, wrong);
}

#[track_caller]
fn assert_edge(body: &str, right: Numbers, wrong: Numbers) {
    assert_apart(&case(body, right), &case(body, wrong));
}

/// For a launch that the simulator may find right, but a compiler need not.
#[track_caller]
fn assert_tested(body: &str, numbers: Numbers, words: &str) {
    let proof = Side::new(Way::Checked).proof(&case(body, numbers));
    assert!(!proof.is_complete() && proof.to_string().contains(words), "{proof}\n{body}");
}

#[test]
fn access_lies_between_the_ends_of_its_view_and_is_aligned() {
    assert_edge("STORE;", (8, 0, 0, 8), (8, 0, 0, 7));
    assert_edge("STORE;", (8, 0, 0, 8), (9, 0, 0, 8));
    assert_edge("sub.u32 %i, %t, %a; STORE;", (8, 0, 0, 8), (8, 1, 0, 8));
    let word = "mul.wide.u32 %d, %t, %a; add.u64 %d, %d, %out; st.global.u32 [%d], 1;";
    assert_edge(word, (2, 4, 0, 8), (2, 4, 0, 7));
    assert_edge(word, (2, 4, 0, 8), (2, 2, 0, 8));
}

#[test]
fn view_is_mutable_and_starts_aligned() {
    let right = case("st.global.u32 [%out], 1;", (1, 0, 0, 4));
    let [mut shared, mut skewed] = [right.clone(), right.clone()];
    shared.views[0].is_mutable = false;
    skewed.views[0].skew = 2;
    assert_apart(&right, &shared);
    assert_apart(&right, &skewed);
}

#[test]
fn every_axis_of_the_shape_counts() {
    for (register, axis) in ["ctaid", "tid"].into_iter().flat_map(|it| [(it, 0), (it, 1), (it, 2)])
    {
        let right = case(
            &format!("mov.u32 %i, %{register}.{}; STORE;", ["x", "y", "z"][axis]),
            (1, 0, 0, 1),
        );
        let mut wrong = right.clone();
        (if register == "tid" { &mut wrong.block } else { &mut wrong.grid })[axis] = 2;
        assert_apart(&right, &wrong);
    }
}

#[test]
fn null_pointer_skips_what_it_guards() {
    let wrong = case("setp.eq.u64 %p, %in, 0; @%p ret; ld.global.u32 %j, [%in+4];", (1, 0, 0, 1));
    let mut right = wrong.clone();
    right.arguments[1] = Argument::Null;
    assert_apart(&right, &wrong);
}

#[test]
fn shared_memory_ends_where_it_is_declared_or_asked_for() {
    let store = |name| format!("mov.u32 %j, {name}; add.u32 %j, %j, %t; st.shared.u8 [%j], 1;");
    assert_edge(&store("tile"), (16, 0, 0, 0), (17, 0, 0, 0));
    let right = case(&store("dynamic"), (8, 0, 0, 0));
    assert_apart(&right, &right.clone().shared(7));
}

#[test]
fn address_is_converted_only_near_its_variable() {
    let body = "cvt.s64.s32 %e, %a; mov.u64 %d, tile; add.u64 %d, %d, %e; cvta.shared.u64 %d, %d;
        sub.u64 %d, %d, %e; st.u8 [%d], 1;";
    assert_proved(&mut Side::new(Way::Checked), &case(body, (1, 4, 0, 0)));
    assert_tested(body, (1, 1 << 30, 0, 0), "may wrap");
}

#[test]
fn sum_that_wraps_is_not_its_polynomial() {
    // The scalar cancels, unless the first sum wraps.
    let wraps = "add.u32 %j, %t, %a; cvt.s64.s32 %d, %j; cvt.s64.s32 %e, %a; sub.u64 %d, %d, %e;";
    let store = "add.u64 %d, %d, %out; st.global.u8 [%d], 1;";
    let joined =
        format!("cvt.u64.u32 %d, %t; setp.eq.u32 %p, %t, 0; @%p bra END; {wraps} END: {store}");
    for body in [format!("{wraps} {store}"), joined] {
        assert_edge(&body, (4, HUGE - 3, 0, 4), (4, HUGE - 2, 0, 4));
    }
    let guarded = "add.u32 %j, %t, %a; setp.gt.s32 %p, %j, %a; @%p ret; STORE;";
    assert_edge(guarded, (4, HUGE - 3, 0, 1), (4, HUGE - 2, 0, 1));
}

#[test]
fn bound_that_overflows_on_the_host_proves_nothing() {
    let body = "mul.wide.s32 %d, %a, %b; cvt.u64.u32 %e, %t; mul.lo.u64 %d, %d, %e;
        add.u64 %d, %d, %out; st.global.u8 [%d], 1;";
    assert_edge(body, (17, 1, 1, 17), (17, 1 << 30, 1 << 30, 17));
}

#[test]
fn last_of_several_accesses_is_the_furthest_only_for_a_step_that_is_not_negative() {
    let body = "add.u32 %i, %b, %a; STORE; add.u32 %i, %i, %a; STORE;";
    assert_edge(body, (1, -1, 7, 7), (1, -1, 8, 7));
}

#[test]
fn guard_tells_of_the_way_that_is_taken() {
    for guarded in [
        "setp.ge.s32 %p, %t, %a; @%p ret; STORE;",
        "setp.lt.s32 %p, %t, %a; @!%p bra END; STORE; END:",
        "setp.ge.s32 %q|%p, %t, %a; @!%p bra END; STORE; END:",
        "setp.lt.s32 %p, %t, %a; selp.b32 %i, %t, 0, %p; STORE;",
        "setp.lt.s32 %p, %t, %a; @!%p mov.u32 %i, 0; STORE;",
        "sub.u32 %j, %a, %t; sub.u32 %j, %j, 1; or.b32 %j, %j, %b; setp.lt.s32 %p, %j, 0; @%p ret; STORE;",
    ] {
        assert_edge(guarded, (8, 4, 0, 4), (8, 5, 0, 4));
    }
    let either = "setp.lt.s32 %p, %t, %a; setp.eq.or.u32 %p, %b, 1, %p; @!%p ret; STORE;";
    assert_edge(either, (8, 4, 0, 4), (8, 4, 1, 4));
    let neither = "setp.lt.s32 %p, %a, 3; @%p ret; setp.gt.s32 %p, %a, 3; @%p ret; STORE;";
    assert_edge(neither, (8, 4, 0, 4), (8, 3, 0, 4));
    let met = "setp.eq.u32 %p, %b, 0; @%p bra ONE; setp.eq.u32 %p, %b, 1; @%p bra BOTH; ret;
        ONE: setp.eq.u32 %p, %a, 0; @%p ret; BOTH: STORE;";
    assert_edge(met, (8, 0, 0, 4), (8, 0, 1, 4));
}

#[test]
fn no_thread_comes_to_a_trap() {
    assert_edge("setp.ge.u32 %p, %t, %a; @%p trap;", (8, 8, 0, 0), (8, 7, 0, 0));
    assert_edge("setp.eq.u32 %p, %b, 1; @%p trap;", (8, 0, 0, 0), (8, 0, 1, 0));
}

#[test]
fn first_round_of_a_loop_has_passed_no_test() {
    let body =
        "mov.u32 %i, %a; AGAIN: STORE; add.u32 %i, %i, 1; setp.lt.s32 %p, %i, %b; @%p bra AGAIN;";
    assert_edge(body, (1, 0, 4, 4), (1, 4, 4, 4));
    assert_edge(body, (1, 0, 4, 4), (1, 0, 5, 4));
}

#[test]
fn counter_may_not_wrap_past_its_end() {
    let body = "AGAIN: setp.ge.s32 %p, %i, %a; @%p ret; STORE; add.u32 %i, %i, %b; bra AGAIN;";
    assert_edge(body, (2, 8, 3, 8), (2, 8, HUGE, 8));
}

#[test]
fn guess_holds_on_every_way() {
    let side = &mut Side::new(Way::Checked);
    for [one, other] in [[1, 5], [5, 1]] {
        let two_latches = format!(
            "mov.u32 %k, 0; AGAIN: STORE; add.u32 %k, %k, 1; setp.ge.s32 %p, %k, %a; @%p ret;
             setp.eq.u32 %q, %k, 1; @%q bra FIRST; add.u32 %i, %i, {one}; bra AGAIN;
             FIRST: add.u32 %i, %i, {other}; bra AGAIN;"
        );
        assert_reported(side, &case(&two_latches, (1, 4, 0, 4)));
    }
    // It looks like the odd rounds of an unrolled loop, after which `%i` is `%j`.
    let copies = "and.b32 %j, %t, 3; mov.u32 %i, 0; setp.eq.u32 %p, %j, 0; @%p bra END;
        mov.u32 %i, 1; setp.eq.u32 %p, %j, 1; @%p bra END; mov.u32 %i, 4; END: sub.u32 %i, %i, %j; STORE;";
    assert_reported(side, &case(copies, (4, 0, 0, 1)));
}

#[test]
fn loop_with_two_ways_in_is_not_followed() {
    let body = "setp.eq.u32 %p, %b, 0; @%p bra TWO; ONE: STORE; TWO: add.u32 %i, %i, 1;
        setp.lt.s32 %p, %i, %a; @%p bra ONE;";
    assert_tested(body, (1, 4, 0, 4), "tangled");
}

#[test]
fn loaded_number_is_known_only_by_its_bits() {
    let load = "ld.global.u32 %j, [%in];";
    assert_edge(&format!("{load} and.b32 %i, %j, 7; STORE;"), (1, 0, 0, 8), (1, 0, 0, 7));
    for code in ["sub.u32 %i, %j, %j;", "setp.ge.u32 %p, %j, %a; @%p ret; mov.u32 %i, %j;"] {
        assert_tested(&format!("{load} {code} STORE;"), (1, 8, 0, 8), "what is loaded");
    }
}

#[test]
fn what_may_not_be_set_is_not_known_at_all() {
    for code in [
        "setp.eq.u32 %p, %t, 0; @%p bra END; mov.u32 %j, 1; END:",
        ".local .u32 slot; st.local.u32 [slot], 1; ld.local.u32 %j, [slot];",
    ] {
        assert_tested(&format!("{code} and.b32 %i, %j, 7; STORE;"), (1, 0, 0, 8), "may not be set");
    }
}

#[test]
fn operands_that_are_no_addresses_are_proved_too() {
    assert_edge("bar.sync %a;", (32, 15, 0, 0), (32, 16, 0, 0));
    assert_edge("bar.sync 1, %a;", (32, 32, 0, 0), (32, 33, 0, 0));
    assert_edge("shfl.sync.idx.b32 %j, %t, 0, 31, 15;", (4, 0, 0, 0), (5, 0, 0, 0));
    let table = "TABLE: .branchtargets ONE, TWO; brx.idx %a, TABLE; ONE: ret; TWO:";
    assert_edge(table, (1, 1, 0, 0), (1, 2, 0, 0));
    let copy = "cp.async.ca.shared.global [tile], [%out], 4, %a; cp.async.wait_all;";
    assert_edge(copy, (1, 3, 0, 3), (1, 4, 0, 3));
    assert_edge(copy, (1, 4, 0, 8), (1, 5, 0, 8));
}

#[test]
fn matrix_needs_its_rows_and_a_whole_warp() {
    assert_edge(MATRIX, (32, 32, 0, 992), (32, 32, 0, 991));
    assert_edge(MATRIX, (32, 16, 0, 992), (32, 17, 0, 992));
    assert_edge(MATRIX, (32, 16, 0, 512), (48, 16, 0, 512));
    let from = |first| format!("setp.ge.u32 %p, {first}, %b; @%p ret; {MATRIX}");
    assert_tested(&from("%t"), (32, 16, 16, 512), "lanes of a warp");
    assert_tested(
        &format!("shr.u32 %j, %t, 4; {}", from("%j")),
        (32, 16, 1, 512),
        "lanes of a warp",
    );
    let by_warp = format!("shr.u32 %j, %t, 5; {}", from("%j"));
    assert_proved(&mut Side::new(Way::Checked), &case(&by_warp, (64, 16, 1, 512)));
}

#[test]
fn kernel_that_promises_its_compiler_something_never_runs_as_it_was_written() {
    let variant = |declarations, body: &str| {
        let builds = Builds::new([module(declarations, body)]).unwrap();
        let demands = Demands { is_for_launches: true, ..Demands::default() };
        check_with(&builds.all()[0], &["k"], &demands).unwrap().plans.remove(0).unwrap().variant
    };
    assert_eq!(variant("", ".pragma \"nounroll\"; bra.uni END; END: STORE;"), Variant::Original);
    for (declarations, body) in [
        ("", "setp.eq.u32 %p, %t, 0; @%p bra.uni END; STORE; END:"),
        ("", "ldu.global.u32 %j, [%in];"),
        ("", "discard.global.L2 [%out], 128;"),
        ("", "mov.u64 %e, 5; ld.global.L2::cache_hint.u32 %j, [%in], %e;"),
        (".func f() .noreturn { exit; }", "call f;"),
    ] {
        assert_eq!(variant(declarations, body), Variant::Lean, "{body}");
    }
}
