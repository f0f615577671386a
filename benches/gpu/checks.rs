//! What the checks cost on the GPU: each kernel as `run` launches it and with all its tests, beside the same
//! kernel with none.

use anyhow::Result;
use cuvise::internal::with_all_tests;
use cuvise::{ArgList, CheckedKernel, Kernel, Launch, Stream};

use super::Bench;
use super::measure::{Contestant, compare, row, table};
use super::products::PROGRAMS;

/// How many launches one sample times.
const REPEATS: u32 = 4;

const COLUMNS: [&str; 6] =
    ["Tests that remain", "Unchecked", "`run`", "Ratio", "All tests", "Ratio"];

pub fn checks(bench: &Bench) -> Result<()> {
    table("Checked kernels", &COLUMNS);
    let stream = bench.context.stream()?;
    let len: u32 = if bench.is_quick { 256 } else { 1 << 26 };
    let side: u32 = if bench.is_quick { 128 } else { 4096 };
    let depth: u32 = if bench.is_quick { 8 } else { side };
    let x = stream.filled(len.max(side * side) as usize, 1.0f32)?;
    let indices = stream.to_device(&Vec::from_iter((0..len).rev()))?;
    let mut y = stream.zeroed::<f32>(x.len())?;
    let inputs = stream.to_device(&[x.address(); 2])?;
    let output = stream.to_device(&[y.address()])?;
    let linear = Launch::linear(len as usize);
    let race = |title, ptx: &str, name, launch, args: &mut ArgList<'_>| {
        let library = bench.context.library(ptx)?;
        race(bench, &stream, title, (library.kernel(name)?, library.checked(name)?), launch, args)
    };

    race(
        "saxpy (memory-bound)",
        kernels::SAXPY,
        "saxpy",
        linear,
        ArgList::new().push(2f32).push(&x).push(&mut y).push(len),
    )?;
    race(
        "copy of float4 (memory-bound)",
        kernels::EVERYDAY,
        "copy_vectors",
        Launch::linear(len as usize / 4),
        ArgList::new().push(&x).push(&mut y).push(len / 4),
    )?;
    race(
        "gather (memory-bound)",
        kernels::EVERYDAY,
        "gather",
        linear,
        ArgList::new().push(&x).push(&indices).push(&mut y).push(len),
    )?;
    race(
        "transpose (memory-bound)",
        kernels::EVERYDAY,
        "transpose",
        Launch::new((side / 8, side / 8), (8, 8)),
        ArgList::new().push(&x).push(&mut y).push(side),
    )?;
    race(
        "sum through a pointer table",
        kernels::EVERYDAY,
        "add_all",
        linear,
        ArgList::new().push(&inputs).push(2u32).push(&output).push(len).reads(&x).writes(&mut y),
    )?;
    race(
        "register-tiled matmul",
        kernels::SGEMM,
        "sgemm",
        Launch::new((side / 128, side / 128), 256),
        ArgList::new().push(&x).push(&x).push(&mut y).push(side).push(depth),
    )
}

/// Triton's kernels with `wgmma` or tensor copies, each of which is for one kind of GPU.
pub fn products(bench: &Bench) -> Result<()> {
    table("Triton's products and attention", &COLUMNS);
    let stream = bench.context.stream()?;
    for program in PROGRAMS {
        if bench.context.device().arch().number() != program.arch {
            let why = format!("not measured: it needs sm_{}", program.arch);
            row(program.name, ["", &why, "", "", "", ""]);
            continue;
        }
        let job = program.job(match (program.is_attention(), bench.is_quick) {
            (true, true) => [1, 0, 64],
            (true, false) => [32, 0, 4096],
            (false, true) => [128, 128, 64],
            (false, false) => [4096; 3],
        });
        let kernels = program.load(&bench.context)?;
        let timing = |args: &mut ArgList<'_>| {
            Ok(race(bench, &stream, program.name, kernels, job.launch(), args))
        };
        job.with_args(&mut job.upload(&stream)?, timing)??;
    }
    Ok(())
}

fn race(
    bench: &Bench,
    stream: &Stream,
    title: &str,
    (unchecked, checked): (Kernel, CheckedKernel),
    launch: Launch,
    args: &mut ArgList<'_>,
) -> Result<()> {
    let tested = with_all_tests(&checked)?;
    let proof = checked.proof(launch, &mut *args)?;
    let remaining = match (proof.is_complete(), proof.needs_all_tests()) {
        (true, _) => "none",
        (_, true) => "all",
        _ => "of loaded values",
    };
    let repeats = if bench.is_quick { 1 } else { REPEATS };
    let args = std::cell::RefCell::new(args);
    let sample = |kernel: Option<&CheckedKernel>| {
        let start = stream.timed_event()?;
        for _ in 0..repeats {
            let args = &mut **args.borrow_mut();
            match kernel {
                Some(kernel) => stream.run(kernel, launch, args)?,
                None => unsafe { stream.launch(&unchecked, launch, args)? },
            }
        }
        Ok(stream.timed_event()?.elapsed_since(&start)?)
    };
    let contestants = [None, Some(&checked), Some(&tested)]
        .map(|kernel| Box::new(move || sample(kernel)) as Contestant<'_>);
    let times = compare(bench.budget(3), contestants.into())?;
    if times[0].seconds == 0.0 {
        row(title, [remaining, "not measured: this driver runs no kernel", "", "", "", ""]);
        return Ok(());
    }
    let time = |way: usize| times[way].per(repeats).to_string();
    let ratio = |way: usize| format!("{:.3}", times[way].seconds / times[0].seconds);
    row(title, [remaining.into(), time(0), time(1), ratio(1), time(2), ratio(2)]);
    Ok(())
}
