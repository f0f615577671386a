//! The driver's function table, and the one way to call through it.

use std::any::Any;
use std::sync::OnceLock;

use super::contract::{Judge, Witness};
use super::status::{self, Meaning};
use crate::sys::{CUresult, DriverApi};
use crate::{CudaVersion, Error, ErrorKind};

/// Calls a driver function, and turns its result code or its absence into an error.
macro_rules! call {
    ($api:expr, $name:ident($($arg:expr),* $(,)?)) => {{
        let api: &$crate::driver::api::Api = $api;
        match api.table.$name {
            Some(function) => match function($($arg),*) {
                $crate::sys::CUresult::CUDA_SUCCESS => Ok(()),
                code => Err(api.failure(stringify!($name), code)),
            },
            None => Err(api.missing(stringify!($name))),
        }
    }};
}

/// Like `call!`, for a function whose first parameter receives the result. Leave that one out.
macro_rules! fetch {
    ($api:expr, $name:ident($($arg:expr),* $(,)?)) => {{
        let mut out = ::std::mem::MaybeUninit::zeroed();
        call!($api, $name(out.as_mut_ptr(), $($arg),*)).map(|()| out.assume_init())
    }};
}

pub(crate) struct Api {
    pub table: DriverApi,
    pub version: CudaVersion,
    /// The library's path, or the name that an adopted table was given.
    pub origin: String,
    pub first_fault: OnceLock<Fault>,
    /// Both are `None` on a real driver.
    pub judge: Option<Judge>,
    pub witness: Option<Witness>,
    pub _backing: Box<dyn Any + Send + Sync>,
}

/// A sticky error, and the call that reported it.
pub(crate) struct Fault {
    call: &'static str,
    code: CUresult,
}

impl Api {
    #[cold]
    #[inline(never)]
    pub fn failure(&self, call: &'static str, code: CUresult) -> Error {
        if code == CUresult::CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER {
            return self.missing(call).with_code(code);
        }
        let Meaning { kind, cause, mut fix } = status::meaning(code);
        let mut cause = format!("{call} failed with {}: {cause}", status::name(code));
        if kind == ErrorKind::Fault {
            let first = self.first_fault.get_or_init(|| Fault { call, code });
            cause += &format!(
                "\n  the first fault was {}, reported by {}",
                status::name(first.code),
                first.call
            );
            if let Some(finding) = self.witness.and_then(|witness| witness.finding_behind(code)) {
                cause += &format!("\n  the simulator found {finding}");
                fix = "correct that bug; a test then needs a new machine, and on a GPU the process must restart";
            }
        }
        Error::new(kind, cause, fix).with_call(call).with_code(code)
    }

    #[cold]
    #[inline(never)]
    pub fn missing(&self, call: &'static str) -> Error {
        let first = DriverApi::first_release(call).map(CudaVersion::from_raw);
        let fix = match first.filter(|&first| first > self.version) {
            Some(first) => match first.driver_branch() {
                Some(branch) => format!("update to driver {branch} (CUDA {first}) or later"),
                None => format!("update to a driver for CUDA {first} or later"),
            },
            None => format!("a driver of this version should have it: reinstall {}", self.origin),
        };
        let cause = format!("the driver (CUDA {}) has no {call}", self.version);
        Error::new(ErrorKind::MissingFunction, cause, fix).with_call(call)
    }
}
