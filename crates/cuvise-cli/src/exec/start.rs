//! The environment that the program gets. Its children inherit that.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::{env, io};

use anyhow::{Context, Result};
use cuvise_exec::internal::{MODE, NO_FIT, VERBOSE};

use super::unpack::{AUDITOR, SIMULATOR};
use super::{Arguments, inherited};
use crate::remark;
use crate::style::ERROR;

/// Room for the thread-local variables of most programs. The auditor sees to the others.
const THREAD_LOCALS: &str = "glibc.rtld.optional_static_tls=2048";

/// What a shell exits with for a program that it cannot start, and for one that it cannot find.
const CANNOT_START: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Returns only if the program cannot be started.
pub fn start(arguments: &Arguments) -> Result<ExitCode> {
    let (program, rest) = arguments.command.split_first().context("no program is named")?;
    let mut command = Command::new(program);
    command.args(rest);
    let mut auditors = vec![AUDITOR.unpack()?];
    if let Some(settings) = &arguments.sim {
        let settings = settings.clone().or_else(|| env::var("CUVISE_SIM").ok()).unwrap_or_default();
        cuvise_sim::internal::played_release(&settings)?;
        let driver = SIMULATOR.unpack()?;
        command.env("CUVISE_SIM", settings).env("CUVISE_DRIVER", &driver);
        // Some programs search that path by themselves, to link against the driver.
        prepend(&mut command, "LD_LIBRARY_PATH", b':', &Vec::from_iter(driver.parent()));
        // The simulator runs the PTX that a cubin carries, and only one with line information carries any.
        // As an auditor, it asks NVRTC and nvJitLink for that too.
        prepend(&mut command, "NVCC_APPEND_FLAGS", b' ', &["-lineinfo"]);
        auditors.insert(0, driver);
    }
    prepend(&mut command, "LD_AUDIT", b':', &auditors);
    prepend(&mut command, "GLIBC_TUNABLES", b':', &[THREAD_LOCALS]);
    if arguments.no_fit {
        command.env(MODE, NO_FIT);
    } else if arguments.verbose {
        command.env(MODE, VERBOSE);
    } else if env::var_os(MODE).is_some_and(|mode| mode == NO_FIT) {
        command.env_remove(MODE);
    }
    // SAFETY: the function only makes system calls.
    unsafe { command.pre_exec(inherited::restore) };

    let error = command.exec();
    let is_missing = error.kind() == io::ErrorKind::NotFound;
    let fix = if !is_missing {
        "name a program that you may run"
    } else if program.as_bytes().contains(&b'=') {
        "write settings as `--sim=driver=12.2,gpu=t4`, with no space, and set variables before `cuvise`"
    } else {
        "check the name; a file in this folder needs `./`, and a script's first line must name a program"
    };
    remark(format_args!(
        "{ERROR}error:{ERROR:#} cannot start {}: {error}\n  fix: {fix}",
        program.display()
    ));
    Ok(if is_missing { NOT_FOUND } else { CANNOT_START }.into())
}

/// Puts `items` at the start of a variable that is a list, but for those that it has already.
fn prepend(command: &mut Command, variable: &str, separator: u8, items: &[impl AsRef<OsStr>]) {
    let old = env::var_os(variable).unwrap_or_default();
    let is_new =
        |item: &&[u8]| old.as_bytes().split(|&byte| byte == separator).all(|it| it != *item);
    let mut list: Vec<_> =
        items.iter().map(|item| item.as_ref().as_bytes()).filter(is_new).collect();
    list.extend((!old.is_empty()).then_some(old.as_bytes()));
    command.env(variable, OsStr::from_bytes(&list.join(&separator)));
}
