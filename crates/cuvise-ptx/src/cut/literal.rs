//! Finding what can change each variable. Nothing can change a *literal*, such as the text of an `assert`.
//!
//! PTX has no `const` for global memory, so this is read from use. Each function is a graph of where
//! values flow, whatever the order of its instructions. A variable whose address can flow to a
//! store, or out of sight, may change. One that kernels only load may still be set by the host,
//! unless the compiler made it up.

use rustc_hash::{FxHashMap, FxHashSet};

use super::index::{Index, PartId, PartKind, Sharing};
use crate::syntax::{self, Item, Linkage, Space, Variable};
use crate::typed::{
    Access, Body, Call, Instruction, Intent, ItemId, Meaning, Memory, Module, Name, Operand,
    RegisterId, StateSpace, Statement, Type, VariableId,
};

/// How NVVM starts the names of `__PRETTY_FUNCTION__` and of the math library's tables.
const NVVM_PREFIXES: [&str; 2] = ["__unnamed_", "__cudart_"];

/// The literals of a module and what changes its other variables, with no users filled in.
pub(super) fn find(index: &Index<'_>) -> Sharing {
    let mut sharing = Sharing::default();
    let Ok(parsed) = syntax::Module::parse(&index.text) else { return sharing };
    let module = Module::new(&index.text, &parsed.items);
    let mut globals = FxHashMap::<PartId, Vec<&str>>::default();
    for variable in parsed.items.iter().filter_map(as_state) {
        for part in index.declarations(variable.name) {
            globals.entry(part).or_default().push(variable.name);
        }
    }

    let names = |ids: &mut dyn Iterator<Item = ItemId>| -> Vec<&str> {
        ids.filter_map(|id| Some(as_state(&parsed.items[id.0])?.name)).collect()
    };
    let mutable: FxHashSet<_> =
        parsed.items.iter().filter_map(as_global).map(|it| it.name).collect();
    let mut loaded = FxHashSet::<&str>::default();
    let mut functions = module.functions();
    for (id, part) in index.parts.iter().enumerate() {
        let has_body = matches!(part.kind, PartKind::Kernel(Some(_)) | PartKind::Function(Some(_)));
        let function = has_body.then(|| functions.next()).flatten();
        let references = index.references(id);
        let named = references.parts.iter().filter_map(|part| globals.get(part)).flatten();
        let named: Vec<_> = named.copied().collect();
        if named.is_empty() {
            continue;
        }
        let body = function.and_then(|function| module.body(function).ok());
        let [changed, escaped] =
            match body.filter(|body| is_understood(body) && !references.declares_state) {
                Some(body) => {
                    let flow = Flow::of(&body, &module);
                    loaded.extend(names(&mut flow.variables_reaching(Vertex::Loaded)));
                    [Vertex::Changed, Vertex::Escaped]
                        .map(|fate| names(&mut flow.variables_reaching(fate)))
                }
                // Their addresses stand in an initialiser, or in what is not understood.
                None => [named.clone(), named],
            };
        let changed = changed.into_iter().filter(|name| mutable.contains(name));
        sharing.changes.insert(id, changed.map(str::to_owned).collect());
        sharing.escaped.extend(escaped.into_iter().map(str::to_owned));
    }

    let changed: FxHashSet<_> = sharing.changes.values().flatten().map(String::as_str).collect();
    let is_literal = |variable: &&Variable<'_>| {
        let is_left_alone = !changed.contains(variable.name)
            && (!loaded.contains(variable.name) || is_made_by_compiler(variable));
        variable.linkage == Linkage::Private && is_left_alone || is_constant_of_rustc(variable.name)
    };
    let literals = parsed.items.iter().filter_map(as_global).filter(is_literal);
    sharing.literals = literals.map(|variable| variable.name.to_owned()).collect();
    sharing
}

fn as_global<'i, 'a>(item: &'i Item<'a>) -> Option<&'i Variable<'a>> {
    as_state(item).filter(|variable| variable.space == Space::Global)
}

fn as_state<'i, 'a>(item: &'i Item<'a>) -> Option<&'i Variable<'a>> {
    match item {
        Item::Variable(it) if matches!(it.space, Space::Global | Space::Const) => Some(it),
        _ => None,
    }
}

fn is_understood(body: &Body<'_>) -> bool {
    let is_known = |statement: &Statement<'_>| match statement {
        Statement::Instruction(it) => it.operands.iter().all(Operand::is_known),
        Statement::Unknown(_) => false,
        _ => true,
    };
    body.statements.iter().all(is_known)
}

/// Whether it has a value, and a name that no variable of a program has. LLVM puts a `$` in the
/// names that it makes up, as in `$str$1`.
fn is_made_by_compiler(variable: &Variable<'_>) -> bool {
    let name = variable.name;
    let is_made_up = name.contains('$') || NVVM_PREFIXES.iter().any(|it| name.starts_with(it));
    is_made_up && variable.initializer.is_some()
}

