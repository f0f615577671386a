//! Seeded random forward passes, each run directly, as a recorded graph and in plain Rust. All three
//! must agree, with no race or leak. `CUVISE_PROGRAMS` sets how many there are for each driver.

use cuvise::{Buffer, CheckedKernel, Context, Kernel, Launch, Result, Stream};
use fastrand::Rng;

use super::host::Host;

/// The buffers that exist before a pass: its input, and a state that lasts from one pass to the next.
const OUTER: usize = 2;
const INPUT: usize = 0;
const OUTER_LEN: usize = 40;

/// Some elements of one of the live buffers.
#[derive(Clone, Copy, Debug)]
struct Place {
    buffer: usize,
    start: usize,
    len: usize,
}

#[derive(Debug)]
enum Step {
    Filled {
        len: usize,
        value: u32,
    },
    ToDevice(Vec<u32>),
    /// An uninitialised buffer, which a copy then fills.
    Duplicate(Place),
    Drop(usize),
    Split {
        buffer: usize,
        at: usize,
    },
    Fill {
        to: Place,
        value: u32,
    },
    Upload {
        data: Vec<u32>,
        to: Place,
    },
    Copy {
        from: Place,
        to: Place,
    },
    /// `to = 3 * to + from + k`, where the two may be the same place.
    Mix {
        from: Place,
        to: Place,
        k: u32,
        is_checked: bool,
    },
}

fn numbers(random: &mut Rng, len: usize) -> Vec<u32> {
    (0..len).map(|_| random.u32(..)).collect()
}

/// Runs a step in plain Rust.
fn model(step: &Step, live: &mut Vec<Vec<u32>>) {
    let get = |live: &[Vec<u32>], it: &Place| live[it.buffer][it.start..][..it.len].to_vec();
    let set = |live: &mut [Vec<u32>], it: &Place, data: &[u32]| {
        live[it.buffer][it.start..][..it.len].copy_from_slice(data);
    };
    match step {
        Step::Filled { len, value } => live.push(vec![*value; *len]),
        Step::ToDevice(data) => live.push(data.clone()),
        Step::Duplicate(from) => live.push(get(live, from)),
        Step::Drop(buffer) => drop(live.remove(*buffer)),
        Step::Split { buffer, at } => {
            let tail = live[*buffer].split_off(*at);
            live.push(tail);
        }
        Step::Fill { to, value } => set(live, to, &vec![*value; to.len]),
        Step::Upload { data, to } => set(live, to, data),
        Step::Copy { from, to } => {
            let data = get(live, from);
            set(live, to, &data);
        }
        Step::Mix { from, to, k, .. } => {
            let mix =
                |(to, from): (u32, u32)| to.wrapping_mul(3).wrapping_add(from).wrapping_add(*k);
            let data: Vec<_> = get(live, to).into_iter().zip(get(live, from)).map(mix).collect();
            set(live, to, &data);
        }
    }
}

fn random_step(random: &mut Rng, live: &[Vec<u32>]) -> Step {
    let source = random.usize(..live.len());
    let target = random.usize(INPUT + 1..live.len());
    let most = live[source].len().min(live[target].len());
    let len = if random.bool() { most } else { random.usize(..=most) };
    let mut place =
        |buffer: usize| Place { buffer, start: random.usize(..=live[buffer].len() - len), len };
    let to = place(target);
    let from = if source == target { to } else { place(source) };

    // Sizes that repeat, and sizes on both sides of the arena's alignment.
    let new_len = [0, 1, 16, 64, 65, 200, random.usize(..3000)][random.usize(..7)];
    let value = random.u32(..);
    match random.u32(..20) {
        0..2 => Step::Filled { len: new_len, value },
        2..4 => Step::ToDevice(numbers(random, new_len)),
        4..6 => Step::Duplicate(from),
        6..11 if target >= OUTER => Step::Drop(target),
        11 if target >= OUTER => Step::Split { buffer: target, at: to.start },
        12 => Step::Fill { to, value },
        13 => Step::Upload { data: numbers(random, len), to },
        14..16 => Step::Copy { from, to },
        _ => Step::Mix { from, to, k: value, is_checked: random.bool() },
    }
}

fn random_program(random: &mut Rng) -> Vec<Step> {
    let mut live = vec![vec![0; OUTER_LEN]; OUTER];
    let mut steps = Vec::new();
    for _ in 0..random.usize(..60) {
        steps.push(random_step(random, &live));
        model(&steps[steps.len() - 1], &mut live);
    }
    steps
}

struct Kernels {
    checked: CheckedKernel,
    unchecked: Kernel,
}

