//! A server in which a tenth of the requests fail or are cancelled. They share weights, a graph and some
//! lasting streams, on which nobody ever waits.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use cuvise::{Buffer, CheckedKernel, Context, ErrorKind, Graph, Launch, Result, Stream};
use cuvise_sim::Machine;
use futures_util::FutureExt;

use crate::{duration, heap_bytes, take_turn};

const WORKERS: usize = 2;
const REQUESTS_PER_ROUND: usize = 600;
const LEN: usize = 4;

struct Server {
    /// Whether a request has been cancelled before it was given its violation.
    has_untold: AtomicBool,
    context: Context,
    saxpy: CheckedKernel,
    weights: Buffer<f32>,
    /// All workers queue on it.
    shared: Stream,
}

/// One worker's graph, which adds the weights to its input.
struct Step {
    graph: Graph,
    input: Buffer<f32>,
    output: Buffer<f32>,
}

impl Server {
    /// `y += weights`, which fails if `len` is over `LEN`.
    fn add(&self, stream: &Stream, y: &mut Buffer<f32>, len: usize) -> Result<()> {
        stream.run(&self.saxpy, Launch::linear(len), (1.0f32, &self.weights, y, len as u32))
    }

    fn step(&self) -> Result<Step> {
        let input = self.shared.zeroed(LEN)?;
        let (graph, output) = self.context.record(|stream| {
            let mut output = stream.zeroed(LEN)?;
            stream.copy(&input, &mut output)?;
            self.add(stream, &mut output, LEN).map(|()| output)
        })?;
        Ok(Step { graph, input, output })
    }

    fn request(&self, step: &mut Step, number: usize) -> Result<()> {
        // Of each 30, one fails, one is cancelled, and one does both.
        let fails = matches!(number % 30, 3 | 13);
        let is_cancelled = matches!(number % 30, 13 | 23);
        let stream = if number % 7 < 4 { self.context.stream()? } else { self.shared.clone() };
        let value = (number % 100) as f32;
        let mut y = stream.to_device(&[value; LEN])?;
        self.add(&stream, &mut y, LEN + usize::from(fails))?;
        stream.copy(&y, &mut step.input)?;
        stream.replay(&step.graph)?;
        let download = stream.to_host_async(&step.output);
        if is_cancelled {
            // On a busy machine the work can end before the first poll, which then gives the violation.
            let is_untold = download.now_or_never().is_none() && fails;
            self.has_untold.fetch_or(is_untold, Relaxed);
            return Ok(());
        }
        let answer = pollster::block_on(download).map_err(|error| error.kind());
        let expected = if fails { Err(ErrorKind::Violation) } else { Ok(vec![value + 2.0; LEN]) };
        assert_eq!(answer, expected, "request {number}");
        Ok(())
    }

    /// Gives the processor time that it takes.
    fn round(&self, steps: &mut [Step]) -> Result<Duration> {
        let start = processor_time();
        thread::scope(|scope| {
            let serve = |step| scope.spawn(move || self.serve(step));
            let workers: Vec<_> = steps.iter_mut().map(serve).collect();
            workers.into_iter().try_for_each(|worker| worker.join().unwrap())
        })?;
        // The simulator forgets closed streams only when all work has been waited for. This tells of no
        // violation.
        self.context.trim()?;
        Ok(processor_time() - start)
    }

    fn serve(&self, step: &mut Step) -> Result<()> {
        (0..REQUESTS_PER_ROUND / WORKERS).try_for_each(|number| self.request(step, number))
    }
}

fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The median of each.
fn quarters<T: Copy + Ord>(all: &[T]) -> [T; 4] {
    std::array::from_fn(|index| {
        let mut part = all[index * all.len() / 4..(index + 1) * all.len() / 4].to_vec();
        part.sort();
        part[part.len() / 2]
    })
}

fn soak(machine: &Machine) -> Result<()> {
    let context = machine.context()?;
    let shared = context.stream()?;
    let server = Server {
        has_untold: AtomicBool::new(false),
        saxpy: context.library(kernels::SAXPY)?.checked("saxpy")?,
        weights: shared.filled(LEN, 1.0)?,
        shared,
        context,
    };
    let mut steps = (0..WORKERS).map(|_| server.step()).collect::<Result<Vec<_>>>()?;
    // A stream's log gets its full room with its first long queue, which could otherwise come at any time.
    let mut y = server.shared.zeroed(LEN)?;
    (0..1000).try_for_each(|_| server.add(&server.shared, &mut y, LEN))?;
    (0..5).try_for_each(|_| server.round(&mut steps).map(drop))?;

    let warm_heap = heap_bytes();
    let start = Instant::now();
    let mut rounds = Vec::<(Duration, usize)>::new();
    while rounds.len() < 8 || start.elapsed() < duration() {
        let time = server.round(&mut steps)? / REQUESTS_PER_ROUND as u32;
        rounds.push((time, heap_bytes() - rounds.capacity() * size_of::<(Duration, usize)>()));
    }
    let (times, heaps): (Vec<_>, Vec<_>) = rounds.into_iter().unzip();
    let most_heap = heaps.iter().copied().max().unwrap();
    println!(
        "{} requests; heap bytes: {warm_heap} when warm, {most_heap} at most; the medians of each quarter: \
         {:?} bytes, and {:.0?} for a request",
        times.len() * REQUESTS_PER_ROUND,
        quarters(&heaps),
        quarters(&times),
    );
    // Violations that nobody has been given pile up for some rounds, and are then thinned out.
    assert!(quarters(&heaps).iter().all(|&median| median < warm_heap + (256 << 10)));
    assert!(most_heap < warm_heap + (1 << 20));

    // Those that were cancelled are still there to be told of, once.
    let told = server.context.synchronize().map_err(|error| error.kind()).err();
    assert_eq!(told, server.has_untold.load(Relaxed).then_some(ErrorKind::Violation));
    server.context.synchronize()
}

#[test]
fn failed_and_cancelled_requests_leave_nothing_behind() {
    let _turn = take_turn();
    for driver in ["11.0", "13.0"] {
        let machine: Machine =
            format!("driver={driver},gpu=sm_80,cores=1,patience=inf").parse().unwrap();
        soak(&machine).unwrap();
        machine.finish().unwrap();
    }
}

#[test]
fn cancelled_requests_leave_nothing_in_a_block_that_they_have_parts_of() -> Result<()> {
    let _turn = take_turn();
    let context = "cores=1".parse::<Machine>()?.context()?;
    let stream = context.stream()?;
    let saxpy = context.library(kernels::SAXPY)?.checked("saxpy")?;
    let mut block = stream.zeroed::<f32>(4000)?;
    let mut round = || {
        for _ in 0..1000 {
            let part = block.split_off(block.len() - 1)?;
            stream.run(&saxpy, Launch::linear(2), (1.0f32, &part, part.alias_mut(), 2u32))?;
        }
        context.trim().map(|()| heap_bytes())
    };
    let heaps = [round()?, round()?, round()?];
    assert!(heaps[2] < heaps[0] + (256 << 10), "{heaps:?}");
    Ok(())
}
