//! The types that `Embed` writes for `kernels/`, from the checked-in PTX alone.

#![allow(clippy::undocumented_unsafe_blocks)]

mod host;

/// Every launcher must compile, in a module that forbids `unsafe`.
#[forbid(unsafe_code)]
mod launchers {
    include!(concat!(env!("OUT_DIR"), "/kernels.launchers.rs"));
}

use cuvise::{ErrorKind, Launch, Result, View};

use self::host::Host;
use self::launchers::everyday::{AddBias, CopyVectors, OpsScaleDouble};
use self::launchers::saxpy::Saxpy;

#[test]
fn launcher_runs_with_checks_without_them_and_in_a_graph() -> Result<()> {
    let host = Host::new("");
    let stream = host.context.stream()?;
    let saxpy = Saxpy::new(&host.context.library(kernels::SAXPY)?);
    let x = stream.to_device(&[1.0, 2.0, 3.0])?;
    let mut y = stream.zeroed(3)?;
    let launch = Launch::linear(3);
    saxpy.run(&stream, launch, 1.0, &x, &mut y, 3)?;
    unsafe { saxpy.launch(&stream, launch, 10.0, x.slice(1..)?, y.slice_mut(..2)?, 2)? };
    let graph = host
        .context
        .capture(|graph| graph.run(saxpy.checked()?, launch, Saxpy::args(100.0, &x, &mut y, 1)))?;
    stream.replay(&graph)?;
    assert_eq!(stream.to_host(&y)?, [121.0, 32.0, 3.0]);

    saxpy.run(&stream, launch, 1.0, &x, &mut y, 4)?;
    assert_eq!(stream.synchronize().unwrap_err().kind(), ErrorKind::Violation);
    Ok(())
}

#[test]
fn launchers_take_null_vectors_and_instances_of_templates() -> Result<()> {
    let host = Host::new("");
    let stream = host.context.stream()?;
    let library = host.context.library(kernels::EVERYDAY)?;
    let launch = Launch::new(1, 1);

    let mut x = stream.zeroed(4)?;
    AddBias::new(&library).run(&stream, launch, &mut x, None::<View<'_, f32>>, 1)?;
    let mut vectors = stream.zeroed(1)?;
    CopyVectors::new(&library).run(&stream, launch, x.view().cast()?, &mut vectors, 1)?;
    assert_eq!(stream.to_host(&vectors)?, [[1.0, 0.0, 0.0, 0.0]]);

    let mut scaled = stream.zeroed(1)?;
    OpsScaleDouble::new(&library).run(
        &stream,
        launch,
        2.0,
        &stream.to_device(&[4.0])?,
        &mut scaled,
    )?;
    assert_eq!(stream.to_host(&scaled)?, [8.0]);
    Ok(())
}
