//! Judging the results of a suite.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

const LEAST_PERCENT: usize = 97;

/// Part of the names of some tests, and why they fail.
pub type Excuse = (&'static str, &'static str);

#[derive(Default, PartialEq)]
pub struct Tally {
    pub passed: BTreeSet<String>,
    pub failed: BTreeSet<String>,
}

impl Tally {
    /// Fails if too few passed, or one failed for no known cause. `log` is the suite's output.
    pub fn judge(&self, suite: &str, excuses: &[Excuse], log: &str) -> Result<()> {
        let passed = self.passed.difference(&self.failed).count();
        let ran = passed + self.failed.len();
        println!("{suite}: {passed} of {ran} pass");
        for (part, cause) in excuses {
            match self.failed.iter().filter(|name| name.contains(part)).count() {
                0 => {}
                count => println!("  {count} of `{part}`: {cause}"),
            }
        }
        let is_new = |name: &&String| !excuses.iter().any(|(part, _)| name.contains(part));
        let new: Vec<_> = self.failed.iter().filter(is_new).collect();
        ensure!(new.is_empty(), "{log}\n{suite} failed for no known cause: {new:#?}");
        ensure!(ran > 0 && 100 * passed >= LEAST_PERCENT * ran, "{log}\ntoo few of {suite} pass");
        Ok(())
    }
}
