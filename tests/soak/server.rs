//! A server on two GPUs: a stream for each request, asynchronous downloads, callbacks that drop
//! buffers, and far more requests in flight than the GPUs have got to.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use cuvise::{Context, Kernel, Launch, Result, Stream};
use cuvise_sim::Machine;
use futures_util::{StreamExt, TryStreamExt};

use crate::{duration, heap_bytes, take_turn, threads, threads_at_rest};

const WORKERS: usize = 2;
const IN_FLIGHT: usize = 40;
const REQUESTS_PER_WORKER: usize = 120;

/// The lengths of requests. The last is too long for a stream's ring.
const LENS: [usize; 5] = [4, 4, 300, 5000, 40_000];

/// The workers, the simulator's thread for callbacks, a release thread for each GPU, and one of
/// each of the last two kinds that has ended but is still listed.
const MAX_THREADS: usize = WORKERS + 1 + 2 + 2;

/// If every request in flight had two buffers of the longest kind on one GPU.
const MAX_DEVICE_BYTES: usize = WORKERS * IN_FLIGHT * 2 * 4 * LENS[4];

struct Gpu {
    context: Context,
    mix: Kernel,
    lasting: Stream,
}

/// The most that was seen while requests were in flight.
#[derive(Debug, Default)]
struct Peaks {
    device_bytes: AtomicUsize,
    threads: AtomicUsize,
}

async fn request(gpus: &[Gpu; 2], number: usize) -> Result<()> {
    let here = &gpus[number % 2];
    let there = &gpus[1 - number % 2];
    let len = LENS[number % LENS.len()];
    let stream = here.context.stream()?;
    let input = stream.to_device(&vec![2u32; len])?;
    let mut output = stream.filled(4, 1u32)?;
    let mut replica = there.lasting.zeroed::<u32>(4)?;
    unsafe { stream.launch(&here.mix, Launch::new(1, 4), (&input, &mut output, 1u32, 4u32))? };
    there.lasting.copy(&output, &mut replica)?;
    stream.callback(move |_| {
        thread::sleep(Duration::from_micros(100));
        drop(output);
    })?;
    let event = stream.event()?;
    assert_eq!(stream.to_host_async(&replica).await?, [6; 4]);
    assert_eq!(stream.to_host_async(&input).await?.len(), len);
    (&event).await
}

fn serve(gpus: &[Gpu; 2], peaks: &Peaks) -> Result<()> {
    let requests = futures_util::stream::iter(0..REQUESTS_PER_WORKER).map(|number| async move {
        if number % 20 == 19 {
            for gpu in gpus {
                let usage = gpu.context.memory_usage()?;
                peaks.device_bytes.fetch_max(usage.total - usage.free, Relaxed);
            }
            peaks.threads.fetch_max(threads(), Relaxed);
        }
        request(gpus, number).await
    });
    pollster::block_on(requests.buffer_unordered(IN_FLIGHT).try_collect())
}

fn soak(machine: &Machine) -> Result<()> {
    let gpu = |device: &cuvise::Device| -> Result<Gpu> {
        let context = device.primary_context()?;
        let mix = context.load_ptx(kernels::RUNTIME)?.kernel("mix")?;
        Ok(Gpu { lasting: context.stream()?, mix, context })
    };
    let devices = machine.driver()?.devices()?;
    let gpus = [gpu(&devices[0])?, gpu(&devices[1])?];
    let peaks = Peaks::default();
    let round = || -> Result<()> {
        let (served, calls) = machine.calls(|| {
            thread::scope(|scope| {
                let workers = [(); WORKERS].map(|()| scope.spawn(|| serve(&gpus, &peaks)));
                workers.into_iter().try_for_each(|worker| worker.join().unwrap())
            })
        });
        // With no such call, pinned memory is flat too.
        assert!(!calls.iter().any(|call| ["cuMemHostAlloc", "cuMemFreeHost"].contains(call)));
        served?;
        // The simulator forgets closed streams only when all work has been waited for.
        gpus.iter().try_for_each(|gpu| gpu.context.synchronize())
    };

    (0..3).try_for_each(|_| round())?;
    assert_eq!(threads_at_rest(), 0);
    let warm_heap = heap_bytes();
    let warm_peaks = format!("{peaks:?}");
    let start = Instant::now();
    let mut rounds = 0;
    while rounds < 2 || start.elapsed() < duration() {
        round()?;
        rounds += 1;
    }
    assert_eq!(threads_at_rest(), 0);
    println!(
        "warm: {warm_peaks}, {warm_heap} heap bytes; after {} requests: {peaks:?}, {} heap bytes",
        rounds * WORKERS * REQUESTS_PER_WORKER,
        heap_bytes()
    );
    assert!(peaks.threads.load(Relaxed) <= MAX_THREADS);
    assert!(peaks.device_bytes.load(Relaxed) <= MAX_DEVICE_BYTES);
    // Tables keep their largest size, and the simulator its latest uses of the pinned memory.
    assert!(heap_bytes() < warm_heap + (1 << 20));
    Ok(())
}

#[test]
fn server_pins_nothing_and_its_memory_and_threads_stay_flat() {
    let _turn = take_turn();
    for driver in ["11.0", "13.0"] {
        let settings = format!("driver={driver},gpu=sm_80,devices=2,patience=inf");
        let machine: Machine = settings.parse().unwrap();
        soak(&machine).unwrap();
        machine.finish().unwrap();
    }
}
