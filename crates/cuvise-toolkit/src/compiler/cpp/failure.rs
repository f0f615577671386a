//! The fix for each failure of NVRTC whose cause we know.

use std::path::Path;

use crate::error::Symptom;
use crate::source::standard;
use crate::text::read_text;
use crate::{Compiler, Error};

/// Whether a header of CUB lacks one of the host's, in a release that was not yet written for NVRTC.
pub(super) fn is_of_old_cub(error: &Error) -> bool {
    const FIRST_FOR_NVRTC: u32 = 200_400;
    let version = || {
        let (_, includer) = error.missing_header()?;
        let library =
            includer.ancestors().find(|it| it.ends_with("cub") || it.ends_with("thrust"))?;
        let text = read_text(&library.with_file_name("cub").join("version.cuh")).ok()?;
        text.split_once("#define CUB_VERSION ")?.1.split_whitespace().next()?.parse::<u32>().ok()
    };
    version().is_some_and(|version| version < FIRST_FOR_NVRTC)
}

/// The error for a file that NVRTC cannot read, and that cannot be substituted either.
pub(super) fn needs_saving_anew(file: &Path) -> Error {
    let cause = format!(
        "NVRTC cannot read {} as it is saved or named, and `__has_include` or `#include_next` uses \
         that name for another file",
        file.display()
    );
    let fix = "save it as UTF-8 with no byte-order mark, and name it with `/` and in ASCII";
    Error::invalid_code(cause, fix)
}

/// The error for headers whose substitutes keep leading to other substitutes, in a circle.
pub(super) fn unsettled(program: &str) -> Error {
    let cause = format!("the headers of {program} do not settle once decoded");
    Error::invalid_code(cause, "save them as UTF-8 with no byte-order mark")
}

/// Adds a cause that the compiler's own log cannot show.
pub(super) fn with_nowhere_to_write(error: Error) -> Error {
    let log = format!(
        "{}\nnote: no folder could be written in. Without one, headers must be UTF-8 with no \
         byte-order mark, and those in memory must be included by their whole names. Name a \
         writable folder in {}",
        error.log().unwrap_or_default(),
        if cfg!(windows) { "TMP" } else { "TMPDIR" },
    );
    error.with_log(&log)
}

const WITH_NVCC: &str = "or build it with nvcc, as `Embed` does where that is installed";

/// The error with a better fix, if its cause is a known one.
pub(super) fn explain(error: Error) -> Error {
    if error.has(&Symptom::HostCode) {
        let fix = format!(
            "mark device functions `__device__` or give `-default-device`, and put host code behind \
             `#ifndef __CUDACC_RTC__`; {WITH_NVCC}"
        );
        error.because("it has host code, and NVRTC compiles only device code").with_fix(fix)
    } else if error.has(&Symptom::KernelLaunch) {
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
    let name = error.missing_header().map_or("", |(name, _)| name).to_owned();
    let give = "give its folder with -I, or its text with `header`";
    if is_of_old_cub(&error) {
        let fix = format!("install a newer CUB: {}", compiler.wheels().for_newer_cub());
        let error = error.because("this release of CUB is too old for NVRTC");
        return error.with_fix(fix).with_symptom(Symptom::IncompleteInstall);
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
        Some(install) => error
            .with_fix(format!("{give}; for CUDA's own headers, {install}"))
            .with_symptom(Symptom::IncompleteInstall),
        None => error.with_fix(give),
    }
}
