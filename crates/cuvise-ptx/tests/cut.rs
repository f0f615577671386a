//! Cutting kernels out of a module, and telling which must stay together.

use cuvise_ptx::internal::cut::Builds;
use cuvise_ptx::{Fitter, Outline};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const HEADER: &str = ".version 9.0\n.target sm_90\n.address_size 64\n";

const MODULE: &str = r#".version 9.0
.target sm_90, debug
.address_size 64
.extern .func vprintf(.param .b64 a, .param .b64 b);
.func leaf();
.global .u32 inner = 1;
.global .u64 outer = generic(inner);
.global .u32 unused, beside;
.shared .b8 tile[64];
// .globl a
.visible .entry a() { .reg .b64 %a; /* unused */ mov.u64 %a, outer; call nickname; }
.visible .entry b() { .reg .b64 %a; mov.u64 %a, tile;
    fence.proxy.async;
}
.func leaf() { .loc 1 2 3
    ret; }
.func nickname();
.alias nickname, leaf;
.visible .func for_others() { ret; }
.file 1 "a.cu"
.section .debug_str { name: .b8 0 }
.section .debug_info { .b64 b }
"#;

fn builds(text: &str) -> Builds {
    Builds::new([text]).unwrap()
}

/// The numbers of the lines that are not empty in `cut`. Each must be as it is in `whole`.
fn lines_kept(whole: &str, cut: &str) -> Vec<usize> {
    let lines = cut.lines().zip(whole.lines()).zip(1..).filter(|((cut, _), _)| !cut.is_empty());
    lines.inspect(|((cut, whole), _)| assert_eq!(cut, whole)).map(|(_, number)| number).collect()
}

#[test]
fn cut_has_what_the_kernel_reaches_each_on_its_own_line() {
    let builds = builds(MODULE);
    let cut = |kernel| lines_kept(MODULE, &builds.all()[0].cut(&[kernel]));
    assert_eq!(cut("a"), [1, 2, 3, 5, 6, 7, 11, 15, 16, 17, 18, 20, 21]);
    assert_eq!(cut("b"), [1, 2, 3, 9, 12, 13, 14, 20, 21]);
}

#[test]
fn cut_is_the_same_whatever_was_asked_before() {
    let asked = builds(MODULE);
    asked.all()[0].family("a");
    asked.all()[0].cut(&["b"]);
    assert_eq!(asked.all()[0].cut(&["b", "a"]), builds(MODULE).all()[0].cut(&["a", "b"]));
}

#[test]
fn debug_information_stays_only_if_nothing_is_left_out() {
    let alone = format!("{HEADER}.entry k() {{ ret; }}\n.section .debug_info {{ .b64 k }}\n");
    assert_eq!(builds(&alone).all()[0].cut(&["k"]), alone);

    let cut = builds(MODULE).all()[0].cut(&["a"]);
    let fitted = Fitter::new("13.0".parse().unwrap(), "sm_90".parse().unwrap()).fit(&cut).unwrap();
    assert!(fitted.text().contains(".target sm_90\n"));
}

#[test]
fn only_what_reaches_an_objection_is_blamed_or_left_out() {
    let builds = builds(MODULE);
    let index = &builds.all()[0];
    let fitter = Fitter::new("11.8".parse().unwrap(), "sm_90".parse().unwrap());
    let fitted = index.fit(&fitter).unwrap();
    let blamed: Vec<_> =
        index.blame(&fitted).iter().map(|it| (it.name, it.refusal.line())).collect();
    assert_eq!(blamed, [("b", Some(13))]);
    let kept = lines_kept(MODULE, &index.without_unfit(&fitted));
    assert_eq!(kept, [1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 15, 16, 17, 18, 19, 20, 21]);

    let refusal = fitter.fit(MODULE).unwrap_err().to_string();
    assert!(refusal.contains("this stops `b`; `Context::library`"), "{refusal}");
}

/// Whether two kernels must be loaded together if each does this with `v`, which is declared so.
fn ties(declaration: &str, usage: &str) -> bool {
    let name =
        declaration.split(['[', ';', '=']).next().unwrap().split_whitespace().last().unwrap();
    let body = format!(
        "(.param .u64 p) {{ .reg .b64 %a, %b; .reg .b32 %r; .reg .pred %p; .local .b8 frame[8];
            .param .b64 x; .param .b64 y; ld.param.u64 %b, [p]; mov.u64 %a, {name}; {usage} }}"
    );
    let builds = builds(&format!(
        "{HEADER}.extern .func vprintf(.param .b64 a, .param .b64 b);
        .extern .func __assertfail(.param .b64 a); .func helper(.param .b64 a) {{ ret; }}
        {declaration} .entry a{body} .entry b{body} .entry apart() {{ ret; }}"
    ));
    assert_eq!(builds.all()[0].family("apart"), ["apart"]);
    assert_eq!(builds.all()[0].family("a").len(), builds.all()[0].family("b").len());
    builds.all()[0].family("a") == ["a", "b"]
}

