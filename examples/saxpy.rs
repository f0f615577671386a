//! Runs PTX from CUDA 13.5 on whatever driver is here, or on a simulated older one.

mod machine;

use cuvise::Launch;

fn main() -> cuvise::Result<()> {
    let context = machine::context()?;
    let module = context.linker().ptx(kernels::SAXPY).named("saxpy.ptx").link()?;
    println!("module: {}", module.report());

    let (stream, saxpy) = (context.stream()?, module.kernel("saxpy")?);
    let x = stream.to_device(&[1.0f32, 2.0, 3.0])?;
    let mut y = stream.to_device(&[10.0f32, 20.0, 30.0])?;
    // SAFETY: saxpy reads x[..n] and writes y[..n].
    unsafe { stream.launch(&saxpy, Launch::linear(3), (2.0f32, &x, &mut y, 3u32))? };

    let result = stream.to_host(&y)?;
    assert_eq!(result, [12.0, 24.0, 36.0]);
    println!("result: {result:?}, as expected");
    Ok(())
}
