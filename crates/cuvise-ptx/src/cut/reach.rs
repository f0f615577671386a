//! What each part refers to, and all that some parts reach.
//!
//! This goes by tokens, so it holds for syntax that is not understood.

use std::collections::BTreeSet;

use super::index::{Index, PartId, PartKind, References};
use crate::syntax::Linkage::Extern;
use crate::syntax::{Instruction, Operand, Span, Statement, Statements, Variable, names_in};

impl Index<'_> {
    /// `roots` and every part that they lead to, in the order of the text.
    pub(super) fn reach(&self, mut roots: Vec<PartId>) -> Vec<PartId> {
        let mut reached = BTreeSet::new();
        let mut has_callable = false;
        while let Some(id) = roots.pop() {
            if reached.insert(id) {
                let references = self.references(id);
                roots.extend(&references.parts);
                if references.calls_indirectly && !has_callable {
                    has_callable = true;
                    roots.extend(self.callable());
                }
            }
        }
        reached.into_iter().collect()
    }

    /// Whether any of its functions calls through a pointer.
    pub fn calls_indirectly(&self) -> bool {
        let may_call = |&id: &PartId| self.text[self.parts[id].span.clone()].contains("call");
        (0..self.parts.len()).filter(may_call).any(|id| self.references(id).calls_indirectly)
    }

    /// Whether it takes the address of any function.
    pub fn makes_function_pointers(&self) -> bool {
        !self.callable().is_empty()
    }

    /// What an indirect call may reach. A variable that starts with a function's address is among
    /// it, since the host may read the address there and pass it to a kernel.
    fn callable(&self) -> &[PartId] {
        self.callable.get_or_init(|| {
            let mut callable = BTreeSet::new();
            for (id, part) in self.parts.iter().enumerate() {
                let taken = &self.references(id).addresses_taken;
                callable.extend(taken);
                callable.extend((part.kind == PartKind::State && !taken.is_empty()).then_some(id));
            }
            callable.into_iter().collect()
        })
    }

    pub(super) fn references(&self, id: PartId) -> &References {
        let part = &self.parts[id];
        part.references.get_or_init(|| {
            let mut scan = Scan { index: self, found: References::default(), hidden: Vec::new() };
            match part.kind {
                PartKind::Kernel(Some(body)) | PartKind::Function(Some(body)) => {
                    scan.function(part.span.start..body);
                }
                PartKind::Kernel(None)
                | PartKind::Function(None)
                | PartKind::DebugInfo
                | PartKind::Strings => {}
                PartKind::Alias => {
                    let names = names_in(&self.text, part.span.clone());
                    scan.found.parts.extend(names.flat_map(|name| self.declarations(name)));
                }
                PartKind::State | PartKind::Scratch | PartKind::Common => {
                    scan.tokens(part.span.clone())
                }
            }
            if part.kind == PartKind::State || scan.found.declares_state {
                scan.found.own_names = self.names_declared_by(id).map(Box::from).collect();
            }
            if scan.found.calls_indirectly {
                scan.found.calls_indirectly =
                    !self.names_declared_by(id).any(is_of_rusts_formatting);
            }
            scan.found.parts.remove(&id);
            Box::new(scan.found)
        })
    }
}

/// The message of each panic has pointers to such functions. They never pass from one kernel to another, so they
/// tie none together, and a call through one reaches only what its own kernel names.
fn is_of_rusts_formatting(function: &str) -> bool {
    (function.starts_with("_R") || function.starts_with("_ZN")) && function.contains("3fmt")
}

/// The reading of one part.
struct Scan<'i> {
    index: &'i Index<'i>,
    found: References,
    /// The names of the module that a declaration in the function hides just now.
    hidden: Vec<&'i str>,
}

impl<'i> Scan<'i> {
    /// `head` is the text up to the function's opening brace, and includes that.
    fn function(&mut self, head: Span) {
        let text = &self.index.text;
        let is_own = |id: PartId| self.index.parts[id].span.start == head.start;
        let parameters = names_in(text, head.clone());
        self.hidden.extend(parameters.filter(|name| !self.index.declarations(name).any(is_own)));
        self.hidden.retain(|name| self.index.declarations(name).next().is_some());

        let mut hidden_outside = Vec::new();
        let mut statements = Statements::new(text, head.end);
        // Indexing has read all of this once, so there is no error to meet.
        while let Ok(Some(statement)) = statements.read() {
            match statement {
                Statement::Open => hidden_outside.push(self.hidden.len()),
                Statement::Close => self.hidden.truncate(hidden_outside.pop().unwrap_or(0)),
                Statement::Instruction(instruction) => self.instruction(&instruction),
                Statement::Directive { name: ".loc" | ".branchtargets", .. } => {}
                Statement::Directive { name, span } => {
                    self.found.declares_state |= matches!(name, ".global" | ".const");
                    self.found.declares_global |= name == ".global";
                    self.directive(span);
                }
                Statement::Label(_) => {}
            }
        }
    }

    fn directive(&mut self, span: Span) {
        let index = self.index;
        let is_of_module = |name: &str| index.declarations(name).next().is_some();
        if names_in(&index.text, span.clone()).any(is_of_module) {
            let declared = Variable::parse_statement(&index.text, span.clone()).unwrap_or_default();
            let hiding = declared.iter().filter(|it| it.count.is_none() && it.linkage != Extern);
            self.hidden.extend(hiding.map(|variable| variable.name));
            self.tokens(span);
        }
    }

    fn instruction(&mut self, instruction: &Instruction<'i>) {
        match instruction.opcode() {
            "call" => self.call(instruction),
            "bra" => {}
            _ => self.tokens(instruction.operands.clone()),
        }
    }

    fn call(&mut self, instruction: &Instruction<'i>) {
        let text = &self.index.text;
        let operands = instruction.parse_operands(text).unwrap_or_default();
        // Only a call through a register has a second name: its prototype or its targets.
        let mut names = operands.iter().filter_map(|operand| match operand {
            Operand::Name(name, _) => Some(*name),
            _ => None,
        });
        let callee = names.next().filter(|_| names.next().is_none());
        self.found.calls_indirectly |= callee.is_none();
        for name in names_in(text, instruction.operands.clone()) {
            match Some(name) == callee {
                true => self.found.parts.extend(self.index.declarations(name)),
                false => self.mention(name),
            }
        }
    }

    fn tokens(&mut self, span: Span) {
        names_in(&self.index.text, span).for_each(|name| self.mention(name));
    }

    fn mention(&mut self, name: &str) {
        // A vector variable may be named with an element, as in `v.x`.
        let name = name.split('.').next().unwrap_or(name);
        if self.hidden.contains(&name) {
            return;
        }
        for id in self.index.declarations(name) {
            self.found.parts.insert(id);
            if matches!(self.index.parts[id].kind, PartKind::Function(_) | PartKind::Alias)
                && !is_of_rusts_formatting(name)
            {
                self.found.addresses_taken.insert(id);
            }
        }
    }
}
