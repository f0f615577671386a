//! A host that cannot start another thread.

use std::ffi::c_void;
use std::process::Command;

use cuvise::Launch;
use cuvise::sys::CUresult;
use cuvise_sim::Machine;

/// No stack of this size can be had.
const HUGE_STACK: &str = "1000000000000000";

#[test]
fn callback_is_refused_and_a_launch_runs_on_one_core() {
    if std::env::var("RUST_MIN_STACK").as_deref() != Ok(HUGE_STACK) {
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output =
            child.arg("--test-threads=1").env("RUST_MIN_STACK", HUGE_STACK).output().unwrap();
        return assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
    extern "C" fn never(_: *mut c_void) {
        std::process::abort();
    }
    let machine: Machine = "cores=4".parse().unwrap();
    let context = machine.context().unwrap();
    let stream = context.stream().unwrap();
    let launch_host_function = machine.table().cuLaunchHostFunc.unwrap();
    for _ in 0..2 {
        let _current = context.enter().unwrap();
        // SAFETY: the stream is alive, and the function reads no argument.
        let code =
            unsafe { launch_host_function(stream.as_raw(), Some(never), std::ptr::null_mut()) };
        assert_eq!(code, CUresult::CUDA_ERROR_OUT_OF_MEMORY);
    }

    let len = 1 << 16;
    let saxpy = context.load_ptx(cuvise_sim::SAXPY).unwrap().kernel("saxpy").unwrap();
    let x = stream.filled(len, 1.0f32).unwrap();
    let mut y = stream.zeroed::<f32>(len).unwrap();
    // SAFETY: saxpy reads x[..n] and writes y[..n].
    unsafe { stream.launch(&saxpy, Launch::linear(len), (2.0f32, &x, &mut y, len as u32)) }
        .unwrap();
    assert_eq!(stream.to_host(&y).unwrap(), vec![2.0; len]);
}
