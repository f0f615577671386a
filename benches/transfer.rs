//! Moving ordinary memory to and from the GPU, beside cudarc, a pinned copy and `memcpy`. It also
//! sweeps the settings, so that one run on hardware shows the best defaults.

mod driver;

use criterion::Throughput;
use cuvise::Settings;

fn main() {
    let ((context, peer), mut criterion) = (driver::start(), driver::criterion());
    let (stream, theirs) = (context.stream().unwrap(), peer.new_stream().unwrap());
    for bytes in [4, 64 << 10, 4 << 20, 64 << 20, 1 << 30] {
        let mut group = criterion.benchmark_group(format!("{bytes} bytes"));
        group
            .throughput(Throughput::Bytes(bytes as u64))
            .sampling_mode(criterion::SamplingMode::Flat);
        let (data, mut spare, pinned) =
            (vec![1u8; bytes], vec![1u8; bytes], context.pinned::<u8>(bytes).unwrap());
        let (mut ours, slice) =
            (stream.to_device(&data).unwrap(), theirs.clone_htod(&data).unwrap());
        group.bench_function("memcpy", |bencher| {
            bencher.iter(|| std::hint::black_box(&mut spare).copy_from_slice(&data))
        });
        group.bench_function("pinned copy", |bencher| {
            bencher.iter(|| {
                stream.copy(&pinned, &mut ours).and_then(|()| stream.synchronize()).unwrap()
            })
        });
        group.bench_function("to_device/cuvise", |bencher| {
            bencher.iter(|| stream.to_device(&data).and_then(|_| stream.synchronize()).unwrap())
        });
        group.bench_function("to_device/cudarc", |bencher| {
            bencher.iter(|| theirs.clone_htod(&data).and_then(|_| theirs.synchronize()).unwrap())
        });
        group.bench_function("to_host/cuvise", |bencher| {
            bencher.iter(|| stream.to_host(&ours).unwrap())
        });
        group.bench_function("to_host/cudarc", |bencher| {
            bencher.iter(|| theirs.clone_dtoh(&slice).unwrap())
        });
    }

    let mut data = vec![1u8; 128 << 20];
    let mut group = criterion.benchmark_group("settings");
    group
        .throughput(Throughput::Bytes(data.len() as u64))
        .sampling_mode(criterion::SamplingMode::Flat);
    let staged = [512, 2048, 8192].into_iter().flat_map(|kib| {
        [1, 2, 4, 8].map(|threads| {
            (
                format!("{kib} KiB x {threads}"),
                Settings::default().chunk_bytes(kib << 10).copy_threads(threads),
            )
        })
    });
    for (name, settings) in
        staged.chain([("no staging".into(), Settings::default().staging(false))])
    {
        context.configure(settings);
        let stream = context.stream().unwrap();
        let mut buffer = stream.to_device(&data).unwrap();
        group.bench_function(format!("upload/{name}"), |bencher| {
            bencher.iter(|| {
                stream.upload(&data, &mut buffer).and_then(|()| stream.synchronize()).unwrap()
            })
        });
        group.bench_function(format!("download/{name}"), |bencher| {
            bencher.iter(|| stream.download(&buffer, &mut data).unwrap())
        });
    }
}
