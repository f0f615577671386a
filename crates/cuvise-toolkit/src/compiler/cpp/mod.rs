//! Compiling CUDA C++ with the best install that has its headers, through the cache.
//!
//! `attempts` runs one NVRTC until `remedy` has nothing more to try. `aim` gives each attempt its
//! target, and `stage`, `scratch` and `substitutes` give it its headers. `trace` and `misread` tell
//! what it read, and `failure` words the fix if the last one failed.

mod aim;
mod attempts;
mod failure;
mod misread;
mod remedy;
mod scratch;
mod stage;
mod substitutes;
mod trace;

use std::env;

use self::attempts::{Attempts, Outcome};
use super::{Compiler, exact_target};
use crate::cache::{Key, NOTE, fields, identity};
use crate::error::Symptom;
use crate::find::{BUNDLES_HEADERS, Headers};
use crate::reads::{Reads, Untraceable};
use crate::source::{Source, standard};
use crate::tool::library;
use crate::tool::log::refused;
use crate::{
    Choice, Compiled, Component, CudaVersion, Emit, Error, ErrorKind, Program, Result, Target,
    Toolkit,
};

/// Compiled code, and what it depends on.
pub(crate) struct Traced {
    pub compiled: Compiled,
    pub reads: Result<Reads, Untraceable>,
    pub toolkit: Toolkit,
}

impl Compiler {
    /// Compiles CUDA C++ with NVRTC. The toolkit's headers are on the include path, and so are the
    /// standard headers that device code can use. If an install lacks a header that another has,
    /// that one is used.
    ///
    /// Source that needs a target for one GPU alone, such as `sm_90a`, gets it.
    ///
    /// # Errors
    ///
    /// [`InvalidCode`](ErrorKind::InvalidCode) if the source does not compile or a header is
    /// missing, [`InvalidArgument`](ErrorKind::InvalidArgument) for a wrong option or name
    /// expression, [`Io`](ErrorKind::Io) if the source cannot be read, and
    /// [`NoToolkit`](ErrorKind::NoToolkit) if no install can do the job.
    #[doc(alias = "nvrtcCompileProgram")]
    pub fn compile(&self, program: &Program) -> Result<Compiled> {
        self.compile_traced(program, &Source::read(program)?).map(|traced| traced.compiled)
    }

    pub(crate) fn compile_traced(&self, program: &Program, source: &Source) -> Result<Traced> {
        let asked_target = source.options.arch().and_then(|arch| arch.parse::<Target>().ok());
        let key = self.key_of_source(program, source);
        let mut lacking: Option<Error> = None;
        let mut refusals = Vec::new();
        for choice in self.rank(Component::Nvrtc) {
            let missing = lacking.as_ref().and_then(Error::missing_header);
            let may_have_newer = lacking.as_ref().is_some_and(failure::is_of_old_cub)
                && choice.toolkit.has_headers(Headers::Cccl);
            if missing.is_some_and(|(name, _)| !may_have(&choice, name)) && !may_have_newer {
                continue;
            }
            match self.compile_with(&choice, &key, program, source) {
                Ok(mut traced) => {
                    traced.compiled.asked_target = asked_target;
                    return Ok(traced);
                }
                Err(error) if error.kind() == ErrorKind::NoToolkit => refusals.push(error),
                Err(error) if error.missing_header().is_some() => lacking = Some(error),
                Err(error) => return Err(failure::explain(error)),
            }
        }
        if let Some(error) = lacking {
            return Err(failure::explain_missing(error, self));
        }
        let hopeless = self.no_machine_code().filter(|_| program.emit == Emit::Cubin);
        let lacks_target = refusals.iter().any(|error| error.has(&Symptom::NoTarget));
        let exact = exact_target(self.machine.gpu).filter(|_| lacks_target);
        let least = least_release(program.emit, asked_target.or(exact));
        Err(hopeless.unwrap_or_else(|| self.none_able(Component::Nvrtc, least, &refusals)))
    }

