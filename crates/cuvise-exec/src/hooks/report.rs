//! Telling the user what is done to a program's code.

use std::io::{self, Write};
use std::sync::LazyLock;

use super::code::Code;
use crate::fit::{Compiler, Fit, Unfit};

/// The variable that holds [`VERBOSE`], [`NO_FIT`] or nothing.
pub const MODE: &str = "CUVISE_EXEC";
/// Each change is listed.
pub const VERBOSE: &str = "verbose";
/// The auditor redirects nothing.
pub const NO_FIT: &str = "no-fit";

/// What to give in place of `code`. `call` is the function that the program has called.
pub(super) fn fitted(compiler: &Compiler, call: &str, code: &Code<'_>) -> Option<Vec<u8>> {
    static IS_VERBOSE: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os(MODE).is_some_and(|mode| mode == VERBOSE));
    let Fit { code: replacement, gpus, changes, passed_over } = match compiler.judge(code.bytes()) {
        Ok(fit) => fit?,
        Err(Unfit { cause, fix }) => {
            say(&format!("{call}: cannot fit {code} to {compiler}\n  {cause}\n  fix: {fix}"));
            return None;
        }
    };
    let shown = changes.iter().filter(|change| *IS_VERBOSE || change.is_warning());
    let mut lines: String = shown.map(|change| format!("\n  {change}")).collect();
    if let Some((target, cause)) = passed_over {
        lines += &format!(
            "\n  warning: another build stands in for that for {target}, in which {cause}"
        );
    }
    if *IS_VERBOSE || !lines.is_empty() {
        let gpus: Vec<_> = gpus.iter().map(ToString::to_string).collect();
        say(&format!("{call}: fitted {code} to {} and {compiler}{lines}", gpus.join(", ")));
    }
    Some(replacement)
}

/// Prints a message to standard error. If that is closed or full, the program goes on without it.
pub fn say(message: &str) {
    let line = format!("cuvise: {message}\n");
    if cfg!(test) {
        // The harness captures only this macro, which can panic.
        eprint!("{line}");
    } else if !is_broken_pipe() {
        let _ = io::stderr().write_all(line.as_bytes());
    }
}

/// Whether writing would raise `SIGPIPE`, which ends a program in C.
#[cfg(target_os = "linux")]
fn is_broken_pipe() -> bool {
    let mut stderr = libc::pollfd { fd: libc::STDERR_FILENO, events: 0, revents: 0 };
    // SAFETY: the pointer is to one record. With no event asked for, only an error or a hang-up counts.
    unsafe { libc::poll(&mut stderr, 1, 0) > 0 }
}

#[cfg(not(target_os = "linux"))]
fn is_broken_pipe() -> bool {
    false
}
