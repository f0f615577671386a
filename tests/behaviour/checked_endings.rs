//! A faulty kernel always ends, whatever its other threads wait for.

use cuvise::{CheckedKernel, Launch, Result};

use crate::{Rig, Test};

pub const TESTS: &[Test] = tests_of![
    loop_that_counts_the_rounds_of_a_failed_thread_ends,
    search_that_runs_off_the_end_after_a_counted_barrier_ends,
    consumer_of_a_failed_producer_ends,
    loop_that_a_failed_thread_would_have_kept_others_out_of_ends,
    warp_that_traps_before_a_counted_barrier_ends,
    block_that_waits_for_a_failed_block_ends,
    failure_before_a_barrier_of_the_block_ends,
    failure_before_a_counted_barrier_ends,
    failure_before_a_meeting_of_the_warp_ends,
    failure_before_a_matrix_instruction_ends,
    pipeline_whose_producer_fails_in_a_later_round_ends,
];

/// A kernel `k(x, y, n)`. It starts with those in registers, its index in `%t`, and in `%first` whether
/// that is 0.
fn kernel(rig: &Rig, body: &str) -> Result<CheckedKernel> {
    let ptx = format!(
        ".version 7.0\n.target sm_75\n.address_size 64
        .visible .entry k(.param .u64 x, .param .u64 y, .param .u32 n) {{
        .reg .pred %p, %first; .reg .b32 %t, %v, %n, %count; .reg .b64 %x, %y; .shared .u32 flag;
        ld.param.u64 %x, [x]; ld.param.u64 %y, [y]; ld.param.u32 %n, [n];
        mov.u32 %t, %tid.x; setp.eq.u32 %first, %t, 0; mov.u32 %count, 0;\n{body}\nret;\n}}"
    );
    rig.context.library(ptx)?.checked("k")
}

/// Runs blocks of two warps, with four zeros for `x`.
#[track_caller]
fn assert_ends(rig: &Rig, blocks: u32, body: &str, words: &str) -> Result<()> {
    let x = rig.stream.zeroed::<u32>(4)?;
    let mut y = rig.stream.zeroed::<u32>(1)?;
    rig.stream.run(&kernel(rig, body)?, Launch::new(blocks, 64), (&x, &mut y, 0u32))?;
    rig.assert_told(words);
    Ok(())
}

fn loop_that_counts_the_rounds_of_a_failed_thread_ends(rig: &Rig) -> Result<()> {
    let body = "AGAIN: @!%first bra MEET; ld.global.u32 %v, [%x]; st.shared.u32 [flag], %v; add.u64 %x, %x, 4;
        MEET: bar.sync 0; ld.shared.u32 %v, [flag]; setp.eq.u32 %p, %v, 0; @%p bra SKIP;
        add.u32 %count, %count, 1; st.global.u32 [%y], %count;
        SKIP: bar.sync 0; setp.lt.u32 %p, %count, 3; @%p bra AGAIN;";
    assert_ends(rig, 1, body, "the length of argument 1 is 4 but the index is 4")
}

fn search_that_runs_off_the_end_after_a_counted_barrier_ends(rig: &Rig) -> Result<()> {
    let body = "bar.sync 1, 64;
        AGAIN: ld.global.u32 %v, [%x]; add.u64 %x, %x, 4; setp.ne.u32 %p, %v, 7; @%p bra AGAIN;
        st.global.u32 [%y], 1;";
    assert_ends(rig, 1, body, "the length of argument 1 is 4 but the index is 4")
}

fn consumer_of_a_failed_producer_ends(rig: &Rig) -> Result<()> {
    let body = "@%first st.shared.u32 [flag], 0; bar.sync 1, 64;
        @%first ld.global.u32 %v, [%x+400]; @%first st.volatile.shared.u32 [flag], %v;
        setp.ne.u32 %p, %t, 32; @%p ret;
        AGAIN: ld.volatile.shared.u32 %v, [flag]; setp.eq.u32 %p, %v, 0; @%p bra AGAIN;";
    assert_ends(rig, 1, body, "the index is 100")
}

fn loop_that_a_failed_thread_would_have_kept_others_out_of_ends(rig: &Rig) -> Result<()> {
    let body = "@%first st.shared.u32 [flag], 0; @%first ld.global.u32 %v, [%x+400];
        @%first st.shared.u32 [flag], 1; bar.sync 0; ld.shared.u32 %v, [flag]; setp.ne.u32 %p, %v, 0; @%p ret;
        .reg .pred %more;
        AGAIN: st.global.u32 [%y], %count; add.u32 %count, %count, %n; setp.lt.u32 %more, %count, 9; @%more bra AGAIN;";
    assert_ends(rig, 1, body, "the index is 100")
}

fn warp_that_traps_before_a_counted_barrier_ends(rig: &Rig) -> Result<()> {
    assert_ends(rig, 1, "setp.lt.u32 %p, %t, 32; @%p trap; bar.sync 1, 64;", "it ran `trap`")
}

