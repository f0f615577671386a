//! Conditions that are worked out only when they are needed, and may then rest on themselves.
//!
//! What is claimed of a loop's head is shown from the end of the round before, where it may be used. So a
//! lemma that is met again inside its own proof is taken to hold. That is induction over a thread's steps:
//! every use of a lemma is about an earlier step than the one that it helps to prove.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Condition, Context, Logic, Node, Poly};

#[derive(Default)]
pub(super) struct Lemmas {
    all: Vec<Lemma>,
    /// For each that is a claim, what it says.
    pub said: Vec<Option<Rc<(Poly, Context)>>>,
    claims: FxHashMap<Rc<(Poly, Context)>, Condition>,
    /// What each list came to, and how many lemmas had been finished by then.
    settled: FxHashMap<Condition, (Condition, usize)>,
    finished: usize,
}

enum Lemma {
    Claim(Rc<(Poly, Context)>),
    /// It holds if this does.
    Stated(Condition),
    InHand,
    /// The same, and this has only lemmas that were in hand.
    Finished(Condition),
}

impl Logic {
    /// That `poly` is at least 0 whenever a thread is in `context`.
    pub fn claim(&mut self, poly: Poly, context: Context) -> Condition {
        if poly.is_uniform() {
            return self.holds(&poly);
        }
        if self.interval(&poly).least >= 0 {
            return Condition::TRUE;
        }
        let key = (poly, context);
        if let Some(&known) = self.lemmas.claims.get(&key) {
            return known;
        }
        let key = Rc::new(key);
        let lemma = self.lemma(Lemma::Claim(Rc::clone(&key)));
        self.lemmas.claims.insert(key, lemma);
        lemma
    }

    /// The proviso of a number, for its use in `context`. A compiler may work the number out early, also in
    /// threads that will not use it, so its claims need hold only here.
    pub fn for_use(&mut self, proviso: Condition, context: Context) -> Condition {
        let items = match self.node(proviso) {
            _ if !self.conditions.has_lemma(proviso) => return proviso,
            Node::All(items) => items.to_vec(),
            _ => vec![proviso],
        };
        let moved = |item| {
            let Node::Lemma(position) = *self.node(item) else { return item };
            match self.lemmas.said[position].as_deref() {
                Some((poly, earlier)) if self.extends(context, *earlier) => {
                    self.claim(poly.clone(), context)
                }
                _ => item,
            }
        };
        let items: Vec<_> = items.into_iter().map(moved).collect();
        self.all(items)
    }

    /// A condition that is false until it is [stated](Self::state).
    pub fn hypothesis(&mut self) -> Condition {
        self.lemma(Lemma::Stated(Condition::FALSE))
    }

    /// It must come before anything is settled.
    pub fn state(&mut self, hypothesis: Condition, condition: Condition) {
        if let Node::Lemma(position) = *self.node(hypothesis) {
            self.lemmas.all[position] = Lemma::Stated(condition);
        }
    }

    fn lemma(&mut self, lemma: Lemma) -> Condition {
        self.lemmas.said.push(if let Lemma::Claim(claim) = &lemma {
            Some(Rc::clone(claim))
        } else {
            None
        });
        self.lemmas.all.push(lemma);
        self.conditions.add(Node::Lemma(self.lemmas.all.len() - 1))
    }

    /// The same condition with no lemma in it, but for those that are in hand.
    pub fn settle(&mut self, condition: Condition) -> Condition {
        if !self.conditions.has_lemma(condition) {
            return condition;
        }
        let settled = self.deeper(|logic| match logic.node(condition).clone() {
            Node::Lemma(position) => logic.settle_lemma(condition, position),
            Node::All(items) => logic.settle_list(condition, &items, true),
            Node::Any(items) => logic.settle_list(condition, &items, false),
            Node::Holds(_) => condition,
        });
        settled.unwrap_or(Condition::FALSE)
    }

    fn settle_list(&mut self, list: Condition, items: &[Condition], is_all: bool) -> Condition {
        if let Some(&(known, when)) = self.lemmas.settled.get(&list)
            && (when == self.lemmas.finished || !self.conditions.has_lemma(known))
        {
            return known;
        }
        if !self.take_visits(items.len()) {
            return Condition::FALSE;
        }
        let mut settled = Vec::with_capacity(items.len());
        for &item in items {
            settled.push(self.settle(item));
            if settled.last() == Some(&Condition::from(!is_all)) {
                break;
            }
        }
        let settled = self.list(settled, is_all);
        self.lemmas.settled.insert(list, (settled, self.lemmas.finished));
        settled
    }

    fn settle_lemma(&mut self, lemma: Condition, position: usize) -> Condition {
        let stated = match std::mem::replace(&mut self.lemmas.all[position], Lemma::InHand) {
            Lemma::InHand => return lemma,
            Lemma::Finished(known) if !self.conditions.has_lemma(known) => {
                self.lemmas.all[position] = Lemma::Finished(known);
                return known;
            }
            Lemma::Finished(known) => {
                self.lemmas.all[position] = Lemma::Finished(known);
                return self.settle(known);
            }
            Lemma::Claim(claim) => self.prove(&claim.0, claim.1),
            Lemma::Stated(condition) => condition,
        };
        let settled = self.settle(stated);
        let settled = self.granted(settled, lemma, &mut FxHashMap::default());
        self.lemmas.all[position] = Lemma::Finished(settled);
        self.lemmas.finished += 1;
        settled
    }

    /// `condition`, if `lemma` holds.
    fn granted(
        &mut self,
        condition: Condition,
        lemma: Condition,
        known: &mut FxHashMap<Condition, Condition>,
    ) -> Condition {
        if condition == lemma {
            return Condition::TRUE;
        }
        let (items, is_all) = match self.node(condition) {
            _ if !self.conditions.has_lemma(condition) => return condition,
            Node::All(items) => (items.clone(), true),
            Node::Any(items) => (items.clone(), false),
            Node::Holds(_) | Node::Lemma(_) => return condition,
        };
        if let Some(&known) = known.get(&condition) {
            return known;
        }
        if !self.take_visits(items.len()) {
            return Condition::FALSE;
        }
        let items: Vec<_> = items.iter().map(|&item| self.granted(item, lemma, known)).collect();
        let granted = self.list(items, is_all);
        known.insert(condition, granted);
        granted
    }
}
