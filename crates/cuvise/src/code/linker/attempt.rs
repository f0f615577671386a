//! Trying one way to load after another, until one works.

use super::input::{Input, Piece, Unit};
use super::plan::{self, Attempt};
use super::{Linker, jit};
use crate::code::module::{Symbols, variables};
use crate::ptx::Fitter;
use crate::{Error, InputReport, Module, Report, Result, Route};

/// What a successful attempt gives.
pub(super) struct Loaded<'a> {
    pub raw: jit::RawModule,
    pub pieces: Vec<Piece<'a>>,
    pub log: String,
    pub route: Route,
}

impl Linker<'_> {
    pub(super) fn run(&self, link: bool) -> Result<Module> {
        crate::driver::process::check()?;
        let device = self.recipe.context.device();
        let result = self.climb(link, None);
        #[cfg(feature = "toolkit")]
        let result = result.or_else(|error| self.recover(error));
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
        let result = result.inspect(|module| module.report().trace());
        result
    }

    /// Works through the planner's attempts until one succeeds. `library` is one that the driver's
    /// linker gets too.
    pub(super) fn climb(&self, link: bool, library: Option<&Input<'_>>) -> Result<Module> {
        self.check_inputs()?;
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
                Ok(loaded) => return Ok(self.finish(&units, loaded, retries)),
                Err(error) => error,
            };
            // The driver's own word on its limit beats our table, now and for later loads.
            if let Some(real) =
                error.log().and_then(plan::limit_in_log).filter(|&real| real < attempt.limit)
            {
                *driver.0.ptx_limit.lock() = real;
                attempts = plan::attempts(&units, real);
            }
            #[cfg(feature = "toolkit")]
            if attempts.is_empty()
                && (library.is_some() || plan::is_worth_a_toolkit(&error, &units, attempt.limit))
            {
                // The toolkit's linker takes the library that suits itself.
                let loaded = self.assemble(&units[..self.inputs.len()], attempt, &error)?;
                retries.push(error);
                return Ok(self.finish(&units, loaded, retries));
            }
            if attempts.is_empty() || !plan::is_worth_another(&error) {
                return Err(error);
            }
            retries.push(error);
        }
    }

    fn finish(
        &self,
        units: &[Unit<'_>],
        Loaded { raw, pieces, log, route }: Loaded<'_>,
        retries: Vec<Error>,
    ) -> Module {
        let usages = match &self.recipe.cut {
            Some(cut) => cut.usages.clone(),
            None => variables::usages_in(units.iter().filter_map(|unit| unit.ptx.as_deref())),
        };
        let symbols = Symbols {
            signatures: pieces.iter().flat_map(|piece| &piece.signatures).cloned().collect(),
            variables: pieces.iter().flat_map(|piece| &piece.variables).cloned().collect(),
            aliases: self.recipe.aliases.clone(),
            target: pieces.iter().filter_map(|piece| piece.target).min_by_key(|it| it.arch()),
            duplicated: self.recipe.cut.as_ref().map(|cut| cut.duplicated.clone()),
        };
        let input =
            |piece: Piece<'_>| InputReport { name: piece.name.into(), changes: piece.changes };
        let inputs = pieces.into_iter().map(input).collect();
        let log = self.recipe.log.clone() + &self.renumbered(&log);
        let report = Report::new(route, inputs, log, retries);
        Module::new(&self.recipe.context, raw, symbols, usages, report)
    }

    /// A compiler's log, with the line numbers of the user's text.
    fn renumbered(&self, log: &str) -> String {
        self.recipe.cut.as_ref().map_or_else(|| log.to_owned(), |cut| cut.lines.renumber(log))
    }

    fn attempt<'u>(
        &self,
        units: &'u [Unit<'u>],
        attempt: Attempt,
        link: bool,
    ) -> Result<Loaded<'u>> {
        let device = self.recipe.context.device();
        let fitter = Fitter::new(device.driver().version(), device.arch())
            .limit(attempt.limit)
            .policy(self.recipe.policy);
        let pieces = units
            .iter()
            .map(|unit| unit.piece(&fitter, attempt.machine_code))
            .collect::<Result<Vec<_>>>()?;
        let link = link || pieces.len() > 1 || pieces.iter().any(|piece| piece.is_relocatable);

        let context = &self.recipe.context.0.raw;
        let compile = || {
            if link {
                jit::link(context, &pieces, &self.recipe.options)
            } else {
                jit::load(context, &pieces[0], &self.recipe.options)
            }
        };
        let error = match self.recipe.context.trimming(compile) {
            Ok((raw, log)) => {
                let has_ptx = pieces.iter().any(Piece::is_ptx);
                let route = if has_ptx { Route::Driver } else { Route::Precompiled };
                return Ok(Loaded { raw, pieces, log, route });
            }
            Err(error) => error,
        };
        Err(explain(error, &pieces))
    }
}

/// Adds our own objection to a piece, if we had one, to the driver's refusal.
fn explain(error: Error, pieces: &[Piece<'_>]) -> Error {
    let doubted = pieces.iter().find_map(|piece| Some((piece.name, piece.doubt.as_ref()?)));
    let Some((name, doubt)) = doubted.filter(|_| plan::is_worth_another(&error)) else {
        return error;
    };
    let error = error.explained_by(doubt);
    if pieces.len() > 1 { error.during(format!("in {name}:")) } else { error }
}
