//! How few tests the pass makes. A count that rises is a slower kernel, and one that falls needs an
//! argument in the design.

use crate::{check_module, checked, module};

/// Sets `%d0` to the address of `out[n]`, and `%d1` to that of `in[n]`.
const ELEMENTS: &str = "mul.wide.s32 %d2, %n, 4; add.s64 %d0, %out, %d2; add.s64 %d1, %in, %d2;";

#[test]
fn accesses_share_a_test_only_if_all_or_none_are_made() {
    for (accesses, tests) in [
        ("st.u32 [%d0], 1; st.u32 [%d0+4], 1; st.u32 [%d0+-4], 1;", 1),
        ("st.u32 [%d0], 1; sub.s64 %d0, %d0, 8; st.u32 [%d0], 1;", 1),
        ("st.u32 [%d0], 1; neg.s64 %d3, 4; add.s64 %d0, %d0, %d3; st.u32 [%d0], 1;", 1),
        ("ld.u32 %r0, [%d1]; st.u32 [%d0], %r0;", 1),
        ("@%p st.u32 [%d0], 1; @%p st.u32 [%d0+4], 1;", 1),
        ("st.u32 [%d0], 1; @%p bra A; bar.sync 0; A: st.u32 [%d0+4], 1;", 1),
        ("st.u32 [%d0], 1; @%p bra A; bar.sync 0; bra B; A: bar.sync 1; B: st.u32 [%d0+4], 1;", 1),
        ("@%p st.u32 [%d0], 1; @!%p st.u32 [%d0+4], 1;", 2),
        ("st.u32 [%d0], 1; @%p bra A; st.u32 [%d0+4], 1; A:", 2),
        ("@%p bra A; st.u32 [%d0], 1; A: st.u32 [%d0+4], 1;", 2),
        ("st.u32 [%d0], 1; @%p exit; st.u32 [%d0+4], 1;", 2),
        ("st.u32 [%d0], 1; A: @%p bra A; st.u32 [%d0+4], 1;", 2),
        ("st.u32 [%d0], 1; st.u32 [%d0+16777216], 1;", 2),
        ("st.u32 [%d0], 1; st.u32 [%d0+33554432], 1;", 2),
    ] {
        let output = checked("", &format!("setp.eq.u32 %p, %n, 0; {ELEMENTS} {accesses}"));
        assert_eq!(output.tests(), tests, "{accesses}");
    }
}

#[test]
fn accesses_whose_alignment_is_in_doubt_each_keep_their_own_test() {
    let body = "cvt.u64.u32 %d2, %n; add.s64 %d0, %out, %d2; add.s64 %d1, %in, %d2;
        ld.u32 %r0, [%d1]; st.u32 [%d0], %r0;";
    assert_eq!(checked("", body).tests(), 2);
}

#[test]
fn shift_and_signed_division_are_not_taken_for_one_value() {
    let store = |index| format!("mad.wide.s32 %d0, {index}, 4, %out; st.u32 [%d0], 1;");
    let body = format!("shr.s32 %r0, %n, 1; div.s32 %r1, %n, 2; {} {}", store("%r0"), store("%r1"));
    assert_eq!(checked("", &body).tests(), 2);
}

#[test]
fn signed_index_is_compared_in_32_bits_on_both_sides_of_its_pointer() {
    let plan = checked("", &format!("{ELEMENTS} st.u32 [%d0], 1;")).plan;
    assert_eq!(plan.bounds[0].domain, 1 - (1 << 31)..1 << 31);
}

