//! Which kernels a library has, and the modules that have been made for them.
//!
//! This knows nothing of a driver, so the bridge to cudarc uses it with cudarc's modules, and the
//! `cuvise` program with none.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use cuvise_image::internal::{Code, Found, find};
use parking_lot::Mutex;

use super::family::{Cut, Family, Outcome};
use crate::code::module::names;
use crate::ptx::internal::cut::{Builds, Index, groups};
use crate::ptx::{Fitter, Signature};
use crate::{Arch, CudaVersion, Error, ErrorKind, Policy, Result};

/// The kernels of some PTX, and each module `M` that has been loaded from it.
pub struct Catalog<M> {
    fitter: Fitter,
    gpu: Arch,
    /// The build to take, where a source has it.
    wanted: Option<Arch>,
    sources: Vec<Source>,
    signatures: Vec<Signature>,
    /// For each kernel, its position among the sources.
    homes: HashMap<String, usize>,
    /// What was given, and holds no PTX.
    passed_over: Vec<String>,
    /// This lock is never held during a load.
    families: Mutex<HashMap<Member, Arc<FamilyCell<M>>>>,
}

/// A kernel of one source, or of one group.
#[derive(PartialEq, Eq, Hash)]
struct Member {
    source: usize,
    name: String,
    /// Whether its module holds it with checks alone.
    is_checked: bool,
}

/// A family, and what came of it.
struct FamilyCell<M> {
    members: Vec<String>,
    /// Empty until it has been loaded or refused. The lock is held while that is tried.
    outcome: Mutex<Option<Outcome<M>>>,
}

/// The builds of one source file.
#[derive(Clone, Debug)]
pub struct Source {
    /// What errors and reports call it.
    pub name: String,
    /// There is at least one.
    pub builds: Arc<Builds>,
    /// The position of the one that all its kernels come from.
    chosen: usize,
    /// `None` unless it uses another source, or is used by one.
    pub(super) group: Option<Arc<Group>>,
}

/// Sources that use each other's functions or variables, linked into one.
#[derive(Debug)]
pub(super) struct Group {
    pub name: String,
    /// The position of the first of them, which stands for all.
    first: usize,
    /// Whether they were built for different GPUs.
    is_mixed: bool,
    index: Index<'static>,
}

impl Source {
    /// What its kernels are cut from.
    pub(super) fn build(&self) -> &Index<'static> {
        self.group.as_ref().map_or(self.own_build(), |group| &group.index)
    }

    fn own_build(&self) -> &Index<'static> {
        &self.builds.all()[self.chosen]
    }

    /// Says how to choose another build, if one of them has `kernel`.
    fn offer_other_builds(&self, kernel: &str, error: Error) -> Error {
        let chosen = self.own_build().target();
        let having = self.builds.all().iter().filter(|build| build.has_kernel(kernel));
        let mut others: Vec<_> = having.map(|build| build.target().arch()).collect();
        others.retain(|&arch| !self.builds.built_for(arch).contains(&self.chosen));
        others.sort_unstable();
        others.dedup();
        let others: Vec<_> = others.iter().map(Arch::to_string).collect();
        if others.is_empty() || !error.is_lasting() {
            return error;
        }
        let fix = format!(
            "{}; or choose the build for {}, with `Linker::build_for` or by shipping no other",
            error.fix(),
            others.join(" or ")
        );
        let cause = format!(
            "all kernels of {} come from its build for {chosen}, since builds may lay data out \
             differently",
            self.name
        );
        error.because(cause).with_fix(fix)
    }
}

impl<M: Clone> Catalog<M> {
    /// An empty one, for this driver and GPU.
    pub fn new(driver: CudaVersion, gpu: Arch, policy: Policy) -> Self {
        Self {
            fitter: Fitter::new(driver, gpu).policy(policy),
            gpu,
            wanted: None,
            sources: Vec::new(),
            signatures: Vec::new(),
            homes: HashMap::new(),
            passed_over: Vec::new(),
            families: Mutex::default(),
        }
    }

    /// Has each source that is added take its build for `arch`, if it has one.
    pub(super) fn wanting(self, arch: Option<Arch>) -> Self {
        Self { wanted: arch, ..self }
    }

