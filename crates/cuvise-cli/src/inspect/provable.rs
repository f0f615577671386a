//! Whether launches of a kernel can be proved safe on the host, and what stands in the way.

use std::io::Write;

use anyhow::Result;
use cuvise::ptx::Refusal;
use cuvise::ptx::internal::check::{Remaining, Variant, conditions};
use cuvise::ptx::internal::cut::Index;
use serde_json::{Value, json};

/// The text has no more lines for one kernel. The JSON has all.
const MAX_SHOWN: usize = 3;

pub struct Provable {
    status: Status,
    /// The tests that every launch needs which comes to them.
    tests: Vec<Remaining>,
}

enum Status {
    Yes,
    /// Only a launch whose arguments make it skip the tests.
    WhenSkipped,
    No,
    /// It needs no test, but cannot run as it was written.
    Rewritten,
    Refused(Refusal),
}

impl Provable {
    pub fn of(build: &Index<'_>, kernel: &str) -> Self {
        let conditions = match conditions(build, kernel) {
            Ok(conditions) => conditions,
            Err(refusal) => return Self { status: Status::Refused(refusal), tests: Vec::new() },
        };
        let tests = conditions.obstacles();
        let status = match (conditions.may_take(Variant::Original), tests.is_empty()) {
            (true, true) => Status::Yes,
            (true, false) => Status::WhenSkipped,
            (false, true) => Status::Rewritten,
            (false, false) => Status::No,
        };
        Self { status, tests }
    }

    pub fn print(&self, out: &mut impl Write) -> Result<()> {
        let words = match &self.status {
            Status::Yes => "can be proved".into(),
            Status::WhenSkipped => "can be proved for a launch that skips these:".into(),
            Status::No => "keeps these tests:".into(),
            Status::Rewritten => "can be proved, and runs without its hints to the compiler".into(),
            Status::Refused(refusal) => format!("cannot be checked: {}", refusal.cause()),
        };
        writeln!(out, "    {words}")?;
        self.tests.iter().take(MAX_SHOWN).try_for_each(|test| writeln!(out, "      {test}"))?;
        if self.tests.len() > MAX_SHOWN {
            writeln!(out, "      and {} more", self.tests.len() - MAX_SHOWN)?;
        }
        Ok(())
    }

    pub fn to_json(&self) -> Value {
        let (status, reason) = match &self.status {
            Status::Yes => ("provable", None),
            Status::WhenSkipped => ("provable-if-skipped", None),
            Status::No => ("keeps-tests", None),
            Status::Rewritten => ("provable-without-hints", None),
            Status::Refused(refusal) => ("refused", Some(refusal.cause())),
        };
        let test = |it: &Remaining| json!({ "line": it.place.line.number, "instruction": it.instruction, "reason": it.reason });
        json!({ "status": status, "reason": reason, "tests": self.tests.iter().map(test).collect::<Value>() })
    }
}
