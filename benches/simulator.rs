//! The interpreter on saxpy, in thread-instructions a second, beside a native loop. These are not
//! a GPU's times.

use criterion::{Criterion, Throughput};
use cuvise::Launch;
use cuvise_sim::Machine;

const LEN: usize = 1 << 18;

fn main() {
    let instructions =
        kernels::SAXPY.lines().filter(|line| line.ends_with(';') && !line.contains(".reg")).count();
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut group = criterion.benchmark_group("saxpy");
    group.throughput(Throughput::Elements((instructions * LEN) as u64));
    for (name, settings) in [
        ("bounds checks", "races=off,uninitialised=off"),
        ("and uninitialised reads", "races=off"),
        ("and races", ""),
    ] {
        let context = settings.parse::<Machine>().unwrap().context().unwrap();
        let (stream, saxpy) = (
            context.stream().unwrap(),
            context.load_ptx(kernels::SAXPY).unwrap().kernel("saxpy").unwrap(),
        );
        let (x, mut y) = (stream.filled(LEN, 1.0f32).unwrap(), stream.zeroed::<f32>(LEN).unwrap());
        // SAFETY: saxpy reads x[..n] and writes y[..n].
        let mut launch = || unsafe {
            stream.launch(&saxpy, Launch::linear(LEN), (2.0f32, &x, &mut y, LEN as u32))
        };
        group.bench_function(name, |bencher| {
            bencher.iter(|| launch().and_then(|()| stream.synchronize()).unwrap())
        });
    }
    let (x, mut y) = (vec![1.0f32; LEN], vec![0.0f32; LEN]);
    group.bench_function("native loop", |bencher| {
        bencher.iter(|| {
            std::hint::black_box(&mut y).iter_mut().zip(&x).for_each(|(y, x)| *y += 2.0 * x)
        })
    });
}