#[test]
fn data_that_nothing_can_change_ties_nothing() {
    let assert = "cvta.global.u64 %a, %a; st.param.b64 [x], %a; call __assertfail, (x);";
    let format = "st.param.b64 [x], %a; call vprintf, (x, y);";
    let argument =
        "st.local.u64 [frame], %a; mov.u64 %b, frame; st.param.b64 [y], %b; call vprintf, (x, y);";
    let lookup = "add.u64 %a, %a, %b; ld.global.nc.u32 %r, [%a]; st.global.u32 [%b], %r;";
    for (declaration, usage) in [
        (".global .b8 message[2] = {65};", assert),
        (".global .b8 $str[2] = {65};", format),
        (".global .b8 $str$1[2] = {65};", argument),
        (".global .b8 __cudart_table[8] = {65};", lookup),
        (".shared .b8 tile[8];", "st.shared.u32 [%a], %r;"),
    ] {
        assert!(!ties(declaration, usage), "{declaration} {usage}");
    }
}

#[test]
fn data_that_a_kernel_or_the_host_can_change_ties_its_users() {
    let load = "ld.u32 %r, [%a];";
    for declaration in [
        ".global .u32 table[2] = {1, 2};",
        ".global .u32 $unset[2];",
        ".global .u32 __nv_static_20__0_4_b_cu_scale = 1;",
        ".visible .global .u32 $public = 1;",
        ".const .u32 __weights = 1;",
        ".global .u32 $pointee = 1; .global .u64 pointer = $pointee;",
    ] {
        assert!(ties(declaration, load), "{declaration}");
    }
    assert!(ties(".global .b8 format[32] = {65};", "st.param.b64 [x], %a; call vprintf, (x, y);"));
    for usage in [
        "st.u32 [%a], 1;",
        "atom.global.inc.u32 %r, [$str], 9;",
        "selp.u64 %b, %b, %a, %p; add.u64 %b, %b, 4; red.add.u32 [%b], 1;",
        "again: st.u32 [%b], 1; mov.u64 %b, %a; bra again;",
        "st.global.u64 [%b], %a;",
        "st.local.u64 [frame], %a; ld.local.u64 %b, [frame]; st.u32 [%b], 1;",
        "st.local.u64 [frame], %a; mov.u64 %b, frame; st.param.b64 [x], %b; call helper, (x);",
        "st.param.b64 [x], %a; call helper, (x);",
        "cp.async.bulk.global.shared::cta.bulk_group [%a], [%r], 16;",
        "scribble.everywhere %a;",
    ] {
        assert!(ties(".global .u32 $str = 1;", usage), "{usage}");
    }
}

#[test]
fn sharing_is_followed_through_functions_and_other_kernels() {
    let builds = builds(&format!(
        "{HEADER}.global .u32 x, also_x; .global .u32 y; .global .u32 z;
        .func counts() {{ .global .u32 calls; red.global.add.u32 [calls], 1; }}
        .func writes_y() {{ st.global.u32 [y], 1; }}
        .entry a() {{ st.global.u32 [also_x], 1; }}
        .entry b() {{ st.global.u32 [x], 1; call writes_y; }}
        .entry c() {{ call writes_y; }}
        .entry d() {{ st.global.u32 [z], 1; }}
        .entry e() {{ call counts; }}
        .entry f() {{ call counts; }}"
    ));
    let families = ["a", "c", "d", "f"].map(|kernel| builds.all()[0].family(kernel).concat());
    assert_eq!(families, ["abc", "abc", "d", "ef"]);
}

