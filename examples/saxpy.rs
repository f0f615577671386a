//! Runs PTX from CUDA 13.5 on whatever driver is here, or on a simulated older one, with checks.

#![forbid(unsafe_code)]

mod machine;

use cuvise::Launch;

pub(crate) fn main() -> cuvise::Result<()> {
    let context = machine::context()?;
    let stream = context.stream()?;
    let library = context.linker().ptx(kernels::SAXPY).named("saxpy.ptx").library()?;
    let saxpy = library.checked("saxpy")?;
    println!("module: {}", saxpy.module().report());

    let x = stream.to_device(&[1.0f32, 2.0, 3.0])?;
    let mut y = stream.to_device(&[10.0f32, 20.0, 30.0])?;
    stream.run(&saxpy, Launch::linear(3), (2.0f32, &x, &mut y, 3u32))?;

    let result = stream.to_host(&y)?;
    assert_eq!(result, [12.0, 24.0, 36.0]);
    println!("result: {result:?}, as expected");
    Ok(())
}
