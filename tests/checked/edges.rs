//! Accesses at the very edge of what the pass can prove. A proof that is off by one lets a fault
//! through here, or reports a right access.

use cuvise::internal::with_all_tests;
use cuvise::ptx::internal::check::check;
use cuvise::ptx::internal::cut::Builds;
use cuvise::{CheckedKernel, ErrorKind, Launch, Result};
use cuvise_sim::Machine;

const MINUS_ONE: u32 = u32::MAX;

/// A kernel `k(out, n)`. It starts with those in `%out` and `%n`, and `%p` says whether `n` is 0.
fn kernel(attributes: &str, body: &str) -> String {
    format!(
        ".version 8.8\n.target sm_90\n.address_size 64
         .visible .entry k(.param .u64 out, .param .u32 n) {attributes} {{
         .reg .pred %p; .reg .b16 %h; .reg .b32 %n, %i, %r; .reg .b64 %out, %d, %e;
         ld.param.u64 %out, [out]; ld.param.u32 %n, [n]; setp.eq.u32 %p, %n, 0;\n{body}\n}}"
    )
}

/// One that stores to byte `%i` of a shared array, after `code` has set that.
fn indexing(attributes: &str, code: &str, len: u32) -> String {
    let store = "mov.u32 %r, s; add.u32 %r, %r, %i; st.shared.u8 [%r], 1;";
    kernel(attributes, &format!(".shared .b8 s[{len}]; {code} {store}"))
}

/// Runs one block, with `out` as 16 words of ones, and gives those. A proof must make no difference.
fn run(ptx: &str, block: [u32; 3], n: u32) -> Result<Vec<u32>> {
    let tested = run_as(with_all_tests, ptx, block, n);
    assert_eq!(run_as(|it| Ok(it.clone()), ptx, block, n).as_ref().ok(), tested.as_ref().ok());
    tested
}

fn run_as(
    choose: fn(&CheckedKernel) -> Result<CheckedKernel>,
    ptx: &str,
    block: [u32; 3],
    n: u32,
) -> Result<Vec<u32>> {
    let context = Machine::new("13.0", "sm_90")?.context()?;
    let stream = context.stream()?;
    let mut out = stream.filled(16, MINUS_ONE)?;
    let kernel = choose(&context.library(ptx)?.checked("k")?)?;
    stream.run(&kernel, Launch::new(1, block), (&mut out, n))?;
    stream.to_host(&out)
}

#[track_caller]
fn assert_reported(ptx: &str, block: [u32; 3], n: u32, words: &str) {
    let Err(error) = run(ptx, block, n) else { panic!("nothing was reported for {n}:\n{ptx}") };
    let is_right = error.kind() == ErrorKind::Violation && error.to_string().contains(words);
    assert!(is_right, "{error}\n{ptx}");
}

/// How many places in the checked kernel can fail.
fn sites(ptx: &str) -> usize {
    let builds = Builds::new([ptx]).unwrap();
    check(&builds.all()[0], &["k"]).unwrap().plans.remove(0).unwrap().sites.len()
}

/// The index reaches `greatest` in this launch, and is proved never to pass it.
#[track_caller]
fn assert_greatest(attributes: &str, code: &str, block: [u32; 3], n: u32, greatest: u32) {
    let short = indexing(attributes, code, greatest);
    assert_reported(&short, block, n, "variable `s`");

    let enough = indexing(attributes, code, greatest + 1);
    run(&enough, block, n).unwrap();
    assert_eq!(sites(&enough), sites(&short) - 1, "it is still tested: {code}");
}

#[test]
fn deep_nest_of_loops_costs_a_proof_and_no_test() {
    let index = "mov.u32 %i, %n; and.b32 %i, %i, 13; bra NEXT; NEXT:";
    assert_greatest("", index, [1, 1, 1], 13, 13);

    let deep = |len| indexing("", &format!("{} {index}", crate::generate::nest()), len);
    assert_reported(&deep(13), [1, 1, 1], 13, "variable `s`");
    run(&deep(14), [1, 1, 1], 13).unwrap();
    assert_eq!(sites(&deep(14)), sites(&deep(13)), "the joins are still exact");
}

