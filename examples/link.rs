//! Links a kernel with a function and a variable from another file, and runs it with checks.

#![forbid(unsafe_code)]

mod machine;

use cuvise::Launch;

fn main() -> cuvise::Result<()> {
    let context = machine::context()?;
    let linker = context.linker().ptx(kernels::CALLER).named("caller.ptx");
    let library = linker.ptx(kernels::LIBRARY).named("library.ptx").library()?;
    let kernel = library.checked("call_library")?;
    println!("module: {}", kernel.module().report());

    let stream = context.stream()?;
    let mut x = stream.to_device(&[1.0f32, 5.0])?;
    stream.run(&kernel, Launch::new(1, 2), (&mut x,))?;
    assert_eq!(stream.to_host(&x)?, [9.0, 33.0]);
    Ok(())
}
