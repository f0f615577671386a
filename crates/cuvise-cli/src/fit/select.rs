//! Choosing what to fit: which modules of the input, which build of each, and which kernels.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use cuvise::internal::Catalog;
use cuvise::ptx::internal::check::{Checked, check};
use cuvise::ptx::internal::cut::{Builds, Index};
use cuvise::ptx::internal::without_line_markers;
use cuvise::ptx::{Change, Fitter, Refusal};
use cuvise::{Arch, CudaVersion, Policy};
use cuvise_image::Format;
use cuvise_image::internal::is_binary;

pub struct Request<'a> {
    pub driver: CudaVersion,
    pub gpu: Arch,
    pub policy: Policy,
    /// Empty for everything.
    pub kernels: &'a [String],
    pub skips_unfit: bool,
    pub is_checked: bool,
}

#[derive(Default)]
pub struct Outcome {
    /// There is at least one.
    pub modules: Vec<Module>,
    pub left_out: Vec<LeftOut>,
    /// The device code that is not used, in words.
    pub passed_over: Vec<String>,
}

pub struct Module {
    /// Which part of the input it is, unless it is all of it.
    pub source: Option<String>,
    pub text: String,
    pub changes: Vec<Change>,
    pub is_cut: bool,
}

pub struct LeftOut {
    pub name: String,
    /// If not, it is a device function that no kernel calls.
    pub is_kernel: bool,
    pub cause: String,
    /// `None` if only another build has the kernel than the one that was taken.
    pub refusal: Option<Refusal>,
}

impl LeftOut {
    fn unfit(name: &str, is_kernel: bool, refusal: Refusal) -> Self {
        Self { name: name.to_owned(), is_kernel, cause: refusal.cause(), refusal: Some(refusal) }
    }
}

