//! Blocks run on several cores, and results and reports are those of one.

use cuvise::Launch;
use cuvise_sim::{Machine, Report};

use super::kernel;
use super::trials::{Test, tests_of};

pub const TESTS: &[Test] =
    tests_of![nothing_depends_on_the_number_of_cores, order_of_atomics_is_the_same_in_every_run,];

const BLOCKS: u32 = 40;
const THREADS: u32 = 64;

/// Block `odd_one` also runs `extra`. All first keep busy, so that threads are worth starting.
fn run(settings: &str, odd_one: u32, extra: &str) -> (Option<Vec<u32>>, Vec<Report>, String) {
    let ptx = format!(
        ".version 7.0 .target sm_70 .address_size 64
        .extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
        .global .b8 format[] = {{37, 100, 32, 0}};
        .visible .entry k(.param .u64 x) {{
            .reg .b64 %x, %own, %d; .reg .b32 %block, %index, %sum, %r; .reg .pred %p;
            ld.param.u64 %x, [x]; mov.u32 %block, %ctaid.x; mov.u32 %r, %tid.x;
            mad.lo.u32 %index, %block, {THREADS}, %r; mad.wide.u32 %own, %index, 4, %x;
            ld.u32 %sum, [%own]; mov.u32 %r, 0;
            L: mad.lo.u32 %sum, %sum, 3, %r; add.u32 %r, %r, 1; setp.lt.u32 %p, %r, 300; @%p bra L;
            st.u32 [%own], %sum; ld.u32 %r, [%own]; add.u32 %sum, %r, 1;
            rem.u32 %r, %block, 17; setp.ne.u32 %p, %r, {odd_one}; @%p bra END;
            {extra}
            END: st.u32 [%own], %sum; ret;
        }}"
    );
    let machine: Machine = settings.parse().unwrap();
    let context = machine.context().unwrap();
    let stream = context.stream().unwrap();
    let mut x = stream.to_device(&Vec::from_iter(0..BLOCKS * THREADS)).unwrap();
    unsafe { stream.launch(&kernel(&context, &ptx, "k"), Launch::new(BLOCKS, THREADS), (&mut x,)) }
        .unwrap();
    (stream.to_host(&x).ok(), machine.reports(), machine.output())
}

fn nothing_depends_on_the_number_of_cores() {
    let extras = [
        "",
        "ld.u32 %sum, [%own+-256];",
        "ld.u32 %sum, [%own+256];",
        "st.u32 [%own+256], %index;",
        "st.u8 [%own+-255], %index;",
        "atom.add.u32 %sum, [%own+256], 1;",
        "mov.u32 %sum, %clock;",
        "ld.u32 %sum, [%own+40000];",
        "trap;",
        "mov.u64 %d, format; { .param .b64 a, b; .param .b32 r;
         st.param.b64 [a], %d; st.param.b64 [b], %own; call (r), vprintf, (a, b); }",
    ];
    let mut with_reports = 0;
    for checks in ["", "races=off", "global_races=off", "findings=warn"] {
        for (extra, odd_one) in extras.into_iter().zip([3, 9, 16].into_iter().cycle()) {
            let alone = run(&format!("{checks},cores=1"), odd_one, extra);
            assert!(
                alone == run(&format!("{checks},cores=3"), odd_one, extra),
                "{checks}: {extra}"
            );
            with_reports += usize::from(!alone.1.is_empty());
        }
    }
    // Two always fail, and five are races.
    assert_eq!(with_reports, 4 * 2 + 2 * 5);
}

fn order_of_atomics_is_the_same_in_every_run() {
    const TICKETS: &str = ".version 7.0\n.target sm_70\n.address_size 64\n\
        .global .u32 next;\n\
        .visible .entry take(.param .u64 out) { .reg .b32 %r<4>; .reg .b64 %p;\n\
        atom.global.add.u32 %r0, [next], 1; mov.u32 %r1, %ctaid.x; mov.u32 %r2, %tid.x;\n\
        mad.lo.u32 %r3, %r1, 96, %r2; ld.param.u64 %p, [out]; mad.wide.u32 %p, %r0, 4, %p;\n\
        st.u32 [%p], %r3; ret; }";
    let run = || {
        let context = Machine::default().context().unwrap();
        let take = context.load_ptx(TICKETS).unwrap().kernel("take").unwrap();
        let stream = context.stream().unwrap();
        let mut order = stream.zeroed::<u32>(5 * 96).unwrap();
        unsafe { stream.launch(&take, Launch::new(5, 96), (&mut order,)) }.unwrap();
        stream.to_host(&order).unwrap()
    };
    let mut first = run();
    assert_eq!(first, run());
    first.sort_unstable();
    assert_eq!(first, Vec::from_iter(0..5 * 96));
}