#[test]
fn eight_like_loads_are_tested_by_their_extremes_if_those_between_cannot_stray() {
    let tests = |count: usize, stride: u32| {
        let index = |number| format!("xor.b32 %r{number}, %n, {number};");
        let load =
            |number| format!("mad.wide.s32 %d0, %r{number}, {stride}, %in; ld.u32 %r8, [%d0];");
        let body: String = (0..count).map(index).chain((0..count).map(load)).collect();
        checked("", &body).tests()
    };
    assert_eq!(tests(8, 4), 1);
    assert_eq!(tests(7, 4), 7);
    assert_eq!(tests(8, 2), 8, "one between could be misaligned");
    assert_eq!(tests(8, 1 << 24), 8, "one between could wrap");
}

#[test]
fn index_is_compared_in_place_of_the_offset_where_it_cannot_wrap() {
    for (offset, shift) in [
        ("mul.wide.s32 %d0, %n, 8;", 3),
        ("mul.wide.u32 %d0, %n, 4;", 2),
        ("cvt.u64.u32 %d0, %n; shl.b64 %d0, %d0, 4; add.s64 %d0, %d0, 4;", 4),
        ("mul.wide.u32 %d1, %n, %n; shr.u64 %d1, %d1, 8; shl.b64 %d0, %d1, 2;", 2),
        (
            "ld.u64 %d1, [%in]; cvt.u32.u64 %r0, %d1; shl.b64 %d0, %d1, 2; and.b64 %d0, %d0, 0x3fffffffc;",
            2,
        ),
        ("mul.wide.u32 %d0, %n, 12;", 0),
        ("mul.wide.u32 %d0, %n, 16777216;", 0),
        ("mul.wide.s32 %d0, %n, 4; add.s64 %d0, %d0, 4;", 2),
        ("mul.wide.u32 %d1, %n, %n; shl.b64 %d0, %d1, 2;", 0),
    ] {
        let plan = checked("", &format!("{offset} add.s64 %d0, %out, %d0; st.u32 [%d0], 1;")).plan;
        assert_eq!(plan.bounds.last().unwrap().limits[0].shift, shift, "{offset}");
    }
}

#[test]
fn host_tests_the_alignment_where_the_offset_is_known_to_keep_it() {
    for (offset, is_left_to_host) in [
        ("mul.wide.u32 %d0, %n, 8;", true),
        ("shl.b32 %r0, %n, 1; mul.wide.u32 %d0, %r0, 4;", true),
        ("shl.b32 %r0, %n, 1; shl.b32 %r1, %n, 2; mul.wide.u32 %d0, %r0, %r1;", true),
        ("shl.b32 %r0, %n, 4; shr.u32 %r0, %r0, 1; cvt.u64.u32 %d0, %r0;", true),
        ("and.b32 %r0, %n, -8; cvt.u64.u32 %d0, %r0;", true),
        ("mul.wide.u32 %d0, %n, 4;", false),
    ] {
        let plan = checked("", &format!("{offset} add.s64 %d0, %out, %d0; st.u64 [%d0], 1;")).plan;
        assert_eq!(plan.bounds[0].limits[0].misalignment == 7, is_left_to_host, "{offset}");
    }
}

