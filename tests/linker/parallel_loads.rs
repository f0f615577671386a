//! No lock of ours is held while the driver compiles.

use std::ffi::c_void;
use std::sync::{Condvar, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use cuvise::Driver;
use cuvise::sys::{CUjit_option, CUmodule, CUresult, DriverApi};
use cuvise_sim::Machine;

static SIMULATOR: OnceLock<DriverApi> = OnceLock::new();
static INSIDE: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

/// Loads only once a second thread is loading too.
unsafe extern "C" fn load_together(
    module: *mut CUmodule,
    image: *const c_void,
    count: u32,
    options: *mut CUjit_option,
    values: *mut *mut c_void,
) -> CUresult {
    let mut inside = INSIDE.0.lock().unwrap();
    *inside += 1;
    INSIDE.1.notify_all();
    let patience = Duration::from_secs(60);
    if INSIDE.1.wait_timeout_while(inside, patience, |inside| *inside < 2).unwrap().1.timed_out() {
        return CUresult::CUDA_ERROR_TIMEOUT;
    }
    let load = SIMULATOR.get().unwrap().cuModuleLoadDataEx.unwrap();
    unsafe { load(module, image, count, options, values) }
}

/// One test, as the driver's function is one for the process.
#[test]
fn two_threads_load_into_one_context_at_once() {
    let machine = Machine::default();
    SIMULATOR.get_or_init(|| machine.table());
    let mut table = machine.table();
    table.cuModuleLoadDataEx = Some(load_together);
    let driver = unsafe { Driver::from_table(table, "patient", machine) }.unwrap();
    let context = driver.device(0).unwrap().primary_context().unwrap();
    thread::scope(|scope| {
        let other = scope.spawn(|| context.load_ptx(kernels::SAXPY));
        context.load_ptx(kernels::RUNTIME).unwrap().kernel("mix").unwrap();
        other.join().unwrap().unwrap().kernel("saxpy").unwrap();
    });

    *INSIDE.0.lock().unwrap() = 0;
    let library = context.library(kernels::SHARING).unwrap();
    thread::scope(|scope| {
        let other = scope.spawn(|| library.kernel("count"));
        library.kernel("greet_once").unwrap();
        other.join().unwrap().unwrap();
    });

    // With one core there is no second thread to wait for.
    let threads = thread::available_parallelism().unwrap().get();
    *INSIDE.0.lock().unwrap() = usize::from(threads == 1);
    library.prepare(["greet_next", "first_gain"]).unwrap();
}
