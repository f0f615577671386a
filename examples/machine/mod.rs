//! The GPU if there is one, else the simulator.

use cuvise::ErrorKind::{NoDevice, NoDriver, StubDriver};
use cuvise::{Context, Driver};

pub fn context() -> cuvise::Result<Context> {
    let driver = match Driver::load() {
        Err(error)
            if !cfg!(feature = "gpu")
                && matches!(error.kind(), NoDriver | StubDriver | NoDevice) =>
        {
            println!("No GPU here ({:?}), so this runs on the simulator.", error.kind());
            cuvise_sim::Machine::new("11.8", "sm_86")?.driver()?
        }
        driver => driver?,
    };
    let device = driver.device(0)?;
    println!("driver: {driver}\nGPU:    {} ({})", device.name()?, device.arch());
    device.primary_context()
}
