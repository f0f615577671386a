//! Each rewrite gives the same bits as the instruction that it replaces, on edge and random inputs.
//!
//! With `--features gpu` every form runs on the GPU, and the simulator's answers are compared too.

use cuvise::ptx::{Change, Fitter};
use cuvise::{Arch, Context, CudaVersion, Launch, Policy, Result};
use cuvise_sim::Machine;

use super::host::Host;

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

type Words = [u64; 4];

fn is_rewrite(change: &Change) -> bool {
    matches!(change, Change::Rewrote { .. })
}

struct Outcome {
    words: Vec<Words>,
    was_rewritten: bool,
}

fn run(context: &Context, ptx: &str, inputs: &[Words]) -> Result<Outcome> {
    let module = context.linker().ptx(ptx).policy(Policy::AllowPreVolta).load()?;
    let stream = context.stream()?;
    let mut words = stream.to_device(inputs)?;
    let launch = Launch::new(inputs.len() as u32 / 32, 32);
    unsafe { stream.launch(&module.kernel("k")?, launch, (&mut words,))? };
    let was_rewritten = module.report().inputs()[0].changes().iter().any(is_rewrite);
    Ok(Outcome { words: stream.to_host(&words)?, was_rewritten })
}

/// How `actual` differs from `expected`, if it does.
fn difference(inputs: &[Words], actual: Result<Outcome>, expected: &[Words]) -> Option<String> {
    let actual = match actual {
        Ok(outcome) => outcome.words,
        Err(error) => return Some(error.to_string()),
    };
    let wrong: Vec<_> = (0..inputs.len()).filter(|&at| actual[at] != expected[at]).collect();
    let show =
        |&at: &usize| format!("{:x?} gives {:x?}, not {:x?}", inputs[at], actual[at], expected[at]);
    let examples: Vec<_> = wrong.iter().take(3).map(show).collect();
    (!wrong.is_empty())
        .then(|| format!("{} inputs differ\n  {}", wrong.len(), examples.join("\n  ")))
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
    let newest = Host::new("driver=13.5,gpu=sm_100");
    let simulator = Machine::new("13.5", "sm_100").unwrap().context().unwrap();
    let older_machines = [(CudaVersion::new(11, 0), 52), (CudaVersion::new(11, 8), 80)];
    let (older_machines, too_new): (Vec<_>, Vec<_>) = older_machines
        .into_iter()
        .partition(|&(_, arch)| arch <= newest.context.device().arch().number());
    too_new.iter().for_each(|(_, arch)| println!("this GPU cannot run the forms for sm_{arch}"));
    assert!(!older_machines.is_empty());
    let older: Vec<_> = older_machines
        .into_iter()
        .map(|(driver, arch)| {
            let fitter = Fitter::new(driver, Arch::new(arch)).policy(Policy::AllowPreVolta);
            (arch, fitter, Host::new(&format!("driver={driver},gpu=sm_{arch}")))
        })
        .collect();

    // One run on a GPU must show every difference, so none of them ends the test.
    let mut differences = 0;
    for sample in include_str!("../data/rewrites.txt").lines().filter(|line| !line.starts_with('#'))
    {
        let ptx = kernel(sample);
        let simulated = run(&simulator, &ptx, &inputs).unwrap();
        assert!(!simulated.was_rewritten, "{sample}");
        let mut compare = |what: &str, actual, expected: &[Words]| {
            if let Some(difference) = difference(&inputs, actual, expected) {
                println!("`{sample}`, {what}: {difference}");
                differences += 1;
            }
        };
        let mut expected = simulated.words;
        if newest.machine.is_none() {
            let native = run(&newest.context, &ptx, &inputs);
            let words = native.as_ref().ok().map(|native| native.words.clone());
            if native.as_ref().is_ok_and(|native| native.was_rewritten) {
                println!("`{sample}` is not native on this GPU");
            }
            compare("on the GPU against the simulator", native, &expected);
            expected = words.unwrap_or(expected);
        }
        for (arch, fitter, host) in &older {
            let fitted = fitter.fit(&ptx).unwrap();
            assert!(*arch != 52 || fitted.changes().iter().any(is_rewrite), "{sample}");
            let place = ptx.lines().position(|line| line.starts_with(sample)).unwrap();
            let older_form = fitted.text().lines().nth(place).unwrap();
            compare(
                &format!("rewritten for sm_{arch} as `{older_form}`"),
                run(&host.context, fitted.text(), &inputs),
                &expected,
            );
        }
    }
    assert_eq!(differences, 0);
}
