//! A client of cudarc and NVRTC that knows nothing of the driver under it. With an argument, it makes the one call.

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::args_os().len() > 1 {
        cuvise_exec::install()?;
    }
    let context = CudaContext::new(0)?;
    let ptx = cudarc::nvrtc::compile_ptx(include_str!("../../../../kernels/saxpy.cu"))?;
    let saxpy = context.load_module(ptx)?.load_function("saxpy")?;
    let first = context.default_stream();
    let second = context.new_stream()?;
    let x = first.clone_htod(&[1.0f32, 2.0, 3.0])?;
    let mut y = second.clone_htod(&[10.0f32, 20.0, 30.0])?;
    let mut launch = second.launch_builder(&saxpy);
    launch.arg(&2.0f32).arg(&x).arg(&mut y).arg(&3u32);
    // SAFETY: saxpy reads x[..n] and writes y[..n].
    unsafe { launch.launch(LaunchConfig::for_num_elems(3)) }?;
    assert_eq!(first.clone_dtoh(&y)?, [12.0, 24.0, 36.0]);
    println!("cudarc ran saxpy");
    Ok(())
}
