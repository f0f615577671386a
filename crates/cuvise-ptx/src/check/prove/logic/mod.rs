//! Turning claims about a thread's numbers into conditions on its launch. It knows nothing of PTX.
//!
//! | Word | Meaning |
//! |---|---|
//! | [`Atom`] | An unknown whole number. A *uniform* one is decided by the launch, and the others *vary* |
//! | [`Condition`] | Inequalities of uniform atoms, joined by "and" and "or". There is no "not", so a condition may always be replaced by a stronger one |
//! | [`Fact`] | That a polynomial is at least 0, in every launch for which a condition holds: its *proviso* |
//! | [`Context`] | The facts that hold whenever a thread is at some place |
//! | claim | That a polynomial is at least 0 in a context. It stands for a condition, which is worked out when it is needed |

mod atom;
mod bound;
mod condition;
mod context;
mod interval;
mod lemma;
#[cfg(test)]
mod model;
mod poly;
mod prune;
mod search;
mod step;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;

pub use self::atom::AtomKind;
use self::atom::Atoms;
use self::bound::Estimate;
use self::condition::ConditionTable;
pub use self::condition::{Condition, Node};
use self::context::Contexts;
pub use self::context::{Case, Choice, Context, Fact};
pub use self::interval::Interval;
use self::lemma::Lemmas;
#[cfg(test)]
pub use self::model::Model;
pub use self::poly::{Atom, Monomial, Poly, Term, gcd};

pub struct Logic {
    atoms: Atoms,
    conditions: ConditionTable,
    contexts: Contexts,
    lemmas: Lemmas,
    /// What the search has found.
    bounds: FxHashMap<(Poly, Context, bool), Estimate>,
    effort: Effort,
}

/// What keeps the time in step with the kernel's length, and the stack short. What runs out is not proved.
struct Effort {
    steps: usize,
    /// Those that are left for the claim in hand.
    steps_of_claim: usize,
    /// Those that are left for cases, and for going through lists of conditions.
    visits: usize,
    depth: usize,
    /// Whether the search has used a fact that has little to do with its goal.
    has_strayed: bool,
}

impl Logic {
    const MAX_DEPTH: usize = 96;
    const STEPS_OF_CLAIM: usize = 600;
    const VISITS_OF_STEP: usize = 50;

    /// One that takes at most so many steps.
    pub fn new(steps: usize) -> Self {
        Self {
            atoms: Atoms::default(),
            conditions: ConditionTable::default(),
            contexts: Contexts::default(),
            lemmas: Lemmas::default(),
            bounds: FxHashMap::default(),
            effort: Effort {
                steps,
                steps_of_claim: 0,
                visits: steps * Self::VISITS_OF_STEP,
                depth: 0,
                has_strayed: false,
            },
        }
    }

    /// `None` if the stack is too deep for `work`.
    fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.effort.depth == Self::MAX_DEPTH {
            return None;
        }
        self.effort.depth += 1;
        let result = work(self);
        self.effort.depth -= 1;
        Some(result)
    }

    /// Says whether there were so many left.
    fn take_visits(&mut self, count: usize) -> bool {
        self.effort.visits = self.effort.visits.saturating_sub(count);
        self.effort.visits > 0
    }

    /// Says whether there was a step left.
    fn take_step(&mut self) -> bool {
        let Effort { steps, steps_of_claim, .. } = &mut self.effort;
        *steps = steps.saturating_sub(1);
        *steps_of_claim = steps_of_claim.saturating_sub(1);
        *steps > 0 && *steps_of_claim > 0
    }
}