#[test]
fn address_is_searched_for_only_if_it_has_no_clear_source() {
    let function =
        ".func f(.param .b64 a) { .reg .b64 x; ld.param.b64 x, [a]; st.u32 [x], 1; ret; }";
    for (code, is_searched) in [
        ("and.b64 %d0, %out, -16; st.u32 [%d0], 1;", false),
        ("st.u32 [%in], 1; and.b64 %d1, %in, 12; add.s64 %d0, %out, %d1; st.u32 [%d0], 1;", false),
        ("ld.u64 %d1, [%in]; st.u32 [%out], 1; add.s64 %d0, %out, %d1; st.u32 [%d0], 1;", false),
        (
            "add.s64 %d1, %in, 4; sub.s64 %d1, %d1, %in; add.s64 %d0, %out, %d1; st.u32 [%d0], 1; st.u32 [%in], 1;",
            false,
        ),
        ("mov.b64 %d0, 0; A: st.u32 [%d0], 1; mov.b64 %d0, %out; bra A;", false),
        ("{ .param .b64 x; st.param.b64 [x], %out; call f, (x); }", false),
        ("selp.b64 %d0, %in, %out, %p; ld.u32 %r0, [%d0];", false),
        ("selp.b64 %d0, %in, %out, %p; cp.async.ca.shared.global [%r0], [%d0], 16, %n;", true),
        ("ld.s32 %d1, [%in]; add.s64 %d0, %out, %d1; st.u8 [%d0], 1;", false),
        ("ld.u64 %d0, [%in]; st.u32 [%d0], 1;", true),
        ("ld.u64 %d1, [%in]; add.s64 %d0, %d1, %out; st.u32 [%d0], 1;", true),
        (
            "ld.u64 %d1, [%in]; shr.u64 %d1, %d1, 4; shl.b64 %d1, %d1, 4; add.s64 %d0, %d1, %out; st.u32 [%d0], 1;",
            true,
        ),
        (
            "st.u32 [%in], 1; st.u32 [%out], 1; sub.s64 %d1, %in, %out; add.s64 %d0, %out, %d1; st.u32 [%d0], 1;",
            true,
        ),
        ("mov.b64 %d0, %out; A: st.u32 [%d0], 1; ld.u64 %d0, [%in]; bra A;", true),
    ] {
        assert_eq!(checked(function, code).plan.has_table, is_searched, "{code}");
    }
}

#[test]
fn constant_access_to_a_variable_needs_no_test_in_any_form() {
    let variables = ".shared .align 4 .b8 s[8]; .global .align 4 .b8 g[8];";
    for access in [
        "st.shared.u32 [s+4], 1;",
        "mov.u32 %r0, s+4; st.shared.u32 [%r0], 1;",
        "mov.u64 %d0, s; cvta.shared.u64 %d0, %d0; st.u32 [%d0+4], 1;",
        "cvta.shared.u64 %d0, s; cvta.to.shared.u64 %d0, %d0; st.shared.u32 [%d0+4], 1;",
        "mov.u64 %d0, g; cvta.global.u64 %d0, %d0; st.u32 [%d0+4], 1;",
    ] {
        assert_eq!(checked(variables, access).tests(), 0, "{access}");
    }
    // These take an address of one space for one of another.
    for access in [
        "mov.u64 %d0, s; st.u32 [%d0], 1;",
        "cvta.shared.u64 %d0, s; st.shared.u32 [%d0], 1;",
        "cvta.local.u64 %d0, s; st.u32 [%d0], 1;",
        "mov.u64 %d0, s; cvta.to.shared.u64 %d0, %d0; st.u32 [%d0], 1;",
        "mov.u64 %d0, s; st.global.u32 [%d0], 1;",
    ] {
        assert_ne!(checked(variables, access).tests(), 0, "{access}");
    }
}

#[test]
fn choice_between_late_parameters_is_searched_for() {
    let parameters: String = (0..70).map(|number| format!(", .param .u64 p{number}")).collect();
    let body = "ld.param.u64 %d0, [p61]; selp.b64 %d0, %d0, %out, %p; st.u32 [%d0], 1;";
    let ptx = module("", body).replace(".param .u32 n", &format!(".param .u32 n{parameters}"));
    assert!(check_module(&ptx).unwrap().plan.has_table);
}

#[test]
fn pointers_in_a_struct_get_the_tests_of_plain_ones() {
    let body = format!("{ELEMENTS} ld.u32 %r0, [%d1]; st.u32 [%d0], %r0;");
    let in_struct = module("", &body)
        .replace(".param .u64 out, .param .u64 in", ".param .align 8 .b8 both[16]")
        .replace("[out]", "[both]")
        .replace("[in]", "[both+8]");
    let in_struct = check_module(&in_struct).unwrap();
    assert!(!in_struct.plan.has_table);
    assert_eq!(in_struct.count(";"), checked("", &body).count(";"));
}
