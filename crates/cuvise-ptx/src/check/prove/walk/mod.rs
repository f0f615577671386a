//! Following a kernel from its start: what each register holds, and what is known at each place.
//!
//! It proves nothing yet. Where a rule needs something to hold, it leaves a claim in a proviso.

mod basis;
mod endings;
mod given;
mod instruction;
mod join;
mod loops;
mod predicate;
mod trial;
mod warp;

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::basis::Basis;
pub use self::given::{Base, Given};
use self::loops::Loop;
use self::predicate::{PredicateId, Predicates};
use super::logic::{Atom, AtomKind, Choice, Condition, Context, Logic, Poly};
use super::rules::{Number, Rules};
use crate::check::analysis::{Block, BlockId, Control, Definer, DefinitionId, Definitions, Facts};
use crate::typed::{Guard, Instruction, Name, Opcode};

pub(super) struct Walk<'w, 'f, 'a> {
    pub facts: &'w Facts<'f, 'a>,
    pub logic: Logic,
    pub given: Given,
    definitions: Definitions<'f, 'a>,
    users: Vec<Vec<DefinitionId>>,
    bases: Vec<Basis>,
    is_wanted: Vec<bool>,
    /// By definition.
    values: Vec<Value>,
    predicates: Predicates,
    /// By block.
    paths: Vec<Path>,
    edges: FxHashMap<(BlockId, BlockId), Path>,
    /// The choices between the two values of a predicate.
    choices: FxHashMap<(PredicateId, Context), Choice>,
    /// Where the free atoms from each of these on get their values.
    homes: Vec<(Atom, Definition)>,
    loops: Vec<Loop>,
    /// For the head of each, that no thread goes round for ever.
    ends: Vec<(BlockId, Condition)>,
    /// How many operands of the instruction in hand come from memory.
    loaded_operands: usize,
}

#[derive(Clone)]
enum Value {
    Unknown,
    Number(Rc<Number>),
    Predicate(PredicateId),
}

impl Value {
    fn number(&self) -> Option<Rc<Number>> {
        match self {
            Self::Number(number) => Some(Rc::clone(number)),
            _ => None,
        }
    }
}

/// How a thread has come to some place.
#[derive(Clone)]
pub(super) struct Path {
    pub context: Context,
    /// No thread comes here if this holds. It looks only at branches that the launch decides.
    pub is_skipped: Condition,
    /// The same, but it looks at all branches.
    pub is_never_taken: Condition,
    /// What the latest test for equality has found to be 0. It serves only for guesses.
    equation: Option<Rc<Number>>,
}

#[derive(Clone, Copy)]
struct Definition {
    block: BlockId,
    /// Whether it is on the way into the block, and so before any loop that starts there.
    is_on_entry: bool,
}

