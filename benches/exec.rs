//! What the stand-ins of `cuvise exec` add to a launch, and to a load that needs no fitting. Each is timed in turn
//! with the driver's own function, in one process.

#[path = "driver/mod.rs"]
mod driver;

use std::ffi::CString;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use cuvise::ptx::Fitter;
use cuvise::sys::{CUresult, DriverApi};

const SUCCESS: CUresult = CUresult::CUDA_SUCCESS;

pub fn main() -> anyhow::Result<()> {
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

    let fitter = Fitter::new(device.driver().version(), device.arch());
    for (name, ptx) in [("saxpy", kernels::SAXPY), ("CUB and others", kernels::SAMPLES)] {
        let ptx = CString::new(fitter.fit(ptx)?.text())?;
        let [before, after] = medians([own, &ours].map(|api| {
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
        let added = 100.0 * (after.as_secs_f64() / before.as_secs_f64() - 1.0);
        let bytes = ptx.count_bytes();
        println!(
            "load of {name}, {bytes} bytes: {before:.2?} by itself, {after:.2?} with us ({added:+.2}%)"
        );
    }
    Ok(())
}

/// The median time of each, over some seconds in which they take turns to go first.
fn medians(loads: [impl Fn() -> Duration; 2]) -> [Duration; 2] {
    let seconds = if std::env::args().any(|it| it == "--quick") { 0 } else { 5 };
    let start = Instant::now();
    let mut times = [Vec::new(), Vec::new()];
    while times[0].is_empty() || start.elapsed().as_secs() < seconds {
        for which in [0, 1, 1, 0] {
            times[which].push(loads[which]());
        }
    }
    times.map(|mut times| {
        times.sort();
        times[times.len() / 2]
    })
}
