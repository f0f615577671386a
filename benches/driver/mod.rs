//! One driver for cuvise and cudarc alike: the GPU's, or else the simulator doing no work.

use std::process::Command;
use std::sync::Arc;

use cudarc::driver::CudaContext;
use cuvise::{Context, Driver};

/// Both libraries' handles to the first GPU. With none, this runs the benchmark again with the
/// simulator's C library on the loader's path, and exits.
pub fn start() -> (Context, Arc<CudaContext>) {
    let driver = match Driver::load() {
        Ok(driver) => driver,
        Err(error) if cfg!(feature = "gpu") || std::env::var_os("CUVISE_SIM").is_some() => {
            panic!("{error}")
        }
        Err(_) => {
            let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/sim-driver");
            assert!(
                Command::new(env!("CARGO"))
                    .args(["xtask", "sim-driver", folder])
                    .status()
                    .unwrap()
                    .success()
            );
            let mut again = Command::new(std::env::current_exe().unwrap());
            again
                .args(std::env::args_os().skip(1))
                .env("LD_LIBRARY_PATH", folder)
                .env("CUVISE_SIM", "driver=13.5,work=off");
            std::process::exit(again.status().unwrap().code().unwrap_or(1));
        }
    };
    let device = driver.device(0).unwrap();
    println!("measuring {} on {driver}", device.name().unwrap());
    if device.name().unwrap().starts_with("Simulated") {
        println!("this driver is simulated, so the times say nothing of a GPU");
    }
    (device.primary_context().unwrap(), CudaContext::new(0).unwrap())
}
