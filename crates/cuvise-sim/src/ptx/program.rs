//! Linking modules into a program: resolving names, placing variables, and finding kernels.

use std::collections::HashMap;
use std::sync::Arc;

use cuvise_ptx::Signature;
use cuvise_ptx::syntax::{self, Item, Linkage, Module, Operand, Space, Variable, type_size};

use super::address::{FUNCTIONS, to_bytes};
use super::builtin::Builtin;
use super::decode::{Preset, Symbol, literal};
use super::function::Function;
use super::number::Ty;
use super::shared::Layout;

pub(super) enum Callee {
    Defined(Function),
    Builtin(Builtin),
}

/// Linked, decoded code.
pub(crate) struct Program {
    pub kernels: Vec<Arc<Kernel>>,
    /// The address and size of each `.global` and `.const` variable.
    pub globals: HashMap<String, (u64, usize)>,
}

pub(crate) struct Kernel {
    pub signature: Signature,
    pub required_cluster: Option<[u32; 3]>,
    pub static_shared: usize,
    pub(super) functions: Arc<Vec<Callee>>,
    pub(super) entry: usize,
    pub(super) shared: Layout,
}

/// Gives a program's variables their memory.
pub(crate) trait Placer {
    fn allocate(&mut self, name: &str, bytes: usize, alignment: u64) -> Result<u64, String>;
    fn initialise(&mut self, address: u64, bytes: &[u8]);
}

/// What the functions of one module are decoded with.
pub(super) struct Unit<'a, 'l> {
    pub text: &'a str,
    pub symbols: HashMap<&'a str, Symbol>,
    pub files: HashMap<u64, &'a str>,
    pub storage: &'l mut Storage<'a>,
}

/// The variables of a program that are not on a stack.
#[derive(Default)]
pub(super) struct Storage<'a> {
    shared: Vec<Variable<'a>>,
    globals: HashMap<String, (u64, usize)>,
}

impl<'a> Unit<'a, '_> {
    /// A compiler's complaint about the text at `offset`.
    pub fn error(&self, offset: usize, message: &str) -> String {
        format!("line {}; error   : {message}", 1 + self.text[..offset].matches('\n').count())
    }

    /// Gives a `.shared`, `.global` or `.const` variable its place.
    pub fn place(
        &mut self,
        variable: &Variable<'a>,
        placer: &mut dyn Placer,
    ) -> Result<Symbol, String> {
        if variable.space == Space::Shared {
            self.storage.shared.push(variable.clone());
            return Ok(Symbol::Memory(
                Space::Shared,
                Preset::Shared(self.storage.shared.len() - 1, 0),
            ));
        }
        let bytes = match variable.size() {
            Some(size) => size as usize,
            None => {
                self.leaves(variable)?.last().map_or(0, |(index, _)| index + 1)
                    * type_size(variable.ty).unwrap_or(8) as usize
            }
        };
        let address =
            placer.allocate(variable.name, bytes.max(1), variable.alignment().unwrap_or(8))?;
        self.storage.globals.insert(variable.name.to_owned(), (address, bytes));
        Ok(Symbol::Memory(variable.space, Preset::Constant(address)))
    }

    /// The initialiser's values, each with the index of its element.
    fn leaves(&self, variable: &Variable<'a>) -> Result<Vec<(usize, Operand<'a>)>, String> {
        fn flatten<'a>(
            value: Operand<'a>,
            start: usize,
            extents: &[u64],
            out: &mut Vec<(usize, Operand<'a>)>,
        ) {
            let Operand::Vector(items) = value else { return out.push((start, value)) };
            let inner = extents.get(1..).unwrap_or_default();
            for (index, item) in items.into_iter().enumerate() {
                let stride = if matches!(item, Operand::Vector(_)) {
                    inner.iter().product::<u64>() as usize
                } else {
                    1
                };
                flatten(item, start + index * stride, inner, out);
            }
        }
        let (mut leaves, extents) =
            (Vec::new(), [&variable.extents[..], &[variable.lanes]].concat());
        let value = variable.initial_value(self.text).map_err(|refusal| refusal.cause())?;
        value.into_iter().for_each(|value| flatten(value, 0, &extents, &mut leaves));
        Ok(leaves)
    }

    pub fn initialise(
        &self,
        variable: &Variable<'a>,
        symbol: Symbol,
        placer: &mut dyn Placer,
    ) -> Result<(), String> {
        let (Symbol::Memory(_, Preset::Constant(address)), Some(ty)) =
            (symbol, Ty::parse(variable.ty))
        else {
            return Ok(());
        };
        for (index, leaf) in self.leaves(variable)? {
            let fits = variable.size().is_none_or(|size| index * ty.bytes() < size as usize);
            let value = self
                .value(&leaf, ty)
                .filter(|_| fits)
                .ok_or_else(|| self.error(variable.at, "Invalid initial value"))?;
            let mut bytes = vec![0; ty.bytes()];
            to_bytes(&mut bytes, value);
            placer.initialise(address + (index * bytes.len()) as u64, &bytes);
        }
        Ok(())
    }

    fn value(&self, leaf: &Operand<'a>, ty: Ty) -> Option<u64> {
        match leaf {
            Operand::Generic(inner) => self.value(inner, ty),
            Operand::Masked(mask, inner) => {
                (self.value(inner, ty)? & mask).checked_shr(mask.trailing_zeros())
            }
            Operand::Name(name, offset) => match self.symbols.get(name)? {
                Symbol::Memory(_, Preset::Constant(address)) => {
                    Some(address.wrapping_add_signed(*offset))
                }
                Symbol::Function(index) => Some(FUNCTIONS + *index as u64),
                _ => None,
            },
            _ => literal(leaf, ty),
        }
    }
}

