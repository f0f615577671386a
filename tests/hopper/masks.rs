//! Masked loads in a loop with `wgmma`, which are tested before the loop. They are reported exactly if one is wrong.

use cuvise::internal::with_all_tests;
use cuvise::ptx::internal::check::check;
use cuvise::ptx::internal::cut::Builds;
use cuvise::{ErrorKind, Launch};
use fastrand::Rng;

use super::host;
use super::trials::{Need, Test, tests_of};

pub const TESTS: &[Test] = tests_of![
    #[needs(Need::ExactArch(90))]
    seeded_masked_loads_are_reported_exactly_if_one_is_wrong,
];

const BYTES: i64 = 256;

/// Each with the bytes that it reads, if `%on` holds.
const LOADS: [(&str, i64); 4] = [
    ("@%on ld.global.u32 %word, [%at];", 4),
    ("selp.b32 %size, 16, 0, %on; cp.async.cg.shared.global [%to+128], [%at], 16, %size;", 16),
    (
        "selp.b32 %size, %whole, 0, %moving; cp.async.ca.shared.global [%to+128], [%at], 8, %size;",
        8,
    ),
    (
        "selp.b32 %size, 0, 4, %off; selp.b32 %size, %size, 0, %fixed; cp.async.ca.shared.global [%to+128], [%at], 4, %size;",
        4,
    ),
];

/// The comparison of the moving mask, its opposite, and its step.
const MASKS: [(&str, &str, i32); 4] =
    [("lt", "ge", 3), ("le", "gt", 1), ("gt", "le", -64), ("ge", "lt", -1)];

fn kernel(load: &str, (holds, fails, step): (&str, &str, i32)) -> String {
    format!(
        ".version 8.0\n.target sm_90a\n.address_size 64\n.extern .shared .align 128 .b8 tile[];
        .visible .entry k(.param .u64 x, .param .u32 start, .param .u32 stride, .param .u32 rounds,
            .param .u32 first, .param .u32 limit, .param .u32 is_on) .reqntid 128 {{
        .reg .pred %on, %off, %fixed, %moving, %again;
        .reg .b32 %to, %word, %size, %whole, %start, %stride, %left, %number, %limit, %sum<4>;
        .reg .b64 %at, %step, %matrix;
        ld.param.u64 %at, [x]; ld.param.u32 %start, [start]; ld.param.u32 %stride, [stride];
        ld.param.u32 %left, [rounds]; ld.param.u32 %number, [first]; ld.param.u32 %limit, [limit];
        ld.param.u32 %word, [is_on]; setp.ne.u32 %fixed, %word, 0; selp.b32 %whole, 8, 0, %fixed;
        cvt.s64.s32 %step, %start; add.s64 %at, %at, %step; cvt.s64.s32 %step, %stride;
        mov.u32 %word, tile; mov.u32 %to, %tid.x; mad.lo.u32 %to, %to, 16, %word;
        bfe.u32 %word, %word, 4, 14; cvt.u64.u32 %matrix, %word;
        mov.b32 %sum0, 0; mov.b32 %sum1, 0; mov.b32 %sum2, 0; mov.b32 %sum3, 0;
        round:
        setp.{holds}.s32 %moving, %number, %limit; setp.{fails}.s32 %off, %number, %limit;
        and.pred %on, %moving, %fixed; {load}
        wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n8k32.s32.u8.u8 {{%sum0, %sum1, %sum2, %sum3}}, %matrix, %matrix, 1;
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; cp.async.wait_all;
        add.s64 %at, %at, %step; add.s32 %number, %number, {step};
        add.s32 %left, %left, -1; setp.gt.s32 %again, %left, 0; @%again bra round;
        ret; }}"
    )
}

fn seeded_masked_loads_are_reported_exactly_if_one_is_wrong() {
    let host = host(90);
    let stream = host.context.stream().unwrap();
    let all = stream.zeroed::<u8>(3 * BYTES as usize).unwrap();
    let x = all.slice(BYTES as usize..2 * BYTES as usize).unwrap();
    let random = &mut Rng::with_seed(1);
    let mut outcomes = [0; 2];
    for ((load, bytes), mask @ (relation, _, step)) in
        LOADS.into_iter().flat_map(|it| MASKS.map(|mask| (it, mask)))
    {
        let ptx = kernel(load, mask);
        let text = check(&Builds::new([&ptx]).unwrap().all()[0], &["k"]).unwrap().text;
        assert!(!loop_of(&text).contains("u64 %ck_bad"), "`{load}` has its test in the loop");
        let kernel =
            with_all_tests(&host.context.library(ptx).unwrap().checked("k").unwrap()).unwrap();
        for _ in 0..60 {
            let mut offset =
                |most: i64| random.i64(-most..=most) * bytes + i64::from(random.u8(..12) == 0) * 2;
            let start = BYTES / 2 + offset(BYTES / bytes * 5 / 8);
            let stride = offset(64 / bytes);
            let rounds = random.i32(1..10);
            // A mask that has failed holds again once its number has wrapped.
            let wraps = random.u8(..6) == 0;
            let first = if wraps { i32::MIN.wrapping_sub(step * 3) } else { random.i32(-99..99) };
            let limit = first.wrapping_add(step * random.i32(-1..10) + random.i32(-1..=1));
            let is_on = random.u8(..5) > 0;

            let is_wrong = |round: i32| {
                let order = first.wrapping_add(round * step).cmp(&limit);
                let holds = match relation {
                    "lt" => order.is_lt(),
                    "le" => order.is_le(),
                    "gt" => order.is_gt(),
                    _ => order.is_ge(),
                };
                let at = start + i64::from(round) * stride;
                is_on && holds && (at % bytes != 0 || !(0..=BYTES - bytes).contains(&at))
            };
            let arguments =
                (x, start as i32, stride as i32, rounds, first, limit, u32::from(is_on));
            stream.run(&kernel, Launch::grid(1).shared_memory(128 + 128 * 16), arguments).unwrap();
            let outcome = stream.synchronize();
            assert!(
                outcome.as_ref().err().is_none_or(|it| it.kind() == ErrorKind::Violation),
                "{outcome:?}"
            );
            let is_right = !(0..rounds).any(is_wrong);
            assert!(
                outcome.is_ok() == is_right || wraps && is_right,
                "`{load}`, {mask:?}, {arguments:?}: {outcome:?}"
            );
            outcomes[usize::from(is_right)] += 1;
        }
    }
    assert!(outcomes.iter().all(|&it| it > 200), "{outcomes:?}");
}

/// From the label of the loop to its product.
fn loop_of(text: &str) -> &str {
    let (before, _) = text.split_once("wgmma.fence").unwrap();
    before.rsplit_once(':').unwrap().1
}
