//! Turning to a toolkit's assembler or linker, for what the driver's own refuses.

use std::borrow::Cow;

use super::attempt::{Success, UsagesOf};
use super::input::{Contents, Input, Unit};
use super::plan::{Attempt, Complaint};
use super::{Linker, jit};
use crate::code::module::Loaded;
use crate::ptx::{Fitter, Refusal, RefusalKind};
use crate::toolkit::{self, Compiled, Compiler, Component, Emit, Link};
use crate::{Arch, CudaVersion, Error, ErrorKind, Result, Route};

impl Linker<'_> {
    /// Mends the failures that a toolkit is the answer to, or says which toolkit it would take.
    pub(super) fn recover(&self, error: Error, usages: UsagesOf<'_>) -> Result<Loaded> {
        if Complaint::of(&error) == Some(Complaint::NoDeviceRuntime) {
            return match self.own_compiler().cudadevrt() {
                Ok(path) => self.climb(true, Some(&Input::file(path, true)), usages),
                Err(none) => Err(Error::from(none).during("a kernel launches kernels:")),
            };
        }
        let gpu = self.recipe.context.device().arch();
        let is_about_gpu = error.refusal().is_some_and(|refusal| {
            matches!(refusal.kind(), RefusalKind::Policy | RefusalKind::NeedsOtherGpu)
        });
        let has_dropped = |release: &CudaVersion| {
            Arch::known()
                .find(|arch| arch.is_compiled_by(*release))
                .is_some_and(|oldest| gpu < oldest)
        };
        let Some(release) = self.recipe.compiled_by.filter(|it| is_about_gpu && has_dropped(it))
        else {
            return Err(error);
        };
        let compiler = self.own_compiler();
        Err(match compiler.choice().ok().and_then(|choice| choice.advice()) {
            Some(install) => error.with_fix(format!(
                "NVRTC {release} has dropped {gpu}, so install one that has it: {install}"
            )),
            None => error,
        })
    }

    /// The last attempt, after the driver ended with `refusal`.
    pub(super) fn assemble<'u>(
        &self,
        units: &'u [Unit<'u>],
        attempt: Attempt,
        refusal: &Error,
    ) -> Result<Success<'u>> {
        let compiler = self.own_compiler();
        let link = Link::new().policy(self.recipe.policy).emit(Emit::Cubin);
        let link = self.recipe.options.for_toolkit().fold(link, Link::option);
        let link = units.iter().fold(link, |link, unit| {
            match &unit.ptx {
                Some(ptx) => link.ptx(ptx),
                // SAFETY: an image was added through an unsafe function, or a compiler gave it.
                None => unsafe { link.image(unit.image()) },
            }
            .named(unit.name)
        });
        match compiler.link(&link) {
            Ok(compiled) => self.load_assembled(units, &compiled).map_err(|error| {
                refusal.clone().followed_by("the toolkit's machine code failed too", &error)
            }),
            Err(error) if error.kind() == toolkit::ErrorKind::NoToolkit => {
                if Complaint::of(refusal) == Some(Complaint::LinkerTooOld) {
                    let what = "an input, such as cudadevrt, is newer than the driver's linker";
                    let fix = format!("update the driver, or {}", error.fix());
                    return Err(refusal.clone().followed_by(what, &error.into()).with_fix(fix));
                }
                Err(self.suggest(attempt, refusal.clone()))
            }
            Err(error) => {
                let refusal = refusal.clone().followed_by("the toolkit failed too", &error.into());
                Err(self.suggest(attempt, refusal))
            }
        }
    }

    fn load_assembled<'u>(
        &self,
        units: &'u [Unit<'u>],
        compiled: &Compiled,
    ) -> Result<Success<'u>> {
        let device = self.recipe.context.device();
        let input = Input {
            name: String::new(),
            contents: Contents::Compiled(Cow::Borrowed(compiled)),
            may_be_image: true,
        };
        let cubin = compiled.cubin().unwrap_or_default();
        let driver = device.driver().version();
        let gpu = device.arch();
        let image = Unit::new(&input, cubin, driver, gpu, self.recipe.policy)?;
        // The report tells what was done for the tool that succeeded.
        let fitter = Fitter::new(compiled.release(), gpu).policy(self.recipe.policy);
        let inputs =
            units.iter().map(|unit| unit.prepare(&fitter, false)).collect::<Result<_>>()?;
        let (raw, _) = jit::load(
            &self.recipe.context.0.raw,
            &image.prepare(&fitter, true)?,
            &self.recipe.options,
        )?;
        Ok(Success { raw, inputs, log: compiled.log().to_owned(), route: Route::Toolkit })
    }

    /// Adds a second fix where a newer assembler would serve as well as a newer driver.
    fn suggest(&self, attempt: Attempt, error: Error) -> Error {
        let device = self.recipe.context.device();
        let driver = device.driver().version();
        let major = driver.major();
        let needs = error.refusal().and_then(Refusal::needs).filter(|needs| *needs > attempt.limit);
        let would_help = needs
            .map_or(error.kind() == ErrorKind::Unsupported && error.refusal().is_none(), |needs| {
                needs.first_release().major() <= major
            });
        if !would_help {
            return error;
        }
        let tool = if self.inputs.len() > 1 && major >= 12 {
            Component::NvJitLink
        } else {
            Component::Ptxas
        };
        // The command asks for a release no older than the driver that it is meant for.
        let least = needs.map_or(driver, |needs| needs.first_release().max(driver));
        let compiler = Compiler::new(least, device.arch());
        let fix = format!(
            "{}, or install an assembler: {}",
            error.fix(),
            compiler.install_command(&[tool])
        );
        error.with_fix(fix)
    }
}

impl jit::Options {
    fn for_toolkit(&self) -> impl Iterator<Item = String> {
        let flags =
            [("-lineinfo", self.line_info), ("-g", self.debug_info), ("-verbose", self.verbose)];
        let flags = flags.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_owned());
        flags
            .chain(self.optimization.map(|level| format!("-O{}", level.min(3))))
            .chain(self.max_registers.map(|registers| format!("-maxrregcount={registers}")))
    }
}

impl From<toolkit::Error> for Error {
    fn from(error: toolkit::Error) -> Self {
        let kind = match error.kind() {
            toolkit::ErrorKind::NoToolkit => ErrorKind::NoToolkit,
            toolkit::ErrorKind::InvalidCode => ErrorKind::InvalidCode,
            toolkit::ErrorKind::InvalidArgument => ErrorKind::InvalidArgument,
            toolkit::ErrorKind::Io => ErrorKind::Io,
            _ => ErrorKind::Other,
        };
        Self::new(kind, error.cause(), error.fix())
            .with_log(error.log().unwrap_or_default())
            .caused_by(error)
    }
}