impl<'w, 'f, 'a> Walk<'w, 'f, 'a> {
    /// `wanted` are the registers that will be asked for, each with its statement. It is `None` if the loops
    /// are too tangled.
    pub fn of(
        facts: &'w Facts<'f, 'a>,
        static_shared: u64,
        mut logic: Logic,
        wanted: Vec<(Name<'a>, usize)>,
    ) -> Option<Self> {
        let flow = &facts.flow;
        let has_side_entry = |(id, block): (usize, &Block)| {
            block.predecessors.iter().any(|&it| it >= id && !flow.dominates(id, it))
        };
        if flow.blocks.iter().enumerate().any(has_side_entry) {
            return None;
        }
        let definitions = Definitions::of(facts)?;
        let users = definitions.users();
        let guards = (0..flow.blocks.len()).filter_map(|id| {
            Some((facts.last_of(id)?.guard?.predicate, flow.blocks[id].statements.end - 1))
        });
        let roots = wanted.into_iter().chain(guards);
        let roots = roots.filter_map(|(name, at)| definitions.read(flow, name, at)).collect();
        let start = Path {
            context: Context::ROOT,
            is_skipped: Condition::FALSE,
            is_never_taken: Condition::FALSE,
            equation: None,
        };
        let mut walk = Self {
            facts,
            homes: vec![(logic.next_varying(), Definition { block: 0, is_on_entry: true })],
            given: Given::new(facts, static_shared, &mut logic),
            logic,
            bases: basis::bases(facts, &definitions, &users),
            is_wanted: basis::wanted(&definitions, roots),
            values: vec![Value::Unknown; definitions.all.len()],
            definitions,
            users,
            predicates: Predicates::default(),
            paths: vec![start; flow.blocks.len()],
            edges: FxHashMap::default(),
            choices: FxHashMap::default(),
            loops: Vec::new(),
            ends: Vec::new(),
            loaded_operands: 0,
        };
        let control = Control::of(flow, facts.body);
        for block in flow.walk() {
            walk.block(block, &control);
        }
        walk.close_loops();
        Some(walk)
    }

    fn block(&mut self, block: BlockId, control: &Control<'_>) {
        self.homes.push((self.logic.next_varying(), Definition { block, is_on_entry: true }));
        if block != 0 {
            self.enter(block, control);
        }
        self.homes.push((self.logic.next_varying(), Definition { block, is_on_entry: false }));
        if self.facts.flow.blocks[block].predecessors.iter().any(|&it| it >= block) {
            self.open_loop(block);
        }
        let context = self.paths[block].context;
        for id in self.definitions.by_block[block].clone() {
            if self.is_wanted[id] && matches!(self.definitions.all[id], Definer::Instruction { .. })
            {
                self.values[id] = self.evaluate(id, context);
            }
        }
        self.leave(block);
    }

    /// Notes the path along each way out of `block`.
    fn leave(&mut self, block: BlockId) {
        let flow = &self.facts.flow;
        let successors = &flow.blocks[block].successors;
        let end = flow.blocks[block].statements.end;
        let guard = self.facts.last_of(block).and_then(|last| match last.mnemonic.opcode {
            Opcode::Bra if successors.len() == 2 => last.guard,
            Opcode::Exit | Opcode::Trap => last.guard,
            _ => None,
        });
        for &next in successors {
            let falls_through = flow.block_of(end) == Some(next);
            let guard = guard.map(|it| if falls_through { it.opposite() } else { it });
            let path = self.under(guard, self.paths[block].clone(), end.saturating_sub(1));
            self.edges.insert((block, next), path);
        }
    }

    /// The path of the threads that run `instruction`, which is statement `at`.
    pub fn path_to(&mut self, instruction: &Instruction<'a>, at: usize) -> Path {
        self.under(instruction.guard, self.path_before(at), at)
    }

    /// That of all the threads that come to statement `at`.
    pub fn path_before(&self, at: usize) -> Path {
        self.paths[self.facts.flow.block_of(at).unwrap_or(0)].clone()
    }

    /// Whether no thread of any launch comes to statement `at`.
    pub fn is_dead(&mut self, at: usize) -> bool {
        self.logic.settle(self.path_before(at).is_never_taken) == Condition::TRUE
    }

    /// `path`, for the threads that pass a guard of statement `at`.
    pub fn under(&mut self, guard: Option<Guard<'a>>, path: Path, at: usize) -> Path {
        let Some(Guard { predicate, is_negated }) = guard else { return path };
        let predicate = self.predicate_in(predicate, at);
        self.branch(predicate, !is_negated, path)
    }

    pub fn rules(&mut self, context: Context) -> Rules<'_> {
        Rules { logic: &mut self.logic, context }
    }

    pub fn basis_of(&self, name: Name<'a>, at: usize) -> Basis {
        match (self.definitions.read(&self.facts.flow, name, at), name.register()) {
            (Some(id), _) => self.bases[id],
            (None, Some(_)) => Basis::Unset,
            (None, None) => Basis::Launch,
        }
    }

    /// The instruction whose result statement `at` is sure to see in a register, and its own statement.
    pub fn definer_of(&self, name: Name<'a>, at: usize) -> Option<(&'f Instruction<'a>, usize)> {
        match self.definitions.all[self.definitions.read(&self.facts.flow, name, at)?] {
            Definer::Instruction { instruction, at, .. } if instruction.guard.is_none() => {
                Some((instruction, at))
            }
            _ => None,
        }
    }

    /// Whether each atom of `poly` has its value before any thread comes into `block`.
    fn is_known_before(&self, poly: &Poly, block: BlockId) -> bool {
        let mut pending: Vec<_> = poly.atoms().collect();
        let mut seen = FxHashSet::default();
        while let Some(atom) = pending.pop() {
            let meaning = self.logic.meaning(atom);
            if atom.is_uniform() || !seen.insert(atom) {
                continue;
            }
            pending.extend(meaning.operands().flat_map(Poly::atoms));
            let (_, home) = self.homes[self.homes.partition_point(|it| it.0 <= atom) - 1];
            let is_before = match home.block == block {
                true => home.is_on_entry,
                false => self.facts.flow.dominates(home.block, block),
            };
            if *meaning == AtomKind::Free && !is_before {
                return false;
            }
        }
        true
    }
}
