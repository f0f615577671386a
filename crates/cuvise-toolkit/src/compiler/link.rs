//! Giving a link to the newest assembler or linker whose output the driver loads.

use std::cmp::Reverse;

use cuvise_ptx::Fitter;
use cuvise_ptx::syntax::Header;

use super::Compiler;
use crate::choose::{Choice, Way, compiled_by};
use crate::job::{Form, Input};
use crate::tool::nvjitlink::NvJitLink;
use crate::tool::ptxas::{self, Ptxas};
use crate::{Compiled, Component, CudaVersion, Emit, Error, ErrorKind, Link, Result};

/// A link, made ready for one tool.
struct Plan<'a> {
    inputs: Vec<Input<'a>>,
    arch: String,
    to_ptx: bool,
}

impl Compiler {
    /// Links with nvJitLink, or assembles a single PTX input with ptxas if that is as new.
    ///
    /// The tool is no older than the compiler of any LTO-IR input. LTO-IR links to PTX where the
    /// driver would not load the tool's machine code.
    #[doc(alias = "nvJitLinkComplete")]
    pub fn link(&self, link: &Link<'_>) -> Result<Compiled> {
        let wrong = |cause, fix| Err(Error::new(ErrorKind::InvalidArgument, cause, fix));
        if link.inputs.is_empty() {
            return wrong("the link has no input", "add one");
        }
        if link.emit == Emit::LtoIr || link.emit == Emit::Ptx && !is_all_lto(link) {
            return wrong("these inputs link only to machine code", "leave out `emit`");
        }
        let is_for_ptxas = matches!(link.inputs[..], [Input { form: Form::Ptx, .. }])
            && link.options.iter().all(|option| ptxas::option(option).is_some());
        let mut choices = if is_for_ptxas { self.rank(Component::Ptxas) } else { Vec::new() };
        choices.extend(self.rank(Component::NvJitLink));
        choices.sort_by_key(|choice| (choice.way, Reverse(choice.release)));

        let key = self
            .key("link")
            .with(format!("{:?} {:?}", link.emit, link.policy))
            .with_all(&link.options);
        let key =
            link.inputs.iter().fold(key, |key, input| key.with(&input.name).with(&input.bytes));
        let wanted = if is_for_ptxas { Component::Ptxas } else { Component::NvJitLink };
        let linked = self.first_able(wanted, choices, |path, choice| {
            self.cache.get_or(&key.clone().with_file(path), || self.link_with(choice, link))
        })?;
        let names = link.compiled.iter().flat_map(|compiled| &compiled.names).cloned().collect();
        Ok(Compiled { names, ..linked })
    }

    fn link_with(&self, choice: &Choice<'_>, link: &Link<'_>) -> Result<Compiled> {
        if choice.tool == Component::Ptxas {
            let ptxas = Ptxas::load(choice.path)?;
            let plan = self.plan(choice, ptxas.release, link)?;
            return ptxas.assemble(&plan.inputs[0], &plan.arch, &link.options);
        }
        let linker = NvJitLink::load(choice.path)?;
        let plan = self.plan(choice, linker.release, link)?;
        linker.link(&plan.inputs, &plan.arch, &link.options, plan.to_ptx)
    }

    /// `release` is the tool's own word, which file names may not have told.
    fn plan<'a>(
        &self,
        choice: &Choice<'_>,
        release: CudaVersion,
        link: &Link<'a>,
    ) -> Result<Plan<'a>> {
        let (driver, gpu) = (self.machine.driver, self.machine.gpu);
        let unsuitable = |why| Err(Error::unsuitable(choice.path, format!("CUDA {release} {why}")));
        let (way, arch) = self.machine.way(release, &compiled_by(release));
        let to_ptx = link.emit == Emit::Ptx
            || link.emit == Emit::Best && way != Way::MachineCode && is_all_lto(link);
        if !to_ptx && way != Way::MachineCode {
            return unsuitable(format!("makes no {gpu} machine code that driver {driver} loads"));
        }
        for compiler in
            link.compiled.iter().filter(|input| input.lto_ir().is_some()).map(|input| input.release)
        {
            if compiler > release || compiler.major() != release.major() {
                return unsuitable(format!("cannot read the LTO-IR of CUDA {compiler}"));
            }
        }

        let mut plan = Plan { inputs: link.inputs.clone(), arch: arch.to_string(), to_ptx };
        let fitter = Fitter::new(release, gpu).policy(link.policy);
        for input in plan.inputs.iter_mut().filter(|input| input.form == Form::Ptx) {
            let fitted = fitter.fit_anyway(&input.bytes).map_err(|refusal| {
                Error::new(
                    ErrorKind::InvalidCode,
                    format!("in {}: {}", input.name, refusal.cause()),
                    refusal.fix(),
                )
            })?;
            // Code for one GPU alone, such as `sm_90a`, has to be asked for by that name.
            if Header::parse(fitted.text())
                .is_ok_and(|header| header.target.to_string().ends_with('a'))
            {
                plan.arch = format!("{arch}a");
            }
            input.bytes = fitted.into_text().into_owned().into_bytes().into();
        }
        Ok(plan)
    }
}

fn is_all_lto(link: &Link<'_>) -> bool {
    link.inputs.iter().all(|input| input.form == Form::LtoIr)
}
