//! The simulator's speed on a matvec, a tiled matmul and a softmax, and the memory of its race checks.
//! These are not a GPU's times.

#![allow(clippy::undocumented_unsafe_blocks)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Result, ensure};
use cuvise::{Buffer, Context, Kernel, Launch, Stream};
use cuvise_sim::Machine;

const PTX: &str = include_str!("../tests/simulator/kernels/speed.ptx");
const ROUNDS: usize = 15;

/// The bytes on the heap now, and at most. They are counted only while memory is measured, as
/// cores that share a counter slow each other down.
static IN_USE: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(OFF);
const OFF: isize = -1;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(change: isize) {
    if PEAK.load(Relaxed) != OFF {
        PEAK.fetch_max(IN_USE.fetch_add(change, Relaxed) + change, Relaxed);
    }
}

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        unsafe { System.dealloc(pointer, layout) }
    }
}

struct Work {
    title: &'static str,
    kernel: &'static str,
    launch: Launch,
    n: u32,
    /// The floats of the two inputs and of the output.
    lens: [usize; 3],
}

struct Ready {
    stream: Stream,
    kernel: Kernel,
    buffers: [Buffer<f32>; 3],
}

impl Work {
    fn prepare(&self, context: &Context) -> Result<Ready> {
        let stream = context.stream()?;
        let [a, b, c] = self
            .lens
            .map(|len| stream.to_device(&Vec::from_iter((0..len).map(|it| (it % 13) as f32))));
        stream.synchronize()?;
        Ok(Ready {
            kernel: context.load_ptx(PTX)?.kernel(self.kernel)?,
            buffers: [a?, b?, c?],
            stream,
        })
    }

    fn milliseconds(&self, ready: &mut Ready) -> Result<f64> {
        let Ready { stream, kernel, buffers: [a, b, c] } = ready;
        let start = Instant::now();
        unsafe { stream.launch(kernel, self.launch, (&*a, &*b, c, self.n))? };
        stream.synchronize()?;
        Ok(start.elapsed().as_secs_f64() * 1e3)
    }

    fn peak_bytes(&self, settings: &str) -> Result<f64> {
        let mut ready = self.prepare(&simulated(settings)?)?;
        IN_USE.store(0, Relaxed);
        PEAK.store(0, Relaxed);
        self.milliseconds(&mut ready)?;
        Ok(PEAK.swap(OFF, Relaxed) as f64)
    }
}

fn simulated(settings: &str) -> Result<Context> {
    Ok(settings.parse::<Machine>()?.context()?)
}

fn time(works: &[Work]) -> Result<()> {
    let mut machines = Vec::new();
    for (checks, settings) in [("race checks off", "races=off"), ("every check", "")] {
        machines.push((format!("one core, {checks}"), simulated(&format!("cores=1,{settings}"))?));
        machines.push((format!("two cores, {checks}"), simulated(&format!("cores=2,{settings}"))?));
    }
    works.iter().try_for_each(|work| time_one(work, &machines))
}

fn time_one(work: &Work, machines: &[(String, Context)]) -> Result<()> {
    let mut all: Vec<_> =
        machines.iter().map(|(_, context)| work.prepare(context)).collect::<Result<_>>()?;
    // What the host's two cores can give: two machines that share nothing, each on one.
    let mut first = work.prepare(&simulated("cores=1")?)?;
    let mut second = work.prepare(&simulated("cores=1")?)?;
    let mut times = vec![Vec::new(); all.len() + 1];
    for _ in 0..ROUNDS {
        for (ready, times) in all.iter_mut().zip(&mut times) {
            times.push(work.milliseconds(ready)?);
        }
        let both = std::thread::scope(|scope| {
            let other = scope.spawn(|| work.milliseconds(&mut second));
            anyhow::Ok(work.milliseconds(&mut first)?.max(other.join().expect("no panic")?))
        });
        times[all.len()].push(both? / 2.0);
    }
    let answer = first.stream.to_host(&first.buffers[2])?;
    for ((name, _), ready) in machines.iter().zip(&all) {
        ensure!(ready.stream.to_host(&ready.buffers[2])? == answer, "{name}: another answer");
    }
    println!("{}: the best and the median of {ROUNDS}, in ms", work.title);
    let names = machines
        .iter()
        .map(|(name, _)| name.as_str())
        .chain(["half of two launches at once, every check"]);
    for (name, mut times) in names.zip(times) {
        times.sort_by(f64::total_cmp);
        println!("  {:8.1} {:8.1}  {name}", times[0], times[ROUNDS / 2]);
    }
    Ok(())
}

fn main() -> Result<()> {
    let matvec = Work {
        title: "matvec of 2048 by 2048",
        kernel: "matvec",
        launch: Launch::new(256, 256),
        n: 2048,
        lens: [2048 * 2048, 2048, 2048],
    };
    let matmul = Work {
        title: "matmul of 256 by 256",
        kernel: "matmul",
        launch: Launch::new((16, 16), (16, 16)),
        n: 256,
        lens: [256 * 256; 3],
    };
    let softmax = Work {
        title: "softmax of 512 rows of 4096",
        kernel: "softmax",
        launch: Launch::new(512, 256),
        n: 4096,
        lens: [512 * 4096, 1, 512 * 4096],
    };
    let one_block = Work {
        title: "softmax of 4 Mi floats in one block",
        launch: Launch::new(1, 256),
        n: 1 << 22,
        lens: [1 << 22, 1, 1 << 22],
        ..softmax
    };
    let works = [matvec, matmul, softmax, one_block];
    time(&works[..3])?;

    // With no views, the checks cannot know that an input is never written, and keep more.
    println!("memory of the race checks, as a multiple of what the kernel touches");
    for work in &works {
        let touched = 4.0 * work.lens.iter().sum::<usize>() as f64;
        let extra = work.peak_bytes("cores=1,views=off")?
            - work.peak_bytes("cores=1,views=off,races=off")?;
        println!("  {:8.2}     {}", extra / touched, work.title);
    }
    Ok(())
}
