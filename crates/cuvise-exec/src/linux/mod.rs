//! Putting the stand-ins in place, on Linux with glibc.
//!
//! It may use `fit` and `hooks`.
//!
//! They go into the library's own symbol table. Every way to a function passes through that: an import of any
//! kind, `dlsym`, and either of those under `RTLD_DEEPBIND`. An auditor makes the change before anything is
//! bound, and needs no more. `running` has what else it takes in a program that has started.

mod elf;
mod loaded;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) mod running;

use std::ffi::c_void;
use std::io;

pub use self::elf::Object;
pub use self::loaded::{LinkMap, each_object, own_path};
use crate::hooks::{self, Exports};

/// A function's own address, and that of its stand-in.
type Swap = (usize, usize);

/// If the object is a driver or an nvJitLink, has the loader give out our stand-ins for its functions. It gives
/// each address that was replaced, with its replacement. For any other object, nothing is allocated.
///
/// # Errors
///
/// If the system forbids the change, or the process has too many such libraries.
pub fn redirect(object: &Object<'_>) -> io::Result<Vec<Swap>> {
    let names = [object.file_name(), object.soname().unwrap_or_default()];
    let Some(product) = names.into_iter().find_map(hooks::product_of) else {
        return Ok(Vec::new());
    };
    let exports = object.exports();
    // That is so after an earlier call, and under `cuvise exec`.
    let is_redirected = exports.iter().any(|export| !object.contains(export.address));
    if is_redirected {
        return Ok(Vec::new());
    }
    let own: Exports<'_> = exports.iter().map(|export| (export.name, export.address)).collect();
    // SAFETY: a library of this name is NVIDIA's or stands for it, and a stand-in does what its function does.
    let swaps = unsafe { hooks::attach(product, object.base(), &own) }.and_then(|stand_ins| {
        let swaps = exports.iter().filter_map(|it| Some((it, *stand_ins.get(it.name)?)));
        // SAFETY: as above.
        let swap = |(export, ours)| unsafe { swap(object, export, ours) };
        swaps.map(swap).collect()
    });
    swaps.map_err(|error| {
        let path = object.path().to_string_lossy();
        io::Error::new(error.kind(), format!("cannot redirect the calls of {path}: {error}"))
    })
}

/// # Safety
///
/// As for [`Object::replace`].
unsafe fn swap(
    object: &Object<'_>,
    export: &elf::Export<'_>,
    ours: *const c_void,
) -> io::Result<Swap> {
    // SAFETY: the caller's promise.
    unsafe { object.replace(export, ours)? };
    Ok((export.address.addr(), ours.expose_provenance()))
}
