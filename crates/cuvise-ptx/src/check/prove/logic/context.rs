//! What a thread knows from the branches that it has taken.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Atom, AtomKind, Condition, Logic, Monomial, Poly, Term};

/// How many of the nearest branches are looked at.
const MAX_BRANCHES: usize = 200;

/// Through how many atoms a fact is carried over to those that define them.
const MAX_PROJECTIONS: usize = 3;

/// `poly` is at least 0, in each launch for which `proviso` holds.
#[derive(Clone, Debug)]
pub struct Fact {
    pub poly: Poly,
    pub proviso: Condition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context(usize);

/// Ways to come to one place, of which each thread there has taken one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Choice(usize);

#[derive(Clone, Copy)]
pub struct Case {
    pub context: Context,
    /// No thread goes this way if it holds.
    pub is_skipped: Condition,
}

struct Link {
    parent: Context,
    stated: Rc<[Fact]>,
    /// With what follows from them. It is worked out late, when the atoms have all their facts.
    usable: Option<Rc<[Usable]>>,
}

struct Usable {
    fact: Fact,
    /// Such a one is used only for a goal that has all its atoms.
    is_projected: bool,
}

struct Cases {
    /// What holds in all of them.
    common: Context,
    all: Rc<[Case]>,
}

#[derive(Default)]
pub(super) struct Contexts {
    /// The root has none, so a context's own is at its number less one.
    links: Vec<Link>,
    choices: Vec<Cases>,
    grafts: FxHashMap<[Context; 3], Context>,
}

impl Context {
    /// Nothing is known.
    pub const ROOT: Self = Self(0);
}

impl Contexts {
    fn link(&self, context: Context) -> Option<&Link> {
        self.links.get(context.0.checked_sub(1)?)
    }

    /// `context` and those that it extends, the nearest first, but for `end` and those before it.
    fn chain(&self, context: Context, end: Context) -> impl Iterator<Item = Context> {
        let all = std::iter::successors(Some(context), |&it| Some(self.link(it)?.parent));
        all.take_while(move |&it| it != end && it != Context::ROOT).take(MAX_BRANCHES)
    }

    fn add(&mut self, link: Link) -> Context {
        self.links.push(link);
        Context(self.links.len())
    }
}

impl Logic {
    /// Facts about the launch alone are left out, as the host works those out itself.
    pub fn extend(&mut self, parent: Context, mut facts: Vec<Fact>) -> Context {
        facts.retain(|fact| !fact.poly.is_uniform() && fact.proviso != Condition::FALSE);
        if facts.is_empty() {
            return parent;
        }
        self.contexts.add(Link { parent, stated: facts.into(), usable: None })
    }

    /// Whether `context` has all that `earlier` has, and more.
    pub(super) fn extends(&self, context: Context, earlier: Context) -> bool {
        let mut parents =
            self.contexts.chain(context, earlier).filter_map(|it| self.contexts.link(it));
        parents.any(|link| link.parent == earlier)
    }

    /// What `context` has added since `earlier`, a branch at a time and the latest first.
    pub fn facts_since(&self, context: Context, earlier: Context) -> Vec<Rc<[Fact]>> {
        let links = self.contexts.chain(context, earlier).filter_map(|it| self.contexts.link(it));
        links.map(|link| Rc::clone(&link.stated)).collect()
    }

    /// `onto`, with what `context` has added since `earlier`.
    pub fn graft(&mut self, onto: Context, context: Context, earlier: Context) -> Context {
        if onto == earlier {
            return context;
        }
        let key = [onto, context, earlier];
        if let Some(&known) = self.contexts.grafts.get(&key) {
            return known;
        }
        let added = self.facts_since(context, earlier).into_iter().rev();
        let add = |parent, stated| self.contexts.add(Link { parent, stated, usable: None });
        let grafted = added.fold(onto, add);
        self.contexts.grafts.insert(key, grafted);
        grafted
    }

    pub fn choice(&mut self, common: Context, cases: Vec<Case>) -> Choice {
        self.contexts.choices.push(Cases { common, all: cases.into() });
        Choice(self.contexts.choices.len() - 1)
    }

    /// One of two cases, of which nothing is known.
    pub(super) fn blind_choice(&mut self) -> Choice {
        let case = Case { context: Context::ROOT, is_skipped: Condition::FALSE };
        self.choice(Context::ROOT, vec![case; 2])
    }

    pub fn has_cases(&self, atom: Atom) -> bool {
        self.atoms.get(atom).cases.is_some()
    }

    /// What `poly` is in each case of the choice that `atom` depends on, and what is known there.
    pub fn cases(
        &mut self,
        poly: &Poly,
        atom: Atom,
        context: Context,
    ) -> Option<Vec<(Poly, Case)>> {
        let choice = self.atoms.get(atom).cases.as_ref()?.0;
        let Cases { common, all } = &self.contexts.choices[choice.0];
        let (common, all) = (*common, Rc::clone(all));
        if !self.take_visits(all.len() * Self::VISITS_OF_STEP) {
            return None;
        }
        let mut cases = Vec::new();
        for (position, case) in all.iter().enumerate() {
            let mut value = poly.clone();
            for atom in poly.atoms() {
                match &self.atoms.get(atom).cases {
                    Some((own, values)) if *own == choice => {
                        value = value.with(atom, &values[position])?;
                    }
                    _ => {}
                }
            }
            let context = self.graft(context, case.context, common);
            cases.push((value, Case { context, ..*case }));
        }
        Some(cases)
    }

