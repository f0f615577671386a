//! Reading NVRTC's log of a failure, and giving a fix for the causes that we know.

use std::path::Path;

use crate::source::{Options, standard};
use crate::text::read_text;
use crate::{Compiler, CudaVersion, Error, ErrorKind, Program};

/// What an install is said to lack if it is too old for a target.
pub(super) const NO_TARGET: &str = "has no target";

fn log_of(error: &Error) -> &str {
    error.log().unwrap_or_default()
}

/// The quoted name after each `lead` in the lines of the log that report an error.
fn quoted_after<'a>(error: &'a Error, lead: &'a str) -> impl Iterator<Item = &'a str> {
    let errors = log_of(error).lines().filter(|line| line.contains("error"));
    errors.filter_map(move |line| Some(line.split_once(lead)?.1.split_once('"')?.0))
}

/// The header that the compiler could not find.
pub(super) fn missing_header(error: &Error) -> Option<&str> {
    quoted_after(error, "not open source file \"").next()
}

pub(crate) fn lacks_header(error: &Error) -> bool {
    missing_header(error).is_some()
}

/// Whether a header of CUB lacks one of the host's, in a release that was not yet written for NVRTC.
pub(super) fn is_of_old_cub(error: &Error) -> bool {
    const FIRST_FOR_NVRTC: u32 = 200_400;
    let version = || {
        let line = log_of(error).lines().find(|line| line.contains("not open source file"))?;
        let includer = Path::new(line.split_once("): ")?.0.rsplit_once('(')?.0);
        let library =
            includer.ancestors().find(|it| it.ends_with("cub") || it.ends_with("thrust"))?;
        let text = read_text(&library.with_file_name("cub").join("version.cuh")).ok()?;
        text.split_once("#define CUB_VERSION ")?.1.split_whitespace().next()?.parse::<u32>().ok()
    };
    version().is_some_and(|version| version < FIRST_FOR_NVRTC)
}

pub(super) fn undefined_names(error: &Error) -> impl Iterator<Item = &str> {
    quoted_after(error, ": identifier \"")
}

pub(super) fn is_about_listing(error: &Error) -> bool {
    log_of(error).contains("raw listing file") || log_of(error).contains("option -Xcudafe")
}

/// Whether the source wants a name that our headers have only from libcu++.
pub(super) fn lacks_standard_name(error: &Error) -> bool {
    log_of(error).contains("namespace \"std\" has no member")
}

pub(super) fn is_of_assembler(error: &Error) -> bool {
    log_of(error).contains("ptxas")
}

/// Whether the assembler met one of the instructions that came with the first exact target.
pub(super) fn has_unknown_instruction(error: &Error) -> bool {
    is_of_assembler(error)
        && ["'wgmma", "'setmaxnreg"].iter().any(|name| log_of(error).contains(name))
}

fn has_host_code(error: &Error) -> bool {
    let log = log_of(error);
    let signs =
        ["considered a host function", "considered a host variable", "as a __host__ function"];
    signs.iter().any(|sign| log.contains(sign))
}

/// Whether the source has host code or includes a header of the host, which nvcc would compile.
pub(crate) fn needs_host_compiler(error: &Error, options: &Options) -> bool {
    let may_be_disguised = options.disguises_host_code() && error.kind() == ErrorKind::InvalidCode;
    may_be_disguised && !lacks_header(error)
        || has_host_code(error)
        || missing_header(error).is_some_and(standard::is_of_host)
}

/// The error of a compile whose log the cache has kept.
pub(super) fn again(program: &Program, release: CudaVersion, log: &str) -> Error {
    let cause = format!("cannot compile {} with NVRTC {release}", program.name);
    Error::new(ErrorKind::InvalidCode, cause, "").with_log(log)
}

/// The error for a file that NVRTC cannot read, and that cannot be substituted either.
pub(super) fn needs_saving_anew(file: &Path) -> Error {
    let cause = format!(
        "NVRTC cannot read {} as it is saved or named, and `__has_include` or `#include_next` uses \
         that name for another file",
        file.display()
    );
    let fix = "save it as UTF-8 with no byte-order mark, and name it with `/` and in ASCII";
    Error::new(ErrorKind::InvalidCode, cause, fix)
}

/// Adds a cause that the compiler's own log cannot show.
pub(super) fn with_nowhere_to_write(error: Error) -> Error {
    let log = format!(
        "{}\nnote: no folder could be written in. Without one, headers must be UTF-8 with no \
         byte-order mark, and those in memory must be included by their whole names. Name a \
         writable folder in {}",
        log_of(&error),
        if cfg!(windows) { "TMP" } else { "TMPDIR" },
    );
    error.with_log(&log)
}

const WITH_NVCC: &str = "or build it with nvcc, as `Embed` does where that is installed";

/// The error with a better fix, if its cause is a known one.
pub(super) fn explain(error: Error) -> Error {
    let log = log_of(&error);
    if has_host_code(&error) {
        let fix = format!(
            "mark device functions `__device__` or give `-default-device`, and put host code behind \
             `#ifndef __CUDACC_RTC__`; {WITH_NVCC}"
        );
        error.because("it has host code, and NVRTC compiles only device code").with_fix(fix)
    } else if log.contains("device-side kernel launch could not be processed")
        || log.contains("requires separate compilation mode")
    {
        error.with_fix(format!(
            "if a kernel makes the launch, give `-rdc=true`. If host code does, put that behind \
             `#ifndef __CUDACC_RTC__`, {WITH_NVCC}"
        ))
    } else {
        error
    }
}

/// The error for a header that no install has.
pub(super) fn explain_missing(error: Error, compiler: &Compiler) -> Error {
    let name = missing_header(&error).unwrap_or_default().to_owned();
    let give = "give its folder with -I, or its text with `header`";
    if is_of_old_cub(&error) {
        let fix = format!("install a newer CUB: {}", compiler.wheels().for_newer_cub());
        return error.because("this release of CUB is too old for NVRTC").with_fix(fix);
    }
    if standard::is_of_host(&name) {
        let fix = format!(
            "there are no host headers such as <{name}> in NVRTC. Put host code behind \
             `#ifndef __CUDACC_RTC__`, and include CUB by its block and warp headers; {WITH_NVCC}. \
             If the header is your own, {give}"
        );
        return error.because(&format!("<{name}> is a header for host code")).with_fix(fix);
    }
    match compiler.wheels().for_header(&name) {
        Some(install) => error.with_fix(format!("{give}; for CUDA's own headers, {install}")),
        None => error.with_fix(give),
    }
}
