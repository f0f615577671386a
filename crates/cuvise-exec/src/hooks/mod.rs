//! Our functions that stand in for those of a driver or an nvJitLink. `mod.rs` keeps track of those
//! libraries, and tells the user what is done to their code.
//!
//! It may use `fit`.
//!
//! Each stand-in is `unsafe extern "C"`: its caller owes what NVIDIA's manual says of the function that it
//! replaces, above all valid pointers. The bodies rely on that and on nothing else.

#![allow(non_snake_case, unsafe_op_in_unsafe_fn, clippy::too_many_arguments)]

mod code;
mod driver;
mod nvjitlink;
mod slots;
#[cfg(all(test, unix))]
mod tests;

use std::collections::HashMap;
use std::ffi::c_void;
use std::io::{self, Write};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use cuvise_ptx::Arch;

use self::code::Code;
use crate::fit::{Compiler, Job, Product, Verdict};

/// The variable that holds [`VERBOSE`], [`NO_FIT`] or nothing.
pub const MODE: &str = "CUVISE_EXEC";
/// Each change is listed.
pub const VERBOSE: &str = "verbose";
/// The auditor redirects nothing.
pub const NO_FIT: &str = "no-fit";

/// The functions of a library, by name.
pub(crate) type Exports<'a> = HashMap<&'a str, *const c_void>;

/// What a library with this file name or soname is.
pub(crate) fn product_of(file: &[u8]) -> Option<Product> {
    let starts_with = |start: &&str| {
        file.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()))
    };
    if ["libcuda.so", "nvcuda.dll"].iter().any(starts_with) {
        return Some(Product::Driver);
    }
    ["libnvJitLink", "nvJitLink_"].iter().any(starts_with).then_some(Product::NvJitLink)
}

/// Takes on the library that is loaded at `base`, and gives the functions to put in place of its own.
///
/// # Safety
///
/// `exports` must be that library's, and it must be such a product. None is called yet.
pub(crate) unsafe fn attach<'a>(
    product: Product,
    base: usize,
    exports: &Exports<'a>,
) -> io::Result<Exports<'a>> {
    detach(|known| known == base);
    match product {
        Product::Driver => driver::attach(base, exports),
        Product::NvJitLink => nvjitlink::attach(base, exports),
    }
}

/// Makes room for other libraries, once some are gone. `is_gone` is given the base of each.
pub fn detach(is_gone: impl Fn(usize) -> bool) {
    driver::DRIVERS.free(&is_gone);
    nvjitlink::LINKERS.free(&is_gone);
}

/// Prints a message to standard error. If that is closed or full, the program goes on without it.
pub fn say(message: &str) {
    let line = format!("cuvise: {message}\n");
    // The harness captures only the macro, which would panic.
    if cfg!(test) { eprint!("{line}") } else { _ = io::stderr().write_all(line.as_bytes()) }
}

/// The PTX to give in place of `code`, with its NUL. `call` is the function that the program has called.
fn fitted(compiler: &Compiler, call: &str, code: &Code<'_>) -> Option<Vec<u8>> {
    static IS_VERBOSE: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os(MODE).is_some_and(|mode| mode == VERBOSE));
    match compiler.judge(code.bytes()) {
        Verdict::Untouched => None,
        Verdict::Fitted { ptx, gpu, changes } => {
            let shown = changes.iter().filter(|change| *IS_VERBOSE || change.is_warning());
            let lines: String = shown.map(|change| format!("\n  {change}")).collect();
            if *IS_VERBOSE || !lines.is_empty() {
                say(&format!("{call}: fitted {code} to {gpu} and {compiler}{lines}"));
            }
            Some(ptx)
        }
        Verdict::Unfit { cause, fix } => {
            say(&format!("{call}: cannot fit {code} to {compiler}\n  {cause}\n  fix: {fix}"));
            None
        }
    }
}

/// What the options of a link say.
#[derive(Clone, Copy)]
struct Link {
    gpu: Option<Arch>,
    job: Job,
}

/// The links that a library has open, by their handles.
#[derive(Default)]
struct Links(Mutex<HashMap<usize, Link>>);

impl Links {
    fn lock(&self) -> MutexGuard<'_, HashMap<usize, Link>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get(&self, handle: usize) -> Link {
        self.lock().get(&handle).copied().unwrap_or(Link { gpu: None, job: Job::Link })
    }
}
