//! What a recursive function must save across a call.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::syntax::Space;
use crate::typed::{
    Body, Instruction, LabelId, Meaning, Name, Opcode, Operand, Statement, VariableId,
};

/// A register, or a variable in the parameter space, which may have become one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Register(usize),
    Variable(VariableId),
}

/// The ways between the statements of one function.
pub(super) struct Liveness<'b, 'a> {
    body: &'b Body<'a>,
    successors: Vec<Vec<usize>>,
    predecessors: Vec<Vec<usize>>,
}

impl<'b, 'a> Liveness<'b, 'a> {
    pub fn of(body: &'b Body<'a>) -> Self {
        let label = |(at, statement): (usize, &Statement<'_>)| match statement {
            Statement::Label(label) => Some((*label, at)),
            _ => None,
        };
        let labels: FxHashMap<_, _> =
            body.statements.iter().enumerate().filter_map(label).collect();
        let count = body.statements.len();
        let mut successors: Vec<_> = (0..count).map(|at| ways_from(body, &labels, at)).collect();
        // One more stands for the function's end.
        successors.push(Vec::new());
        let mut predecessors = vec![Vec::new(); count + 1];
        for (at, all) in successors.iter().enumerate() {
            all.iter().for_each(|&next| predecessors[next].push(at));
        }
        Self { body, successors, predecessors }
    }

    /// All that may be set before the statement `call` and be read after it, and perhaps more.
    pub fn across(&self, call: usize) -> Vec<Name<'a>> {
        let before = reached(&self.predecessors, call);
        let earlier = self.instructions(&before).flat_map(|(_, it)| set_by(it));
        let set: FxHashSet<_> =
            earlier.chain(self.body.parameters.iter().copied()).filter_map(holder).collect();

        let after = reached(&self.successors, call);
        let mut live = self.body.results.clone();
        // What the straight code up to here has replaced.
        let mut replaced = FxHashSet::default();
        let mut previous = 0;
        for (at, instruction) in self.instructions(&after) {
            let is_straight = (previous + 1..=at).all(|it| self.predecessors[it] == [it - 1]);
            if !is_straight || at > call && previous <= call {
                replaced.clear();
            }
            previous = at;
            let own = set_by(instruction);
            let mut read = instruction.read();
            read.retain(|it| instruction.mnemonic.opcode != Opcode::St || !own.contains(it));
            live.extend(read.iter().filter(|&&it| !replaced.contains(&holder(it))));
            let is_whole = |it: &Name<'_>| it.register().is_none_or(|it| it.part.is_none());
            if instruction.guard.is_none() {
                replaced.extend(own.into_iter().filter(is_whole).map(holder));
            }
        }
        let mut seen = FxHashSet::default();
        live.retain(|&name| holder(name).is_some_and(|it| set.contains(&it) && seen.insert(it)));
        live
    }

    fn instructions(&self, among: &[bool]) -> impl Iterator<Item = (usize, &'b Instruction<'a>)> {
        self.body.statements.iter().enumerate().filter_map(|(at, statement)| match statement {
            Statement::Instruction(instruction) if among[at] => Some((at, instruction)),
            _ => None,
        })
    }
}

fn holder(name: Name<'_>) -> Option<Holder> {
    match name.meaning {
        Meaning::Register(register) => Some(Holder::Register(register.id.0)),
        Meaning::Parameter(id) | Meaning::Variable(id, Space::Param) => Some(Holder::Variable(id)),
        _ => None,
    }
}

/// Its results, and the variable that it stores to.
fn set_by<'a>(instruction: &Instruction<'a>) -> Vec<Name<'a>> {
    match (instruction.mnemonic.opcode, instruction.operands.first()) {
        (Opcode::St, Some(Operand::Address(address))) => {
            address.base.filter(|base| base.space().is_some()).into_iter().collect()
        }
        _ => instruction.written(),
    }
}

fn ways_from(body: &Body<'_>, labels: &FxHashMap<LabelId, usize>, at: usize) -> Vec<usize> {
    let Statement::Instruction(instruction) = &body.statements[at] else { return vec![at + 1] };
    let target = |name: Name<'_>| match name.meaning {
        Meaning::Label(label) => labels.get(&label).copied(),
        _ => None,
    };
    let mut ways: Vec<_> = match instruction.mnemonic.opcode {
        Opcode::Bra => instruction.read().into_iter().filter_map(target).collect(),
        Opcode::BrxIdx => labels.values().copied().collect(),
        Opcode::Ret => vec![body.statements.len()],
        Opcode::Exit | Opcode::Trap => Vec::new(),
        _ => return vec![at + 1],
    };
    ways.extend(instruction.guard.map(|_| at + 1));
    ways
}

/// For each statement, whether one or more of these `ways` lead there from `start`.
fn reached(ways: &[Vec<usize>], start: usize) -> Vec<bool> {
    let mut is_reached = vec![false; ways.len()];
    let mut pending = ways[start].clone();
    while let Some(at) = pending.pop() {
        if !std::mem::replace(&mut is_reached[at], true) {
            pending.extend(&ways[at]);
        }
    }
    is_reached
}
