//! What the stand-ins of `cuvise exec` add to a launch, and to a load that needs no fitting. Each is timed in turn
//! with the driver's own function, in one process.
//!
//! The simulator compiles nothing. So `cargo xtask exec --bench` also names a real driver's compiler, in
//! `DRIVER_JIT`, whose time for the same text is what a first load takes at least.

#[path = "driver/mod.rs"]
mod driver;
#[path = "../crates/xtask/src/judge/jit.rs"]
mod jit;

use std::ffi::CString;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use cuvise::CudaVersion;
use cuvise::ptx::Fitter;
use cuvise::sys::{CUresult, DriverApi};

/// The release of that compiler.
const OF_JIT: CudaVersion = CudaVersion::new(12, 9);

const SUCCESS: CUresult = CUresult::CUDA_SUCCESS;

pub(crate) fn main() -> anyhow::Result<()> {
    let (context, _) = driver::start();
    let _current = context.enter()?;
    let device = context.device();
    let own = device.driver().table();
    cuvise_exec::install()?;
    // SAFETY: it is the driver, which is loaded already.
    let ours = unsafe {
        let library = cuvise_sys::Library::open(device.driver().origin())?;
        DriverApi::from_lookup(|name| library.symbol(name))
    };
    assert_ne!(own.address("cuModuleLoadData"), ours.address("cuModuleLoadData"));
    assert_eq!(own.address("cuLaunchKernel"), ours.address("cuLaunchKernel"));
    println!("launch: the same function, so no cost");

    let jit =
        std::env::var_os("DRIVER_JIT").map(|folder| jit::Jit::open(folder.as_ref())).transpose()?;
    let fitter = Fitter::new(device.driver().version().min(OF_JIT), device.arch());
    for (name, ptx) in [("saxpy", kernels::SAXPY), ("CUB and others", kernels::SAMPLES)] {
        let ptx = CString::new(fitter.fit(ptx)?.text())?;
        let [before, after] = in_turns([own, &ours].map(|api| {
            let ptx = &ptx;
            // SAFETY: the text ends in a NUL, and the module is not used.
            move || unsafe {
                let mut module = null_mut();
                let start = Instant::now();
                let status = api.cuModuleLoadData.unwrap()(&mut module, ptx.as_ptr().cast());
                let time = start.elapsed();
                assert_eq!([status, api.cuModuleUnload.unwrap()(module)], [SUCCESS; 2]);
                time
            }
        }));
        let added =
            median(after.iter().zip(&before).map(|(after, before)| after - before).collect());
        let share = |times: Vec<f64>| {
            let whole = median(times);
            format!("{:.3}% of {:.2?}", 100.0 * added / whole, Duration::from_secs_f64(whole))
        };
        println!("load of {name}, {} bytes: we add {:.2} µs", ptx.count_bytes(), added * 1e6);
        println!("  {} for this driver's load", share(before));
        if let Some(jit) = &jit {
            let [compile] = in_turns([|| {
                let start = Instant::now();
                jit.compile(ptx.to_bytes(), "sm_86", &[]).unwrap().unwrap();
                start.elapsed()
            }]);
            println!("  {} for a real driver's compiler", share(compile));
        }
    }
    Ok(())
}

/// The seconds of each run of each load. They take turns to go first.
fn in_turns<const N: usize>(loads: [impl Fn() -> Duration; N]) -> [Vec<f64>; N] {
    let seconds = if std::env::args().any(|it| it == "--quick") { 0 } else { 5 };
    let start = Instant::now();
    let mut times = [const { Vec::new() }; N];
    while times[0].is_empty() || start.elapsed().as_secs() < seconds {
        for which in (0..N).chain((0..N).rev()) {
            times[which].push(loads[which]().as_secs_f64());
        }
    }
    times
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
