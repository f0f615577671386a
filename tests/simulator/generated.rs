//! Seeded random kernels, against a digest of the answers that the simulator gave for each.
//!
//! With `--features gpu` they run on the GPU, and each difference is traced to its instruction. On
//! the simulator the test shows that the record is current; `CUVISE_RECORD=1` renews it.

use std::fmt::Write;

use cuvise::{Context, Launch, Result};
use cuvise_sim::Machine;
use fastrand::Rng;

use super::host::Host;
use super::trials::{Need, Test, tests_of};

pub const TESTS: &[Test] = tests_of![
    #[needs(Need::ArchFrom(70))]
    generated_kernels_give_the_recorded_answers,
];

const KERNELS: u64 = 64;
const STEPS: usize = 32;
const THREADS: usize = 64;
const RECORD: &str = "tests/data/generated/answers.txt";

/// Words that are edges as integers, as halves, as floats, or as the upper half of a double.
const EDGES: [u32; 16] = [
    0,
    1,
    31,
    0x7c00,
    0x8000,
    0x007f_ffff,
    0x0080_0000,
    0x3f00_0000,
    0x3f80_0001,
    0x3ff0_0000,
    0x4f00_0000,
    0x7f7f_ffff,
    0x7f80_0000,
    0x7ff0_0000,
    0x8000_0000,
    0xffff_ffff,
];

struct Step {
    result_type: &'static str,
    code: String,
    /// Whether its first operand is the result of the step before, and not an input.
    is_chained: bool,
}

struct Case {
    steps: Vec<Step>,
    /// Three operands for each step and thread.
    inputs: Vec<[u64; 3]>,
}

impl Step {
    fn new(random: &mut Rng) -> Self {
        let lines = include_str!("../data/generated/steps.txt").lines();
        let lines: Vec<_> = lines.filter(|line| !line.starts_with('#')).collect();
        let (result_type, mut rest) = random.choice(lines).unwrap().split_once(' ').unwrap();
        let mut code = String::new();
        while let Some((before, choice)) = rest.split_once('<') {
            let (options, after) = choice.split_once('>').unwrap();
            code += before;
            code += random.choice(Vec::from_iter(options.split('|'))).unwrap();
            rest = after;
        }
        Self { result_type, code: code + rest, is_chained: random.u8(..4) == 0 }
    }

