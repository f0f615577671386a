//! The program on the README's first screen, and the other lines whose spelling is fixed. They run
//! on the simulator, or with `--features gpu` on the GPU.

use cuvise::Launch;
use cuvise_sim::Machine;

thread_local!(static MACHINE: Machine = Machine::new("11.8", "sm_86").unwrap());

/// Stands in for `cuvise::Driver`, so that the programs keep their spelling.
struct Driver;

impl Driver {
    fn load() -> cuvise::Result<cuvise::Driver> {
        if cfg!(feature = "gpu") { cuvise::Driver::load() } else { MACHINE.with(Machine::driver) }
    }
}

/// Fails if the program does, or if the simulator finds a bug or a leak in it.
fn run(program: fn() -> cuvise::Result<()>) {
    program().unwrap();
    MACHINE.with(Machine::finish).unwrap();
}

fn program() -> cuvise::Result<()> {
    let context = Driver::load()?.device(0)?.primary_context()?;
    let stream = context.stream()?;
    let saxpy = context.load_ptx(include_str!("../kernels/saxpy.ptx"))?.kernel("saxpy")?;

    let x = stream.to_device(&[1.0f32, 2.0, 3.0])?;
    let mut y = stream.to_device(&[10.0f32, 20.0, 30.0])?;
    // SAFETY: saxpy reads x[..n] and writes y[..n].
    unsafe { stream.launch(&saxpy, Launch::linear(3), (2.0f32, &x, &mut y, 3u32))? };
    assert_eq!(stream.to_host(&y)?, [12.0, 24.0, 36.0]);

    let main_ptx = kernels::CALLER;
    let library_ptx = &String::from(kernels::LIBRARY);
    let module = context.linker().ptx(main_ptx).ptx(library_ptx).link()?;
    let _current = context.enter()?;
    module.kernel("call_library").map(drop)
}

#[forbid(unsafe_code)]
fn safe_program() -> cuvise::Result<()> {
    let context = Driver::load()?.device(0)?.primary_context()?;
    let stream = context.stream()?;
    let saxpy = context.library(include_str!("../kernels/saxpy.ptx"))?.checked("saxpy")?;

    let x = stream.to_device(&[1.0f32, 2.0, 3.0])?;
    let mut y = stream.to_device(&[10.0f32, 20.0, 30.0])?;
    stream.run(&saxpy, Launch::linear(3), (2.0f32, &x, &mut y, 3u32))?;
    assert_eq!(stream.to_host(&y)?, [12.0, 24.0, 36.0]);

    let (a, b) = (kernels::CALLER, kernels::LIBRARY);
    let linked = context.linker().ptx(a).ptx(b).library()?.checked("call_library")?;
    assert!(linked.proof(Launch::new(1, 3), (&mut y,))?.is_complete());
    Ok(())
}

#[test]
fn program_with_an_unsafe_launch_runs() {
    run(program);
}

#[test]
fn program_without_unsafe_runs() {
    run(safe_program);
}
