//! Many forms in one module, so that one run of an assembler judges them all.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use cuvise::PtxVersion;
use cuvise::ptx::internal::cut::Builds;
use cuvise::ptx::{Fitter, Target};

use super::forms::Form;
use crate::judge::{Judge, KEEPS_CRASHING, complaint};

/// A line that every assembler refuses and then reads on from, and how it names it in its log.
const BEACON: &str = ".entry beacon_NAME() { cuvise_beacon; }";
const BEACON_ERROR: &str = "'cuvise_beacon'";

/// The first complaint about each form that has any, by its position.
pub type Refusals = BTreeMap<usize, String>;

/// What one run of an assembler came to.
struct Run {
    errors: Refusals,
    lines_read: usize,
}

/// How far an assembler must get.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// To the end of the text. It finds what is too new by then, and this is far quicker.
    Parse,
    Generate,
}

/// A module with one form on each line. A form that is left out leaves its line empty.
#[derive(Clone)]
pub struct Batch {
    header: Vec<String>,
    lines: Vec<String>,
    target: Target,
}

impl Batch {
    pub fn new(forms: &[Form], version: PtxVersion, target: Target) -> Self {
        let header = [format!(".version {version}"), format!(".target {target}")];
        let header = header.into_iter().chain([".address_size 64".into()]).collect();
        let lines = forms.iter().enumerate().map(|(index, form)| form.module_line(index)).collect();
        Self { header, lines, target }
    }

    pub fn text(&self) -> String {
        [&self.header[..], &self.lines].concat().join("\n") + "\n"
    }

    pub fn only(&self, wanted: &BTreeSet<usize>) -> Self {
        let mut batch = self.clone();
        let unwanted = batch.lines.iter_mut().enumerate().filter(|(it, _)| !wanted.contains(it));
        unwanted.for_each(|(_, line)| line.clear());
        batch
    }

    /// The forms as they are fitted, and the numbers of those that are left out as unfit.
    pub fn fit(&self, fitter: &Fitter) -> Result<(Self, BTreeSet<usize>)> {
        let builds = Builds::new([self.text()])?;
        let index = &builds.all()[0];
        let fitted = index.fit(fitter)?;
        let blamed = index.blame(&fitted);
        let unfit: BTreeSet<_> = blamed.iter().filter_map(|it| Form::index_of(it.name)).collect();
        let mut header: Vec<_> = fitted.text().lines().map(str::to_owned).collect();
        let mut lines = header.split_off(self.header.len());
        unfit.iter().for_each(|&index| lines[index].clear());
        Ok((Self { header, lines, target: self.target }, unfit))
    }

    /// What the judge has against each form that it refuses.
    pub fn refusals(&self, judge: &Judge, depth: Depth) -> Result<Refusals> {
        match depth {
            Depth::Parse => self.parse_all(judge),
            Depth::Generate => self.generate(judge),
        }
    }

    /// Errors in generating code name no line, so a batch that has any is halved.
    fn generate(&self, judge: &Judge) -> Result<Refusals> {
        let Err(log) = judge.compile(self.text().as_bytes(), &self.target.to_string())? else {
            return Ok(Refusals::new());
        };
        if let [_] = self.lines[..] {
            return Ok([(0, complaint(&log).to_owned())].into());
        }
        let mut first = self.clone();
        let second = Self { lines: first.lines.split_off(self.lines.len() / 2), ..self.clone() };
        let later =
            second.generate(judge)?.into_iter().map(|(at, log)| (at + first.lines.len(), log));
        Ok(first.generate(judge)?.into_iter().chain(later).collect())
    }

    /// A syntax error ends a run, so the next one starts after it.
    fn parse_all(&self, judge: &Judge) -> Result<Refusals> {
        let mut refusals = Refusals::new();
        let mut start = 0;
        let mut stride = self.lines.len();
        while start < self.lines.len() {
            let end = self.lines.len().min(start + stride);
            let Run { errors, lines_read } = match self.parse(judge, &self.lines[start..end])? {
                Some(run) => run,
                None if end - start == 1 => {
                    Run { errors: [(0, "it crashes".into())].into(), lines_read: 1 }
                }
                None => {
                    stride = (end - start) / 2;
                    continue;
                }
            };
            refusals.extend(errors.into_iter().map(|(offset, message)| (start + offset, message)));
            start += lines_read;
            stride = (4 * lines_read).max(64);
        }
        Ok(refusals)
    }

    /// `None` if the judge crashes.
    fn parse(&self, judge: &Judge, lines: &[String]) -> Result<Option<Run>> {
        let [first, last] = ["first", "last"].map(|name| [BEACON.replace("NAME", name)]);
        let text = [&self.header[..], &first, lines, &last].concat().join("\n") + "\n";
        let log =
            judge.compile(text.as_bytes(), &self.target.to_string())?.err().unwrap_or_default();
        if log.ends_with(KEEPS_CRASHING) {
            return Ok(None);
        }
        let mut complaints = log.lines().filter_map(error_in);
        // Some judges put lines of their own in front, so the first beacon gives the offset.
        let beacon = complaints.next().filter(|(_, message)| message.contains(BEACON_ERROR));
        let (beacon_line, _) = beacon.with_context(|| format!("{}: {log:.400}", judge.name))?;
        let mut run = Run { errors: Refusals::new(), lines_read: 0 };
        for (line, message) in complaints {
            let offset = line.saturating_sub(beacon_line + 1);
            run.lines_read = run.lines_read.max(offset + 1).min(lines.len());
            if !message.contains(BEACON_ERROR) {
                run.errors.entry(offset.min(lines.len() - 1)).or_insert_with(|| message.to_owned());
            }
        }
        ensure!(run.lines_read > 0, "{} stopped: {log:.400}", judge.name);
        Ok(Some(run))
    }
}

/// The number and the message of `…, line 12; error   : …`.
fn error_in(line: &str) -> Option<(usize, &str)> {
    let (number, rest) = line.split_once(", line ")?.1.split_once("; ")?;
    let (severity, message) = rest.split_once(": ")?;
    matches!(severity.trim_end(), "error" | "fatal").then_some((number.parse().ok()?, message))
}
