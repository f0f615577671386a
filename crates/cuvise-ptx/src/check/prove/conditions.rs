//! What the host keeps of a kernel's proof, and what it makes of that at a launch.

use super::Input;
use super::logic::{Condition, Logic};
use super::program::{Compiler, ListId, Program, Run};
use super::reason::{Remaining, Requirement};
use super::walk::Basis;
use crate::check::{Field, Place, Variant};

/// The conditions on a launch under which a kernel's tests cannot fail.
///
/// A launch is a function that gives the value of each [`Input`].
#[derive(Debug)]
pub struct Conditions {
    pub(super) program: Program,
    /// That the two short conditions below say what those of the tests do.
    pub(super) signs: ListId,
    /// For the tests that a lean kernel lacks, and for the others.
    pub(super) lean: ListId,
    pub(super) rest: ListId,
    /// Those that some launch may need, in the order of the code.
    pub(super) tests: Vec<Test>,
    /// How many parameters the kernel has, and the pointers inside them.
    pub(super) arguments: usize,
    pub(super) fields: Vec<Field>,
    /// Whether the kernel as it was written tells the compiler something that is not proved.
    pub(super) has_promises: bool,
}

#[derive(Debug)]
pub(super) struct Test {
    pub place: Place,
    pub instruction: String,
    pub basis: Basis,
    pub parts: Vec<(Requirement, ListId)>,
    pub is_skipped: ListId,
    /// Whether no launch that comes to it can be proved.
    pub needs_gpu: bool,
    /// Whether some launches do not come to it.
    pub may_be_skipped: bool,
    /// Whether a null pointer decides that.
    pub is_optional: bool,
    /// Whether a lean kernel has it.
    pub stays: bool,
}

/// How much a launch proves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No test can fail.
    Complete,
    /// Only those of the lean kernel can.
    Partial,
    /// It needs all its tests.
    Failed,
}

impl Conditions {
    /// Those that no launch meets.
    pub fn never() -> Self {
        let logic = Logic::new(0);
        let mut compiler = Compiler::new(&logic);
        let [signs, lean] = [Condition::TRUE, Condition::FALSE].map(|it| compiler.condition(it));
        Self {
            program: compiler.program,
            signs,
            lean,
            rest: lean,
            tests: Vec::new(),
            arguments: 0,
            fields: Vec::new(),
            has_promises: false,
        }
    }

    /// It allocates only for a long kernel, and a launch with negative numbers.
    #[inline]
    pub fn verdict(&self, launch: impl Fn(Input) -> i64) -> Verdict {
        let launch = &launch;
        let last = self.signs.max(self.lean).max(self.rest);
        let short = self.program.run(last, launch, |run| {
            run.holds(self.signs)
                .then(|| Verdict::of(|stays| run.holds(if stays { self.rest } else { self.lean })))
        });
        short.unwrap_or_else(|| self.verdict_test_by_test(launch))
    }

    #[cold]
    fn verdict_test_by_test(&self, launch: &impl Fn(Input) -> i64) -> Verdict {
        self.program.run(self.program.last(), launch, |run| {
            Verdict::of(|stays| {
                let mut tests = self.tests.iter().filter(|test| test.stays == stays);
                tests.all(|test| test.failure(run).is_none())
            })
        })
    }

    /// The one for a launch with this verdict, unless its views overlap.
    pub fn variant(&self, verdict: Verdict) -> Variant {
        match verdict {
            Verdict::Complete if !self.has_promises => Variant::Original,
            Verdict::Complete | Verdict::Partial => Variant::Lean,
            Verdict::Failed => Variant::Full,
        }
    }

    /// The one that right launches are likely to take.
    pub fn usual_variant(&self) -> Variant {
        let is_needed = |test: &Test| test.needs_gpu && !test.is_optional;
        if self.has_promises || self.tests.iter().any(is_needed) {
            Variant::Lean
        } else {
            Variant::Original
        }
    }

    /// Whether any launch can take `variant`, which must not be that for overlapping views.
    pub fn may_take(&self, variant: Variant) -> bool {
        let mut tests = self.tests.iter();
        match variant {
            Variant::Original => {
                !self.has_promises && tests.all(|it| !it.needs_gpu || it.may_be_skipped)
            }
            Variant::Lean => self.has_promises || tests.any(|it| it.stays),
            Variant::Full | Variant::Strict => true,
        }
    }

    /// All that it can ask of a launch.
    pub fn inputs(&self) -> impl Iterator<Item = Input> {
        self.program.inputs()
    }

    /// The tests that a launch does not prove needless.
    pub fn remaining(&self, launch: &impl Fn(Input) -> i64) -> Vec<Remaining> {
        let mut failures = Vec::new();
        self.program.run(self.program.last(), launch, |run| {
            failures.extend(self.tests.iter().filter_map(|test| Some((test, test.failure(run)?))));
        });
        let describe = |(test, (requirement, condition)): (&Test, &(Requirement, ListId))| {
            let holds_with = |changed: Input, value: i64| {
                let other = |input| if input == changed { value } else { launch(input) };
                self.program.run(*condition, &other, |run| run.holds(*condition))
            };
            let reason = match test.needs_gpu {
                true => self.obstacle(test.basis, requirement),
                false => self.shortfall(requirement, launch, &holds_with),
            };
            Remaining::new(test, reason)
        };
        failures.into_iter().map(describe).collect()
    }

    /// The tests that every launch needs which comes to them.
    pub fn obstacles(&self) -> Vec<Remaining> {
        let describe =
            |test: &Test| Remaining::new(test, self.obstacle(test.basis, &test.parts[0].0));
        self.tests
            .iter()
            .filter(|test| test.needs_gpu && !test.parts.is_empty())
            .map(describe)
            .collect()
    }
}

impl Test {
    /// The first part that a launch does not meet, unless it skips the test.
    fn failure(&self, run: &mut Run<'_>) -> Option<&(Requirement, ListId)> {
        let failure = self.parts.iter().find(|(_, condition)| !run.holds(*condition));
        failure.filter(|_| !run.holds(self.is_skipped))
    }
}

impl Verdict {
    /// `are_needless` is asked about the tests that a lean kernel has, or about the others.
    #[inline(always)]
    fn of(mut are_needless: impl FnMut(bool) -> bool) -> Self {
        if !are_needless(false) {
            Self::Failed
        } else if are_needless(true) {
            Self::Complete
        } else {
            Self::Partial
        }
    }
}
