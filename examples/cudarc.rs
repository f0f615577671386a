//! Compiles at run time with cudarc's NVRTC, and passes buffers between the two libraries. It needs
//! NVRTC and a driver library, which can be the simulator's.

use cudarc::driver::{LaunchConfig, PushKernelArg};
use cuvise::{Driver, Launch};
use cuvise_cudarc::Bridge;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = Driver::load()?.device(0)?.primary_context()?;
    let stream = context.stream()?;
    let other = context.stream()?;
    // SAFETY: all that holds cudarc's stream is declared later, so dropped earlier.
    let bridge = unsafe { Bridge::new(&stream)? };
    let theirs = bridge.cudarc_stream();

    // This NVRTC may be newer than the driver. A library lets cudarc load its output anyway, and
    // compiles only the kernels that are asked for.
    let ptx = cudarc::nvrtc::compile_ptx(include_str!("../kernels/saxpy.cu"))?.to_src();
    let saxpy = cuvise_cudarc::Library::new(theirs.context(), &ptx)?.load_function("saxpy")?;
    let x = theirs.clone_htod(&[1.0f32, 2.0])?;
    let mut y = theirs.alloc_zeros::<f32>(2)?;
    // SAFETY: saxpy reads x[..n] and writes y[..n].
    unsafe {
        theirs
            .launch_builder(&saxpy)
            .arg(&2.0f32)
            .arg(&x)
            .arg(&mut y)
            .arg(&2u32)
            .launch(LaunchConfig::for_num_elems(2))?
    };

    let from_cudarc = bridge.adopt(y)?;
    let mut sum = other.filled(2, 10.0f32)?;
    let mut copy = other.zeroed::<f32>(2)?;
    // SAFETY: as above.
    unsafe {
        other.launch(
            &context.load_ptx(&ptx)?.kernel("saxpy")?,
            Launch::linear(2),
            (1.0f32, &from_cudarc, &mut sum, 2u32),
        )?
    };
    bridge.lend(|lender| {
        Ok::<_, Box<dyn std::error::Error>>(
            theirs.memcpy_dtod(&lender.read(&sum)?, &mut lender.write(&mut copy)?)?,
        )
    })??;
    assert_eq!(other.to_host(&copy)?, [12.0, 14.0]);
    println!("buffers went both ways on {}", context.device().driver());
    Ok(context.synchronize()?)
}