    /// Fails if a build was asked for that no source has.
    pub(super) fn check_wanted(&self) -> Result<()> {
        let builds = || self.sources.iter().flat_map(|source| source.builds.all());
        let Some(arch) =
            self.wanted.filter(|&it| builds().all(|build| build.target().arch() != it))
        else {
            return Ok(());
        };
        let archs: BTreeSet<_> = builds().map(|build| build.target().arch()).collect();
        let archs: Vec<_> = archs.iter().map(Arch::to_string).collect();
        let fix = format!("give `build_for` one of these: {}", archs.join(", "));
        Err(Error::argument(format!("no input has a build for {arch}"), fix))
    }

    /// Adds the PTX in `bytes`, which errors and reports call `name`.
    ///
    /// # Errors
    ///
    /// As for `Context::library`.
    pub fn add(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.add_all(name, bytes).map_err(|error| error.during(format!("cannot index {name}")))
    }

    fn add_all(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let found = find(bytes).map_err(Error::damaged)?;
        let sources_before = self.sources.len();
        for Found { place, code } in &found {
            let name = if place.is_empty() { name.to_owned() } else { format!("{name} ({place})") };
            let texts = code.ptx().map_err(Error::damaged)?;
            if texts.is_empty() {
                self.passed_over.push(format!("{name} has no PTX, only {}", code.summary()));
                continue;
            }
            let unused = code.builds_without_ptx();
            self.passed_over.extend(unused.map(|it| format!("{name} has no PTX of its {it}")));
            let builds = Builds::new(texts)?;
            let chosen = builds.choose(&self.fitter, self.wanted);
            self.add_source(Source { name, builds: Arc::new(builds), chosen, group: None });
        }
        if self.sources.len() > sources_before {
            return Ok(());
        }
        let held: Vec<_> =
            found.iter().map(|found| &found.code).take(4).map(Code::summary).collect();
        Err(Error::new(
            ErrorKind::IncompatibleCode,
            format!("it has no PTX, only {}", held.join("; ")),
            "build it with `-gencode arch=compute_NN,code=compute_NN`, or use `load_image`",
        ))
    }

    /// Links the sources that use each other, once all have been added.
    ///
    /// # Errors
    ///
    /// If the text of one is damaged.
    pub fn link(&mut self) -> Result<()> {
        if self.sources.len() < 2 {
            return Ok(());
        }
        let sources = self.sources.clone();
        let all: Vec<_> = sources.iter().map(|it| (&it.name[..], it.own_build().text())).collect();
        // A function's address means something only in its own module, and any buffer may carry one.
        let builds = || sources.iter().map(Source::own_build);
        let has_caller = builds().any(Index::calls_indirectly);
        let is_tied =
            |it: &Index<'_>| has_caller && (it.calls_indirectly() || it.makes_function_pointers());
        let tied: Vec<_> =
            builds().zip(0..).filter(|(build, _)| is_tied(build)).map(|it| it.1).collect();
        for members in groups(&all, &tied)? {
            let linked: Vec<_> = members.iter().map(|&member| all[member]).collect();
            let name = match &linked[..] {
                [(one, _), (other, _)] => format!("{one} with {other}"),
                _ => format!("{} with {} others", linked[0].0, linked.len() - 1),
            };
            let first = members[0];
            let target = |member: usize| sources[member].own_build().target();
            let is_mixed = members.iter().any(|&member| target(member) != target(first));
            let group = Arc::new(Group { name, first, is_mixed, index: Index::linking(&linked)? });
            members
                .iter()
                .for_each(|&member| self.sources[member].group = Some(Arc::clone(&group)));
        }
        Ok(())
    }

    fn add_source(&mut self, source: Source) {
        for kernel in source.build().kernels().iter().chain(source.builds.kernels(self.gpu)) {
            if !self.has(kernel.name()) {
                self.homes.insert(kernel.name().to_owned(), self.sources.len());
                self.signatures.push(kernel.clone());
            }
        }
        self.sources.push(source);
    }

    /// The driver, the GPU and the policy.
    pub fn fitter(&self) -> &Fitter {
        &self.fitter
    }

    /// Every kernel, once.
    pub fn signatures(&self) -> &[Signature] {
        &self.signatures
    }

    /// Each source, in the order given.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// What was given and holds no PTX, in words.
    pub fn passed_over(&self) -> &[String] {
        &self.passed_over
    }

    /// The position of the first source that has `kernel`.
    ///
    /// # Errors
    ///
    /// If no source has it.
    pub fn home_of(&self, kernel: &str) -> Result<usize> {
        self.homes.get(kernel).copied().ok_or_else(|| self.unknown(kernel, [].into_iter()))
    }

