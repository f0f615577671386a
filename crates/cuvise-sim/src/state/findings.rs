//! The bugs that a machine has found.

use std::collections::HashMap;

use crate::report::{Kind, Report};

#[derive(Default)]
pub(crate) struct Findings {
    pub reports: Vec<Report>,
    /// With `findings=warn`, how often each kind of bug was outlived, by where it is.
    warnings: HashMap<(Kind, String), u64>,
}

impl Findings {
    pub fn add(&mut self, report: Report) {
        eprintln!("cuvise-sim: {report}");
        self.reports.push(report);
    }

    /// Only the first of a kind in one place is kept and printed.
    pub fn warn(&mut self, report: Report) {
        let place = match report.site() {
            Some(site) => format!("`{}`, PTX line {}", site.kernel, site.line),
            None => "the work of streams".into(),
        };
        let count = self.warnings.entry((report.kind(), place)).or_default();
        *count += 1;
        if *count == 1 {
            eprintln!("cuvise-sim: warning: {report}");
            self.reports.push(report);
        }
    }

    /// A line for each warning, or nothing if there were none.
    pub fn summary(&self) -> String {
        let line = |((kind, place), count): (&(Kind, String), &u64)| {
            format!("{kind:?} in {place}: {count}")
        };
        let mut lines: Vec<_> = self.warnings.iter().map(line).collect();
        lines.sort();
        if lines.is_empty() {
            return String::new();
        }
        let lines = lines.join("\n  ");
        format!("cuvise-sim: the warnings, and how many operations gave each:\n  {lines}\n")
    }
}