    /// PTX that loads the operands, takes the step, and leaves the result in `%d0` and in memory.
    fn ptx(&self, index: usize) -> String {
        let mut ptx = String::from("{\n");
        for operand in 1..=3 {
            let offset = 24 * THREADS * index + 8 * (operand - 1);
            let _ = match operand {
                1 if self.is_chained && index > 0 => write!(ptx, "mov.b64 %d1, %d0;"),
                _ => write!(ptx, "ld.global.u64 %d{operand}, [%in+{offset}];"),
            };
            let _ = writeln!(ptx, " cvt.u32.u64 %r{operand}, %d{operand};");
        }
        // The manual leaves a NaN's bits open.
        let widen = match self.result_type {
            "b32" => "cvt.u64.u32 %d0, %r0;",
            "f32" => "testp.number.f32 %p0, %r0; selp.b32 %r0, %r0, -1, %p0; cvt.u64.u32 %d0, %r0;",
            "f64" => "testp.number.f64 %p0, %d0; selp.b64 %d0, %d0, -1, %p0;",
            _ => "",
        };
        format!(
            "{ptx}cvt.u16.u32 %h1, %r1; setp.lt.s32 %p1, %r3, 0;\n{};\n{widen}\n\
             st.global.u64 [%out+{}], %d0;\n}}\n",
            self.code,
            8 * THREADS * index
        )
    }
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let steps = (0..STEPS).map(|_| Step::new(&mut random)).collect();
        let mut word = || match random.u8(..4) {
            0 => random.choice(EDGES).unwrap(),
            // Floats near one another, so that rounding matters.
            1 => random.u32(0x3e00_0000..0x4200_0000) | random.u32(..2) << 31,
            _ => random.u32(..),
        };
        let mut operand = |()| u64::from(word()) << 32 | u64::from(word());
        let inputs = (0..STEPS * THREADS).map(|_| [(); 3].map(&mut operand)).collect();
        Self { steps, inputs }
    }

    fn ptx(&self) -> String {
        let steps = self.steps.iter().enumerate().map(|(index, step)| step.ptx(index));
        format!(
            ".version 7.0\n.target sm_70\n.address_size 64\n\
             .visible .entry k(.param .u64 in, .param .u64 out) {{\n\
             .reg .pred %p<2>; .reg .b16 %h<2>; .reg .b32 %r<5>, %own; .reg .b64 %d<4>, %in, %out;\n\
             .shared .align 4 .b32 words[{THREADS}];\n\
             mov.u32 %r0, %tid.x; mov.u32 %own, words; mad.lo.u32 %own, %r0, 4, %own;\n\
             ld.param.u64 %in, [in]; mad.wide.u32 %in, %r0, 24, %in;\n\
             ld.param.u64 %out, [out]; mad.wide.u32 %out, %r0, 8, %out;\n{}}}\n",
            steps.collect::<String>()
        )
    }

    fn run(&self, context: &Context) -> Result<Vec<u64>> {
        let stream = context.stream()?;
        let kernel = context.load_ptx(self.ptx())?.kernel("k")?;
        let inputs = stream.to_device(&self.inputs)?;
        let mut results = stream.zeroed::<u64>(self.inputs.len())?;
        unsafe { stream.launch(&kernel, Launch::new(1, THREADS as u32), (&inputs, &mut results))? };
        stream.to_host(&results)
    }

    /// Prints each step that gave other bits than the simulator's from the same operands.
    fn explain(&self, actual: &[u64]) -> Result<()> {
        let expected = self.run(&Machine::default().context()?)?;
        for (index, step) in self.steps.iter().enumerate() {
            let earlier = |at: usize| at.checked_sub(THREADS).filter(|_| step.is_chained);
            let is_new = |&at: &usize| {
                actual[at] != expected[at]
                    && earlier(at).is_none_or(|at| actual[at] == expected[at])
            };
            let Some(at) = (index * THREADS..(index + 1) * THREADS).find(is_new) else { continue };
            let mut operands = self.inputs[at];
            operands[0] = earlier(at).map_or(operands[0], |at| actual[at]);
            println!(
                "  `{}` of {operands:x?} gives {:x}, and the simulator {:x}",
                step.code, actual[at], expected[at]
            );
        }
        Ok(())
    }
}

fn digest(words: &[u64]) -> String {
    let mix =
        |digest: u64, word: &u64| (digest.rotate_left(23) ^ word).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", words.iter().fold(0, mix))
}

fn generated_kernels_give_the_recorded_answers() {
    // With an assembler's path in this variable, it too must accept each kernel.
    let ptxas = std::env::var("CUVISE_PTXAS").map(|path| format!("ptxas={path}"));
    let host = Host::new(&ptxas.unwrap_or_default());
    let mut recorded = include_str!("../data/generated/answers.txt").lines();
    let mut record = String::new();
    let mut differing = Vec::new();
    for seed in 0..KERNELS {
        let case = Case::new(seed);
        let actual = case.run(&host.context).unwrap();
        let digest = digest(&actual);
        if recorded.next() != Some(&digest) {
            println!("kernel {seed} differs");
            case.explain(&actual).unwrap();
            differing.push(seed);
        }
        record += &(digest + "\n");
    }
    if host.machine.is_some() && std::env::var_os("CUVISE_RECORD").is_some() {
        std::fs::write(RECORD, record).unwrap();
    } else {
        assert_eq!(differing, [0; 0]);
    }
    host.finish();
}
