//! cudarc's kernels from a library, and its work in a graph. It needs a driver library: the simulator's, which
//! `cargo xtask outside` gives it, or a GPU's.

#![allow(clippy::undocumented_unsafe_blocks)]

use std::error::Error;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaSlice, LaunchConfig, PushKernelArg};
use cuvise::{Buffer, Driver, ErrorKind, Launch, Stream};
use cuvise_cudarc::{Bridge, Library};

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

/// Has cudarc copy `x`, as cuBLAS would work on lent buffers, and then clears the first element.
fn forward(
    stream: &Stream,
    bridge: &Bridge,
    x: &Buffer<u32>,
) -> Result<Buffer<u32>, Box<dyn Error>> {
    let mut y = stream.zeroed(x.len())?;
    let theirs = bridge.cudarc_stream();
    bridge.lend(|lender| -> Result<(), Box<dyn Error>> {
        Ok(theirs.memcpy_dtod(&lender.read(x)?, &mut lender.write(&mut y)?)?)
    })??;
    stream.fill(y.slice_mut(..1)?, 0)?;
    Ok(y)
}

#[test]
fn work_through_a_bridge_of_the_closures_stream_is_recorded() -> Result<(), Box<dyn Error>> {
    let context = Driver::load()?.device(0)?.primary_context()?;
    let stream = context.stream()?;
    let mut x = stream.zeroed(3)?;
    let (graph, y) =
        context.record(|stream| forward(stream, &unsafe { Bridge::new(stream)? }, &x))?;
    for value in [4, 5] {
        stream.fill(&mut x, value)?;
        stream.replay(&graph)?;
        assert_eq!(stream.to_host(&y)?, [0, value, value]);
    }

    let of_another_stream = unsafe { Bridge::new(&stream)? };
    let error = context.record(|stream| forward(stream, &of_another_stream, &x)).unwrap_err();
    assert!(error.to_string().contains("make a `Bridge` of that one"), "{error}");
    assert_eq!(stream.to_host(&forward(&stream, &of_another_stream, &x)?)?, [0, 5, 5]);
    Ok(())
}

/// As with a cuBLAS handle that was left on its old stream.
#[test]
fn lent_buffer_that_is_used_outside_the_recording_is_an_error() -> Result<(), Box<dyn Error>> {
    let context = Driver::load()?.device(0)?.primary_context()?;
    let stream = context.stream()?;
    let ordinary = unsafe { Bridge::new(&stream)? };
    let x = stream.filled(3, 1u32)?;
    let recorded = context.record(|stream| -> Result<(), Box<dyn Error>> {
        let bridge = unsafe { Bridge::new(stream)? };
        let mut y = stream.zeroed(3)?;
        bridge.lend(|lender| {
            Ok(ordinary
                .cudarc_stream()
                .memcpy_dtod(&lender.read(&x)?, &mut lender.write(&mut y)?)?)
        })?
    });
    let error = recorded.unwrap_err().to_string();
    assert!(error.contains("`set_stream`"), "{error}");
    assert_eq!(stream.to_host(&x)?, [1; 3]);
    Ok(())
}

/// Has a checked launch fail, which poisons `y`.
fn spoil(stream: &Stream, y: &mut Buffer<f32>) -> cuvise::Result<()> {
    let saxpy = stream.context().library(kernels::SAXPY)?.checked("saxpy")?;
    let x = stream.zeroed::<f32>(y.len())?;
    let too_many = y.len() + 1;
    stream.run(&saxpy, Launch::linear(too_many), (1.0f32, &x, y, too_many as u32))
}

#[test]
fn poisoned_buffer_is_not_lent() -> Result<(), Box<dyn Error>> {
    let context = Driver::load()?.device(0)?.primary_context()?;
    let (stream, other) = (context.stream()?, context.stream()?);
    let bridge = unsafe { Bridge::new(&other)? };
    let mut y = stream.zeroed(3)?;
    spoil(&stream, &mut y)?;
    assert_eq!(bridge.lend(|it| it.read(&y).map(drop))?.unwrap_err().kind(), ErrorKind::Violation);
    assert_eq!(
        bridge.lend(|it| it.write(&mut y).map(drop))?.unwrap_err().kind(),
        ErrorKind::Violation
    );

    stream.fill(y.slice_mut(..2)?, 7.0)?;
    let copy = bridge.lend(|lender| -> Result<_, Box<dyn Error>> {
        Ok(bridge.cudarc_stream().clone_dtoh(&lender.read(y.slice(..2)?)?)?)
    })??;
    assert_eq!(copy, [7.0; 2]);
    assert_eq!(stream.to_host(&y).unwrap_err().kind(), ErrorKind::Violation);
    Ok(())
}

#[test]
fn lending_swallows_no_violation() -> Result<(), Box<dyn Error>> {
    let context = Driver::load()?.device(0)?.primary_context()?;
    let stream = context.stream()?;
    let bridge = unsafe { Bridge::new(&stream)? };
    let mut y = stream.zeroed(3)?;
    spoil(&stream, &mut y)?;
    let x = stream.filled(3, 5)?;
    assert_eq!(stream.to_host(&forward(&stream, &bridge, &x)?)?, [0, 5, 5]);
    assert_eq!(stream.synchronize().unwrap_err().kind(), ErrorKind::Violation);
    assert_eq!(stream.to_host(&y).unwrap_err().kind(), ErrorKind::Violation);
    Ok(())
}

#[test]
fn slice_that_cannot_be_adopted_comes_back() -> Result<(), Box<dyn Error>> {
    let context = Driver::load()?.device(0)?.primary_context()?;
    let ordinary = unsafe { Bridge::new(&context.stream()?)? };
    let slice = ordinary.cudarc_stream().clone_htod(&[1u8, 2, 3])?;
    ordinary.cudarc_stream().synchronize()?;
    let refused = context.record(|stream| unsafe { Bridge::new(stream)? }.adopt(slice).map(drop));
    let slice: CudaSlice<u8> = refused.unwrap_err().take_back().unwrap();
    assert_eq!(ordinary.cudarc_stream().clone_dtoh(&slice)?, [1, 2, 3]);
    Ok(())
}