    fn key_of_source(&self, program: &Program, source: &Source) -> Key {
        let Source { name, file, text, headers, options } = source;
        let folders = file.iter().chain(&options.folders).cloned();
        // A pre-included header is also sought in the working directory.
        let working = env::current_dir().ok().filter(|_| !options.pre_includes.is_empty());
        self.key("nvrtc")
            .with_all([name, text, &format!("{:?} {}", program.emit, program.is_portable)])
            .with_all(headers.iter().flat_map(|(name, text)| [name, text]))
            .with_all(&program.options)
            .with_all(&program.name_expressions)
            .with_all(folders.chain(working).map(|path| path.into_os_string().into_encoded_bytes()))
            .with(stage::standard_hash().as_bytes())
    }

    fn compile_with(
        &self,
        choice: &Choice<'_>,
        key: &Key,
        program: &Program,
        source: &Source,
    ) -> Result<Traced> {
        let toolkit = choice.toolkit;
        let nvrtc = identity(choice.path);
        let key = key.clone().with_file(choice.path);
        let key =
            key.with_all(toolkit.includes.iter().map(|path| path.as_os_str().as_encoded_bytes()));
        let traced = |compiled, reads| Traced { compiled, reads, toolkit: toolkit.clone() };

        if let Some((then, failure)) = self.noted(&key) {
            let now = then.now();
            let key_now = now.key(&key);
            if !failure.is_empty() && then.key(&key).finish() == key_now.finish() {
                let cause =
                    format!("cannot compile {} with NVRTC {}", program.name, choice.release);
                return Err(refused(cause, false, &failure));
            }
            if let Some(compiled) = self.cache.get(&key_now) {
                if now != then {
                    self.note(&key, &now, "");
                }
                return Ok(traced(compiled, Ok(now)));
            }
        }

        let Outcome { result, reads, tells_time } =
            Attempts::new(self, choice, program, source)?.run()?;
        let is_storable = !tells_time && library::has_run(choice.path, &nvrtc);
        if let Some(reads) = reads.as_ref().ok().filter(|_| is_storable) {
            match &result {
                Ok(compiled) => {
                    self.cache.put(&reads.key(&key), compiled);
                    self.note(&key, reads, "");
                }
                Err(error) if error.missing_header().is_some() => {
                    self.note(&key, reads, error.log().unwrap_or_default());
                }
                Err(_) => {}
            }
        }
        Ok(traced(result?, reads))
    }

    /// Notes what the last compile of a job read. `failure` is its log if it failed for want of a
    /// header, which lets the next install be tried at once.
    fn note(&self, key: &Key, reads: &Reads, failure: &str) {
        if let Some(reads) = reads.encode() {
            self.cache.store(key, NOTE, &fields::join([&*reads, failure.as_bytes()]));
        }
    }

    fn noted(&self, key: &Key) -> Option<(Reads, String)> {
        let note = self.cache.read(key, NOTE)?;
        let [reads, failure] = fields::split(&note)?[..] else { return None };
        Some((Reads::decode(reads)?, str::from_utf8(failure).ok()?.into()))
    }
}

/// Whether it is worth trying an install for a header that another lacks.
fn may_have(choice: &Choice<'_>, name: &str) -> bool {
    let is_there = choice.toolkit.includes.iter().any(|folder| folder.join(name).is_file());
    is_there || choice.release >= BUNDLES_HEADERS && !standard::is_of_host(name)
}

/// The first release that can give `emit` for `target`.
fn least_release(emit: Emit, target: Option<Target>) -> CudaVersion {
    let for_target = target.and_then(Target::min_ptx).map(|ptx| ptx.first_release());
    let for_emit = (emit == Emit::LtoIr).then_some(CudaVersion::new(12, 0));
    for_target.max(for_emit).unwrap_or(CudaVersion::OLDEST)
}
