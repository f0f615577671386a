//! Our functions that stand in for those of a driver or an nvJitLink. `mod.rs` keeps track of those
//! libraries.
//!
//! It may use `fit`.
//!
//! Each stand-in is `unsafe extern "C"`: its caller owes what NVIDIA's manual says of the function that it
//! replaces, above all valid pointers. The bodies rely on that and on nothing else.

#![allow(non_snake_case, unsafe_op_in_unsafe_fn, clippy::too_many_arguments)]

mod code;
mod driver;
mod nvjitlink;
mod report;
mod slots;
#[cfg(all(test, unix))]
mod tests;

use std::collections::HashMap;
use std::ffi::c_void;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cuvise_ptx::Arch;

use self::report::fitted;
pub use self::report::{MODE, NO_FIT, VERBOSE, say};
use crate::fit::{Job, Product};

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
