//! Trying one way to load after another, until one works.

use super::input::{Input, Prepared, Unit};
use super::plan::{self, Attempt, Complaint};
use super::{Linker, jit};
use crate::code::module::variables::Usages;
use crate::code::module::{Loaded, Symbols, names};
use crate::ptx::Fitter;
use crate::ptx::internal::Lines;
use crate::{Error, InputReport, Report, Result, Route};

/// Finds out what the kernels of some inputs do with their variables.
pub(super) type UsagesOf<'f> = &'f dyn Fn(&[Unit<'_>]) -> Usages;

/// What a successful attempt gives.
pub(super) struct Success<'a> {
    pub raw: jit::RawModule,
    pub inputs: Vec<Prepared<'a>>,
    pub log: String,
    pub route: Route,
}

impl Linker<'_> {
    pub(super) fn run(&self, link: bool, usages: UsagesOf<'_>) -> Result<Loaded> {
        crate::driver::process::check()?;
        let device = self.recipe.context.device();
        let result = self.climb(link, None, usages);
        #[cfg(feature = "toolkit")]
        let result = result.or_else(|error| self.recover(error, usages));
        let result = result.map_err(|error| {
            let names: Vec<_> = self.inputs.iter().map(|input| input.name.as_str()).collect();
            let verb = if link { "link" } else { "load" };
            let names = names.join(", ");
            let log = self.renumbered(error.log().unwrap_or_default());
            error.with_log(&log).if_during_recording().during(format!(
                "cannot {verb} {names} for {} on driver {}",
                device.arch(),
                device.driver()
            ))
        });
        #[cfg(feature = "tracing")]
        let result = result.inspect(|loaded| loaded.report.trace());
        result
    }

    /// Works through the planner's attempts until one succeeds. `library` is one that the driver's
    /// linker gets too.
    pub(super) fn climb(
        &self,
        link: bool,
        library: Option<&Input<'_>>,
        usages: UsagesOf<'_>,
    ) -> Result<Loaded> {
        let device = self.recipe.context.device();
        let driver = device.driver();
        let gpu = device.arch();
        let inputs = || self.inputs.iter().chain(library);
        let contents = inputs().map(Input::read).collect::<Result<Vec<_>>>()?;
        let units = inputs().zip(&contents).map(|(input, bytes)| {
            Unit::new(input, bytes, driver.version(), gpu, self.recipe.policy)
        });
        let units = units.collect::<Result<Vec<_>>>()?;

        let mut attempts = plan::attempts(&units, driver.max_ptx());
        let mut retries = Vec::new();
        loop {
            let attempt = attempts.remove(0);
            let error = match self.attempt(&units, attempt, link) {
                Ok(success) => return Ok(self.finish(success, usages(&units), retries)),
                Err(error) => error,
            };
            // The driver's own word on its limit beats our table, now and for later loads.
            if let Some(Complaint::NewerThan(real)) = Complaint::of(&error)
                && real < attempt.limit
            {
                *driver.0.ptx_limit.lock() = real;
                attempts = plan::attempts(&units, real);
            }
            #[cfg(feature = "toolkit")]
            if attempts.is_empty()
                && (library.is_some() || plan::is_worth_a_toolkit(&error, &units, attempt.limit))
            {
                // The toolkit's linker takes the library that suits itself.
                let success = self.assemble(&units[..self.inputs.len()], attempt, &error)?;
                retries.push(error);
                return Ok(self.finish(success, usages(&units), retries));
            }
            if attempts.is_empty() || !plan::is_worth_another(&error) {
                return Err(error);
            }
            retries.push(error);
        }
    }

    fn finish(&self, success: Success<'_>, usages: Usages, retries: Vec<Error>) -> Loaded {
        let Success { raw, inputs, log, route } = success;
        let target = inputs.iter().filter_map(|input| input.target).min_by_key(|it| it.arch());
        let symbols = Symbols {
            signatures: inputs.iter().flat_map(|input| &input.signatures).cloned().collect(),
            variables: inputs.iter().flat_map(|input| &input.variables).cloned().collect(),
            aliases: self.recipe.aliases.clone(),
            kernel_hint: names::target_hint(target, self.recipe.context.device().arch()),
            ..Symbols::default()
        };
        let report = |it: Prepared<'_>| InputReport { name: it.name.into(), changes: it.changes };
        let inputs = inputs.into_iter().map(report).collect();
        let log = self.recipe.log.clone() + &self.renumbered(&log);
        Loaded { raw, symbols, usages, report: Report { route, inputs, log, retries } }
    }

    /// A compiler's log with the line numbers of the user's text, if its one input is cut from that.
    fn renumbered(&self, log: &str) -> String {
        if let [input] = &self.inputs[..]
            && !log.is_empty()
            && let Ok(bytes) = input.read()
            && let Ok(text) = str::from_utf8(&bytes)
        {
            return Lines::new(text).renumber(log);
        }
        log.to_owned()
    }

    fn attempt<'u>(
        &self,
        units: &'u [Unit<'u>],
        attempt: Attempt,
        link: bool,
    ) -> Result<Success<'u>> {
        let device = self.recipe.context.device();
        let fitter = Fitter::new(device.driver().version(), device.arch())
            .limit(attempt.limit)
            .policy(self.recipe.policy);
        let inputs = units
            .iter()
            .map(|unit| unit.prepare(&fitter, attempt.machine_code))
            .collect::<Result<Vec<_>>>()?;
        let link = link || inputs.len() > 1 || inputs.iter().any(|input| input.is_relocatable);

        let context = &self.recipe.context.0.raw;
        let compile = || {
            if link {
                jit::link(context, &inputs, &self.recipe.options)
            } else {
                jit::load(context, &inputs[0], &self.recipe.options)
            }
        };
        let error = match self.recipe.context.trimming(compile) {
            Ok((raw, log)) => {
                let has_ptx = inputs.iter().any(Prepared::is_ptx);
                let route = if has_ptx { Route::Driver } else { Route::Precompiled };
                return Ok(Success { raw, inputs, log, route });
            }
            Err(error) => error,
        };
        Err(explain(error, &inputs))
    }
}

/// Adds our own objection to a input, if we had one, to the driver's refusal.
fn explain(error: Error, inputs: &[Prepared<'_>]) -> Error {
    let doubted = inputs.iter().find_map(|input| Some((input.name, input.doubt.as_ref()?)));
    let Some((name, doubt)) = doubted.filter(|_| plan::is_worth_another(&error)) else {
        return error;
    };
    let error = error.explained_by(doubt);
    if inputs.len() > 1 { error.during(format!("in {name}:")) } else { error }
}
