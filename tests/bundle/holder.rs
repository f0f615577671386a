//! Keeps the GPU initialised, and does nothing else, until its standard input closes.
//!
//! Without persistence mode, the driver shuts a GPU down when the last process leaves it, and the next
//! process waits seconds for it to start.

use std::{io, process, thread};

use cuvise::Driver;
use cuvise::sys::{CUcomputemode, CUdevice_attribute};

pub fn main() -> cuvise::Result<()> {
    // A thread of its own, so that the process also ends while a call below hangs.
    thread::spawn(|| {
        let status = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(i32::from(status.is_err()));
    });

    let device = Driver::load()?.device(0)?;
    let mode = device.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)?;
    let is_shared = mode.cast_unsigned() == CUcomputemode::CU_COMPUTEMODE_DEFAULT.0;
    // In exclusive-process mode, a context here would lock every test out.
    let context = is_shared.then(|| device.primary_context()).transpose()?;
    match context {
        Some(_) => println!("ready, with a context"),
        None => println!("ready, with the driver open and no context: the GPU is not shared"),
    }
    loop {
        thread::park();
    }
}
