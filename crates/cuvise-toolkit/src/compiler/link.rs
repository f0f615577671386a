//! Giving a link to the newest assembler or linker whose output the driver loads.

use std::cmp::Reverse;

use cuvise_ptx::Fitter;
use cuvise_ptx::internal::syntax::Header;

use super::cudadevrt::names_device_runtime;
use super::{Compiler, exact_target, needs_exact_target};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::choose::Choice;
use crate::choose::machine::{Machine, Way, compiled_by};
use crate::choose::wheels::CUDADEVRT_WHEEL;
use crate::error::Symptom;
use crate::job::{Form, Input};
use crate::tool::nvjitlink::NvJitLink;
use crate::tool::ptxas;
use crate::{Compiled, Component, CudaVersion, Emit, Error, ErrorKind, Link, Result, Target};

/// A link, made ready for one tool.
struct Plan<'a> {
    inputs: Vec<Input<'a>>,
    target: Target,
    to_ptx: bool,
}

impl Compiler {
    /// Links with nvJitLink, or assembles a single PTX input with ptxas if that is as new.
    ///
    /// The tool is no older than the compiler of any LTO-IR input. LTO-IR links to PTX where the
    /// driver would not load the tool's machine code. A target such as `sm_90a` is kept, or chosen
    /// if the code needs it, and cudadevrt is added if a kernel launches kernels.
    ///
    /// # Errors
    ///
    /// [`InvalidCode`] if the inputs do not link, and [`InvalidArgument`] if there are none or an
    /// option is wrong. [`NoToolkit`] if no install has a tool that can do the job.
    #[doc(alias = "nvJitLinkComplete")]
    pub fn link(&self, link: &Link<'_>) -> Result<Compiled> {
        let wrong = |cause, fix| Err(Error::invalid_argument(cause, fix));
        if link.inputs.is_empty() {
            return wrong("the link has no input", "add one");
        }
        if link.emit == Emit::LtoIr || link.emit == Emit::Ptx && !is_all_lto(link) {
            return wrong("these inputs link only to machine code", "leave out `emit`");
        }
        let is_for_ptxas = matches!(link.inputs[..], [Input { form: Form::Ptx, .. }])
            && !names_device_runtime(&link.inputs[0].bytes)
            && link.options.iter().all(|option| ptxas::option(option).is_some());
        let mut choices = if is_for_ptxas { self.rank(Component::Ptxas) } else { Vec::new() };
        choices.extend(self.rank(Component::NvJitLink));
        choices.sort_by_key(|choice| (choice.way, Reverse(choice.release)));

        let targets = Vec::from_iter(link.compiled.iter().map(|input| input.asked_target));
        let key = self
            .key("link")
            .with(format!("{:?} {:?} {targets:?}", link.emit, link.policy))
            .with_all(&link.options);
        let key =
            link.inputs.iter().fold(key, |key, input| key.with(&input.name).with(&input.bytes));
        let runtimes = self.installs().iter().filter_map(|it| it.path(Component::Cudadevrt));
        let key = runtimes.fold(key, |key, path| key.with_file(path));

        let wanted = if is_for_ptxas { Component::Ptxas } else { Component::NvJitLink };
        let linked = self.first_able(wanted, self.least_release(link), choices, |choice| {
            self.cached(key.clone(), choice.path, || self.link_with(choice, link))
        });
        let linked = linked.map_err(|error| self.explain(error, link, wanted))?;
        let names = link.compiled.iter().flat_map(|compiled| &compiled.names).cloned().collect();
        Ok(Compiled { names, ..linked })
    }

    /// The oldest tool that could link these inputs.
    fn least_release(&self, link: &Link<'_>) -> CudaVersion {
        let of_ir = lto_inputs(link).map(|it| it.release);
        let is_library =
            |input: &Input<'_>| is_archive(input) || names_device_runtime(&input.bytes);
        let newest = CudaVersion::known().rfind(|release| self.machine.takes_code_of(*release));
        let of_library = newest.filter(|_| link.inputs.iter().any(is_library));
        of_ir.chain(of_library).max().unwrap_or(CudaVersion::OLDEST)
    }

    /// The error with the fix that works, where installing `wanted` would not.
    fn explain(&self, mut error: Error, link: &Link<'_>, wanted: Component) -> Error {
        if error.kind() != ErrorKind::NoToolkit {
            return error;
        }
        let needs_runtime = error.has(&Symptom::DeviceRuntime)
            || link.inputs.iter().any(|it| !is_archive(it) && names_device_runtime(&it.bytes));
        if needs_runtime {
            let least = self.least_release(link).max(CUDADEVRT_WHEEL);
            let command = self.wheels().for_tool(Component::Cudadevrt, least);
            error = error.with_fix(self.wheels().where_it_is_found(command));
        }
        if is_all_lto(link) && link.emit != Emit::Cubin {
            return error;
        }
        match self.no_machine_code() {
            Some(hopeless) => hopeless,
            None if wanted == Component::NvJitLink => self.without_wheels_of_12(error),
            None => error,
        }
    }

