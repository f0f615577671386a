//! Links a kernel with a function and a variable from another module.

mod machine;

use cuvise::Launch;

fn main() -> cuvise::Result<()> {
    let context = machine::context()?;
    let module = context
        .linker()
        .ptx(kernels::CALLER)
        .named("caller")
        .ptx(kernels::LIBRARY)
        .named("library")
        .link()?;
    println!("module: {}", module.report());

    let stream = context.stream()?;
    let mut x = stream.to_device(&[1.0f32, 5.0])?;
    // SAFETY: each thread changes the element of its own index.
    unsafe { stream.launch(&module.kernel("call_library")?, Launch::new(1, 2), (&mut x,))? };
    assert_eq!(stream.to_host(&x)?, [9.0, 33.0]);
    Ok(())
}
