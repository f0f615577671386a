//! Small kernels in which a failure could lead other threads astray, and right ones of an unusual form.

use cuvise::internal::with_all_tests;
use cuvise::tensor_map::{Layout, TensorMap};
use cuvise::{ErrorKind, Launch, Result, Stream};

use super::trials::{Need, Test, tests_of};
use super::{Host, assert_error};

pub const TESTS: &[Test] = tests_of![
    #[needs(Need::ExactArch(90))]
    failure_is_reported_wherever_it_leads_the_other_threads,
    #[needs(Need::ExactArch(90))]
    wrong_operand_is_reported_in_a_launch_that_is_otherwise_proved,
    #[needs(Need::ExactArch(90))]
    unusual_right_kernels_give_their_results,
    #[needs(Need::ArchFrom(90))]
    reduction_that_the_maps_elements_do_not_take_is_refused,
];

/// `FAIL` stores to `x[a]` where `%p` holds. `SETTLE` makes `x[0]` 2, and `RELOAD` loads that by a tested access.
const PARTS: [(&str, &str); 5] = [
    (
        "FAIL",
        "ld.volatile.global.u32 %r, [%x+4]; add.u32 %r, %r, %a; mad.wide.s32 %y, %r, 4, %x; @%p st.global.u32 [%y], 0;",
    ),
    ("SETTLE", "setp.eq.u32 %p, %t, 0; @%p st.global.u32 [%x], 2; bar.sync 0;"),
    (
        "RELOAD",
        "ld.volatile.global.u32 %r, [%x+4]; mad.wide.s32 %y, %r, 4, %x; ld.global.u32 %n, [%y];",
    ),
    (
        "MULTIPLY",
        "wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n8k32.s32.u8.u8 {%s0, %s1, %s2, %s3}, %m, %m, 0;
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
    ),
    (
        "AWAIT",
        "again: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 %q, [%tile+512], 0; @!%q bra again;",
    ),
];