    pub(super) fn has(&self, kernel: &str) -> bool {
        self.homes.contains_key(kernel)
    }

    /// The error for a kernel that it lacks. `aliases` are other names that would have been found.
    pub(super) fn unknown<'a>(
        &'a self,
        name: &str,
        aliases: impl Iterator<Item = &'a str>,
    ) -> Error {
        let known = self.signatures.iter().map(Signature::name).chain(aliases);
        let builds = self.sources.iter().flat_map(|source| source.builds.all());
        let newest = builds.map(|build| build.target()).max_by_key(|target| target.arch());
        let hint = names::target_hint(newest, self.gpu);
        let error = names::unknown("library", "kernel", name, known, hint.as_deref());
        match &self.passed_over[..] {
            [] => error,
            [only] => error.because(only),
            [first, rest @ ..] => {
                error.because(format!("{first}, and there are {} more such", rest.len()))
            }
        }
    }

    /// The module that has `kernel`. If there is none yet, `load` makes it.
    ///
    /// # Errors
    ///
    /// If there is no such kernel, or `load` fails for it.
    pub fn module(&self, kernel: &str, load: impl Fn(&Cut<'_>) -> Result<M>) -> Result<M> {
        self.module_as(kernel, false, load)
    }

    /// The module that has `kernel` with checks. One that has state is in the module of its original.
    ///
    /// # Errors
    ///
    /// As for [`module`](Self::module).
    pub fn checked_module(&self, kernel: &str, load: impl Fn(&Cut<'_>) -> Result<M>) -> Result<M> {
        let has_state = self.sources[self.home_of(kernel)?].build().has_state(kernel);
        self.module_as(kernel, !has_state, load)
    }

    fn module_as(
        &self,
        kernel: &str,
        is_checked: bool,
        load: impl Fn(&Cut<'_>) -> Result<M>,
    ) -> Result<M> {
        let home = self.home_of(kernel)?;
        let source = &self.sources[home];
        let build = source.own_build();
        if !build.has_kernel(kernel) || !source.build().has_kernel(kernel) {
            let cause = format!("the build for {} does not have it", build.target());
            let error = Error::new(ErrorKind::IncompatibleCode, cause, "define it in each build");
            return Err(self.explain(kernel, error));
        }
        let first = source.group.as_ref().map_or(home, |group| group.first);
        let slot = self.slot(Member { source: first, name: kernel.to_owned(), is_checked });
        let mut outcome = slot.outcome.lock();
        let module = match &*outcome {
            Some(outcome) => outcome.module_of(kernel),
            None => {
                let members = slot.members.iter().map(String::as_str).collect();
                let loaded = Family { source, members }.load(&load);
                loaded.and_then(|loaded| outcome.insert(loaded).module_of(kernel))
            }
        };
        module.map_err(|error| self.explain(kernel, error))
    }

    /// Completes the error of a kernel that it has.
    pub(super) fn explain(&self, kernel: &str, error: Error) -> Error {
        let source = &self.sources[self.homes[kernel]];
        let mut error = source.offer_other_builds(kernel, error);
        let is_mixed = source.group.as_ref().is_some_and(|group| group.is_mixed);
        if is_mixed && error.kind() == ErrorKind::InvalidCode && error.log().is_some() {
            let cause =
                "its inputs are for different GPUs, and are compiled for the newest of those";
            let fix = format!("{}; or build them for one GPU, or use `Linker::link`", error.fix());
            error = error.because(cause).with_fix(fix);
        }
        match self.sources.len() {
            1 => error.during(format!("cannot get kernel `{kernel}`")),
            _ => error.during(format!("cannot get kernel `{kernel}` of {}", source.name)),
        }
    }

    fn slot(&self, key: Member) -> Arc<FamilyCell<M>> {
        if let Some(slot) = self.families.lock().get(&key) {
            return Arc::clone(slot);
        }
        let members =
            self.sources[key.source].build().family(&key.name).into_iter().map(str::to_owned);
        let slot = Arc::new(FamilyCell { members: members.collect(), outcome: Mutex::new(None) });
        // If another thread has entered this family meanwhile, its slot stands for every member.
        let mut families = self.families.lock();
        for name in slot.members.iter().cloned() {
            families.entry(Member { name, ..key }).or_insert_with(|| Arc::clone(&slot));
        }
        Arc::clone(&families[&key])
    }
}

impl<M> fmt::Debug for Catalog<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").field("kernels", &self.signatures.len()).finish_non_exhaustive()
    }
}
