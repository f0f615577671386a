//! What the pass refuses, because it could not keep its guarantee.

use crate::{check_module, checked, module};

#[track_caller]
fn assert_refused(ptx: &str, words: &str) {
    let Err(refusal) = check_module(ptx) else { panic!("this was taken:\n{ptx}") };
    assert!(refusal.to_string().contains(words), "{refusal}");
}

#[test]
fn access_that_could_reach_unknown_memory_is_refused() {
    for (statement, words) in [
        (
            ".shared .b32 t; cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%out, {%r1}], [t];",
            "may describe any memory",
        ),
        ("tensormap.replace.tile.rank.global.b1024.b32 [%out], 1;", "may describe any memory"),
        ("ld.mmio.relaxed.sys.u32 %r0, [%out];", "other devices"),
        ("ld.global.novel::way.u32 %r0, [%out];", "does not understand"),
        ("ld.global.u32 %r0, [%r1];", "not one of its space"),
        (".reg .b16 h; ld.shared.u32 %r0, [h];", "not one of its space"),
        (".local .b32 l; ld.shared.u32 %r0, [l];", "not one of its space"),
        ("ld.global.u32 %r0, [%out, {%r1}];", "cannot be checked"),
        ("add.u32 %r0, [%out], 1;", "cannot be checked"),
    ] {
        assert_refused(&module("", statement), words);
    }
}

#[test]
fn refusal_of_a_feature_names_a_way_out() {
    for (statement, words) in [
        ("tcgen05.wait::ld.sync.aligned;", "build the kernel for sm_80"),
        ("multimem.st.global.u32 [%out], %r0;", "use ordinary loads and stores"),
        ("alloca.u64 %d0, 8;", "use an array of a fixed size"),
        ("tensormap.replace.tile.rank.global.b1024.b32 [%out], 1;", "pass a `TensorMap`"),
    ] {
        assert_refused(&module("", statement), words);
    }
}

#[test]
fn tensor_map_that_is_not_aligned_or_would_move_to_memory_is_refused() {
    let copy = "mov.u64 %d0, map; cvta.param.u64 %d0, %d0; .shared .align 128 .b8 tile[128];
        cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%d0, {0}], [tile];";
    let with = |more| module("", copy).replace(".param .u32 n", &format!(".param .u32 n, {more}"));
    assert_eq!(check_module(&with(".param .align 64 .b8 map[128]")).unwrap().plan.maps.len(), 1);
    assert_refused(&with(".param .align 8 .b8 map[128]"), "aligned to 64 bytes");
    assert_refused(&with(".param .align 64 .b8 map[4032]"), "leave no room");
}

#[test]
fn variable_whose_extent_is_not_known_is_refused() {
    let store = "st.u32 [v], 1;";
    assert_refused(&module(".extern .global .b32 v;", store), "no input defines");
    assert_refused(&module(".global .b32 v[];", store), "not known");
    assert_refused(&module(".global .b8 v[4294967296];", store), "4 GiB");
    assert_refused(&module(".shared .b8 v[1048577];", store), "larger than any GPU allows");
    assert_refused(&module("", ".extern .shared .b32 v[4]; st.u32 [v], 1;"), "inside a function");
    assert_eq!(checked(".global .b32 v[1000000];", store).tests(), 0);
}

#[test]
fn name_that_the_pass_uses_is_refused_at_the_top_level() {
    assert_refused(&module(".global .b32 $ck_v0;", "st.u32 [$ck_v0], 1;"), "kept for the checks");
    assert_refused(&module(".func f$checked() { }", "call f$checked;"), "kept for the checks");
}

#[test]
fn call_that_does_not_match_its_function_is_refused() {
    let function = ".func (.param .b32 r) f(.param .b32 a) { ret; }";
    for call in ["call (%r0), f, (%r1, %r2);", "call f, (%r1);", "call (%r0), f, (n);"] {
        assert_refused(&module(function, call), "cannot be checked");
    }
    assert_refused(
        &module(".extern .func cudaLaunchDevice();", "call cudaLaunchDevice;"),
        "launches",
    );
    assert_refused(&module(".extern .func f();", "call f;"), "no input defines it");
}

#[test]
fn function_pointer_reaches_only_the_functions_of_its_prototype() {
    let functions = ".func fits(.param .b32 a) { .reg .b32 x; popc.b32 x, x; }
        .func longer(.param .b32 a, .param .b32 b) { .reg .b32 x; clz.b32 x, x; }
        .func wider(.param .b64 a) { .reg .b32 x; clz.b32 x, x; }
        .func (.param .b32 r) returns(.param .b32 a) { .reg .b32 x; clz.b32 x, x; }
        .func never_taken(.param .b32 a) { .reg .b32 x; brev.b32 x, x; }";
    let body = "mov.u64 %d0, longer; mov.u64 %d0, wider; mov.u64 %d0, returns; mov.u64 %d0, fits;
        other: .callprototype _ (.param .b64 _); own: .callprototype _ (.param .b32 _);
        .param .b32 x; st.param.b32 [x], 1; call never_taken, (x); call %d0, (x), own;";
    let text = checked(functions, body).text;
    let (_, kernel) = text.split_once(".entry").unwrap();
    assert_eq!(["popc", "clz", "brev"].map(|word| kernel.matches(word).count()), [1, 0, 1]);
}

#[test]
fn parameters_go_through_memory_only_if_they_leave_the_checks_no_room() {
    for (bytes, takes_memory) in
        [(3000, false), (4000, true), (4076, true), (4077, false), (32740, true)]
    {
        let ptx = module("", "ld.u64 %d0, [%in]; st.u32 [%d0], 1;")
            .replace(".param .u32 n", &format!(".param .u32 n, .param .b8 big[{bytes}]"));
        assert_eq!(check_module(&ptx).unwrap().plan.takes_memory(), takes_memory, "{bytes}");
    }
}

#[test]
fn calls_may_not_nest_without_end() {
    let functions: String =
        (0..70).rev().map(|level| format!(".func f{level}() {{ call f{}; }}", level + 1)).collect();
    assert_refused(&module(&format!(".func f70() {{ }} {functions}"), "call f0;"), "deep");
}

#[test]
fn recursive_calls_are_limited_in_number() {
    let with = |calls| module(&format!(".func f() {{ {} }}", "call f;".repeat(calls)), "call f;");
    assert!(check_module(&with(511)).unwrap().plan.stack_size.is_some());
    assert_refused(&with(512), "over 512 calls");
}

#[test]
fn function_may_not_reach_the_kernels_parameters_even_if_it_takes_the_address_of_its_own() {
    let function = |load| {
        format!(
            ".func f(.param .b32 a) {{ .reg .b64 x; .reg .b32 v; mov.u64 x, a; {load} v, [x]; }}"
        )
    };
    let call = ".param .b32 x; call f, (x);";
    assert_refused(&module(&function("ld.param::entry.u32"), call), "the kernel's parameters");
    assert_eq!(checked(&function("ld.param.u32"), call).count("ld.local"), 1);
}
