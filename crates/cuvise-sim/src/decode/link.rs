//! Linking modules into a program.

use std::collections::HashMap;
use std::sync::Arc;

use cuvise_ptx::internal::syntax::{self, Item, Linkage, Space};
use cuvise_ptx::internal::typed;

use super::unit::{Placer, Storage, Symbol, Unit};
use super::{function, kernel};
use crate::code::{Builtin, Callee, Code, Program};

/// A function with a body, and the number of its module.
struct Definition<'m, 'a> {
    module: usize,
    function: &'m syntax::Function<'a>,
}

struct Linker<'m, 'a, 'p> {
    storage: Storage<'a, 'p>,
    /// In the order of their numbers. The built-in functions come after them.
    definitions: Vec<Definition<'m, 'a>>,
    exports: HashMap<&'a str, (Symbol, Linkage)>,
}

const BUILTINS: [(&str, Builtin); 6] = [
    ("vprintf", Builtin::Printf),
    ("malloc", Builtin::Malloc),
    ("free", Builtin::Free),
    ("__assertfail", Builtin::AssertFail),
    ("cudaCGGetIntrinsicHandle", Builtin::GridHandle),
    ("cudaCGSynchronize", Builtin::GridSynchronise),
];

/// Links PTX modules. An error is a line for the log.
pub(crate) fn link(texts: &[String], placer: &mut dyn Placer) -> Result<Program, String> {
    let parse = |text| syntax::Module::parse(text).map_err(|refusal| refusal.cause());
    let modules: Vec<_> = texts.iter().map(String::as_str).map(parse).collect::<Result<_, _>>()?;
    let storage =
        Storage { placer, shared: Vec::new(), globals: HashMap::new(), constant_bytes: 0 };
    let mut linker = Linker { storage, definitions: Vec::new(), exports: HashMap::new() };
    let mut units: Vec<_> = texts.iter().map(|text| Unit::new(text)).collect();

    for (number, (unit, module)) in units.iter_mut().zip(&modules).enumerate() {
        for item in &module.items {
            linker.define(item, unit, number)?;
        }
    }
    for (unit, module) in units.iter_mut().zip(&modules) {
        module.items.iter().for_each(|item| linker.resolve(item, unit));
    }

    let Linker { mut storage, definitions, .. } = linker;
    let mut functions = Vec::new();
    let mut places = Vec::new();
    for (number, (unit, module)) in units.iter().zip(&modules).enumerate() {
        for item in &module.items {
            if let Item::Variable(variable) = item
                && let Some(&symbol) = unit.symbols.get(variable.name)
            {
                unit.initialise(variable, symbol, storage.placer)?;
            }
        }
        let typed = typed::Module::new(unit.text, &module.items);
        for definition in definitions.iter().filter(|it| it.module == number) {
            let source = definition.function;
            let body = typed.body(source).map_err(|refusal| refusal.cause())?;
            let decoded = function::decode(source, &body, unit, &mut storage, &mut places)?;
            functions.push(Callee::Defined(decoded));
        }
    }
    functions.extend(BUILTINS.map(|(_, builtin)| Callee::Builtin(builtin)));

    let code = Arc::new(Code { functions, places, constant_bytes: storage.constant_bytes });
    let kernels = definitions
        .iter()
        .enumerate()
        .filter(|(_, definition)| definition.function.is_kernel)
        .map(|(entry, it)| {
            kernel::assemble(it.function, entry, &code, &storage.shared).map(Arc::new)
        })
        .collect::<Result<_, _>>()?;
    Ok(Program { kernels, globals: storage.globals })
}

