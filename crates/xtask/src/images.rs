//! The files that nvcc and the linker make, as the `cuvise` program and a library read them.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cuvise::Launch;
use cuvise::ptx::Outline;
use cuvise_image::Cubin;
use cuvise_sim::Machine;
use serde_json::Value;

use crate::judge::Judge;
use crate::parts;
use crate::shell::{cargo_run, output, run, workspace};

/// Each makes one file from those before it.
const STEPS: [&str; 9] = [
    "nvcc -arch=sm_80 -Xcompiler -fPIC -c one.cu two.cu",
    "ld -r one.o two.o -o both.o",
    "objcopy -O binary -j .nv_fatbin both.o both.section",
    "ar rc both.a one.o two.o",
    "g++ -shared one.o two.o -o both.so",
    "nvcc -arch=sm_80 one.o two.o main.cpp -o program",
    "nvcc -arch=sm_80 -rdc=true -c one.cu -o relocatable.o",
    "nvcc -fatbin -gencode arch=compute_80,code=lto_80 one.cu -o lto.fatbin",
    "g++ -c main.cpp",
];

pub fn check() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    for (name, value) in [("one", 1), ("two", 2)] {
        let source = format!("extern \"C\" __global__ void {name}(float* p) {{ *p = {value}; }}\n");
        fs::write(folder.join(format!("{name}.cu")), source)?;
    }
    fs::write(folder.join("main.cpp"), "int main() {}\n")?;
    let toolkit = parts::newest_toolkit()?;
    for step in STEPS {
        let (program, arguments) = step.split_once(' ').unwrap_or_default();
        let program = if program == "nvcc" { toolkit.join("bin/nvcc") } else { program.into() };
        let mut command = Command::new(program);
        run(command
            .current_dir(folder)
            .args(arguments.split(' '))
            .env("LIBRARY_PATH", toolkit.join("lib")))?;
    }

    for file in ["both.o", "both.section", "both.a", "both.so", "program"] {
        has_both_kernels(&folder.join(file)).with_context(|| format!("in {file}"))?;
    }
    let relocatable = cuvise("inspect", &folder.join("relocatable.o"), "--json")?;
    ensure!(kernels_in(&relocatable, "ptx") == ["one"], "{relocatable}");
    let lto = cuvise("inspect", &folder.join("lto.fatbin"), "--json")?;
    let reason = lto["loads"].as_array().and_then(|cells| cells.last()).map(|cell| &cell["reason"]);
    ensure!(lto["images"][0]["kind"] == "lto-ir" && reason.is_some_and(Value::is_string), "{lto}");
    let host = Machine::default().context()?.library(fs::read(folder.join("main.o"))?).err();
    ensure!(host.is_some_and(|error| error.to_string().contains("no section of CUDA device code")));

    machine_code_may_place_a_parameter_elsewhere(folder)?;
    println!("objects, sections, archives, shared libraries and programs are read whole");
    Ok(())
}

/// Runs the program with `--json` among its options.
fn cuvise(command: &str, file: &Path, options: &str) -> Result<Value> {
    let mut program = cargo_run("--bin=cuvise");
    program.arg(command).arg(file);
    Ok(serde_json::from_str(&output(program.args(options.split(' ')))?)?)
}

fn kernels_in<'a>(report: &'a Value, kind: &str) -> Vec<&'a str> {
    let images = report["images"].as_array().into_iter().flatten().filter(|it| it["kind"] == kind);
    let kernels = images.flat_map(|image| image["kernels"].as_array().into_iter().flatten());
    kernels.filter_map(|kernel| kernel["name"].as_str()).collect()
}

fn has_both_kernels(file: &Path) -> Result<()> {
    let report = cuvise("inspect", file, "--json --driver 12.2 --gpu sm_86")?;
    for kind in ["ptx", "cubin"] {
        ensure!(kernels_in(&report, kind) == ["one", "two"], "{report:#}");
    }
    let cell = &report["loads"][0];
    ensure!(cell["status"] == "fitted" && cell["kernels_loading"] == 2, "{cell}");

    let fitted = cuvise("fit", file, "--json --driver 12.2 --gpu sm_86")?;
    let modules = fitted["modules"].as_array().map_or(&[][..], Vec::as_slice);
    ensure!(modules.len() == 2, "{fitted:#}");
    let judge = Judge::ptxas("12.2")?;
    for ptx in modules.iter().filter_map(|module| module["ptx"].as_str()) {
        judge.compile(ptx.as_bytes(), "sm_86")?.map_err(anyhow::Error::msg)?;
    }

    let context = Machine::new("12.2", "sm_86")?.context()?;
    let stream = context.stream()?;
    let two = context.library(fs::read(file)?)?.kernel("two")?;
    let mut out = stream.zeroed::<f32>(1)?;
    // SAFETY: the kernel writes one float.
    unsafe { stream.launch(&two, Launch::new(1, 1), (&mut out,)) }?;
    ensure!(stream.to_host(&out)? == [2.0], "`two` gave a wrong result");
    Ok(())
}

/// What the documentation of `Parameter::offset` says.
fn machine_code_may_place_a_parameter_elsewhere(folder: &Path) -> Result<()> {
    let ptx = workspace().join("tests/data/fit/align128.ptx");
    let cubin = folder.join("align128.cubin");
    run(Command::new(parts::ptxas("13.5")?).arg("-arch=sm_90").arg(&ptx).arg("-o").arg(&cubin))?;
    let offset = |kernels: &[cuvise::ptx::Signature]| Some(kernels[0].parameters()?[1].offset());
    let in_text = offset(Outline::parse(fs::read(ptx)?)?.kernels());
    let in_cubin = offset(Cubin::parse(&fs::read(cubin)?)?.kernels());
    ensure!((in_text, in_cubin) == (Some(128), Some(112)), "{in_text:?} and {in_cubin:?}");
    Ok(())
}
