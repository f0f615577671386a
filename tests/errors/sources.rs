//! An error keeps the one that it comes from.

use std::error::Error;
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};

use cuvise::ptx::Refusal;
use cuvise::{Driver, Result};
use cuvise_sim::Machine;

/// Each error of the chain says no more than the first does.
#[track_caller]
fn assert_comes_from<Cause: Error + 'static>(
    error: impl Error + Send + Sync + UnwindSafe + RefUnwindSafe,
) {
    let source = error.source().expect("it has a source");
    assert!(source.is::<Cause>(), "{source:?}");
    let first_line = source.to_string().lines().next().unwrap().to_owned();
    assert!(error.to_string().contains(&first_line), "{error}");
}

#[test]
fn error_of_a_file_a_text_or_a_library_is_the_source() -> Result<()> {
    let context = Machine::default().context()?;
    assert_comes_from::<io::Error>(context.linker().ptx_file("no/such.ptx").library().unwrap_err());
    assert_comes_from::<Refusal>(context.load_ptx("__global__ void k() {}").unwrap_err());
    assert_comes_from::<cuvise_sys::LoadError>(
        unsafe { Driver::open("/no/such/libcuda.so.1") }.unwrap_err(),
    );
    let missing = cuvise::toolkit::Program::file("no/such.cu");
    assert_comes_from::<cuvise::toolkit::Error>(
        context.linker().source(missing).library().unwrap_err(),
    );
    Ok(())
}

#[test]
fn damaged_image_keeps_what_its_reader_said() -> Result<()> {
    let error = Machine::default().context()?.library(b"!<arch>\nshort").unwrap_err();
    let chain = std::iter::successors(error.source(), |it| (*it).source());
    assert_eq!(chain.count(), 2, "{error}");
    Ok(())
}
