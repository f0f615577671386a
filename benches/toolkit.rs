//! Searching for toolkits, and compiling a CUB kernel with a cold cache and a warm one.
//!
//! It needs NVRTC and CUB. `cargo xtask toolkits --bench` installs those and runs it.

use criterion::{Criterion, SamplingMode};
use cuvise::toolkit::{Cache, Compiler, Program, Toolkits};

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let program = Program::new(include_str!("../tests/toolkits/block_sort.cu"));
    // Each compile starts with a search, as the first one in a process does.
    let compile = |cache| {
        let compiler = Compiler::new("13.0".parse().unwrap(), "sm_86".parse().unwrap());
        compiler.toolkits(Toolkits::find()).cache(cache).compile(&program).unwrap()
    };
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("toolkit");
    group.bench_function("search", |bencher| bencher.iter(Toolkits::find));
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    group.bench_function("cold", |bencher| bencher.iter(|| compile(Cache::off())));
    compile(Cache::at(folder.path()));
    group.bench_function("warm", |bencher| {
        bencher.iter(|| assert!(compile(Cache::at(folder.path())).is_cached()))
    });
}
