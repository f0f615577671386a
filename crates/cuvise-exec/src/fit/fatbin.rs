//! Judging a fatbin.
//!
//! One that needs fitting is replaced by its PTX, which every call takes too. Only a library for several kinds of
//! GPU gets a new fatbin, so that each still runs the build that was meant for it.

use cuvise_image::internal::assemble;
use cuvise_image::{Cubin, Entry, EntryKind, Fatbin, ImageError};
use cuvise_ptx::internal::takes_header;
use cuvise_ptx::{Arch, CudaVersion, PtxVersion, Target};

use super::{Compiler, Fit, Job, Unfit, header_in, text_of};

impl From<ImageError> for Unfit {
    fn from(error: ImageError) -> Self {
        Self { cause: error.to_string(), fix: "build or copy the fatbin again".into() }
    }
}

impl Compiler {
    pub(super) fn judge_fatbin(&self, code: &[u8]) -> Result<Option<Fit>, Unfit> {
        let fatbin = Fatbin::parse(code)?;
        let entries = fatbin.entries();
        if self.job == Job::OptimisingLink && entries.iter().any(Entry::is_lto_ir) {
            return Ok(None);
        }
        let gpus = self.gpus_for(entries.iter().map(Entry::arch).min());
        let mut kept = Vec::new();
        let mut fits = Vec::new();
        for &gpu in &gpus {
            match self.taken(&fatbin, gpu) {
                Some(entry) => kept.push(entry),
                None => fits.extend(self.fit_best(&fatbin, gpu)?),
            }
        }
        if gpus.len() == 1 || fits.is_empty() {
            return Ok(fits.pop());
        }

        kept.dedup_by(|a, b| std::ptr::eq(*a, *b));
        fits.dedup_by(|a, b| a.code == b.code);
        let texts = fits.iter().filter_map(|fit| {
            let text = text_of(&fit.code);
            let header = header_in(text)?;
            Some((header.version, header.target, str::from_utf8(text).ok()?))
        });
        let code = assemble(&kept, &texts.collect::<Vec<_>>());
        let changes = fits.iter().flat_map(|fit| fit.changes.clone()).collect();
        let passed_over = fits.into_iter().find_map(|fit| fit.passed_over);
        Ok(Some(Fit { code, gpus, changes, passed_over }))
    }

    /// The entry that the compiler would choose for `gpu`, if it takes that as it is.
    fn taken<'f, 'a>(&self, fatbin: &'f Fatbin<'a>, gpu: Arch) -> Option<&'f Entry<'a>> {
        let (texts, cubins): (Vec<_>, Vec<_>) =
            fatbin.candidates(gpu).into_iter().partition(|entry| entry.kind() == EntryKind::Ptx);
        let headers = || texts.iter().filter_map(|&entry| Some((entry, header_of(entry)?)));
        // A toolkit writes the newest PTX that it knows, so that dates the machine code beside it.
        let toolkit = headers().next().map(|(_, (version, _))| version.first_release());
        cubins.into_iter().find(|cubin| self.takes_cubin(cubin, gpu, toolkit)).or_else(|| {
            let (best, (version, target)) = headers().find(|(_, (_, it))| it.builds_for(gpu))?;
            takes_header(&self.fitter(gpu), version, target).then_some(best)
        })
    }

    /// `toolkit` is the release that seems to have built it. It is unpacked only if that would not do.
    fn takes_cubin(&self, entry: &Entry<'_>, gpu: Arch, toolkit: Option<CudaVersion>) -> bool {
        let is_too_new = || {
            let cubin = entry.contents().ok().and_then(|bytes| Cubin::parse(&bytes).ok());
            cubin.and_then(|cubin| cubin.toolkit()).is_some_and(|toolkit| !self.reads(toolkit))
        };
        !self.wants_ptx
            && entry.target().builds_for(gpu)
            && (toolkit.is_none_or(|it| self.reads(it)) || !is_too_new())
    }

    /// Whether it reads machine code from `toolkit`.
    fn reads(&self, toolkit: CudaVersion) -> bool {
        match self.job {
            Job::Module | Job::Library => toolkit.major() <= self.release.major(),
            Job::Link | Job::OptimisingLink => toolkit <= self.release,
        }
    }

    /// The best PTX that fits, or else what is wrong with the best.
    fn fit_best(&self, fatbin: &Fatbin<'_>, gpu: Arch) -> Result<Option<Fit>, Unfit> {
        let mut best_unfit = None;
        let mut passed_over = None;
        for entry in fatbin.candidates(gpu).iter().filter(|it| it.kind() == EntryKind::Ptx) {
            match self.fit(text_of(&entry.contents()?), gpu) {
                Ok(fit) => return Ok(Some(Fit { passed_over, ..fit })),
                Err(unfit) => {
                    if entry.target().builds_for(gpu) {
                        passed_over.get_or_insert((entry.target(), unfit.cause.clone()));
                    }
                    best_unfit.get_or_insert(unfit);
                }
            }
        }
        best_unfit.or_else(|| self.lack_of_ptx(fatbin, gpu)).map_or(Ok(None), Err)
    }

    fn lack_of_ptx(&self, fatbin: &Fatbin<'_>, gpu: Arch) -> Option<Unfit> {
        let entries = fatbin.entries();
        // A program may load libraries for other GPUs and never use them, and other kinds of code may serve.
        if self.job == Job::Library
            || self.wants_ptx
            || entries.is_empty()
            || entries.iter().any(|entry| entry.kind() == EntryKind::Other)
        {
            return None;
        }
        let held: Vec<_> = entries.iter().map(|entry| entry.target().to_string()).collect();
        let held = held.join(", ");
        Some(Unfit {
            cause: format!("the fatbin has no PTX, and none of its code ({held}) suits {gpu}"),
            fix: "build it with PTX included: `-gencode arch=compute_NN,code=compute_NN`".into(),
        })
    }
}

/// The `.version` and the `.target` of PTX. The fatbin's record of them spares unpacking it.
fn header_of(entry: &Entry<'_>) -> Option<(PtxVersion, Target)> {
    if let Some(version) = entry.ptx_version().filter(|_| entry.is_compressed()) {
        return Some((version, entry.target()));
    }
    let header = header_in(&entry.contents().ok()?)?;
    Some((header.version, header.target))
}