fn block_that_waits_for_a_failed_block_ends(rig: &Rig) -> Result<()> {
    let body = "@!%first ret; mov.u32 %v, %ctaid.x; setp.ne.u32 %p, %v, 0; @%p bra AGAIN;
        ld.global.u32 %v, [%x+16]; st.release.gpu.global.u32 [%y], 1; ret;
        AGAIN: ld.acquire.gpu.global.u32 %v, [%y]; setp.eq.u32 %p, %v, 0; @%p bra AGAIN;";
    assert_ends(rig, 4, body, "the index is 4")
}

/// The 64 threads add up `x` in a loop that splits their warps, and then come to each of `meetings`.
/// That is done with all of `x`, and with so little that one lane, one warp and every thread fails.
fn assert_each_ends(rig: &Rig, meetings: &[&str]) -> Result<()> {
    let x = rig.stream.filled(100, 1u32)?;
    for meeting in meetings {
        let body = format!(
            "mad.wide.u32 %x, %t, 4, %x; mov.u32 %v, %t;
            SUM: {{ .reg .b32 one; ld.global.u32 one, [%x]; add.u32 %count, %count, one; }}
            add.u64 %x, %x, 256; add.u32 %v, %v, 64; setp.lt.u32 %p, %v, %n; @%p bra SUM;
            setp.lt.u32 %p, %t, 32; {meeting} red.global.add.u32 [%y], %count;"
        );
        let kernel = kernel(rig, &body)?;
        for len in [99, 96, 64, 32, 0, 100] {
            let mut sum = rig.stream.zeroed::<u32>(1)?;
            rig.stream.run(&kernel, Launch::new(2, 64), (x.slice(..len)?, &mut sum, 100u32))?;
            match len {
                100 => assert_eq!(rig.stream.to_host(&sum)?, [200], "{meeting}"),
                _ => rig.assert_told(&format!("the length of argument 1 is {len} ")),
            }
        }
    }
    Ok(())
}

fn failure_before_a_barrier_of_the_block_ends(rig: &Rig) -> Result<()> {
    let meetings = ["bar.sync 0;", "barrier.sync 3;", "bar.red.popc.u32 %v, 0, %p;"];
    assert_each_ends(rig, &meetings)
}

fn failure_before_a_counted_barrier_ends(rig: &Rig) -> Result<()> {
    let meetings = [
        "bar.sync 1, 64;",
        "barrier.sync 1, 64; barrier.sync 1, 64;",
        "bar.red.or.pred %p, 2, 64, %p;",
        "@%p bar.arrive 1, 64; @!%p bar.sync 1, 64;",
        "@!%p bar.arrive 1, 64; @%p bar.sync 1, 64;",
        "shr.u32 %v, %t, 5; add.u32 %v, %v, 1; bar.sync %v, 32;",
        "sub.u32 %v, %n, 36; bar.sync 15, %v; bar.sync 0;",
        "@%p barrier.sync 1, 64; @!%p barrier.sync 1; barrier.sync 1; barrier.sync 1, 64;",
    ];
    assert_each_ends(rig, &meetings)
}

fn failure_before_a_meeting_of_the_warp_ends(rig: &Rig) -> Result<()> {
    let meetings = [
        "bar.warp.sync -1;",
        "shfl.sync.bfly.b32 %v, %t, 1, 31, -1; add.u32 %count, %count, %v; xor.b32 %v, %t, 1; sub.u32 %count, %count, %v;",
        "vote.sync.ballot.b32 %v, %p, -1; setp.eq.u32 %p, %v, 5; @%p add.u32 %count, %count, 1;",
        "match.any.sync.b32 %v, %t, -1; popc.b32 %v, %v; mul.lo.u32 %count, %count, %v;",
    ];
    assert_each_ends(rig, &meetings)
}

fn failure_before_a_matrix_instruction_ends(rig: &Rig) -> Result<()> {
    let product = "{ .reg .b32 c<2>; mov.b32 %v, 0;
        mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {c0, c1}, {%v, %v}, {%v}, {%v, %v};
        add.u32 %count, %count, c0; }";
    assert_each_ends(rig, &[product])
}

fn pipeline_whose_producer_fails_in_a_later_round_ends(rig: &Rig) -> Result<()> {
    let relay = rig.context.library(kernels::FIDELITY)?.checked("relay")?;
    let x = rig.stream.filled(5 * 32, 1.0f32)?;
    let rows = rig.stream.to_device(&[5u32])?;
    let mut sums = rig.stream.zeroed::<f32>(32)?;
    for len in [0, 3 * 32, 5 * 32 - 1] {
        rig.stream.run(&relay, Launch::new(1, 64), (x.slice(..len)?, &rows, &mut sums))?;
        rig.assert_told(&format!("the length of argument 1 is {len} "));
    }
    rig.stream.run(&relay, Launch::new(1, 64), (&x, &rows, &mut sums))?;
    assert_eq!(rig.stream.to_host(&sums)?, [5.0; 32]);
    Ok(())
}
