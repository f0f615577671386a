//! Step 1: get a [`Context`]. No other module can tell whether it is a GPU's or the simulator's.

use cuvise::{Context, Driver, Error, ErrorKind, Result};
use cuvise_sim::Machine;

const CUDA_ERROR_NO_DEVICE: u32 = 100;

/// The first GPU of the driver that [`Driver::load`] gave, or the simulator if there is no GPU.
/// Says which on standard error.
///
/// # Errors
///
/// If the driver does not start or its GPU is busy. The simulator would only hide that.
pub fn context(loaded: Result<Driver>) -> Result<Context> {
    match loaded {
        Ok(driver) => {
            let device = driver.device(0)?;
            eprintln!("Running on the GPU: {}, driver {driver}", device.name()?);
            device.primary_context()
        }
        Err(error) if means_no_gpu(&error) => {
            eprintln!("{error}");
            eprintln!("Running on the simulator, which takes seconds for each token.");
            Machine::new("11.8", "sm_86")?.context()
        }
        Err(error) => Err(error),
    }
}

fn means_no_gpu(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NoDriver | ErrorKind::StubDriver)
        || error.code() == Some(CUDA_ERROR_NO_DEVICE)
}
