//! Fitting a module to a driver and a GPU.

use std::borrow::Cow;

use crate::feature::Level;
use crate::rewrite::{Obstacle, Rewriter};
use crate::syntax::{Header, Item, Module};
use crate::{
    Arch, Change, CudaVersion, Outline, PtxVersion, Refusal, RefusalKind, Target, retarget, text,
};

/// How far `.target` may be lowered for a GPU that is older than the code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Policy {
    /// Lower it with a warning, but not from sm_70 or later to below sm_70.
    #[default]
    Default,
    /// Never lower it for an older GPU, because `__CUDA_ARCH__` choices are baked in.
    Strict,
    /// Lower it below sm_70 too. Threads of a warp then stop making progress independently, so
    /// code such as a spinlock can deadlock.
    AllowPreVolta,
}

/// A driver and a GPU to fit PTX to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fitter {
    driver: CudaVersion,
    gpu: Arch,
    limit: PtxVersion,
    policy: Policy,
}

/// PTX that a driver takes, and what it took to get there.
#[derive(Clone, Debug)]
pub struct Fitted<'a> {
    text: Cow<'a, str>,
    changes: Vec<Change>,
    outline: Outline,
    doubt: Option<Refusal>,
}

impl Fitter {
    /// Fits for the JIT compiler of `driver`, under the default policy.
    pub fn new(driver: CudaVersion, gpu: Arch) -> Self {
        Self {
            driver,
            gpu: gpu.as_named_by(driver),
            limit: driver.max_ptx(),
            policy: Policy::Default,
        }
    }

    /// Sets the policy.
    #[must_use]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Sets the newest PTX version to allow, for a driver that takes less than its release should.
    #[must_use]
    pub fn limit(self, limit: PtxVersion) -> Self {
        Self { limit, ..self }
    }