#[test]
fn register_that_a_deep_kernel_uses_twice_gives_no_false_report() {
    let bodies = [
        "ld.param.u64 %a, [count]; cvt.u32.u64 %v, %a; ld.param.u64 %a, [out]; bra A; A: st.global.u32 [%a], %v;",
        "ld.param.u64 %b, [table]; ld.global.u64 %b, [%b]; mov.u64 %a, 0; bra A;
         A: add.u64 %b, %b, %a; st.global.u32 [%b], 5; ld.param.u64 %a, [table]; ld.global.u32 %v, [%a];",
    ];
    for body in bodies {
        let ptx = format!(
            ".version 7.0\n.target sm_60\n.address_size 64
            .visible .entry k(.param .u64 table, .param .u64 out, .param .u64 count) {{
            .reg .b64 %a, %b; .reg .b32 %v; {} {body} }}",
            crate::generate::nest()
        );
        let context = Machine::default().context().unwrap();
        let kernel = with_all_tests(&context.library(ptx).unwrap().checked("k").unwrap()).unwrap();
        let stream = context.stream().unwrap();
        let mut out = stream.zeroed::<u32>(1).unwrap();
        let table = stream.to_device(&[out.address()]).unwrap();
        stream.run(&kernel, Launch::new(1, 1), (&table, &mut out, 5u64)).unwrap();
        assert_eq!(stream.to_host(&out).unwrap(), [5]);
    }
}

#[test]
fn bound_of_a_computed_index_is_exact() {
    for (code, n, greatest) in [
        ("and.b32 %i, %n, 13;", 13, 13),
        ("rem.u32 %i, %n, 10;", 9, 9),
        ("bfe.u32 %i, %n, 4, 3;", 0x70, 7),
        ("shr.u32 %i, %n, 27;", MINUS_ONE, 31),
        ("and.b32 %i, %n, 255; div.u32 %i, %i, 7;", 255, 36),
        ("and.b32 %i, %n, 255; div.s32 %i, %i, 7;", 255, 36),
        ("shr.u32 %i, %n, 1; shr.s32 %i, %i, 26;", MINUS_ONE, 31),
        ("and.b32 %i, %n, 3; shl.b32 %i, %i, 2;", 3, 12),
        ("and.b32 %i, %n, 3; mad.lo.u32 %i, %i, %i, 2;", 3, 11),
        ("and.b32 %i, %n, 7; add.u32 %i, %i, 5; sub.u32 %i, %i, 2;", 7, 10),
        ("and.b32 %i, %n, 7; bfe.u32 %r, %n, 3, 3; or.b32 %i, %i, %r;", 7, 7),
        ("and.b32 %i, %n, 8; and.b32 %r, %n, 1; xor.b32 %i, %i, %r;", 9, 9),
        ("cvt.u16.u32 %h, %n; and.b16 %h, %h, 7; mul.wide.u16 %i, %h, 3;", 7, 21),
        ("cvt.u16.u32 %h, %n; and.b16 %h, %h, 7; cvt.s32.s16 %i, %h;", 7, 7),
        ("mov.u16 %h, -2; cvt.s32.s16 %i, %h; add.u32 %i, %i, 7;", 0, 5),
        ("ld.global.u8 %i, [%out];", 0, 255),
    ] {
        assert_greatest("", code, [1, 1, 1], n, greatest);
    }
}

#[test]
fn bound_covers_each_path_that_sets_the_index() {
    for (code, n) in [
        ("selp.u32 %i, 3, 9, %p;", 1),
        ("mov.u32 %i, 9; @%p mov.u32 %i, 3;", 1),
        ("mov.u32 %i, 9; @%p bra A; mov.u32 %i, 3; A:", 0),
        ("mov.u32 %i, 3; @%p bra A; mov.u32 %i, 9; A:", 1),
        ("@%p bra A; mov.u32 %i, 9; bra B; A: mov.u32 %i, 3; B:", 1),
        ("@%p bra A; mov.u32 %i, 3; bra B; A: mov.u32 %i, 9; B:", 0),
        ("mov.u32 %i, 9; @%p bra A; mov.u32 %i, 3; exit; A:", 0),
        ("mov.u32 %i, 9; @!%p bra A; bra B; A: mov.u32 %i, 3; exit; B:", 0),
        ("mov.u32 %i, 70; @%p bra A; mov.u32 %i, 3; bra B; A: mov.u32 %i, 9; B:", 0),
    ] {
        assert_greatest("", code, [1, 1, 1], n, 9);
    }
}

