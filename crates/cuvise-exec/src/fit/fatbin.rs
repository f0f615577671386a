//! Judging a fatbin. One that needs fitting is replaced by its PTX, which every call takes too.

use cuvise_image::{Cubin, Entry, EntryKind, Fatbin, ImageError};
use cuvise_ptx::internal::takes_header;
use cuvise_ptx::{Arch, CudaVersion, PtxVersion, Target};

use super::{Compiler, Job, Verdict, header_in, text_of};

impl Compiler {
    pub(super) fn judge_fatbin(&self, code: &[u8]) -> Verdict {
        let verdict = Fatbin::parse(code).and_then(|fatbin| {
            let gpus = self.gpus_for(fatbin.entries().iter().map(Entry::arch).min());
            match gpus.iter().all(|&gpu| self.takes(&fatbin, gpu)) {
                true => Ok(Verdict::Untouched),
                false => self.fit_fatbin(&fatbin, gpus[0]),
            }
        });
        verdict.unwrap_or_else(|error| Verdict::Unfit {
            cause: error.to_string(),
            fix: "build or copy the fatbin again".into(),
        })
    }

    fn takes(&self, fatbin: &Fatbin<'_>, gpu: Arch) -> bool {
        if self.job == Job::OptimisingLink && fatbin.entries().iter().any(Entry::is_lto_ir) {
            return true;
        }
        let (texts, cubins): (Vec<_>, Vec<_>) =
            fatbin.candidates(gpu).into_iter().partition(|entry| entry.kind() == EntryKind::Ptx);
        let headers = || texts.iter().filter_map(|entry| header_of(entry));
        // A toolkit writes the newest PTX that it knows, so that dates the machine code beside it.
        let toolkit = headers().next().map(|(version, _)| version.first_release());
        let best = headers().find(|(_, target)| target.builds_for(gpu));
        cubins.iter().any(|cubin| self.takes_cubin(cubin, gpu, toolkit))
            || best.is_some_and(|(version, it)| takes_header(&self.fitter(gpu), version, it))
    }

    /// `toolkit` is the release that seems to have built it. It is unpacked only if that would not do.
    fn takes_cubin(&self, entry: &Entry<'_>, gpu: Arch, toolkit: Option<CudaVersion>) -> bool {
        let is_too_new = || {
            let cubin = entry.contents().ok().and_then(|bytes| Cubin::parse(&bytes).ok());
            cubin.and_then(|cubin| cubin.toolkit()).is_some_and(|toolkit| !self.reads(toolkit))
        };
        entry.target().builds_for(gpu) && (toolkit.is_none_or(|it| self.reads(it)) || !is_too_new())
    }

    /// Whether it reads machine code from `toolkit`.
    fn reads(&self, toolkit: CudaVersion) -> bool {
        match self.job {
            Job::Module | Job::Library => toolkit.major() <= self.release.major(),
            Job::Link | Job::OptimisingLink => toolkit <= self.release,
        }
    }

    /// The best PTX that fits, or else what is wrong with the best.
    fn fit_fatbin(&self, fatbin: &Fatbin<'_>, gpu: Arch) -> Result<Verdict, ImageError> {
        let mut first_unfit = None;
        for entry in fatbin.candidates(gpu).iter().filter(|it| it.kind() == EntryKind::Ptx) {
            let contents = entry.contents()?;
            let text = text_of(&contents);
            match self.fit(text, gpu) {
                unfit @ Verdict::Unfit { .. } => _ = first_unfit.get_or_insert(unfit),
                // The compiler would choose the better one that we have passed over, and fail.
                Verdict::Untouched if first_unfit.is_some() => {
                    let ptx = [text, b"\0"].concat();
                    return Ok(Verdict::Fitted { ptx, gpu, changes: Vec::new() });
                }
                verdict => return Ok(verdict),
            }
        }
        Ok(first_unfit.unwrap_or_else(|| self.without_ptx(fatbin, gpu)))
    }

    fn without_ptx(&self, fatbin: &Fatbin<'_>, gpu: Arch) -> Verdict {
        let entries = fatbin.entries();
        // A program may load libraries for other GPUs and never use them, and other kinds of code may serve.
        if self.job == Job::Library
            || entries.is_empty()
            || entries.iter().any(|entry| entry.kind() == EntryKind::Other)
        {
            return Verdict::Untouched;
        }
        let held: Vec<_> = entries.iter().map(|entry| entry.target().to_string()).collect();
        let held = held.join(", ");
        Verdict::Unfit {
            cause: format!("the fatbin has no PTX, and none of its code ({held}) suits {gpu}"),
            fix: "build it with PTX included: `-gencode arch=compute_NN,code=compute_NN`".into(),
        }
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