    /// Wheels have nvJitLink and cudadevrt only from CUDA 12 on, whose code older drivers refuse.
    pub(super) fn without_wheels_of_12(&self, error: Error) -> Error {
        match self.machine.driver.major() {
            ..12 => error.with_fix(
                "update to driver 525 (CUDA 12.0) or later, or have the driver link it, with a whole \
                 CUDA 11 toolkit installed if a kernel launches kernels",
            ),
            _ => error,
        }
    }

    fn link_with(&self, choice: &Choice<'_>, link: &Link<'_>) -> Result<Compiled> {
        if choice.tool == Component::Ptxas {
            let release = ptxas::release(choice.path)?;
            let Plan { inputs, target, .. } = self.plan(choice, release, link)?;
            return ptxas::assemble(choice.path, release, &inputs[0], target, &link.options);
        }
        let linker = NvJitLink::load(choice.path)?;
        let mut plan = self.plan(choice, linker.release, link)?;
        let run = |it: &Plan<'_>| linker.link(&it.inputs, it.target, &link.options, it.to_ptx);
        let mut linked = run(&plan);

        // What LTO-IR needs shows only once it is linked.
        let arch = plan.target.arch();
        let needs_exact = match &linked {
            Ok(compiled) => needs_exact_target(compiled, arch),
            Err(error) => error.has(&Symptom::Assembler),
        };
        let is_for_gpu = arch == self.machine.gpu.as_named_by(linker.release);
        if let Some(exact) = exact_target(arch).filter(|_| needs_exact && is_for_gpu) {
            plan.target = exact;
            linked = run(&plan);
        }

        // Early releases leave the missing function out of their log.
        let lacks_runtime = |error: &Error| {
            let is_given = link.inputs.iter().any(is_archive);
            error.has(&Symptom::DeviceRuntime)
                || !is_given && link.inputs.iter().any(|input| names_device_runtime(&input.bytes))
        };
        if linked.as_ref().is_err_and(lacks_runtime) {
            plan.inputs.push(self.cudadevrt_for(choice, linker.release)?);
            linked = run(&plan);
        }
        linked
    }

    /// `release` is the tool's own word, which file names may not have told.
    fn plan<'a>(
        &self,
        choice: &Choice<'_>,
        release: CudaVersion,
        link: &Link<'a>,
    ) -> Result<Plan<'a>> {
        let Machine { driver, gpu } = self.machine;
        let unsuitable = |why| Err(Error::unsuitable(choice.path, format!("CUDA {release} {why}")));
        let (way, arch) = self.machine.way(release, &compiled_by(release));
        let to_ptx = link.emit == Emit::Ptx
            || link.emit == Emit::Best && way != Way::MachineCode && is_all_lto(link);
        if !to_ptx && way != Way::MachineCode {
            return unsuitable(format!("makes no {gpu} machine code that driver {driver} loads"));
        }
        for compiler in lto_inputs(link).map(|input| input.release) {
            if compiler > release || compiler.major() != release.major() {
                return unsuitable(format!("cannot read the LTO-IR of CUDA {compiler}"));
            }
        }

        let mut plan = Plan { inputs: link.inputs.clone(), target: arch.into(), to_ptx };
        let mut targets = Vec::from_iter(lto_inputs(link).filter_map(|input| input.asked_target));
        let fitter = Fitter::new(release, gpu).policy(link.policy);
        for input in plan.inputs.iter_mut().filter(|input| input.form == Form::Ptx) {
            let fitted = fitter.fit_anyway(&input.bytes).map_err(|refusal| {
                let cause = format!("in {}: {}", input.name, refusal.cause());
                Error::invalid_code(cause, refusal.fix()).with_source(refusal)
            })?;
            targets.extend(Header::parse(fitted.text()).ok().map(|header| header.target));
            input.bytes = fitted.into_text().into_owned().into_bytes().into();
        }
        // Code for one GPU or one family, such as `sm_90a`, has to be asked for by that ending.
        for ending in ['f', 'a'] {
            let is_asked = |it: &Target| it.to_string().ends_with(ending) && it.builds_for(arch);
            let target = format!("{arch}{ending}").parse::<Target>().ok();
            let target = target.filter(|target| target.is_known_to(release.max_ptx()));
            plan.target = target.filter(|_| targets.iter().any(is_asked)).unwrap_or(plan.target);
        }
        Ok(plan)
    }
}

fn lto_inputs<'a>(link: &Link<'a>) -> impl Iterator<Item = &'a Compiled> {
    link.compiled.iter().copied().filter(|input| input.lto_ir().is_some())
}

fn is_all_lto(link: &Link<'_>) -> bool {
    link.inputs.iter().all(|input| input.form == Form::LtoIr)
}

fn is_archive(input: &Input<'_>) -> bool {
    input.form == Form::Image && input.bytes.starts_with(b"!<")
}