#[test]
fn bound_of_a_threads_index_is_what_the_driver_allows() {
    for (attributes, register, block, greatest) in [
        ("", "%tid.x", [1024, 1, 1], 1023),
        ("", "%tid.y", [1, 1024, 1], 1023),
        ("", "%tid.z", [1, 1, 64], 63),
        ("", "%laneid", [32, 1, 1], 31),
        (".reqntid 8, 4, 1", "%tid.y", [8, 4, 1], 3),
        (".reqntid 8, 4, 1", "%ntid.x", [8, 4, 1], 8),
        (".maxntid 4, 2, 1", "%tid.x", [8, 1, 1], 7),
    ] {
        assert_greatest(attributes, &format!("mov.u32 %i, {register};"), block, 0, greatest);
    }
}

#[test]
fn index_that_only_looks_bounded_is_tested() {
    for (code, n) in [
        ("rem.s32 %i, %n, 10;", MINUS_ONE),
        ("bfe.s32 %i, %n, 0, 3;", 7),
        ("shr.s32 %i, %n, 28;", MINUS_ONE),
        ("and.b32 %i, %n, 0x80000000; shr.s32 %i, %i, 28;", MINUS_ONE),
        ("and.b32 %i, %n, 7; div.s32 %i, %i, -1;", 1),
        ("and.b32 %i, %n, 7; sub.u32 %i, %i, 1;", 0),
        ("and.b32 %i, %n, 7; neg.s32 %i, %i;", 1),
        ("and.b32 %i, %n, 7; mul.lo.u32 %i, %i, %n;", 1001),
        ("ld.global.s8 %i, [%out];", 0),
        ("mov.u32 %i, 0; A: add.u32 %i, %i, 1; setp.lt.u32 %p, %i, %n; @%p bra A;", 300),
        (".reg .v2 .b32 v; mov.b32 v.x, 300; mov.b32 v.y, 3; mov.b32 %i, v.x;", 0),
        ("mov.b64 %d, 0x12c00000003; mov.b64 {%r, %i}, %d;", 0),
    ] {
        assert_reported(&indexing("", code, 256), [1, 1, 1], n, "variable `s`");
    }
}

/// One that stores 0 to the word at the offset `%d` of `out`, after `code` has set that.
fn storing(code: &str) -> String {
    kernel("", &format!("{code} add.s64 %d, %out, %d; st.global.u32 [%d], 0;"))
}

#[test]
fn offset_that_only_looks_aligned_is_tested() {
    for code in [
        "mul.wide.u32 %d, %n, 2;",
        "mul.wide.u32 %d, %n, 6;",
        "mul.wide.u32 %d, %n, 4; shr.u64 %d, %d, 1;",
        "mul.wide.u32 %d, %n, 8; div.u64 %d, %d, 3;",
        "mul.wide.u32 %d, %n, 4; or.b64 %d, %d, 2;",
        "mul.wide.u32 %d, %n, 4; sub.s64 %d, %d, 2;",
        "selp.b64 %d, 4, 2, %p;",
        "st.global.u32 [%out], 0; mov.b64 %d, 2;",
        "mov.b64 %d, 0; mov.b64 %e, 4; A: add.s64 %d, %d, %e; mov.b64 %e, 2; not.pred %p, %p; @%p bra A;",
    ] {
        assert_reported(&storing(code), [1, 1, 1], 1, "aligned");
    }
}

