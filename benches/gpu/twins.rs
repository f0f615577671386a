//! Kernels in Rust as `run` launches them, beside the same kernels in C++ with no checks.

use anyhow::Result;
use cuvise::{Launch, Stream};

use super::Bench;
use super::measure::{Contestant, compare, row, table};

mod gpu {
    include!(concat!(env!("OUT_DIR"), "/rust.rs"));
    include!(concat!(env!("OUT_DIR"), "/rust.launchers.rs"));
    include!(concat!(env!("OUT_DIR"), "/kernels.launchers.rs"));
}

pub fn twins(bench: &Bench) -> Result<()> {
    table("Kernels in Rust", &["C++", "Rust", "Ratio"]);
    let stream = bench.context.stream()?;
    let rust = bench.context.library(gpu::RUST)?;
    let cpp = bench.context.library(kernels::TWINS)?;
    let side: u32 = if bench.is_quick { 16 } else { 4096 };
    let n = side as usize;
    let x = stream.filled(n * n, 1.0f32)?;
    let y = stream.zeroed::<f32>(n * n)?;
    let linear = Launch::new(side / 4, 256);
    let tiled = Launch::new((side / 16, side / 16), (16, 16));

    let in_cpp = gpu::twins::Saxpy::new(&cpp);
    let in_rust = gpu::rust::Saxpy::new(&rust);
    race(
        bench,
        &stream,
        "saxpy",
        [
            &|| unsafe { in_cpp.launch(&stream, linear, 2.0, &x, y.alias_mut(), x.len() as u64) },
            &|| in_rust.run(&stream, linear, 2.0, &x, y.alias_mut()),
        ],
    )?;
    let in_cpp = gpu::twins::Reduce::new(&cpp);
    let in_rust = gpu::rust::Reduce::new(&rust);
    race(
        bench,
        &stream,
        "reduction",
        [&|| unsafe { in_cpp.launch(&stream, linear, &x, x.len() as u64, y.alias_mut()) }, &|| {
            in_rust.run(&stream, linear, &x, y.alias_mut())
        }],
    )?;
    let in_cpp = gpu::twins::Matmul::new(&cpp);
    let in_rust = gpu::rust::Matmul::new(&rust);
    let side = u64::from(side);
    race(
        bench,
        &stream,
        "tiled matmul",
        [
            &|| unsafe { in_cpp.launch(&stream, tiled, &x, &x, y.alias_mut(), side, side, side) },
            &|| in_rust.run(&stream, tiled, &x, &x, y.alias_mut(), n, n, n),
        ],
    )
}

type Launcher<'a> = &'a dyn Fn() -> cuvise::Result<()>;

fn race(bench: &Bench, stream: &Stream, title: &str, launchers: [Launcher<'_>; 2]) -> Result<()> {
    // The first launch compiles.
    launchers.iter().try_for_each(|launch| launch())?;
    let sample = |launch: Launcher<'_>| {
        let start = stream.timed_event()?;
        launch()?;
        Ok(stream.timed_event()?.elapsed_since(&start)?)
    };
    let contestants = launchers.map(|launch| Box::new(move || sample(launch)) as Contestant<'_>);
    let times = compare(bench.budget(3), contestants.into())?;
    stream.synchronize()?;
    if times[0].seconds == 0.0 {
        row(title, ["not measured: this driver runs no kernel", "", ""]);
    } else {
        let ratio = format!("{:.3}", times[1].seconds / times[0].seconds);
        row(title, [times[0].to_string(), times[1].to_string(), ratio]);
    }
    Ok(())
}