#[test]
fn indirect_call_keeps_every_function_whose_address_is_taken() {
    let builds = builds(&format!(
        "{HEADER}.func in_table() {{ ret; }} .func in_kernel() {{ ret; }} .func direct() {{ ret; }}
        .global .u64 table[1] = {{in_table}};
        .entry takes() {{ .reg .b64 %a; mov.u64 %a, in_kernel; }}
        .entry calls() {{ .reg .b64 %a; shape: .callprototype _ (); call %a, (), shape; }}
        .entry plain() {{ call direct; }}"
    ));
    let cut = builds.all()[0].cut(&["calls"]);
    assert!(
        cut.contains("func in_table") && cut.contains("func in_kernel") && !cut.contains("direct")
    );
    assert_eq!(
        [builds.all()[0].family("takes").concat(), builds.all()[0].family("plain").concat()],
        ["callstakes", "plain"]
    );
}

#[test]
fn name_is_followed_to_each_of_its_declarations_and_to_no_other() {
    let builds = builds(&format!(
        "{HEADER}.visible .global .u32 a = 7;
        .extern .global .u32 a, b;
        .global .u32 g<4>;
        .func f() {{ ret; }}
        .func nickname();
        .alias nickname, f;
        .entry z() {{ st.global.u32 [g3], 1; }}
        .entry both() {{ st.global.u32 [a], 1; st.global.u32 [g2], 1; }}
        .entry takes() {{ .reg .b64 r; mov.u64 r, nickname; }}
        .entry calls() {{ .reg .b64 r; shape: .callprototype _ (); call r, (), shape; }}
        .entry hides(.param .u32 z) {{ .reg .b32 a; ld.param.u32 a, [z]; bra f; f: ret; }}
        .entry hides_inside() {{ {{ .reg .b32 a; mov.b32 a, 1; }} st.global.u32 [a], 1; }}"
    ));
    let cut = |kernel| {
        let text = builds.all()[0].cut(&[kernel]);
        let kept = text.lines().zip(1..).skip(3).filter(|(line, _)| !line.is_empty());
        kept.map(|(_, number)| number).collect::<Vec<_>>()
    };
    assert_eq!(cut("both"), [4, 5, 6, 11]);
    assert_eq!(cut("calls"), [7, 8, 9, 13]);
    assert_eq!(cut("hides"), [14]);
    assert_eq!(cut("hides_inside"), [4, 5, 15]);
    assert_eq!(builds.all()[0].family("z"), ["both", "hides_inside", "z"]);
}

#[test]
fn cut_keeps_only_the_names_of_its_own_inlined_functions() {
    let kernel = |name, label| {
        format!(".entry {name}() {{ .loc 1 2 3, function_name {label}, inlined_at 1 4 5\nret; }}\n")
    };
    let kernels = [kernel("a", "$first"), kernel("b", "second"), kernel("c", "$first+2")].concat();
    let long = "65,".repeat(1000);
    let strings = format!(
        ".section .debug_str {{\n$first:\n.b8 70,0\nlong: .b8 {long}0\nsecond :\n.b8 83\n.b8 0\n}}"
    );
    let text = format!("{HEADER}{kernels}.entry d() {{ ret; }}\n.file 1 \"a.cu\"\n{strings}\n");
    let builds = builds(&text);
    let strings_of = |kernel| {
        let cut = builds.all()[0].cut(&[kernel]);
        cut.find(".section").map(|at| cut[at..].split_whitespace().collect::<Vec<_>>().join(" "))
    };
    assert_eq!(strings_of("a").unwrap(), ".section .debug_str { $first: .b8 70,0 }");
    assert_eq!(strings_of("b").unwrap(), ".section .debug_str { second : .b8 83 .b8 0 }");
    assert_eq!(strings_of("c").unwrap(), strings.replace('\n', " "));
    assert_eq!(strings_of("d"), None);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn cut_of_damaged_text_never_panics(edits in edits()) {
        cut_after(edits);
    }
}

type Edit = (prop::sample::Index, u8, bool);

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let byte = prop::sample::select(&b"\n\"/*{}()[];:,.@%= 9a"[..]);
    prop::collection::vec((any::<prop::sample::Index>(), byte, any::<bool>()), 1..4)
}

fn cut_after(edits: Vec<Edit>) {
    let mut bytes = MODULE.as_bytes().to_vec();
    for (at, byte, replaces) in edits {
        let at = at.index(bytes.len());
        bytes.splice(at..at + usize::from(replaces), [byte]);
    }
    let Ok(builds) = Builds::new([bytes]) else { return };
    let index = &builds.all()[0];
    for kernel in index.kernel_names() {
        let cut = index.cut(&builds.all()[0].family(kernel));
        if let Ok(outline) = Outline::parse(&cut) {
            assert!(outline.kernels().iter().any(|it| it.name() == kernel), "{cut}");
        }
    }
}