/// What stands before the kernel, its attributes, its blocks and their threads, and its code.
struct Small(&'static str, &'static str, (u32, u32), &'static str);

const ASTRAY: &[Small] = &[
    // The failed warp reads a count of 0, and goes to a barrier while the others are at a product.
    Small("", "", (1, 128), "SETTLE setp.ge.u32 %p, %t, 96; FAIL RELOAD setp.eq.u32 %p, %n, 0; @%p bra done;
        round: MULTIPLY add.s32 %n, %n, -1; setp.gt.s32 %p, %n, 0; @%p bra round; done: bar.sync 0;"),
    // The same for one lane, while the others are at a shuffle.
    Small("", "", (1, 128), "MULTIPLY SETTLE setp.eq.u32 %p, %t, 5; FAIL RELOAD setp.eq.u32 %p, %n, 0; @%p bra done;
        shfl.sync.bfly.b32 %s0, %s0, 1, 31, -1; done: barrier.sync 0;"),
    // It skips one product of a loop.
    Small("", "", (1, 128), "SETTLE mov.u32 %c, 2; round: setp.ge.u32 %p, %t, 96; FAIL RELOAD MULTIPLY
        setp.eq.u32 %q, %n, 0; @%q bra next; MULTIPLY next: add.s32 %c, %c, -1; setp.gt.s32 %p, %c, 0; @%p bra round;"),
    // Each barrier has warps of both warpgroups.
    Small("", "", (1, 256), "setp.ge.u32 %p, %t, 128; FAIL bfe.u32 %c, %t, 5, 1; add.u32 %c, %c, 1; mov.u32 %n, 2;
        round: MULTIPLY bar.sync %c, 128; add.s32 %n, %n, -1; setp.gt.s32 %p, %n, 0; @%p bra round;"),
    // One warpgroup has long been waiting for the registers that the failed one was to give back.
    Small("", ".maxnreg 128", (1, 256), "setp.ge.u32 %p, %t, 128; @%p bra fewer;
        setmaxnreg.inc.sync.aligned.u32 168; ret; fewer: mov.u32 %n, 400;
        round: bar.warp.sync -1; add.s32 %n, %n, -1; setp.gt.s32 %q, %n, 0; @%q bra round;
        FAIL setmaxnreg.dec.sync.aligned.u32 88;"),
    // A wait has a second way out, for which another block sets a flag.
    Small("", "", (2, 128), "MULTIPLY setp.eq.u32 %p, %t, 0; @%p mbarrier.init.shared.b64 [%tile+512], 1; bar.sync 0;
        mov.u32 %n, %ctaid.x; setp.eq.u32 %q, %n, 1; @%q bra wait; FAIL @%p st.volatile.global.u32 [%x], 1; ret;
        wait: mbarrier.try_wait.parity.shared.b64 %q, [%tile+512], 0; @%q bra done;
        ld.volatile.global.u32 %n, [%x]; setp.eq.u32 %q, %n, 0; @%q bra wait; done:"),
    // The failed thread was to make an `mbarrier`: for its warp, for its block, and for another block.
    Small("", "", (1, 32), "setp.eq.u32 %p, %t, 0; @%p st.shared.u64 [%tile+512], 0; FAIL
        @%p mbarrier.init.shared.b64 [%tile+512], 32; bar.warp.sync -1; mbarrier.arrive.shared.b64 _, [%tile+512]; AWAIT"),
    Small("", "", (1, 64), "setp.eq.u32 %p, %t, 0; @%p st.shared.u64 [%tile+512], 0; FAIL
        @%p mbarrier.init.shared.b64 [%tile+512], 64; bar.sync 0; mbarrier.arrive.shared.b64 _, [%tile+512]; AWAIT"),
    Small("", ".reqnctapercluster 2", (2, 32), "setp.eq.u32 %p, %t, 0; @%p st.shared.u64 [%tile+512], 0;
        mov.u32 %n, %cluster_ctarank; or.b32 %c, %n, %t; setp.eq.u32 %p, %c, 0; FAIL setp.eq.u32 %p, %t, 0;
        @%p mbarrier.init.shared.b64 [%tile+512], 1; bar.sync 0; barrier.cluster.arrive; barrier.cluster.wait;
        xor.b32 %n, %n, 1; mapa.shared::cluster.u32 %c, %tile, %n;
        @%p mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%c+512]; AWAIT
        barrier.cluster.arrive; barrier.cluster.wait;"),
];

/// The sum of the numbers up to its argument, which it keeps in `v` across its call.
macro_rules! triangle {
    ($store:literal, $load:literal) => {
        concat!(
            ".func (.param .b32 sum) f(.param .b32 n) { .local .align 4 .b8 v[4]; .reg .pred %p; .reg .b32 %n, %r, %u;
            ld.param.b32 %n, [n];", $store, "mov.b32 %r, 0; setp.eq.u32 %p, %n, 0; @%p bra out; sub.u32 %n, %n, 1;
            { .param .b32 p; .param .b32 r; st.param.b32 [p], %n; call (r), f, (p); ld.param.b32 %r, [r]; }
            out:", $load, "add.u32 %r, %r, %n; st.param.b32 [sum], %r; ret; }"
        )
    };
}
const CALL: &str = "{ .param .b32 p; .param .b32 r; st.param.b32 [p], %a; call (r), f, (p); ld.param.b32 %r, [r]; }
    st.global.u32 [%x], %r;";

/// With an `a` of 4, each leaves 10 in `x[0]`.
const RIGHT: &[Small] = &[
    Small(triangle!("st.u32 [v], %n;", "ld.u32 %n, [v];"), "", (1, 1), CALL),
    Small(triangle!("mov.u32 %u, v; st.local.u32 [%u], %n;", "ld.local.u32 %n, [%u];"), "", (1, 1), CALL),
    // ptxas gives these nine warps 168 registers, as it would twelve.
    Small("", ".maxntid 288 .minnctapersm 1", (1, 288), "setp.lt.u32 %p, %t, 128; @%p bra fewer;
        setp.ge.u32 %p, %t, 256; @%p bra done; setmaxnreg.inc.sync.aligned.u32 208; st.global.u32 [%x], 10; bra done;
        fewer: setmaxnreg.dec.sync.aligned.u32 120; done: bar.sync 0;"),
    Small("", "", (1, 1), "mov.b64 %y, {%envreg2, %envreg1}; ld.u32 %r, [%y+4]; add.u32 %r, %r, 10; st.global.u32 [%x], %r;"),
];

/// Nothing here reads what is in shared memory.
fn host() -> Host {
    Host::new("driver=13.5,gpu=h100,uninitialised=off,steps=3000000")
}

impl Small {
    fn ptx(&self) -> String {
        let Self(before, attributes, _, code) = self;
        let code =
            PARTS.iter().fold((*code).to_owned(), |code, (name, part)| code.replace(name, part));
        format!(
            ".version 8.3\n.target sm_90a\n.address_size 64\n.extern .shared .align 1024 .b8 tile[];\n{before}
            .visible .entry k(.param .u64 x, .param .u32 a) {attributes} {{
            .reg .pred %p, %q; .reg .b32 %tile, %a, %c, %t, %n, %r, %s<4>; .reg .b64 %x, %y, %m;
            ld.param.u64 %x, [x]; ld.param.u32 %a, [a]; mov.u32 %tile, tile; mov.u32 %t, %tid.x;
            bfe.u32 %r, %tile, 4, 14; cvt.u64.u32 %m, %r; {code} ret; }}"
        )
    }

    /// Gives `x[0]`, from a launch as `run` makes it and from one with all its tests.
    fn run(&self, stream: &Stream, a: u32) -> [Result<u32>; 2] {
        let (blocks, threads) = self.2;
        let launch = Launch::new(blocks, threads).shared_memory(1024);
        let launch = if self.3.contains("envreg") { launch.cooperative() } else { launch };
        let usual = stream.context().library(self.ptx()).unwrap().checked("k").unwrap();
        [with_all_tests(&usual).unwrap(), usual].map(|kernel| {
            let mut x = stream.zeroed::<u32>(8)?;
            stream.run(&kernel, launch, (&mut x, a))?;
            Ok(stream.to_host(&x)?[0])
        })
    }
}

fn failure_is_reported_wherever_it_leads_the_other_threads() {
    let stream = host().context.stream().unwrap();
    for small in ASTRAY {
        println!("{}", small.3);
        for (right, wrong) in small.run(&stream, 7).into_iter().zip(small.run(&stream, 8)) {
            right.unwrap();
            assert_error(wrong, ErrorKind::Violation, "the index is 8");
        }
    }
}

fn wrong_operand_is_reported_in_a_launch_that_is_otherwise_proved() {
    let stream = host().context.stream().unwrap();
    let twice =
        "setmaxnreg.dec.sync.aligned.u32 40; bar.sync 0; setmaxnreg.dec.sync.aligned.u32 64;";
    let empty = "cp.async.bulk.global.shared::cta.bulk_group [%x+4], [%tile], %a;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;";
    for (small, words) in [
        (Small("", ".maxnreg 128", (1, 128), twice), "64 is not a count of registers"),
        (Small("", "", (1, 1), empty), "is not aligned to 16"),
    ] {
        for outcome in small.run(&stream, 0) {
            assert_error(outcome, ErrorKind::Violation, words);
        }
    }
}

fn unusual_right_kernels_give_their_results() {
    let stream = host().context.stream().unwrap();
    for small in RIGHT {
        assert_eq!(small.run(&stream, 4).map(Result::unwrap), [10; 2], "{}", small.3);
    }
}

fn reduction_that_the_maps_elements_do_not_take_is_refused() {
    let ptx = ".version 8.0\n.target sm_90\n.address_size 64
        .visible .entry k(.param .align 64 .b8 map[128]) {
        .shared .align 128 .b8 tile[16]; .reg .b64 %map; mov.u64 %map, map; cvta.param.u64 %map, %map;
        st.shared.v4.u32 [tile], {1, 2, 3, 4}; fence.proxy.async;
        cp.reduce.async.bulk.tensor.1d.global.shared::cta.min.bulk_group [%map, {0}], [tile];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; ret; }";
    let stream = host().context.stream().unwrap();
    let kernel = stream.context().library(ptx).unwrap().checked("k").unwrap();
    let run = |map: Result<TensorMap<'_>>| stream.run(&kernel, Launch::new(1, 1), (&map?,));
    let layout = Layout::tiled(&[4], &[4]);
    let mut words = stream.filled(4, 2u32).unwrap();
    run(TensorMap::writing(&mut words, &layout)).unwrap();
    assert_eq!(stream.to_host(&words).unwrap(), [1, 2, 2, 2]);
    let mut floats = stream.zeroed::<f32>(4).unwrap();
    assert_error(
        run(TensorMap::writing(&mut floats, &layout)),
        ErrorKind::InvalidArgument,
        "cannot reduce with `min`",
    );
}
