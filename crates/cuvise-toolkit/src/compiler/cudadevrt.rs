//! Choosing the static library that a kernel needs in order to launch kernels.

use std::cmp::Reverse;
use std::fs;
use std::path::Path;

use super::Compiler;
use crate::choose::wheels::CUDADEVRT_WHEEL;
use crate::error::Symptom;
use crate::job::{Form, Input};
use crate::tool::log::DEVICE_RUNTIME;
use crate::{Choice, Component, CudaVersion, Error, Result};

impl Compiler {
    /// The static library that kernels which launch kernels are linked with, for the driver's own
    /// linker. That may refuse one newer than itself, so such a one is the last choice.
    ///
    /// ```no_run
    /// let compiler = cuvise_toolkit::Compiler::new("12.9".parse()?, "sm_86".parse()?);
    /// println!("{}", compiler.cudadevrt()?.display());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`NoToolkit`](crate::ErrorKind::NoToolkit) if no install of the driver's major release, or of an
    /// earlier one, has it.
    pub fn cudadevrt(&self) -> Result<&Path> {
        let driver = self.machine.driver;
        let choices = self.rank(Component::Cudadevrt).into_iter();
        let choices = choices.filter(|choice| choice.release.major() <= driver.major());
        let best = choices.min_by_key(|it| (it.way, it.release > driver, Reverse(it.release)));
        let none = || self.none_able(Component::Cudadevrt, CUDADEVRT_WHEEL, &[]);
        best.map(|choice| choice.path).ok_or_else(|| self.without_wheels_of_12(none()))
    }

    /// The newest cudadevrt that a linker of `release` can read.
    pub(super) fn cudadevrt_for(
        &self,
        linker: &Choice<'_>,
        release: CudaVersion,
    ) -> Result<Input<'static>> {
        let all = self.rank(Component::Cudadevrt);
        let readable =
            all.iter().filter(|it| it.release <= release && it.release.major() == release.major());
        let Some(best) = readable.max_by_key(|choice| choice.release) else {
            let why = match all.iter().find(|choice| choice.release > release) {
                Some(newer) => format!(
                    "the cudadevrt of CUDA {} is newer than this linker of CUDA {release}",
                    newer.release
                ),
                None => format!("no cudadevrt of CUDA {release} is installed"),
            };
            let why = format!("a kernel launches kernels, and {why}");
            return Err(Error::unsuitable(linker.path, why).with_symptom(Symptom::DeviceRuntime));
        };
        let bytes = fs::read(best.path).map_err(|error| Error::unusable(best.path, error))?;
        Ok(Input { name: "cudadevrt".into(), form: Form::Image, bytes: bytes.into() })
    }
}

pub(super) fn names_device_runtime(text: &[u8]) -> bool {
    DEVICE_RUNTIME.iter().any(|name| memchr::memmem::find(text, name.as_bytes()).is_some())
}