/// The one function that is both run and recorded. It returns the buffers that are left.
fn forward(
    stream: &Stream,
    kernels: &Kernels,
    steps: &[Step],
    outer: &[Buffer<u32>],
) -> Result<Vec<Buffer<u32>>> {
    let mut made: Vec<Buffer<u32>> = Vec::new();
    for step in steps {
        let buffer = |it: &Place| outer.iter().chain(&made).nth(it.buffer).unwrap();
        let view = |it: &Place| buffer(it).slice(it.start..it.start + it.len);
        let view_mut = |it: &Place| buffer(it).alias_mut().into_slice(it.start..it.start + it.len);
        match step {
            Step::Filled { len, value } => made.push(stream.filled(*len, *value)?),
            Step::ToDevice(data) => made.push(stream.to_device(data)?),
            Step::Duplicate(from) => {
                let mut copy = unsafe { stream.uninit(from.len)? };
                stream.copy(view(from)?, &mut copy)?;
                made.push(copy);
            }
            Step::Drop(buffer) => drop(made.remove(buffer - OUTER)),
            Step::Split { buffer, at } => {
                let tail = made[buffer - OUTER].split_off(*at)?;
                made.push(tail);
            }
            Step::Fill { to, value } => stream.fill(view_mut(to)?, *value)?,
            Step::Upload { data, to } => stream.upload(data, view_mut(to)?)?,
            Step::Copy { from, to } => stream.copy(view(from)?, view_mut(to)?)?,
            Step::Mix { from, to, k, is_checked } => {
                let launch = Launch::new(to.len.div_ceil(32) as u32, 32);
                let arguments = (view(from)?, view_mut(to)?, *k, to.len as u32);
                if *is_checked {
                    stream.run(&kernels.checked, launch, arguments)?;
                } else {
                    unsafe { stream.launch(&kernels.unchecked, launch, arguments)? };
                }
            }
        }
    }
    Ok(made)
}

/// Records a program, records another into the same graph, and runs each three times.
fn compare(context: &Context, streams: &[Stream], kernels: &Kernels, seed: u64) -> Result<()> {
    let random = &mut Rng::with_seed(seed);
    let any = |random: &mut Rng| &streams[random.usize(..streams.len())];
    let outer = || Result::<Vec<_>>::from_iter((0..OUTER).map(|_| streams[0].zeroed(OUTER_LEN)));
    let mut direct = outer()?;
    let mut recorded = outer()?;
    let mut expected = vec![vec![0; OUTER_LEN]; OUTER];

    let mut steps = random_program(random);
    let (mut graph, mut outputs) =
        context.record(|stream| forward(stream, kernels, &steps, &recorded))?;
    for pass in 0..6 {
        if pass == 3 {
            if random.bool() {
                steps = random_program(random);
            }
            outputs = graph.rerecord(|stream| forward(stream, kernels, &steps, &recorded))?;
        }
        expected.truncate(OUTER);
        expected[INPUT] = numbers(random, OUTER_LEN);
        any(random).upload(&expected[INPUT], &mut direct[INPUT])?;
        any(random).upload(&expected[INPUT], &mut recorded[INPUT])?;

        steps.iter().for_each(|step| model(step, &mut expected));
        let results = forward(any(random), kernels, &steps, &direct)?;
        any(random).replay(&graph)?;
        // Unless some passes go unread, a wait lies between any two replays.
        if pass % 3 == 2 || random.bool() {
            for (way, outer, made) in
                [("direct", &direct, &results), ("recorded", &recorded, &outputs)]
            {
                let all = outer.iter().chain(made).map(|buffer| any(random).to_host(buffer));
                assert!(
                    all.collect::<Result<Vec<_>>>()? == expected,
                    "{way}, seed {seed}, pass {pass}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn recorded_and_direct_runs_of_random_programs_agree() -> Result<()> {
    let programs = std::env::var("CUVISE_PROGRAMS").map_or(25, |count| count.parse().unwrap());
    for (driver, first_seed) in [("11.0", 0), ("12.2", programs), ("13.0", 2 * programs)] {
        let host = Host::new(&format!("driver={driver},gpu=sm_80"));
        let streams = [host.context.stream()?, host.context.stream()?, host.context.stream()?];
        let library = host.context.library(kernels::RUNTIME)?;
        let kernels =
            Kernels { checked: library.checked("mix")?, unchecked: library.kernel("mix")? };
        for seed in first_seed..first_seed + programs {
            compare(&host.context, &streams, &kernels, seed)?;
        }
        drop((streams, library, kernels));
        host.finish();
    }
    Ok(())
}
