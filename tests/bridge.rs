//! A library whose kernels are cudarc's. It needs a driver library: the simulator's, which
//! `cargo xtask outside` gives it, or a GPU's.

#![allow(clippy::undocumented_unsafe_blocks)]

use std::error::Error;
use std::sync::Arc;

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cuvise::ErrorKind;
use cuvise_cudarc::Library;

const FOUR_THREADS: LaunchConfig =
    LaunchConfig { grid_dim: (1, 1, 1), block_dim: (4, 1, 1), shared_mem_bytes: 0 };

#[test]
fn kernels_that_share_a_variable_see_one_copy() -> Result<(), Box<dyn Error>> {
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let library = Library::new(&context, kernels::SHARING)?;
    let read = library.load_function("read_count")?;
    let count = library.clone().load_function("count")?;
    let mut out = stream.alloc_zeros::<u32>(1)?;
    unsafe {
        stream.launch_builder(&count).arg(&10u32).launch(FOUR_THREADS)?;
        stream.launch_builder(&read).arg(&mut out).launch(FOUR_THREADS)?;
    }
    assert_eq!(stream.clone_dtoh(&out)?, [45]);
    assert!(!Arc::ptr_eq(&library.load_module("count")?, &library.load_module("first_gain")?));
    Ok(())
}

#[test]
fn kernel_that_cannot_load_fails_alone() -> Result<(), Box<dyn Error>> {
    let ptx = ".version 9.5\n.target sm_75\n.address_size 64
        .visible .entry good() { ret; }
        .visible .entry unfit() { tcgen05.fence::before_thread_sync; }
        .visible .entry invalid() { frobnicate; }";
    let context = CudaContext::new(0)?;
    assert!(cuvise_cudarc::fit(&context, ptx).unwrap_err().to_string().contains("stops `unfit`"));
    let library = Library::new(&context, ptx)?;
    library.load_function("good")?;
    let kind = |name| library.load_function(name).unwrap_err().kind();
    assert_eq!(
        ["unfit", "invalid", "god"].map(kind),
        [ErrorKind::IncompatibleCode, ErrorKind::InvalidCode, ErrorKind::NotFound]
    );
    Ok(())
}
