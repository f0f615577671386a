//! What keeps a compiler or another thread from undoing a test.

use cuvise_ptx::internal::check::{Checked, Demands, Variant, check_with};
use cuvise_ptx::internal::cut::Builds;

use crate::checked;

/// Stores to `out[%r0]`.
const STORE: &str = "mad.wide.u32 %d0, %r0, 4, %out; st.global.u32 [%d0], 1;";

#[test]
fn register_is_zeroed_exactly_if_some_path_reads_it_before_it_is_set() {
    for (code, is_zeroed) in [
        ("mov.u32 %r0, %n;", false),
        (
            "@%p bra A; mov.u32 %r1, 1; A: mov.u32 %r0, %n; @%p bra B; add.u32 %r0, %r0, 1; B:",
            false,
        ),
        ("", true),
        ("add.u32 %r0, %r0, 1;", true),
        ("@%p mov.u32 %r0, %n;", true),
        ("@%p bra A; mov.u32 %r0, %n; A:", true),
        ("@%p bra A; mov.u32 %r0, %n; bra B; A: mov.u32 %r1, 1; B:", true),
        ("@%p bra B; A: mov.u32 %r0, %n; B: mov.u32 %r1, 1; @%p bra A;", true),
    ] {
        let output = checked("", &format!("setp.eq.u32 %p, %n, 0; {code} {STORE}"));
        let (start, _) = output.text.split_once("ld.param.u64").unwrap();
        assert_eq!(start.contains("mov.b32 %ck_b32_"), is_zeroed, "{code}\n{start}");
    }
}

#[test]
fn index_that_another_thread_could_change_is_loaded_only_once() {
    let pinned_loads = |declarations, load: &str| {
        checked(declarations, &format!("{load} {STORE}")).count("ld.relaxed.cta")
    };
    assert_eq!(pinned_loads("", "ld.global.u32 %r0, [%out];"), 1);
    assert_eq!(pinned_loads(".shared .b32 s;", "ld.shared.u32 %r0, [s];"), 1);
    assert_eq!(pinned_loads("", "ld.weak.global.u32 %r0, [%out];"), 1);
    assert_eq!(pinned_loads("", "ld.relaxed.gpu.global.u32 %r0, [%out];"), 0);
    assert_eq!(pinned_loads("", "ld.global.u32 %r1, [%out]; mov.u32 %r0, %n;"), 0);

    // A compiler may keep local memory in registers, and so see through it.
    let spilled =
        ".local .b32 l; ld.global.u32 %r1, [%out]; st.local.u32 [l], %r1; ld.local.u32 %r0, [l];";
    assert_eq!(pinned_loads("", spilled), 1);
}

#[test]
fn index_from_memory_that_the_kernel_does_not_write_is_left_to_the_host_to_guard() {
    let ptx = crate::module("", &format!("ld.global.nc.u32 %r0, [%in]; {STORE}"));
    let builds = Builds::new([ptx]).unwrap();
    for (allows_overlap, apart) in [(false, &[[1, 0]][..]), (true, &[])] {
        let variant = if allows_overlap { Variant::Strict } else { Variant::Full };
        let demands = Demands { variant, ..Demands::default() };
        let Checked { text, plans } = check_with(&builds.all()[0], &["k"], &demands).unwrap();
        assert_eq!(plans[0].as_ref().unwrap().apart, apart);
        assert_eq!([text.contains("ld.relaxed"), !text.contains(".nc")], [allows_overlap; 2]);
    }
    assert!(
        checked(".const .b32 c;", &format!("ld.const.u32 %r0, [c]; {STORE}")).plan.trusts_constants
    );
}

#[test]
fn tests_add_no_branch() {
    let output =
        checked("", &format!("ld.global.u32 %r0, [%in]; {STORE} bar.sync 0; @%p trap; {STORE}"));
    assert_eq!([output.tests(), output.count("bra"), output.count("call")], [4, 0, 0]);
}

#[test]
fn only_a_loop_that_waits_for_other_threads_looks_for_their_failure() {
    for (round, polls) in [
        ("add.u32 %r0, %r0, 1;", false),
        ("ld.global.u32 %r0, [%in];", false),
        ("ld.global.u32 %r2, [%out]; setp.eq.u32 %q, %r2, 0; @%q bra A; bar.sync 0; A:", false),
        ("atom.global.exch.b32 %r0, [%out], 1;", true),
        ("ld.volatile.global.u32 %r0, [%in];", true),
        ("ld.global.u32 %r0, [%out];", true),
        ("ld.global.u32 %r2, [%out]; setp.eq.u32 %q, %r2, 0; @%q exit;", true),
        (
            "atom.global.exch.b32 %r2, [%out], 1; setp.eq.u32 %q, %r2, 0; @%q bra A; add.u32 %r0, %r0, 1; A:",
            true,
        ),
        ("atom.global.exch.b32 %r0, [%out], 1; @%q bra A; bar.sync 0; A:", true),
    ] {
        let body =
            format!("st.global.u32 [%out], 0; L: {round} setp.ne.u32 %p, %r0, %n; @%p bra L;");
        // One is its declaration, and one sets it to zero.
        assert_eq!(checked("", &body).count("%ck_polls") > 2, polls, "{round}");
    }
}

#[test]
fn promises_to_the_compiler_are_left_out() {
    let output = checked(
        ".pragma \"nounroll\";",
        "ldu.global.u32 %r0, [%in]; .pragma \"used_bytes_mask 0x1\"; bra.uni A; A: brkpt;",
    );
    for promise in [".pragma", "ldu", ".uni", "brkpt"] {
        assert_eq!(output.count(promise), 0, "{promise}");
    }
    assert_eq!(checked("", "A: .pragma \"nounroll\"; bra A;").count("nounroll"), 1);
}

#[test]
fn warp_votes_before_a_matrix_instruction_if_it_may_have_lost_a_lane() {
    let votes = |between: &str| {
        let step = "movmatrix.sync.aligned.m8n8.trans.b16 %r1, %r1;";
        checked("", &format!("{step} {between} {step}")).count("vote")
    };
    assert_eq!(votes("add.u32 %r1, %r1, 1;"), 1);
    assert_eq!(votes(STORE), 1, "a lane that fails there stays until the next stop");
    for between in ["A:", "@%p exit;", &format!("{STORE} bar.sync 0;")] {
        assert_eq!(votes(between), 2, "{between}");
    }
}

#[test]
fn lines_stay_where_they_were() {
    let output = checked("", "popc.b32 %r0, %n;\n\n\nclz.b32 %r1, %n;");
    let line_of = |word| output.text.lines().position(|line| line.contains(word)).unwrap() + 1;
    assert_eq!([line_of("popc"), line_of("clz")], [7, 10]);
}

#[test]
fn kernel_moves_after_the_variables_that_its_inlined_functions_use() {
    let ptx = crate::module(".func f();", "call f;")
        + ".shared .b32 late; .func f() { st.shared.u32 [late], 1; ret; }";
    let text = crate::check_module(&ptx).unwrap().text;
    assert!(text.find(".b32 late").unwrap() < text.find(".entry").unwrap(), "{text}");
}

#[test]
fn access_that_is_always_wrong_never_reaches_the_compiler() {
    for access in [
        "st.shared.u32 [s+32], 77;",
        "@%p st.shared.u32 [s+32], 77;",
        "cvta.shared.u64 %d0, s; st.v4.u64 [%d0], {77, 0, 0, 0};",
    ] {
        let output = checked(".shared .align 32 .b8 s[32];", access);
        assert_eq!([output.count("77"), output.tests()], [0, 1], "{access}");
    }
}
