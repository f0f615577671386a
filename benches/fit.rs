//! Fitting and reading signatures, at 10 MB and at 100 MB.

use criterion::{Criterion, SamplingMode, Throughput};
use cuvise::ptx::Fitter;

fn main() {
    let (header, kernels) = kernels::SAMPLES.split_once(".address_size 64").unwrap();
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut group = criterion.benchmark_group("fit");
    for megabytes in [10, 100] {
        let ptx = format!(
            "{header}.address_size 64{}",
            kernels.repeat(megabytes * 1_000_000 / kernels.len())
        );
        group
            .throughput(Throughput::BytesDecimal(ptx.len() as u64))
            .sampling_mode(SamplingMode::Flat);
        let fitter = Fitter::new("12.2".parse().unwrap(), "sm_86".parse().unwrap());
        group.bench_function(format!("{megabytes} MB"), |bencher| {
            bencher.iter(|| fitter.fit(&ptx).unwrap().outline().kernels().len())
        });
    }
}