impl Program {
    /// Links PTX modules. An error is a line for the log.
    pub fn link(texts: &[String], placer: &mut dyn Placer) -> Result<Self, String> {
        let modules = texts
            .iter()
            .map(|text| Module::parse(text).map_err(|refusal| refusal.cause()))
            .collect::<Result<Vec<_>, _>>()?;
        let mut storage = Storage::default();
        // Each function to decode, with its module; or a built-in one.
        let mut definitions = Vec::<Result<(usize, &syntax::Function<'_>), Builtin>>::new();
        let (mut exports, mut tables) = (HashMap::<&str, (Symbol, Linkage)>::new(), Vec::new());

        for (number, (text, module)) in texts.iter().zip(&modules).enumerate() {
            let mut unit = Unit {
                text,
                symbols: HashMap::new(),
                files: HashMap::new(),
                storage: &mut storage,
            };
            for item in &module.items {
                let (name, linkage, symbol) = match item {
                    Item::Function(function) if function.body.is_some() => {
                        definitions.push(Ok((number, function)));
                        (function.name, function.linkage, Symbol::Function(definitions.len() - 1))
                    }
                    Item::Variable(variable)
                        if variable.linkage != Linkage::Extern
                            || variable.space == Space::Shared =>
                    {
                        (variable.name, variable.linkage, unit.place(variable, placer)?)
                    }
                    &Item::Alias { name, of } if let Some(&symbol) = unit.symbols.get(of) => {
                        (name, Linkage::Weak, symbol)
                    }
                    &Item::File { index, name } => {
                        unit.files.insert(index, name);
                        continue;
                    }
                    Item::Other { name, span } if *name != ".pragma" => {
                        return Err(unit.error(
                            span.start,
                            &format!("Parsing error near '{name}': syntax error"),
                        ));
                    }
                    _ => continue,
                };
                unit.symbols.insert(name, symbol);
                match (linkage, exports.get(name)) {
                    (Linkage::Visible, Some((_, Linkage::Visible))) => {
                        return Err(format!("error   : Multiple definition of '{name}'"));
                    }
                    (Linkage::Visible, _) | (Linkage::Weak, None) => {
                        _ = exports.insert(name, (symbol, linkage))
                    }
                    _ => {}
                }
            }
            tables.push((unit.symbols, unit.files));
        }

        for (module, (symbols, _)) in modules.iter().zip(&mut tables) {
            for item in &module.items {
                let (name, linkage) = match item {
                    Item::Function(function) => (function.name, function.linkage),
                    Item::Variable(variable) => (variable.name, variable.linkage),
                    _ => continue,
                };
                if let Some(&(symbol, _)) = exports
                    .get(name)
                    .filter(|_| linkage == Linkage::Weak || !symbols.contains_key(name))
                {
                    symbols.insert(name, symbol);
                } else if let Some(builtin) =
                    Builtin::named(name).filter(|_| !symbols.contains_key(name))
                {
                    definitions.push(Err(builtin));
                    symbols.insert(name, Symbol::Function(definitions.len() - 1));
                }
            }
        }

        let mut functions: Vec<_> = definitions
            .iter()
            .filter_map(|definition| definition.err())
            .map(Callee::Builtin)
            .collect();
        let mut decoded = Vec::new();
        for (number, ((text, module), (symbols, files))) in
            texts.iter().zip(&modules).zip(tables).enumerate()
        {
            let mut unit = Unit { text, symbols, files, storage: &mut storage };
            for item in &module.items {
                if let Item::Variable(variable) = item
                    && let Some(&symbol) = unit.symbols.get(variable.name)
                {
                    unit.initialise(variable, symbol, placer)?;
                }
            }
            let mut line = (1, 0);
            for (_, function) in
                definitions.iter().flatten().filter(|definition| definition.0 == number)
            {
                decoded.push(Callee::Defined(Function::decode(
                    function, &mut unit, placer, &mut line,
                )?));
            }
        }
        functions.splice(..0, decoded);

        let functions = Arc::new(functions);
        let kernels = definitions
            .iter()
            .flatten()
            .enumerate()
            .filter(|(_, (_, function))| function.is_kernel);
        let kernels = kernels.map(|(entry, (_, function))| {
            Kernel::new(function, entry, &functions, &storage.shared).map(Arc::new)
        });
        Ok(Self { kernels: kernels.collect::<Result<_, _>>()?, globals: storage.globals })
    }
}

impl Kernel {
    /// Lays out the shared variables that the kernel can reach, with dynamic ones last.
    fn new(
        source: &syntax::Function<'_>,
        entry: usize,
        functions: &Arc<Vec<Callee>>,
        variables: &[Variable<'_>],
    ) -> Result<Self, String> {
        let (mut reached, mut used, mut next) = (vec![entry], Vec::new(), 0);
        while let Some(&index) = reached.get(next) {
            next += 1;
            let Callee::Defined(function) = &functions[index] else { continue };
            used.extend(function.presets.iter().filter_map(|(preset, _)| {
                if let Preset::Shared(index, _) = *preset { Some(index) } else { None }
            }));
            let callees = if function.calls_indirectly {
                (0..functions.len()).collect()
            } else {
                function.uses.clone()
            };
            for callee in callees {
                if !reached.contains(&callee)
                    && matches!(&functions[callee], Callee::Defined(callee) if !callee.is_kernel)
                {
                    reached.push(callee);
                }
            }
        }
        used.sort_by_key(|&index| (variables[index].size().is_none(), index));
        used.dedup();

        let dynamic_alignment = used
            .iter()
            .filter(|&&index| variables[index].size().is_none())
            .filter_map(|&index| variables[index].alignment())
            .max();
        let mut shared = Layout::default();
        for index in used {
            let size = variables[index].size();
            let alignment = size.map_or(dynamic_alignment, |_| variables[index].alignment());
            shared.place(index, variables[index].name, size, alignment.unwrap_or(1).min(1 << 16));
            if shared.declared > 48 << 10 {
                let name = source.name;
                return Err(format!("error   : Entry function '{name}' uses too much shared data"));
            }
        }
        let (signature, required_cluster) =
            (Signature::of(source), source.extent(".reqnctapercluster"));
        Ok(Self {
            signature,
            required_cluster,
            static_shared: shared.declared as usize,
            functions: Arc::clone(functions),
            entry,
            shared,
        })
    }

    /// The registers that the entry function names, and the bytes of its frame.
    pub fn footprint(&self) -> (usize, u64) {
        match &self.functions[self.entry] {
            Callee::Defined(function) => (function.slots, function.frame_bytes),
            Callee::Builtin(_) => (0, 0),
        }
    }
}
