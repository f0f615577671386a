//! A Numba program, with a toolkit that is newer than its driver.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{Rig, expect, expect_failure, link, source};
use crate::parts;

const NUMBA_0_60: [&str; 3] = ["llvmlite==0.43.0", "numba==0.60.0", "numpy==2.0.2"];
const NUMBA_0_53: [&str; 5] =
    ["python=3.9", "numba=0.53.1", "numpy<1.21", "cudatoolkit=11.3.1", "setuptools"];

/// With NVVM 12.4, on driver 12.2.
pub fn check_0_60(rig: &Rig) -> Result<()> {
    let packages = parts::site_packages("numba-0.60.0", &NUMBA_0_60)?;
    // Numba wants a toolkit that is laid out as NVIDIA's installer does.
    let wheels = parts::toolkit("cu12.4")?.join("nvidia");
    let home = rig.path("cuda-12.4");
    link(wheels.join("cuda_nvcc/nvvm/lib64/libnvvm.so"), home.join("nvvm/lib64/libnvvm.so.4"))?;
    link(wheels.join("cuda_nvcc/nvvm/libdevice"), home.join("nvvm/libdevice"))?;
    link(wheels.join("cuda_runtime/lib"), home.join("lib64"))?;
    let python = |mut start: Command| {
        start.env("PYTHONPATH", &packages).env("CUDA_HOME", &home);
        program(start, Path::new("python3"))
    };
    expect_failure(&mut python(rig.by_itself("12.2")), "[222] Call to cuLinkAddData")?;
    expect(
        &mut python(rig.under_exec("12.2")?),
        "numba 0.60.0 right answers: [np.float32(32640.0)]",
    )?;
    println!("Numba 0.60 fails with 222 on driver 12.2, and is right under `cuvise exec`");
    Ok(())
}

/// With toolkit 11.3, on driver 11.2. That runtime tells its version only under `--sim`.
pub fn check_0_53(rig: &Rig) -> Result<()> {
    let python = parts::conda("numba-0.53.1", &NUMBA_0_53)?.join("bin/python");
    expect_failure(&mut program(rig.by_itself("11.2"), &python), "[222] Call to cuLinkAddData")?;
    let rescued = rig.cuvise.exec(&["--sim=driver=11.2"]);
    expect(&mut program(rescued, &python), "numba 0.53.1 right answers: [32640.0]")?;
    println!("Numba 0.53.1 fails with 222 on driver 11.2, and is right under `cuvise exec`");
    Ok(())
}

fn program(mut start: Command, python: &Path) -> Command {
    start.args([python, &source("numba_program.py")]);
    start
}
