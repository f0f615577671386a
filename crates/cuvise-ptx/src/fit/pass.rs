//! Fitting one clean module: its header first, then whatever that header does not allow.

use std::borrow::Cow;

use super::feature::Level;
use super::objection::Objection;
use super::retarget;
use super::rewrite::Rewriter;
use crate::syntax::Header;
use crate::{Change, Fitter, Outline, PtxVersion, Refusal, RefusalKind, Target, lines};

/// PTX that a driver takes, and what it took to get there.
///
/// ```
/// # let fitter = cuvise_ptx::Fitter::new("12.2".parse()?, "sm_86".parse()?);
/// let fitted = fitter.fit(".version 9.0\n.target sm_80\n.entry nothing() { ret; }")?;
/// assert!(fitted.text().starts_with(".version 8.2"));
/// assert_eq!(fitted.changes()[0].to_string(), ".version 9.0 -> 8.2");
/// assert_eq!(fitted.outline().kernels()[0].name(), "nothing");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Fitted<'a> {
    text: Cow<'a, str>,
    pub(crate) changes: Vec<Change>,
    outline: Outline,
    pub(crate) doubt: Option<Refusal>,
    /// Everything that has no older form, in the order of the text.
    pub(crate) objections: Vec<Objection>,
}

impl<'a> Fitted<'a> {
    pub(crate) fn into_owned(self) -> Fitted<'static> {
        let Self { text, changes, outline, doubt, objections } = self;
        Fitted { text: Cow::Owned(text.into_owned()), changes, outline, doubt, objections }
    }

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

impl Fitter {
    /// Fits one clean module.
    pub(crate) fn fit_clean<'a>(&self, text: &'a str) -> Result<Fitted<'a>, Refusal> {
        let header = Header::parse(text)?;
        let version = retarget::version(header.version, self.limit);
        let mut best = None;
        for target in retarget::targets(header.target, retarget::effective(version), self.gpu) {
            let level = Level { version, target, compiler: self.limit };
            if best.insert(self.pass(text, &header, level)?).objections.is_empty() {
                break;
            }
        }
        let Some(mut fitted) = best else {
            return Err(self.unsupported().unwrap_or_else(|| {
                let cause = format!("PTX {version} has no target that builds for {}", self.gpu);
                let fix = "compile the source again for this GPU";
                Refusal::new(RefusalKind::NeedsOtherGpu, cause, fix)
            }));
        };
        for (version, target) in
            retarget::raised(header.version, header.target, self.limit, self.gpu)
        {
            let is_of_header = |it: &Objection| it.refusal.kind() == RefusalKind::Malformed;
            if fitted.objections.iter().any(is_of_header) {
                fitted =
                    self.pass(text, &header, Level { version, target, compiler: self.limit })?;
            }
        }
        let first_objection = fitted.objections.first().map(|it| it.refusal.clone());
        fitted.doubt = self.unsupported().or(first_objection);
        Ok(fitted)
    }

    /// Brings the whole text to one level.
    fn pass<'a>(
        &self,
        text: &'a str,
        header: &Header,
        level: Level,
    ) -> Result<Fitted<'a>, Refusal> {
        let version = retarget::effective(level.version);
        let mut rewriter = Rewriter::new(text, Level { version, ..level });
        let mut changes = self.rewrite_header(text, header, level, &mut rewriter);

        // The table cannot know what a later version allows on which GPU.
        let looks_inside = !changes.is_empty() || version <= PtxVersion::NEWEST_KNOWN;
        let (outline, module) = Outline::read(text, header.clone(), |statement| {
            if looks_inside {
                rewriter.statement(statement);
            }
        })?;
        self.check_policy(header.target, level.target)
            .map_err(|refusal| refusal.at(text.as_bytes(), header.target_spans[0].start))?;
        if looks_inside {
            rewriter.module(&module)?;
        }
        changes.extend(rewriter.debug_option(&module));
        changes.extend(rewriter.changes());

        let (fitted, obstacles) = rewriter.finish();
        let objections = self.objections(text, header.target, &obstacles);
        Ok(Fitted { text: fitted, changes, outline, doubt: None, objections })
    }

    fn rewrite_header(
        &self,
        text: &str,
        header: &Header,
        Level { version, target, .. }: Level,
        rewriter: &mut Rewriter<'_>,
    ) -> Vec<Change> {
        let mut changes = Vec::new();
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
        changes
    }
}

/// Whether the compiler that `fitter` fits for takes this header as it is.
pub fn takes_header(fitter: &Fitter, version: PtxVersion, target: Target) -> bool {
    retarget::version(version, fitter.limit) == version
        && retarget::targets(target, retarget::effective(version), fitter.gpu) == [target]
}

/// A construct that a compiler would refuse for its age.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TooNew {
    /// Where it is.
    pub line: usize,
    /// The instruction or directive.
    pub construct: String,
}

/// The first construct in clean text that its own header does not allow, or that the compiler of PTX
/// `limit` lacks.
///
/// # Errors
///
/// If the text is damaged.
pub fn first_too_new(text: &str, limit: PtxVersion) -> Result<Option<TooNew>, Refusal> {
    let header = Header::parse(text)?;
    let version = retarget::effective(header.version);
    let level = Level { version, target: header.target, compiler: limit };
    let mut rewriter = Rewriter::new(text, level);
    let (_, module) = Outline::read(text, header, |statement| rewriter.statement(statement))?;
    rewriter.module(&module)?;
    let changes = rewriter.changes();
    let (_, obstacles) = rewriter.finish();
    let blocked = obstacles.into_iter().next().map(|obstacle| TooNew {
        line: lines::line_of(text.as_bytes(), obstacle.at),
        construct: obstacle.construct,
    });
    let rewritten = changes.into_iter().filter_map(|change| match change {
        Change::Rewrote { line, construct, .. } => Some(TooNew { line, construct }),
        _ => None,
    });
    Ok(rewritten.chain(blocked).min())
}