#[test]
fn offset_is_judged_by_its_value_however_it_was_reached() {
    for (code, n, index) in [
        ("mul.wide.s32 %d, %n, 4; add.s64 %d, %d, 8;", MINUS_ONE, 1),
        ("cvt.u16.u32 %h, %n; cvt.s64.s16 %d, %h; shl.b64 %d, %d, 2;", 0x1_0003, 3),
        ("cvt.u64.u32 %d, %n; or.b64 %d, %d, 0x4000000000000000; shl.b64 %d, %d, 2;", 5, 5),
        ("mov.b64 %d, {%n, %n}; shl.b64 %d, %d, 2; and.b64 %d, %d, 0x3fffffffc;", 15, 15),
        ("mov.b64 %d, {%n, %n}; shl.b64 %d, %d, 2; and.b64 %d, %d, 12;", 21, 1),
        ("mov.b64 %e, {%n, %n}; cvt.u32.u64 %i, %e; shl.b64 %d, %e, 2; and.b64 %d, %d, 12;", 21, 1),
        ("mul.wide.u32 %d, %n, 12;", 5, 15),
    ] {
        let out = run(&storing(code), [1, 1, 1], n).unwrap();
        assert_eq!(out.iter().position(|&word| word == 0), Some(index), "{code}");
    }
    for (code, n, words) in [
        ("mul.wide.s32 %d, %n, 4;", MINUS_ONE, "the index is -1"),
        ("mul.wide.u32 %d, %n, 4;", MINUS_ONE, "the index is 4294967295"),
        ("and.b32 %i, %n, -2; mul.wide.u32 %d, %i, 4;", MINUS_ONE, "the index is 4294967294"),
        ("mul.wide.u32 %d, %n, 65536; shl.b64 %d, %d, 2;", 1 << 16, "the index is 4294967296"),
        (
            "mul.wide.u32 %e, %n, %n; shr.u64 %e, %e, 8; shl.b64 %d, %e, 2;",
            1 << 20,
            "the index is 4294967296",
        ),
        ("mul.wide.u32 %d, %n, 12;", 6, "the index is 18"),
        (
            "mul.wide.u32 %d, %n, 4; add.s64 %e, %out, %d; st.global.u32 [%e+8], 0;",
            14,
            "the index is 16",
        ),
    ] {
        assert_reported(&storing(code), [1, 1, 1], n, words);
    }
}

#[test]
fn local_array_of_a_tested_kernel_starts_as_zeros_to_its_last_byte() {
    for len in [7, 64, 1003, 2051] {
        let body = format!(
            ".local .align 4 .b8 l[{len}]; mov.u64 %d, l; mov.u32 %r, 0;
             A: ld.local.u8 %i, [%d]; or.b32 %r, %r, %i; add.u64 %d, %d, 1;
             sub.u32 %n, %n, 1; setp.ne.u32 %p, %n, 0; @%p bra A; st.global.u32 [%out], %r;"
        );
        assert_eq!(run_as(with_all_tests, &kernel("", &body), [1, 1, 1], len).unwrap()[0], 0);
    }
}

#[test]
fn kernel_with_more_tests_than_limits_still_tests_each_access_to_its_last_byte() {
    // Each of these has a limit of its own, and none is made.
    let others: String = (1..70)
        .map(|word| format!("@!%p bra A{word}; st.u32 [%out+{}], 0; A{word}:", 4 * word))
        .collect();
    let last = "@%p bra B; mad.wide.u32 %d, %n, 12, %out; st.u32 [%d], 0; st.u32 [%d+4], 0; B:";
    let ptx = kernel("", &format!("{others} {last}"));
    assert_eq!(run(&ptx, [1, 1, 1], 4).unwrap()[13], 0);
    assert_reported(&ptx, [1, 1, 1], 5, "the index is 16");
}

#[test]
fn copy_reads_as_many_bytes_as_it_is_told_and_no_more_than_its_size() {
    for source in ["mov.b64 %d, %out;", "st.u64 [%out], %out; ld.u64 %d, [%out];"] {
        let copy = |offset: u32, size: &str| {
            let copy = format!("cp.async.ca.shared.global [s], [%d+{offset}], 16, {size};");
            kernel("", &format!(".shared .align 16 .b8 s[16]; {source} {copy} cp.async.wait_all;"))
        };
        run(&copy(48, "%n"), [1, 1, 1], 16).unwrap();
        run(&copy(64, "%n"), [1, 1, 1], 0).unwrap();
        assert_reported(&copy(64, "%n"), [1, 1, 1], 1, "panicked");
        assert_reported(&copy(0, "%n"), [1, 1, 1], 17, "panicked");
        run(&copy(64, "%p"), [1, 1, 1], 0).unwrap();
        assert_reported(&copy(64, "%p"), [1, 1, 1], 1, "panicked");
    }
}