impl Request<'_> {
    fn fitter(&self) -> Fitter {
        Fitter::new(self.driver, self.gpu).policy(self.policy)
    }

    /// Whether a module is fitted whole or not at all.
    fn takes_all(&self) -> bool {
        self.kernels.is_empty() && !self.skips_unfit && !self.is_checked
    }

    fn module(&self, ptx: &[u8]) -> Result<Module, Refusal> {
        let fitted = self.fitter().fit(ptx)?;
        let changes = fitted.changes().to_vec();
        Ok(Module { source: None, text: fitted.into_text().into_owned(), changes, is_cut: false })
    }

    pub fn fit(&self, name: &str, input: &[u8]) -> Result<Outcome> {
        let is_container = is_binary(input) && Format::of(input) != Format::Cubin;
        if !is_container && self.takes_all() {
            return Ok(Outcome { modules: vec![self.module(input)?], ..Outcome::default() });
        }
        let mut catalog = Catalog::<()>::new(self.driver, self.gpu, self.policy);
        catalog.add(name, input).map_err(|error| match error.refusal() {
            Some(refusal) => anyhow::Error::from(refusal.clone()),
            None => error.into(),
        })?;
        let mut outcome =
            Outcome { passed_over: catalog.passed_over().into(), ..Outcome::default() };
        let mut wanted = vec![Vec::new(); catalog.sources().len()];
        for kernel in self.kernels {
            let home = catalog.home_of(kernel)?;
            wanted[home].push(&kernel[..]);
            let later = catalog.sources()[home + 1..].iter();
            let rivals = later.filter(|it| it.builds.all().iter().any(|it| it.has_kernel(kernel)));
            let note = |name| format!("{name} has another `{kernel}`, and the first is taken");
            outcome.passed_over.extend(rivals.map(|rival| note(&rival.name)));
        }
        for (source, wanted) in catalog.sources().iter().zip(wanted) {
            if wanted.is_empty() && !self.kernels.is_empty() {
                continue;
            }
            let (build, module) = self.source(&source.builds, &wanted, &mut outcome.left_out)?;
            let is_whole_input = !is_container && source.builds.all().len() == 1;
            let source = format!("{}, built for {}", source.name, build.target());
            let source = (!is_whole_input).then_some(source);
            outcome.modules.extend(module.map(|module| Module { source, ..module }));
        }
        match (&outcome.modules[..], outcome.left_out.first().and_then(|it| it.refusal.as_ref())) {
            ([], Some(refusal)) => Err(refusal.clone().into()),
            ([], _) => bail!("no kernel is left"),
            _ => Ok(outcome),
        }
    }

    /// The build that was taken, and what was made of it unless all its kernels were left out.
    fn source<'b>(
        &self,
        builds: &'b Builds,
        wanted: &[&str],
        left_out: &mut Vec<LeftOut>,
    ) -> Result<(&'b Index<'static>, Option<Module>)> {
        let all: Vec<_> = builds.kernels(self.gpu).into_iter().map(|it| it.name()).collect();
        let kernels = if wanted.is_empty() { &all } else { wanted };
        let build = self.choose(builds, kernels);
        let cause = format!("the build that was taken, for {}, does not have it", build.target());
        let lacking = kernels.iter().filter(|kernel| !build.has_kernel(kernel));
        if let Some(kernel) =
            lacking.clone().next().filter(|_| !wanted.is_empty() && !self.skips_unfit)
        {
            bail!("cannot keep `{kernel}`: {cause}\n  fix: fit it by itself, or use --skip-unfit");
        }
        left_out.extend(lacking.map(|&kernel| LeftOut {
            name: kernel.to_owned(),
            is_kernel: true,
            cause: cause.clone(),
            refusal: None,
        }));

        let mut text = if wanted.is_empty() { build.text().to_owned() } else { build.cut(wanted) };
        if self.is_checked {
            let present: Vec<_> =
                kernels.iter().copied().filter(|it| build.has_kernel(it)).collect();
            match self.with_checks(build, &present, left_out)? {
                Some(checked) => text = checked,
                None => return Ok((build, None)),
            }
        }
        if self.skips_unfit {
            match self.without_unfit(text, left_out)? {
                Some(rest) => text = rest,
                None => return Ok((build, None)),
            }
        }
        let text = without_line_markers(&text);
        let is_cut = text.len() != build.text().len();
        Ok((build, Some(Module { is_cut, ..self.module(text.as_bytes())? })))
    }

    fn choose<'b>(&self, builds: &'b Builds, kernels: &[&str]) -> &'b Index<'static> {
        let fitter = self.fitter();
        let ranked = builds.ranked(self.gpu);
        let fits = |build: &&Index<'_>| build.fit(&fitter).is_ok_and(|it| it.doubt().is_none());
        let chosen = match self.takes_all() {
            true => ranked.iter().copied().find(fits),
            false => builds.candidates(kernels, &fitter).first().copied(),
        };
        chosen.unwrap_or(ranked[0])
    }

    /// `None` if none of `kernels` can be checked.
    fn with_checks(
        &self,
        build: &Index<'_>,
        kernels: &[&str],
        left_out: &mut Vec<LeftOut>,
    ) -> Result<Option<String>> {
        let kernels: Vec<_> = BTreeSet::from_iter(kernels.iter().copied()).into_iter().collect();
        let Checked { text, plans } = check(build, &kernels)?;
        let is_empty = plans.iter().all(Result::is_err);
        for (name, plan) in kernels.into_iter().zip(plans) {
            let Err(refusal) = plan else { continue };
            if !self.skips_unfit {
                return Err(refusal.into());
            }
            left_out.push(LeftOut::unfit(name, true, refusal));
        }
        Ok((!is_empty).then_some(text))
    }

    /// `None` if that leaves none of its kernels.
    fn without_unfit(&self, text: String, left_out: &mut Vec<LeftOut>) -> Result<Option<String>> {
        let builds = Builds::new([&text])?;
        let index = &builds.all()[0];
        let fitted = index.fit(&self.fitter())?;
        if fitted.doubt().is_none() {
            return Ok(Some(text));
        }
        let kernels = index.blame(&fitted);
        let is_empty = !kernels.is_empty() && kernels.len() == index.kernels().len();
        for (is_kernel, all) in [(true, kernels), (false, index.blame_uncalled(&fitted))] {
            left_out
                .extend(all.into_iter().map(|it| LeftOut::unfit(it.name, is_kernel, it.refusal)));
        }
        Ok((!is_empty).then(|| index.without_unfit(&fitted)))
    }
}