    /// Fits `input`, which may be UTF-8, UTF-16 or Latin-1, with any line ends. Clean PTX that
    /// already fits comes back borrowed.
    pub fn fit<'a>(&self, input: &'a (impl AsRef<[u8]> + ?Sized)) -> Result<Fitted<'a>, Refusal> {
        let mut fitted = self.fit_anyway(input)?;
        fitted.doubt.take().map_or(Ok(fitted), Err)
    }

    /// Like [`fit`](Self::fit), for a caller that has the driver at hand to judge. Where only
    /// this crate's tables object, the text comes back with the objection as its
    /// [`doubt`](Fitted::doubt).
    pub fn fit_anyway<'a>(
        &self,
        input: &'a (impl AsRef<[u8]> + ?Sized),
    ) -> Result<Fitted<'a>, Refusal> {
        self.run(input.as_ref(), true)
    }

    /// Fits `.version` and `.target` and nothing else, to measure what the rewrites add.
    #[doc(hidden)]
    pub fn fit_header<'a>(&self, input: &'a [u8]) -> Result<Fitted<'a>, Refusal> {
        self.run(input, false)
    }

    /// The line and name of the first construct that clean text's own header does not allow. The
    /// simulator refuses those as a real compiler would.
    #[doc(hidden)]
    pub fn first_too_new(text: &str) -> Result<Option<(usize, String)>, Refusal> {
        let header = Header::parse(text)?;
        let level = Level { version: retarget::effective(header.version), target: header.target };
        let (mut rewriter, mut changes) = (Rewriter::new(text, level), Vec::new());
        let module =
            Module::parse_with(text, header, |statement| rewriter.statement(statement), |_| false)?;
        rewriter.items(&module);
        let obstacle = rewriter.finish(&mut changes).1;
        let obstacle = obstacle.map(|it| (text::line_of(text.as_bytes(), it.at), it.construct));
        let rewritten = changes.into_iter().filter_map(|change| match change {
            Change::Rewrote { line, construct, .. } => Some((line, construct)),
            _ => None,
        });
        Ok(rewritten.chain(obstacle).min())
    }

    fn run<'a>(&self, input: &'a [u8], rewrite: bool) -> Result<Fitted<'a>, Refusal> {
        let mut changes = Vec::new();
        let text = text::clean(input, &mut changes)?;
        let header = Header::parse(&text)?;
        let version = retarget::version(header.version, self.limit);

        let mut best = None;
        for target in retarget::targets(header.target, retarget::effective(version), self.gpu) {
            let pass = self.pass(&text, &header, Level { version, target }, rewrite)?;
            let clear = pass.doubt.is_none();
            best = Some(pass);
            if clear {
                break;
            }
        }
        let Some(pass) = best else {
            return Err(self.unsupported().unwrap_or_else(|| {
                let cause = format!("PTX {version} has no target that builds for {}", self.gpu);
                Refusal::new(
                    RefusalKind::NeedsOtherGpu,
                    cause,
                    "compile the source again for this GPU",
                )
            }));
        };
        changes.extend(pass.changes);
        let doubt = self.unsupported().or(pass.doubt);
        Ok(Fitted {
            text: pass.text.map_or(text, Cow::Owned),
            changes,
            outline: pass.outline,
            doubt,
        })
    }

    /// Brings the whole text to one level.
    fn pass(
        &self,
        text: &str,
        header: &Header,
        level: Level,
        rewrite: bool,
    ) -> Result<Pass, Refusal> {
        let Level { version, target } = level;
        let mut changes = Vec::new();
        let mut rewriter =
            Rewriter::new(text, Level { version: retarget::effective(version), target });

        // Compilers want the number on the directive's line, with no comment between them.
        let is_split = text[header.version_span.clone()].contains(['\n', '/']);
        if version != header.version {
            changes.push(Change::Version { from: header.version, to: version });
        } else if is_split {
            changes.push(Change::Cleaned { what: "joined `.version` and its number" });
        }
        if !changes.is_empty() {
            rewriter.replace(header.version_span.clone(), format!(".version {version}"));
        }
        if target != header.target {
            let older_gpu = self.gpu.chip() < header.target.arch.chip();
            changes.push(Change::Target { from: header.target, to: target, older_gpu });
            for span in &header.target_spans {
                rewriter.replace(span.clone(), target.to_string());
            }
        }

        // Under an unchanged header the file is as valid as it ever was.
        let lowered = rewrite && (version != header.version || target != header.target);
        let outline = Outline::read(text, header.clone(), |statement| {
            if lowered {
                rewriter.statement(statement);
            }
        });
        let (outline, module) = outline?;
        self.check_policy(header.target, target)
            .map_err(|refusal| refusal.at(text.as_bytes(), header.target_spans[0].start))?;
        if lowered {
            rewriter.items(&module);
        }
        let has_debug_info =
            |item: &Item<'_>| matches!(item, Item::Section { name: ".debug_info", .. });
        if let Some(span) =
            header.debug.clone().filter(|_| !module.items.iter().any(has_debug_info))
        {
            changes.push(Change::Cleaned {
                what: "removed `debug` from a file with no debug information",
            });
            rewriter.replace(span, String::new());
        }

        let (edited, obstacle) = rewriter.finish(&mut changes);
        let doubt = obstacle.map(|obstacle| self.refuse(text, &obstacle));
        Ok(Pass { text: edited, changes, outline, doubt })
    }

    fn check_policy(&self, from: Target, to: Target) -> Result<(), Refusal> {
        let gpu = self.gpu;
        let (cause, leave) = match self.policy {
            Policy::Strict if gpu.chip() < from.arch.chip() => (
                format!(
                    "`.target {from}` is newer than this {gpu} GPU, and the strict policy forbids lowering it"
                ),
                "use the default policy",
            ),
            Policy::Default if to.arch < Arch::VOLTA && from.arch >= Arch::VOLTA => (
                format!(
                    "`.target {from}` lets threads of a warp wait for each other, which can deadlock on {gpu}"
                ),
                "opt in with `Policy::AllowPreVolta` (`--policy allow-pre-volta`)",
            ),
            _ => return Ok(()),
        };
        let fix = format!("compile the source for {gpu} or older, or {leave}");
        Err(Refusal::new(RefusalKind::Policy, cause, fix).about(&format!(".target {from}"), None))
    }

    fn unsupported(&self) -> Option<Refusal> {
        let Self { driver, gpu, .. } = *self;
        let (cause, fix) = if driver < CudaVersion::OLDEST {
            (
                format!("CUDA {driver} is older than any supported driver"),
                update_to(CudaVersion::OLDEST),
            )
        } else if gpu.is_dropped_by(driver) {
            let fix = match CudaVersion::known().rfind(|&release| !gpu.is_dropped_by(release)) {
                Some(last) => format!("install a driver for CUDA {last} or older"),
                None => "use a newer GPU".to_owned(),
            };
            (format!("drivers for CUDA {driver} no longer support {gpu}"), fix)
        } else {
            return None;
        };
        Some(Refusal::new(RefusalKind::Unsupported, cause, fix))
    }

    fn refuse(&self, text: &str, obstacle: &Obstacle) -> Refusal {
        let Obstacle { construct, features, at } = obstacle;
        let gpu = self.gpu;
        let needs = features.iter().filter_map(|feature| feature.version_on(gpu)).max();
        let refusal =
            match (features.iter().rfind(|feature| feature.version_on(gpu).is_none()), needs) {
                (None, Some(needs)) if needs > self.limit => {
                    let fix = update_to(needs.first_release());
                    let cause = format!("`{construct}` needs PTX {needs}");
                    Refusal::new(RefusalKind::NeedsNewerDriver, cause, fix)
                        .about(construct, Some(needs))
                }
                (None, _) => {
                    let cause = format!(
                        "`{construct}` is newer than the file's own `.version` or `.target`"
                    );
                    let fix = format!("compile the source again for {gpu}");
                    Refusal::new(RefusalKind::Malformed, cause, fix).about(construct, None)
                }
                (Some(feature), _) => {
                    let cause =
                        format!("`{construct}` needs {}, and this GPU is {gpu}", feature.gpus());
                    let fix = format!(
                        "compile the source for {gpu}, or run on a GPU that has the feature"
                    );
                    Refusal::new(RefusalKind::NeedsOtherGpu, cause, fix).about(construct, None)
                }
            };
        refusal.at(text.as_bytes(), *at)
    }
}

fn update_to(release: CudaVersion) -> String {
    match release.driver_branch() {
        Some(branch) => format!("update to driver {branch} (CUDA {release}) or later"),
        None => format!("update to a driver for CUDA {release} or later"),
    }
}

/// The result of bringing a text to one level.
struct Pass {
    /// `None` if nothing had to change.
    text: Option<String>,
    changes: Vec<Change>,
    outline: Outline,
    doubt: Option<Refusal>,
}

impl<'a> Fitted<'a> {
    /// The PTX: ASCII with no NUL, each line where it was in the input.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The PTX, borrowed from the input if nothing in it had to change.
    pub fn into_text(self) -> Cow<'a, str> {
        self.text
    }

    /// What was changed.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// The kernels and variables.
    pub fn outline(&self) -> &Outline {
        &self.outline
    }

    /// Why the driver will probably refuse this text. Only [`Fitter::fit_anyway`] leaves a doubt.
    pub fn doubt(&self) -> Option<&Refusal> {
        self.doubt.as_ref()
    }
}