impl<'m, 'a> Linker<'m, 'a, '_> {
    fn define(
        &mut self,
        item: &'m Item<'a>,
        unit: &mut Unit<'a>,
        module: usize,
    ) -> Result<(), String> {
        let (name, linkage, symbol) = match item {
            Item::Function(function) if function.body.is_some() => {
                self.definitions.push(Definition { module, function });
                (function.name, function.linkage, Symbol::Function(self.definitions.len() - 1))
            }
            Item::Variable(it) if it.linkage != Linkage::Extern || it.space == Space::Shared => {
                (it.name, it.linkage, unit.place(it, &mut self.storage)?)
            }
            &Item::Alias { name, of } if unit.symbols.contains_key(of) => {
                (name, Linkage::Weak, unit.symbols[of])
            }
            &Item::File { index, name } => {
                unit.files.insert(index, name);
                return Ok(());
            }
            Item::Other { name, span } if *name != ".pragma" => {
                let message = format!("Parsing error near '{name}': syntax error");
                return Err(unit.error(span.start, &message));
            }
            _ => return Ok(()),
        };
        unit.symbols.insert(name, symbol);
        match (linkage, self.exports.get(name)) {
            (Linkage::Visible, Some((_, Linkage::Visible))) => {
                return Err(format!("error   : Multiple definition of '{name}'"));
            }
            (Linkage::Visible, _) | (Linkage::Weak, None) => {
                self.exports.insert(name, (symbol, linkage));
            }
            _ => {}
        }
        Ok(())
    }

    /// Binds a name that its module leaves open, or defines only weakly.
    fn resolve(&self, item: &Item<'a>, unit: &mut Unit<'a>) {
        let (name, linkage) = match item {
            Item::Function(function) => (function.name, function.linkage),
            Item::Variable(variable) => (variable.name, variable.linkage),
            _ => return,
        };
        if linkage != Linkage::Weak && unit.symbols.contains_key(name) {
            return;
        }
        let builtin = || {
            let index = BUILTINS.iter().position(|&(known, _)| known == name)?;
            Some(Symbol::Function(self.definitions.len() + index))
        };
        if let Some(symbol) = self.exports.get(name).map(|&(symbol, _)| symbol).or_else(builtin) {
            unit.symbols.insert(name, symbol);
        }
    }
}

#[cfg(test)]
mod tests {
    use cuvise_ptx::internal::syntax::Variable;

    use super::*;
    use crate::code::Action;

    struct NoMemory;

    impl Placer for NoMemory {
        fn allocate(&mut self, variable: &Variable<'_>, _: usize) -> Result<u64, String> {
            Err(format!("no room for {}", variable.name))
        }

        fn initialise(&mut self, _: u64, _: &[u8]) {}
    }

    fn kernel(body: &str) -> Result<Program, String> {
        let text = format!(
            ".version 8.0 .target sm_90\n.entry k() {{ .reg .b32 %r<200>; .reg .pred %p;\n{body} }}"
        );
        link(&[text], &mut NoMemory)
    }

    #[test]
    fn what_a_compiler_would_refuse_fails_with_its_line() {
        for (body, complaint) in [
            ("jump %r0;", "Not a name of any known instruction: 'jump'"),
            ("add.u32 %r0, %r1;", "Arguments mismatch for instruction 'add'"),
            ("add.u32 %r0, %r1, %r200;", "Unknown symbol '%r200'"),
            ("@%q ret;", "Unknown symbol '%q'"),
            ("bra nowhere;", "Unknown symbol 'nowhere'"),
        ] {
            assert_eq!(kernel(body).err(), Some(format!("line 3; error   : {complaint}")));
        }
    }

    #[test]
    fn a_suffix_that_is_not_understood_is_never_ignored() {
        for body in
            ["add.shiny.u32 %r0, %r1, 1;", "add.ftz.u32 %r0, %r1, 1;", "cvt.rs.f16.f32 %r0, %r1;"]
        {
            let program = kernel(body).unwrap();
            assert!(
                matches!(program.kernels[0].function().steps[0].action, Action::Unsupported),
                "{body}"
            );
        }
    }

    #[test]
    fn registers_share_a_slot_unless_a_label_lies_between_their_uses() {
        let slots = |between: fn(usize) -> String| {
            let step = |index| format!("{} not.b32 %r{}, %r{index};", between(index), index + 1);
            kernel(&String::from_iter((0..100).map(step))).unwrap().kernels[0].function().slots
        };
        assert_eq!(slots(|_| String::new()), 3);
        assert_eq!(slots(|index| format!("L{index}:")), 101);
    }
}