#[test]
fn copy_from_an_address_that_is_searched_for_must_end_in_bounds_too() {
    let body =
        ".shared .align 16 .b8 s[16]; cvta.global.u64 %d, g; st.u64 [%out], %d; ld.u64 %d, [%out];
        cp.async.ca.shared.global [s], [%d+16], 16, %n; cp.async.wait_all;";
    let ptx = kernel("", body).replace(".visible", ".global .align 16 .b8 g[20]; .visible");
    run(&ptx, [1, 1, 1], 4).unwrap();
    assert_reported(&ptx, [1, 1, 1], 5, "panicked");
}

#[test]
fn matrix_must_have_all_its_rows_in_bounds_and_aligned() {
    let load = |bytes: u32, stride: &str| {
        let load = "wmma.load.a.sync.aligned.row.m16n16k16.shared.f16";
        let rows = "{a0, a1, a2, a3, a4, a5, a6, a7}";
        let declarations = format!(".shared .align 32 .b8 s[{bytes}]; .reg .b32 a<8>;");
        kernel("", &format!("{declarations} mov.u32 %r, s; {load} {rows}, [%r]{stride};"))
    };
    let warp = [32, 1, 1];
    run(&load(512, ""), warp, 0).unwrap();
    assert_reported(&load(511, ""), warp, 0, "panicked");
    // Fifteen rows of 24 halves, and one of 16.
    run(&load(752, ", %n"), warp, 24).unwrap();
    assert_reported(&load(751, ", %n"), warp, 24, "panicked");
    assert_reported(&load(752, ", %n"), warp, 20, "panicked");
}

#[test]
fn constant_mask_must_have_the_lane_of_each_thread() {
    let shuffle = kernel("", "shfl.sync.idx.b32 %r, %n, 0, 31, 1;");
    run(&shuffle, [1, 1, 1], 0).unwrap();
    assert_reported(&shuffle, [2, 1, 1], 0, "lacks this thread's lane");
    assert_reported(&shuffle.replace("31, 1;", "31, 0;"), [1, 1, 1], 0, "lacks this thread's lane");
}

#[test]
fn array_is_as_long_as_its_initialiser_makes_it() {
    let body = "mov.u64 %d, table; cvt.u64.u32 %e, %n; add.u64 %d, %d, %e; ld.global.u8 %r, [%d];";
    let table = ".global .u16 table[][2] = {{1, 2}, {3, 4}, {5, 6}};";
    let ptx = kernel("", body).replace(".visible", &format!("{table} .visible"));
    run(&ptx, [1, 1, 1], 11).unwrap();
    assert_reported(&ptx, [1, 1, 1], 12, "variable `table`");
}

#[test]
fn operands_keep_their_meaning_when_they_are_printed_anew() {
    let by_address = ".func f(.param .b32 a, .param .b64 to) { .reg .b64 x, y; .reg .b32 v;
        mov.u64 x, a; ld.local.u32 v, [x]; ld.param.u64 y, [to]; st.u32 [y], v; ret; }";
    let halves = ".func f(.param .b64 a, .param .b64 to) { .reg .b64 y; .reg .b32 v;
        ld.param.u32 v, [a+4]; ld.param.u64 y, [to]; st.u32 [y], v; ret; }";
    let call = |bits, value| {
        format!(
            ".param .b{bits} a; .param .b64 b; st.param.b{bits} [a], {value}; st.param.b64 [b], %out; call f, (a, b);"
        )
    };
    for (function, body) in [
        ("", "setp.eq.and.u32 %p, %n, 1, !%p; selp.u32 %r, 7, 0, %p; st.u32 [%out], %r;".into()),
        ("", "vmad.s32.s32.s32 %r, -%n, %n, 8; st.u32 [%out], %r;".into()),
        (by_address, call(32, "7")),
        (halves, call(64, "0x700000000")),
    ] {
        let ptx = kernel("", &body).replace(".visible", &format!("{function} .visible"));
        assert_eq!(run(&ptx, [1, 1, 1], 1).unwrap()[0], 7, "{body}");
    }
}
