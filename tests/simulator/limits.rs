//! No kernel takes the host down.

use cuvise::{Launch, Result};
use cuvise_sim::{Kind, Machine};

use super::kernel;
use super::trials::{Test, tests_of};

pub const TESTS: &[Test] = tests_of![
    endless_recursion_is_stopped,
    copies_that_nobody_waits_for_are_stopped,
    endless_printing_is_stopped,
    malloc_fails_when_the_heap_is_used_up_and_free_makes_room,
    grid_that_would_take_too_long_is_stopped,
];

const DECLARATIONS: &str = ".version 8.0 .target sm_90 .address_size 64
    .extern .func (.param .b64 r) malloc(.param .b64 a);
    .extern .func free(.param .b64 a);
    .extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
    .shared .align 128 .b8 s[128]; .shared .b64 barrier;";

/// Runs `body`, where `%x` is the address of 16 zeroed words, and gives the first of those.
fn run(machine: &Machine, items: &str, body: &str, launch: Launch) -> Result<u32> {
    let ptx = format!(
        "{DECLARATIONS} {items} .visible .entry k(.param .u64 x) {{
        .reg .b64 %x, %d; .reg .b32 %r; .reg .pred %p; ld.param.u64 %x, [x]; {body} ret; }}"
    );
    let context = machine.context()?;
    let stream = context.stream()?;
    let mut x = stream.zeroed::<u32>(16)?;
    unsafe { stream.launch(&kernel(&context, &ptx, "k"), launch, (&mut x,))? };
    Ok(stream.to_host(&x)?[0])
}

#[track_caller]
fn assert_stopped(
    settings: &str,
    items: &str,
    body: &str,
    launch: Launch,
    kind: Kind,
    words: &str,
) {
    let machine: Machine = format!("gpu=h100,{settings}").parse().unwrap();
    run(&machine, items, body, launch).unwrap_err();
    let report = &machine.reports()[0];
    assert!(report.kind() == kind && report.to_string().contains(words), "{report}");
}

fn endless_recursion_is_stopped() {
    let bare = ".func f() { call f; ret; }";
    assert_stopped("", bare, "call f;", Launch::new(1, 32), Kind::OutOfBounds, "512 KiB");

    // Each call holds 2,000 registers, so a warp's would take 4 GiB before its stack ended.
    let uses: String = (0..2000).map(|index| format!("add.u32 %v{index}, %v{index}, 1;")).collect();
    let wide = format!(".func f() {{ .reg .b32 %v<2000>; call f; {uses} ret; }}");
    assert_stopped("", &wide, "call f;", Launch::new(1, 32), Kind::ResourceLimit, "recursion");
}

fn copies_that_nobody_waits_for_are_stopped() {
    for body in [
        "L: cp.async.ca.shared.global [s], [%x], 16; bra L;",
        "L: cp.async.bulk.global.shared::cta.bulk_group [%x], [s], 16; bra L;",
        "mbarrier.init.shared.b64 [barrier], 1;
         L: cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [s], [%x], 16, [barrier]; bra L;",
    ] {
        assert_stopped("", "", body, Launch::new(1, 1), Kind::ResourceLimit, "not waited for");
    }
}

fn endless_printing_is_stopped() {
    // Two fields of a thousand million letters each, of which the simulator prints 4,096.
    let format = format!(".global .b8 f[] = {:?};", b"%999999999d%999999999d\0");
    let body = "mov.u64 %d, f; L: { .param .b64 a, b; .param .b32 r;
        st.param.b64 [a], %d; st.param.b64 [b], %x; call (r), vprintf, (a, b); } bra L;";
    let format = format.replace("= [", "= {").replace("];", "};");
    assert_stopped("", &format, body, Launch::new(1, 32), Kind::ResourceLimit, "64 MiB");
}

fn malloc_fails_when_the_heap_is_used_up_and_free_makes_room() {
    let allocate =
        "{ .param .b64 a, r; st.param.b64 [a], 1; call (r), malloc, (a); ld.param.b64 %d, [r]; }";
    let count = |then: &str| {
        let body = format!(
            "mov.u32 %r, 0; L: {allocate} setp.eq.u64 %p, %d, 0; @%p bra END; st.u8 [%d], 1; {then}
             add.u32 %r, %r, 1; setp.lt.u32 %p, %r, 140000; @%p bra L; END: st.u32 [%x], %r;"
        );
        run(&"gpu=h100".parse().unwrap(), "", &body, Launch::new(1, 1)).unwrap()
    };
    assert_eq!(count(""), (8 << 20) / 64);
    assert_eq!(count("{ .param .b64 a; st.param.b64 [a], %d; call free, (a); }"), 140_000);
}

fn grid_that_would_take_too_long_is_stopped() {
    let largest = Launch::new([i32::MAX as u32, 65_535, 65_535], 1024);
    assert_stopped("", "", "", largest, Kind::StepLimit, "`grid_steps`");
    let busy = "mov.u32 %r, 0; L: add.u32 %r, %r, 1; setp.lt.u32 %p, %r, 1000; @%p bra L;";
    assert_stopped("grid_steps=100000", "", busy, Launch::new(40, 32), Kind::StepLimit, "100000");
    run(&"gpu=h100,grid_steps=100000".parse().unwrap(), "", busy, Launch::new(30, 32)).unwrap();
}
