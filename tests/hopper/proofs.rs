//! Launches whose operands the host can prove right, beside the simulator's verdict on the same launch unchecked.

use cuvise::internal::with_all_tests;
use cuvise::tensor_map::{Layout, TensorMap};
use cuvise::{ArgList, Context, ErrorKind, Launch, Result};
use cuvise_sim::Machine;
use fastrand::Rng;

use super::trials::{Test, tests_of};

pub const TESTS: &[Test] = tests_of![
    seeded_descriptors_are_reported_if_the_judge_finds_them_wrong,
    seeded_bulk_copies_are_reported_if_the_judge_finds_them_wrong,
    seeded_tensor_copies_are_reported_if_the_judge_finds_them_wrong,
];

/// What these kernels compute is of no interest.
const SETTINGS: &str = "driver=13.5,gpu=h100,uninitialised=off";

/// `%tile` is the start of dynamic shared memory, and `%a`, `%b` and `%c` are the launch's numbers.
fn kernel(first_parameter: &str, threads: u32, code: &str) -> String {
    format!(
        ".version 8.0\n.target sm_90a\n.address_size 64\n.extern .shared .align 1024 .b8 tile[];
        .visible .entry k({first_parameter}, .param .u32 a, .param .u32 b, .param .u32 c) .reqntid {threads} {{
        .reg .pred %ended; .reg .b32 %tile, %a, %b, %c, %sum<16>; .reg .b64 %x, %y;
        mov.u32 %tile, tile; ld.param.u32 %a, [a]; ld.param.u32 %b, [b]; ld.param.u32 %c, [c];
        {code} ret; }}"
    )
}

#[derive(Clone, Copy, Debug)]
struct Case {
    threads: u32,
    numbers: [i32; 3],
    shared_bytes: u32,
    /// With this many rows in a tile, the buffer is passed as a map.
    rows: Option<u32>,
}

#[derive(Debug, Default)]
struct Tally {
    proved: usize,
    wrong: usize,
}

impl Case {
    fn launch(
        &self,
        context: &Context,
        queue: impl FnOnce(&cuvise::Stream, Launch, &mut ArgList<'_>) -> Result<()>,
    ) -> Result<()> {
        let stream = context.stream()?;
        let mut all = stream.zeroed::<u32>(3 * 64)?;
        let view = all.slice_mut(64..128)?;
        let map;
        let mut args = ArgList::new();
        match self.rows {
            Some(rows) => {
                map = TensorMap::writing(view, &Layout::tiled(&[16, 4], &[8, rows]))?;
                args.push(&map)
            }
            None => args.push(view),
        };
        self.numbers.iter().fold(&mut args, |args, &it| args.push(it));
        queue(&stream, Launch::new(1, self.threads).shared_memory(self.shared_bytes), &mut args)?;
        stream.synchronize()
    }

    fn is_right(&self, ptx: &str) -> bool {
        let context = SETTINGS.parse::<Machine>().unwrap().context().unwrap();
        let kernel = context.load_ptx(ptx).unwrap().kernel("k").unwrap();
        self.launch(&context, |stream, launch, args| unsafe {
            stream.launch(&kernel, launch, args)
        })
        .is_ok()
    }
}

impl Tally {
    /// A launch may be reported though it is right only if `spare` fewer bytes of shared memory would not do.
    fn try_all(&mut self, ptx: &str, spare: u32, cases: impl Iterator<Item = Case>) {
        let machine: Machine = SETTINGS.parse().unwrap();
        let context = machine.context().unwrap();
        let usual = context.library(ptx).unwrap().checked("k").unwrap();
        let tested = with_all_tests(&usual).unwrap();
        for case in cases {
            let is_right = case.is_right(ptx);
            self.wrong += usize::from(!is_right);
            for kernel in [&usual, &tested] {
                let outcome = case.launch(&context, |stream, launch, args| {
                    self.proved += usize::from(kernel.proof(launch, &mut *args)?.is_complete());
                    stream.run(kernel, launch, args)
                });
                let tighter =
                    Case { shared_bytes: case.shared_bytes.saturating_sub(spare), ..case };
                let is_fair = match &outcome {
                    Ok(()) => is_right,
                    Err(error) => error.kind() == ErrorKind::Violation && !tighter.is_right(ptx),
                };
                assert!(is_fair, "{case:?}: {outcome:?}\n{ptx}");
            }
        }
    }

