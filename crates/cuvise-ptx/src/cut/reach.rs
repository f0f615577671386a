//! What each part refers to, and all that some parts reach.
//!
//! This goes by tokens, so it holds for syntax that is not understood. A register that is named like
//! a variable of the module counts as that variable, which only makes a cut larger.

use std::collections::BTreeSet;

use super::index::{Index, Kind, PartId};
use crate::syntax::{Instruction, Operand, Span, Statement, Statements, names_in};

/// What one part refers to.
#[derive(Default)]
pub(super) struct References {
    /// The parts that declare any name in it.
    pub parts: BTreeSet<PartId>,
    /// The device functions among those that it names without calling them.
    pub addresses_taken: BTreeSet<PartId>,
    pub calls_indirectly: bool,
    /// Whether it is a function with a `.global` or `.const` variable of its own.
    pub declares_state: bool,
}

impl Index<'_> {
    /// `roots` and every part that they lead to, in the order of the text.
    pub(super) fn reach(&self, mut roots: Vec<PartId>) -> Vec<PartId> {
        let mut reached = BTreeSet::new();
        while let Some(id) = roots.pop() {
            if reached.insert(id) {
                let references = self.references(id);
                roots.extend(&references.parts);
                if references.calls_indirectly {
                    roots.extend(self.callable());
                }
            }
        }
        reached.into_iter().collect()
    }

    /// What an indirect call may reach. A variable that starts with a function's address is among
    /// it, since the host may read the address there and pass it to a kernel.
    fn callable(&self) -> &[PartId] {
        self.callable.get_or_init(|| {
            let mut callable = BTreeSet::new();
            for (id, part) in self.parts.iter().enumerate() {
                let taken = &self.references(id).addresses_taken;
                callable.extend(taken);
                callable.extend((part.kind == Kind::State && !taken.is_empty()).then_some(id));
            }
            callable.into_iter().collect()
        })
    }

    pub(super) fn references(&self, id: PartId) -> &References {
        let part = &self.parts[id];
        part.references.get_or_init(|| {
            let mut found = References::default();
            match part.kind {
                Kind::Kernel(Some(body)) | Kind::Function(Some(body)) => {
                    self.scan_body(body, &mut found);
                }
                Kind::Kernel(None) | Kind::Function(None) | Kind::DebugInfo => {}
                Kind::Alias => {
                    let names = names_in(&self.text, part.span.clone());
                    found.parts.extend(names.flat_map(|name| self.declarations(name)));
                }
                Kind::State | Kind::Scratch | Kind::Common => {
                    self.scan(part.span.clone(), &mut found)
                }
            }
            found.parts.remove(&id);
            Box::new(found)
        })
    }

    fn scan_body(&self, start: usize, found: &mut References) {
        let mut statements = Statements::new(&self.text, start);
        // Indexing has read all of this once, so there is no error to meet.
        while let Ok(Some(statement)) = statements.read() {
            match statement {
                Statement::Instruction(instruction) => self.scan_instruction(&instruction, found),
                Statement::Directive { name: ".loc" | ".reg", .. } => {}
                Statement::Directive { name, span } => {
                    found.declares_state |= matches!(name, ".global" | ".const");
                    self.scan(span, found);
                }
                _ => {}
            }
        }
    }

    fn scan_instruction(&self, instruction: &Instruction<'_>, found: &mut References) {
        if instruction.mnemonic.split('.').next().map(str::trim_end) != Some("call") {
            return self.scan(instruction.operands.clone(), found);
        }
        let operands = instruction.parse_operands(&self.text).unwrap_or_default();
        // Only a call through a register has a second name: its prototype or its targets.
        let mut names = operands.iter().filter_map(|operand| match operand {
            Operand::Name(name, _) => Some(*name),
            _ => None,
        });
        let callee = names.next().filter(|_| names.next().is_none());
        found.calls_indirectly |= callee.is_none();
        for name in names_in(&self.text, instruction.operands.clone()) {
            match Some(name) == callee {
                true => found.parts.extend(self.declarations(name)),
                false => self.mention(name, found),
            }
        }
    }

    fn scan(&self, span: Span, found: &mut References) {
        names_in(&self.text, span).for_each(|name| self.mention(name, found));
    }

    fn mention(&self, name: &str, found: &mut References) {
        // A vector variable may be named with an element, as in `v.x`.
        let name = name.split('.').next().unwrap_or(name);
        for id in self.declarations(name) {
            found.parts.insert(id);
            if matches!(self.parts[id].kind, Kind::Function(_)) {
                found.addresses_taken.insert(id);
            }
        }
    }
}
