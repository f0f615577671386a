//! The steps of a graph, which each replay takes again.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::step::{Occasion, Report};
use super::{Poison, Step, Touch};

#[derive(Default)]
pub(crate) struct Script {
    /// Each with the positions of its touches.
    steps: Vec<(Step, Range<usize>)>,
    touches: Vec<Touch>,
    /// All that they touch, once, by its address.
    poisons: HashMap<usize, Arc<Poison>>,
    records: usize,
}

impl Script {
    pub fn push(&mut self, step: Step, add_touches: impl FnOnce(&mut Vec<Touch>)) {
        let start = self.touches.len();
        add_touches(&mut self.touches);
        for poison in self.touches[start..].iter().filter_map(|touch| touch.poison.as_ref()) {
            self.poisons.entry(Arc::as_ptr(poison).addr()).or_insert_with(|| Arc::clone(poison));
        }
        self.records += usize::from(matches!(step, Step::Checked(_)));
        self.steps.push((step, start..self.touches.len()));
    }

    /// One with as many records, that does nothing.
    pub(super) fn emptied(&self) -> Self {
        Self { records: self.records, ..Self::default() }
    }

    /// How many of its steps are checked launches.
    pub fn records(&self) -> usize {
        self.records
    }

    pub fn is_poisoned(&self) -> bool {
        self.poisons.values().any(|poison| poison.is_any())
    }

    /// `report` is given the position of a launch among the checked ones.
    pub(super) fn settle(&self, report: impl Fn(usize) -> Report, occasion: Occasion<'_>) {
        let mut reports = (0..self.records).map(report);
        for (step, touches) in &self.steps {
            let report = matches!(step, Step::Checked(_)).then(|| reports.next()).flatten();
            step.settle(&self.touches[touches.clone()], report.unwrap_or(Ok(None)), occasion);
        }
    }
}
