//! What the loader does under our auditors: thread-local variables, forks, and the symbols of a simulated driver.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Rig, expect, expect_failure, printed};
use crate::parts;
use crate::shell::{run, workspace};

pub fn check(rig: &Rig) -> Result<()> {
    // The first has the smallest stack that there is, which too much room for variables would overfill.
    for (bytes, stack) in [(8, 16 << 10), (4 << 10, 32 << 10), (1 << 20, 2 << 20)] {
        rig.gcc(
            "thread_locals.c",
            "libblock.so",
            &[&format!("-DBYTES={bytes}"), "-shared", "-fPIC"],
        )?;
        same_as_without_us(rig, &[&format!("-DSTACK={stack}")])?;
    }
    same_as_without_us(rig, &["-DSTACK=4000000", "-fsanitize=address"])?;
    println!("programs with much TLS, with small stacks or with a sanitizer run as without us");
    process_goes_on(rig)?;
    simulated_driver_is_the_one_loaded(rig)
}

fn process_goes_on(rig: &Rig) -> Result<()> {
    let program = rig.gcc("process.c", "process", &[])?;
    let nvjitlink = parts::toolkit("cu12.0")?.join("nvidia/nvjitlink/lib/libnvJitLink.so.12");
    for mut start in [Command::new("env"), rig.cuvise.exec(&[]), rig.installing()] {
        start.env("LD_LIBRARY_PATH", parts::driver(parts::DRIVERS[0].0)?);
        start.args([&program, &workspace().join("kernels/saxpy.ptx"), &nvjitlink]);
        expect(&mut start, "stack cancel fork reload pipe")?;
    }
    println!(
        "so do programs that fork while they load, cancel a thread, or have lost standard error"
    );
    Ok(())
}

fn same_as_without_us(rig: &Rig, options: &[&str]) -> Result<()> {
    let linking = ["-L.", "-lblock", "-Wl,-rpath,$ORIGIN"];
    let program = rig.gcc("thread_locals.c", "has-tls", &[options, &linking].concat())?;
    let script = ["sh", "-c", r#"trap '' PIPE; "$0" 'a b' '' last"#];
    let expected =
        format!("has-tls has 7, and ignores SIGPIPE: 1\n[{}][a b][][last]", program.display());
    for mut start in [Command::new("env"), rig.cuvise.exec(&[]), rig.by_itself("12.2")] {
        let said = expect(start.args(script).arg(&program), &expected)?;
        ensure!(said.is_empty(), "{start:?} said:\n{said}");
    }
    Ok(())
}

fn simulated_driver_is_the_one_loaded(rig: &Rig) -> Result<()> {
    let real = |index: usize| parts::driver(parts::DRIVERS[index].0);
    fs::write(
        rig.path("newer.c"),
        "int cuCtxGetDevice_v2(); int main() { return !cuCtxGetDevice_v2(0, 0); }",
    )?;
    run(Command::new("gcc")
        .args(["newer.c", "-o", "newer", "-lcuda", "-Wl,-z,now", "-L"])
        .arg(real(2)?)
        .current_dir(&rig.scratch))?;
    let missing = "undefined symbol: cuCtxGetDevice_v2";
    expect_failure(Command::new(rig.path("newer")).env("LD_LIBRARY_PATH", real(0)?), missing)?;
    expect_failure(rig.by_itself(parts::DRIVERS[0].1).arg(rig.path("newer")), missing)?;
    ensure!(printed(rig.by_itself("13.0").arg(rig.path("newer")))?.is_success);

    let mut by_path = rig.cuvise.exec(&["--sim"]);
    by_path.arg(rig.path("opens")).arg(format!("open:{}/libcuda.so.1", real(0)?.display()));
    expect(by_path.arg(workspace().join("kernels/saxpy.ptx")), "0 0 0 0 0 0 0 0")?;
    println!(
        "the simulator lacks the symbols that its driver does, and takes the place of any other"
    );
    Ok(())
}