    fn conclude(self) {
        assert!(self.proved > 30 && self.wrong > 30, "{self:?}");
    }
}

fn seeded_descriptors_are_reported_if_the_judge_finds_them_wrong() {
    let random = &mut Rng::with_seed(1);
    let mut tally = Tally::default();
    for seed in 0..32 {
        let (swizzle, is_transposed, columns) = (seed % 4, seed / 4 % 2, 8 << (seed / 8 % 3));
        let [leading, stride] = [(); 2].map(|()| 8 * random.u64(..5));
        let layout = swizzle << 62 | stride << 32 | leading << 16;
        let sums: Vec<_> = (0..columns / 2).map(|it| format!("%sum{it}")).collect();
        // `a` moves the address, or the finished descriptor.
        let (before, after) = match seed / 16 {
            0 => ("mad.lo.u32 %tile, %a, 16, %tile;", ""),
            _ => ("", "cvt.s64.s32 %y, %a; add.s64 %x, %x, %y;"),
        };
        let code = format!(
            "{before} bfe.u32 %b, %tile, 4, 14; cvt.u64.u32 %x, %b; or.b64 %x, %x, {layout:#x}; {after}
            wgmma.fence.sync.aligned;
            wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.f16.f16 {{{}}}, %x, %x, 0, 1, 1, {is_transposed}, {is_transposed};
            wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
            sums.join(", ")
        );
        let ptx = kernel(".param .u64 x", 128, &code);
        let cases = [-1, 0, random.i32(1..4)].into_iter().flat_map(|steps| {
            let numbers = [steps * if swizzle == 0 { 1 } else { 64 }, 0, 0];
            let case =
                |chunks: u32| Case { threads: 128, numbers, shared_bytes: 16 * chunks, rows: None };
            let least =
                Vec::from_iter(0..1024).partition_point(|&it| !case(it).is_right(&ptx)) as u32;
            [least - 1, least, least + 8].map(case)
        });
        tally.try_all(&ptx, 128, Vec::from_iter(cases).into_iter());
    }
    tally.conclude();
}

/// One of the `usual` multiples of `unit`, but now and then a little more.
fn near(random: &mut Rng, unit: i32, usual: std::ops::Range<i32>) -> i32 {
    unit * random.i32(usual) + if random.u8(..10) == 0 { unit / 4 } else { 0 }
}

fn seeded_bulk_copies_are_reported_if_the_judge_finds_them_wrong() {
    let load = "mbarrier.init.shared.b64 [%tile], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%tile], %c;
        cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%b+16], [%x], %c, [%tile];
        again: mbarrier.try_wait.parity.shared.b64 %ended, [%tile], 0; @!%ended bra again;";
    let store = "cp.async.bulk.global.shared::cta.bulk_group [%x], [%b+16], %c;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;";
    let random = &mut Rng::with_seed(1);
    let mut tally = Tally::default();
    for copy in [load, store] {
        let code = format!(
            "ld.param.u64 %x, [x]; cvt.s64.s32 %y, %a; add.s64 %x, %x, %y; add.u32 %b, %b, %tile; {copy}"
        );
        let case = |_| Case {
            threads: 1,
            numbers: [near(random, 16, -1..12), near(random, 16, 0..6), near(random, 16, 1..9)],
            shared_bytes: 16 * random.u32(8..16),
            rows: None,
        };
        tally.try_all(&kernel(".param .u64 x", 1, &code), 0, (0..150).map(case));
    }
    tally.conclude();
}

fn seeded_tensor_copies_are_reported_if_the_judge_finds_them_wrong() {
    let code = "mov.u64 %x, x; cvta.param.u64 %x, %x; add.u32 %c, %c, %tile;
        cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%x, {%a, %b}], [%c];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;";
    let random = &mut Rng::with_seed(1);
    let case = |_| Case {
        threads: 1,
        // The simulator does not read the parts of a tile that lie outside its tensor, and a GPU may.
        numbers: [near(random, 4, -1..3).min(8), random.i32(-1..2), near(random, 128, 0..3)],
        shared_bytes: 32 * random.u32(4..14),
        rows: Some(random.u32(1..4)),
    };
    let mut tally = Tally::default();
    tally.try_all(&kernel(".param .align 64 .b8 x[128]", 1, code), 0, (0..300).map(case));
    tally.conclude();
}