/// Whether rustc gives this name to a constant, such as a string or the place of a panic. Rust lets nothing
/// write those, wherever their address goes.
pub fn is_constant_of_rustc(name: &str) -> bool {
    let is_hash = |text: &str| text.len() == 32 && text.bytes().all(|it| it.is_ascii_hexdigit());
    let hash = name.strip_prefix("alloc_").or(name.strip_prefix("anon_$_"));
    hash.and_then(|it| it.split('_').next()).is_some_and(is_hash)
        || ["vtable_$_", "switch_$_table_$_"].iter().any(|start| name.starts_with(start))
}

/// Something that holds a value, or a fate that a value meets.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Vertex {
    /// The address of one of the module's variables.
    Variable(ItemId),
    Register(RegisterId),
    /// The argument of a call.
    Argument(VariableId),
    /// All of the function's local memory, and its address.
    Frame,
    /// It is the address of a load.
    Loaded,
    /// It goes where it cannot be followed.
    Escaped,
    /// It does that, or is the address of a store.
    Changed,
}

impl Vertex {
    fn of(name: Name<'_>) -> Option<Self> {
        match name.meaning {
            Meaning::ModuleVariable(id, _) => Some(Self::Variable(id)),
            Meaning::Register(register) if register.ty != Type::Pred => {
                Some(Self::Register(register.id))
            }
            Meaning::Variable(id, Space::Param) => Some(Self::Argument(id)),
            Meaning::Variable(_, Space::Local) => Some(Self::Frame),
            _ => None,
        }
    }
}

/// For each node of one function, the nodes that flow into it.
#[derive(Default)]
struct Flow(FxHashMap<Vertex, Vec<Vertex>>);

impl Flow {
    fn of(body: &Body<'_>, module: &Module<'_, '_>) -> Self {
        let mut flow = Self::default();
        flow.0.insert(Vertex::Changed, vec![Vertex::Escaped]);
        flow.connect(body.results.iter().copied(), Vertex::Escaped);
        for instruction in body.instructions() {
            match (instruction.call(), instruction.memory()) {
                (Some(call), _) => flow.call(&call, module),
                (_, Memory::Untouched) => flow.compute(instruction),
                (_, Memory::Accesses(accesses)) => {
                    accesses.iter().for_each(|access| flow.access(instruction, access));
                }
                (_, Memory::Opaque) => flow.connect(instruction.read(), Vertex::Escaped),
            }
        }
        flow
    }

    fn connect<'a>(&mut self, from: impl IntoIterator<Item = Name<'a>>, to: Vertex) {
        self.0.entry(to).or_default().extend(from.into_iter().filter_map(Vertex::of));
    }

    fn compute(&mut self, instruction: &Instruction<'_>) {
        for result in instruction.written().into_iter().filter_map(Vertex::of) {
            self.connect(instruction.read(), result);
        }
    }

    fn access(&mut self, instruction: &Instruction<'_>, access: &Access<'_, '_>) {
        let base = access.address.base;
        let place = match (access.space.map(StateSpace::base), base.and_then(Vertex::of)) {
            (Some(Space::Local), _) => Some(Vertex::Frame),
            (Some(Space::Param), Some(argument @ Vertex::Argument(_))) => Some(argument),
            _ => None,
        };
        if access.intent != Intent::Write {
            self.connect(base, Vertex::Loaded);
            // A generic address may lie in the frame.
            let source = place.or(access.space.is_none().then_some(Vertex::Frame));
            for result in instruction.written().into_iter().filter_map(Vertex::of) {
                self.0.entry(result).or_default().extend(source);
            }
        }
        if access.intent != Intent::Read {
            let is_value = |operand: &&Operand<'_>| !matches!(operand, Operand::Address(_));
            let values = instruction.operands.iter().filter(is_value).flat_map(Operand::names);
            self.connect(values, place.unwrap_or(Vertex::Escaped));
            self.connect(base.filter(|_| place.is_none()), Vertex::Changed);
        }
    }

    /// The driver's own functions only print what they are given, and `assert` gives only its text.
    fn call(&mut self, call: &Call<'_, '_>, module: &Module<'_, '_>) {
        let from_driver = match call.callee.meaning {
            Meaning::Function(id) => match module.item(id) {
                Item::Function(function) if function.body.is_none() => Some(function.name),
                _ => None,
            },
            _ => None,
        };
        let fate = match from_driver {
            Some("__assertfail") => return,
            Some("vprintf") => Vertex::Loaded,
            _ => Vertex::Escaped,
        };
        self.connect(call.arguments.iter().flat_map(Operand::names), fate);
    }

    fn variables_reaching(&self, fate: Vertex) -> impl Iterator<Item = ItemId> {
        let mut seen = FxHashSet::default();
        let mut pending = vec![fate];
        while let Some(node) = pending.pop() {
            if seen.insert(node) {
                pending.extend(self.0.get(&node).into_iter().flatten());
            }
        }
        seen.into_iter().filter_map(|node| match node {
            Vertex::Variable(id) => Some(id),
            _ => None,
        })
    }
}
