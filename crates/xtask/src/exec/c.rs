//! Programs in C, for each way to reach each call: on the simulator, on NVIDIA's driver library and on nvJitLink.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cuvise::ptx::Fitter;
use cuvise_image::Fatbin;
use cuvise_image::internal::assemble;

use super::{Rig, expect, printed};
use crate::parts;
use crate::shell::{run, workspace};

const CALLS: usize = 8;

/// One way for `driver.c` to find the driver's functions.
struct Way {
    program: PathBuf,
    argument: String,
}

impl Way {
    /// The one call sees only its own namespace.
    fn is_covered_by_the_call(&self) -> bool {
        !self.argument.starts_with("namespace")
    }

    fn add_to<'c>(&self, command: &'c mut Command, code: &Path) -> &'c mut Command {
        command.arg(&self.program).arg(&self.argument).arg(code)
    }
}

pub fn check(rig: &Rig) -> Result<()> {
    rig.gcc("driver.c", "opens", &[])?;
    rig.gcc("driver.c", "calls", &["-DLINKED", "-lcuda", "-Wl,-z,lazy", "-no-pie"])?;
    rig.gcc("driver.c", "bound", &["-DLINKED", "-lcuda", "-Wl,-z,now", "-fno-plt"])?;
    rig.gcc("driver.c", "plugin.so", &["-DLINKED", "-lcuda", "-shared", "-fPIC"])?;
    on_simulator(rig)?;
    on_real_drivers(rig)?;
    on_nvjitlink(rig)
}

/// `folder` has the driver.
fn ways(rig: &Rig, folder: &Path) -> Vec<Way> {
    let way = |program, argument: String| Way { program: rig.path(program), argument };
    vec![
        way("calls", "linked".into()),
        way("bound", "linked".into()),
        way("opens", "open:libcuda.so.1".into()),
        way("opens", format!("open:{}/libcuda.so", folder.display())),
        way("opens", "namespace:libcuda.so.1".into()),
        way("opens", "lookup:11030".into()),
        way("opens", "lookup:12020".into()),
        way("opens", format!("plugin:{}", rig.path("plugin.so").display())),
    ]
}

/// Has the newest nvcc build saxpy as a fatbin.
fn fatbin(rig: &Rig, name: &str, options: &[&str]) -> Result<PathBuf> {
    run(Command::new(parts::newest_toolkit()?.join("bin/nvcc"))
        .args(["-fatbin", "-o"])
        .args([rig.path(name), workspace().join("kernels/saxpy.cu")])
        .args(options))?;
    Ok(rig.path(name))
}

fn each(status: &str, count: usize) -> String {
    vec![status; count].join(" ")
}

fn on_simulator(rig: &Rig) -> Result<()> {
    let ptx = workspace().join("kernels/saxpy.ptx");
    // Its machine code is for this GPU, but of a later major release than driver 12.2.
    let with_cubin = fatbin(rig, "both.fatbin", &["-arch=sm_86", "-Xfatbin=-compress-all"])?;
    let ways = ways(rig, &rig.cuvise.driver_folder()?);
    for (way, code) in ways.iter().flat_map(|way| [(way, &ptx), (way, &with_cubin)]) {
        let by_itself = printed(way.add_to(&mut rig.by_itself("12.2"), code))?;
        ensure!(
            by_itself.output.split(' ').filter(|&it| it != "0").count() == CALLS,
            "{}",
            by_itself.errors
        );
        ensure!(code != &ptx || by_itself.output == each("222", CALLS), "{}", by_itself.output);
        let said = expect(way.add_to(&mut rig.under_exec("12.2")?, code), &each("0", CALLS))?;
        ensure!(said.is_empty(), "a rescue was not silent:\n{said}");
        if way.is_covered_by_the_call() {
            let mut command = rig.by_itself("12.2");
            expect(way.add_to(command.env("INSTALL", &rig.install), code), &each("0", CALLS))?;
        }
    }

    // Driver 13.0 loads that machine code, and its linker takes nothing from a later release.
    let mut verbose = rig.under_exec("13.0")?;
    let said = expect(
        ways[0].add_to(verbose.env("CUVISE_EXEC", "verbose"), &with_cubin),
        &each("0", CALLS),
    )?;
    ensure!(
        said.matches("cuvise: ").count() == 2 && said.matches("cuvise: cuLinkAdd").count() == 2,
        "{said}"
    );
    println!("a program in C is rescued in {} ways of finding each of {CALLS} calls", ways.len());
    Ok(())
}