    /// `context`, without its latest branches if they tell nothing of `atom` or of an earlier one.
    pub(super) fn narrowed(&mut self, mut context: Context, atom: Atom) -> Context {
        for _ in 0..MAX_BRANCHES {
            let Some((facts, parent)) = self.usable(context) else { break };
            if facts.iter().any(|it| it.fact.poly.leading_atom() <= Some(atom)) {
                break;
            }
            context = parent;
        }
        context
    }

    /// The facts that the leading atom of `goal` leads too, with this sign. The nearest branch's come first.
    pub(super) fn facts_of(&mut self, goal: &Poly, sign: i128, mut context: Context) -> Vec<Fact> {
        let is_wanted = |it: &&Usable| {
            let poly = &it.fact.poly;
            poly.leading_atom() == goal.leading_atom()
                && poly.terms()[0].coefficient.signum() == sign
                && (!it.is_projected
                    || poly.atoms().all(|atom| atom.is_uniform() || goal.has(atom)))
        };
        let mut found = Vec::new();
        for _ in 0..MAX_BRANCHES {
            let Some((facts, parent)) = self.usable(context) else { break };
            found.extend(facts.iter().filter(is_wanted).map(|it| it.fact.clone()));
            context = parent;
        }
        found
    }

    /// Those that hold wherever it has a value, and in which it has this sign.
    pub(super) fn own_facts(&self, atom: Atom, sign: i128) -> Vec<Fact> {
        let all = self.atoms.get(atom).facts.iter();
        all.filter(|fact| fact.poly.terms()[0].coefficient.signum() == sign).cloned().collect()
    }

    /// The facts of its latest branch, and the context before that.
    fn usable(&mut self, context: Context) -> Option<(Rc<[Usable]>, Context)> {
        let Link { parent, stated, usable } = self.contexts.link(context)?;
        let parent = *parent;
        if let Some(usable) = usable {
            return Some((Rc::clone(usable), parent));
        }
        let mut facts = Vec::new();
        for fact in Rc::clone(stated).iter() {
            self.project(fact.clone(), parent, MAX_PROJECTIONS, &mut facts);
        }
        let facts: Rc<[Usable]> = facts.into();
        self.contexts.links[context.0 - 1].usable = Some(Rc::clone(&facts));
        Some((facts, parent))
    }

    /// A multiple of `g` that is at least `-u` is at least the next multiple of `g`.
    pub(super) fn tightened(&mut self, fact: Fact) -> Fact {
        let (varying, uniform) = fact.poly.split();
        let content = varying.content();
        if content <= 1 {
            return fact;
        }
        let poly = &varying.map(|it| it / content) + &self.over(&uniform, content);
        Fact { poly, ..fact }
    }

    /// Adds `fact` to `all`, and the bounds that it gives the atoms behind its leading one. So
    /// `i / n < m` also bounds `i`. Each is a sum of two facts with factors that are not negative.
    fn project(&mut self, fact: Fact, before: Context, depth: usize, all: &mut Vec<Usable>) {
        let fact = self.tightened(fact);
        let Some(lead) = fact.poly.lead().filter(|_| !fact.poly.is_uniform()) else { return };
        let Some(atom) = lead.monomial.lead() else { return };
        all.push(Usable { fact: fact.clone(), is_projected: depth < MAX_PROJECTIONS });
        if depth == 0 || lead.monomial.rest() != Monomial::ONE {
            return;
        }
        let mut own = self.own_facts(atom, -lead.coefficient.signum());
        if let AtomKind::Quotient(dividend, _) = self.meaning(atom)
            && lead.coefficient < 0
            && fact.poly.atoms().any(|it| !it.is_uniform() && dividend.has(it))
        {
            // What a remainder is at least, its dividend is too. That must be shown without this fact.
            own.push(Fact { poly: atom.into(), proviso: self.claim(dividend.clone(), before) });
        }
        for own in own {
            let its = own.poly.terms()[0];
            let factor = Term { monomial: its.monomial.rest(), coefficient: its.coefficient.abs() };
            let ours = fact.poly.scaled(factor);
            let theirs = own.poly.scaled(Term::constant(lead.coefficient.abs()));
            let Some(poly) = ours.zip(theirs).map(|(ours, theirs)| &ours + &theirs) else {
                continue;
            };
            if factor.monomial.is_uniform() && !poly.has(atom) {
                let is_natural = self.holds(&factor.into());
                let proviso = self.all([fact.proviso, own.proviso, is_natural]);
                self.project(Fact { poly, proviso }, before, depth - 1, all);
            }
        }
    }
}
