//! Each rewrite gives the same bits as the instruction that it replaces, on edge and random inputs.

#![allow(clippy::undocumented_unsafe_blocks)]

use cuvise::ptx::Change;
use cuvise::{Context, Launch, Policy};
use cuvise_sim::Machine;

const EDGES: [u32; 24] = [
    0,
    1,
    31,
    32,
    33,
    0x7fff,
    0x8000,
    0x8001,
    0xffff,
    0x7f80,
    0xff80,
    0x7c00,
    0x7f7f,
    0x3f80,
    0x3f80_8000,
    0x3f81_8000,
    0x0080_0000,
    0x7f7f_ffff,
    0x7f80_0000,
    0x7fc0_0001,
    0x7fff_ffff,
    0x8000_0000,
    0xff80_0000,
    0xffff_ffff,
];

/// Each thread has four words: three inputs and a flag, which four results then replace.
fn kernel(sample: &str) -> String {
    let load = |n| {
        format!(
            "ld.global.u64 %d{n}, [%d4+{}]; cvt.u32.u64 %r{n}, %d{n}; cvt.u16.u64 %h{n}, %d{n};\n",
            8 * n
        )
    };
    format!(
        ".version 9.5\n.target sm_100a\n.address_size 64\n.visible .entry k(.param .u64 p) {{\n\
         .reg .pred %p<4>; .reg .b16 %h<8>; .reg .b32 %r<8>; .reg .b64 %d<8>;\n\
         ld.param.u64 %d4, [p]; mov.u32 %r6, %ctaid.x; mov.u32 %r7, %tid.x; mad.lo.u32 %r7, %r6, 32, %r7;\n\
         mad.wide.u32 %d4, %r7, 32, %d4;\n{}setp.lt.s64 %p1, %d0, 0; setp.ne.u32 %p0, %r7, %r7;\n{sample};\n\
         cvt.u64.u32 %d1, %r0; cvt.u64.u16 %d2, %h0; selp.u64 %d3, 1, 0, %p0;\n\
         st.global.v2.u64 [%d4], {{%d0, %d1}}; st.global.v2.u64 [%d4+16], {{%d2, %d3}};\n}}\n",
        (0..4).map(load).collect::<String>(),
    )
}

fn run(context: &Context, ptx: &str, inputs: &[[u64; 4]]) -> (Vec<[u64; 4]>, bool) {
    let module = context
        .linker()
        .ptx(ptx)
        .policy(Policy::AllowPreVolta)
        .load()
        .unwrap_or_else(|error| panic!("{error}\n{ptx}"));
    let stream = context.stream().unwrap();
    let mut words = stream.to_device(inputs).unwrap();
    unsafe {
        stream
            .launch(
                &module.kernel("k").unwrap(),
                Launch::new(inputs.len() as u32 / 32, 32),
                (&mut words,),
            )
            .unwrap()
    };
    (
        stream.to_host(&words).unwrap(),
        module.report().inputs()[0]
            .changes()
            .iter()
            .any(|change| matches!(change, Change::Rewrote { .. })),
    )
}

#[test]
fn older_forms_mean_the_same() {
    let mut random = fastrand::Rng::with_seed(1);
    let edge = |word: u32| u64::from(word) * 0x1_0000_0001;
    let mut inputs: Vec<_> = (0..576)
        .map(|index| {
            [
                random.u64(..),
                edge(EDGES[index / 24]),
                edge(EDGES[index % 24]),
                edge(EDGES[random.usize(..24)]),
            ]
        })
        .collect();
    inputs.extend((0..1472).map(|_| [(); 4].map(|()| random.u64(..))));
    let [newest, oldest, middle] =
        ["driver=13.5,gpu=sm_100", "driver=11.0,gpu=sm_52", "driver=11.8,gpu=sm_80"]
            .map(|settings| settings.parse::<Machine>().unwrap().context().unwrap());

    for sample in include_str!("data/rewrites.txt").lines().filter(|line| !line.starts_with('#')) {
        let ptx = kernel(sample);
        let ((expected, was_rewritten), (old, is_rewritten)) =
            (run(&newest, &ptx, &inputs), run(&oldest, &ptx, &inputs));
        assert!(!was_rewritten && is_rewritten, "{sample}");
        for actual in [old, run(&middle, &ptx, &inputs).0] {
            if let Some(index) = (0..inputs.len()).find(|&index| actual[index] != expected[index]) {
                panic!(
                    "{sample} of {:x?} gives {:x?}, not {:x?}",
                    inputs[index], actual[index], expected[index]
                );
            }
        }
    }
}
