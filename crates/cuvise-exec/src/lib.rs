//! Fits the PTX of a program that knows nothing of cuvise, such as one on candle, cubecl or cudarc.
//!
//! A driver refuses PTX from a newer toolkit with `CUDA_ERROR_UNSUPPORTED_PTX_VERSION` (222). After
//! [`install`], all PTX is fitted to the driver and the GPU on its way in, whoever loads it.
//!
//! ```
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     cuvise_exec::install()?;
//!     // The rest of the program stays as it is.
//!     Ok(())
//! }
//! ```
//!
//! `cuvise exec -- COMMAND` does the same for a program that cannot be changed.
//!
//! - Code that the driver would take reaches it untouched.
//! - Code that cannot be fitted reaches it untouched too, after an explanation on standard error.
//! - Only the calls that load or link code are redirected, so a launch costs what it did.
//! - With `CUVISE_EXEC=verbose`, each change is listed on standard error.

#![cfg_attr(
    not(any(all(target_os = "linux", target_env = "gnu"), all(windows, target_arch = "x86_64"))),
    allow(dead_code)
)]

mod fit;
mod hooks;
#[doc(hidden)]
pub mod internal;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod linux;
#[cfg(all(windows, target_arch = "x86_64"))]
mod windows;

use std::io;

/// Redirects the loading and linking calls of the CUDA driver and of nvJitLink, in every thread of this
/// process, so that their PTX is fitted.
///
/// Call it first in `main`: a function whose address was looked up earlier stays the driver's own. It loads
/// nothing, so it succeeds on a machine with no driver, and a second call does no harm.
///
/// It covers libraries that are loaded later, bar the constructor of one that brings the driver in, and bar
/// those of `dlmopen`. It does not cover child processes.
///
/// # Errors
///
/// If the system forbids the change, or is neither Linux with glibc nor Windows on x86-64. The program can
/// go on, and then runs as it would have.
pub fn install() -> io::Result<()> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    return linux::running::install();
    #[cfg(all(windows, target_arch = "x86_64"))]
    return windows::install();
    #[allow(unreachable_code)]
    Err(io::Error::new(
        io::ErrorKind::Unsupported,
        "cuvise_exec::install needs Linux with glibc, or Windows on x86-64\n  \
         fix: fit the PTX before you load it, with `cuvise_ptx::Fitter`",
    ))
}