/// With no GPU each call fails, but only ours lists a change first.
fn on_real_drivers(rig: &Rig) -> Result<()> {
    let ptx = workspace().join("kernels/saxpy.ptx");
    for (version, release) in parts::DRIVERS {
        let folder = parts::driver(version)?;
        for way in ways(rig, &folder) {
            let mut alone = Command::new("env");
            let statuses = printed(way.add_to(alone.env("LD_LIBRARY_PATH", &folder), &ptx))?.output;
            let installing = way.is_covered_by_the_call().then(|| rig.installing());
            for mut command in [rig.cuvise.exec(&[])].into_iter().chain(installing) {
                command.env("CUVISE_EXEC", "verbose");
                let said =
                    expect(way.add_to(command.env("LD_LIBRARY_PATH", &folder), &ptx), &statuses)?;
                let changes = said.matches(&format!("the driver (CUDA {release}, ")).count();
                ensure!(
                    changes == CALLS,
                    "{command:?} reached {changes} of our {CALLS} calls:\n{said}"
                );
            }
        }
    }
    println!("each way finds our functions in {} of NVIDIA's drivers", parts::DRIVERS.len());
    Ok(())
}

fn on_nvjitlink(rig: &Rig) -> Result<()> {
    let library = |toolkit| {
        anyhow::Ok(parts::toolkit(toolkit)?.join("nvidia/nvjitlink/lib/libnvJitLink.so.12"))
    };
    let libraries = [library("cu12.0")?, library("cu12.4")?];
    fs::copy(&libraries[0], rig.path("libnvJitLink.so.12"))?;
    let opens = rig.gcc("nvjitlink.c", "opens-nvjitlink", &[])?;
    let linked =
        rig.gcc("nvjitlink.c", "linked-nvjitlink", &["-DLINKED", "./libnvJitLink.so.12"])?;
    // The second is loaded more often than there are slots for.
    let in_turn = [[&libraries[0]].as_slice(), &[&libraries[1]; 9]].concat();

    let ptx = workspace().join("kernels/saxpy.ptx");
    let with_cubin = fatbin(rig, "relocatable.fatbin", &["-arch=sm_86", "-rdc=true"])?;
    let plain = || Command::new("env");
    let under_exec = || rig.cuvise.exec(&[]);
    let installing = || rig.installing();
    let starts: [(&dyn Fn() -> Command, _); 3] =
        [(&plain, "refused"), (&under_exec, "linked"), (&installing, "linked")];
    let folder = libraries[1].parent().context("a library has a folder")?;
    for code in [&ptx, &with_cubin] {
        for (start, outcome) in starts {
            expect(
                start().arg(&opens).arg(code).args(&in_turn),
                &each(outcome, 2 * in_turn.len()),
            )?;
            expect(
                start().arg(&linked).arg(code).env("LD_LIBRARY_PATH", folder),
                &each(outcome, 2),
            )?;
        }
    }

    // NVIDIA's tools must read the fatbin that a library gets on a machine with several kinds of GPU.
    let other = fs::read(fatbin(rig, "other.fatbin", &["-arch=sm_75", "-rdc=true"])?)?;
    let other = Fatbin::parse(&other)?;
    let text = Fitter::new("12.0".parse()?, "sm_86".parse()?)
        .fit(&fs::read(&ptx)?)?
        .text()
        .replace("sm_75", "sm_86");
    let mixed = assemble(
        &other.candidates("sm_75".parse()?)[..1],
        &[("8.0".parse()?, "sm_86".parse()?, &text)],
    );
    fs::write(rig.path("mixed.fatbin"), mixed)?;
    expect(plain().arg(&opens).arg(rig.path("mixed.fatbin")).args(&libraries), &each("linked", 4))?;
    println!("nvJitLink 12.0 and 12.4 link the PTX and the fatbins of CUDA 13.5, in one process");
    Ok(())
}
