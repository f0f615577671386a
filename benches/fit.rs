//! Fitting and reading signatures, and indexing for a library, at 10 MB and at 100 MB.

use criterion::{Criterion, SamplingMode, Throughput};
use cuvise::ptx::Fitter;
use cuvise::ptx::internal::cut::Builds;

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let fitter = Fitter::new("12.2".parse().unwrap(), "sm_86".parse().unwrap());
    // The first is nearly all instructions. Two thirds of the second are the variables of libcu++.
    let matmul = include_str!("../tests/data/triton/mm_fp16.ptx");
    for (name, file) in [("Triton", matmul), ("CUB", kernels::SAMPLES)] {
        let (header, body) = file.split_once(".address_size 64").unwrap();
        let mut group = criterion.benchmark_group(format!("fit {name}"));
        for megabytes in [10, 100] {
            let body = body.repeat(megabytes * 1_000_000 / body.len());
            let ptx = format!("{header}.address_size 64{body}");
            assert!(!fitter.fit(&ptx).unwrap().changes().is_empty());
            group.throughput(Throughput::BytesDecimal(ptx.len() as u64));
            group.sampling_mode(SamplingMode::Flat);
            group.bench_function(format!("{megabytes} MB"), |bencher| {
                bencher.iter(|| fitter.fit(&ptx).unwrap().outline().kernels().len())
            });
            group.bench_function(format!("index {megabytes} MB"), |bencher| {
                bencher.iter(|| Builds::new([&ptx]).unwrap().all()[0].kernels().len())
            });
        }
    }
}
