//! The steps of a graph, which each replay takes again.

use std::ops::Range;

use super::step::{Occasion, Reading};
use super::{Step, Touches};

#[derive(Default)]
pub(crate) struct Script {
    /// Each with the positions of its touches.
    steps: Vec<(Step, Range<usize>)>,
    touches: Touches,
    records: usize,
}

impl Script {
    pub fn push(&mut self, step: Step, add_touches: impl FnOnce(&mut Touches)) {
        let start = self.touches.len();
        add_touches(&mut self.touches);
        self.records += usize::from(step.has_record());
        self.steps.push((step, start..self.touches.len()));
    }

    /// One with as many records, that does nothing.
    pub(super) fn emptied(&self) -> Self {
        Self { records: self.records, ..Self::default() }
    }

    /// How many of its steps have a record.
    pub fn records(&self) -> usize {
        self.records
    }

    pub fn is_poisoned(&self) -> bool {
        self.touches.are_poisoned()
    }

    /// `report` is given the position of a launch among those that have one.
    pub(super) fn settle(&self, report: impl Fn(usize) -> Reading, occasion: Occasion<'_>) {
        let mut reports = (0..self.records).map(report);
        for (step, touches) in &self.steps {
            let report = step.has_record().then(|| reports.next()).flatten();
            step.settle(&self.touches.get(touches.clone()), report.unwrap_or(Ok(None)), occasion);
        }
    }
}
