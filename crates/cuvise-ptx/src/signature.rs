//! What a module offers and needs, as seen from outside.

use crate::syntax::{Function, Header, Item, Linkage, Module, Space, Statement, Variable};
use crate::{PtxVersion, Refusal, Target, builds, text};

/// The size and place of one kernel parameter, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    offset: u32,
    size: u32,
}

impl Parameter {
    /// A parameter of `size` bytes at `offset` in the packed argument buffer.
    #[doc(hidden)]
    pub fn new(offset: u32, size: u32) -> Self {
        Self { offset, size }
    }

    /// Its offset among the kernel's arguments.
    ///
    /// For PTX this is the text's own layout: each parameter at the next multiple of its alignment,
    /// counted from 0. A compiler aligns addresses instead, and arguments start at an address that
    /// depends on the GPU. So machine code may place a parameter aligned to over 16 bytes elsewhere.
    /// The offset from a cubin is the real one. Launches use neither.
    pub fn offset(self) -> u32 {
        self.offset
    }

    /// Its size.
    pub fn size(self) -> u32 {
        self.size
    }
}

/// A kernel's name, parameters and launch bounds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    name: String,
    parameters: Option<Vec<Parameter>>,
    max_threads: Option<u32>,
    required_block: Option<[u32; 3]>,
}

impl Signature {
    /// A kernel with no launch bounds. `None` says that its parameters are unknown.
    #[doc(hidden)]
    pub fn new(name: impl Into<String>, parameters: Option<Vec<Parameter>>) -> Self {
        Self { name: name.into(), parameters, max_threads: None, required_block: None }
    }

    /// Adds the bounds of `.maxntid` and `.reqntid`.
    #[must_use]
    #[doc(hidden)]
    pub fn with_bounds(
        self,
        max_block: Option<[u32; 3]>,
        required_block: Option<[u32; 3]>,
    ) -> Self {
        let max_threads = max_block.map(|block| block.into_iter().fold(1, u32::saturating_mul));
        Self { max_threads, required_block, ..self }
    }

    #[doc(hidden)]
    pub fn of(kernel: &Function<'_>) -> Self {
        let mut end = 0_u32;
        let parameters = kernel.parameters.iter().map(|parameter| {
            let size = u32::try_from(parameter.size()?).ok()?;
            let offset =
                end.checked_next_multiple_of(u32::try_from(parameter.alignment()?).ok()?)?;
            end = offset.checked_add(size)?;
            Some(Parameter { offset, size })
        });
        Self::new(kernel.name, parameters.collect())
            .with_bounds(kernel.extent(".maxntid"), kernel.extent(".reqntid"))
    }

    /// The name to load the kernel by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its parameters, unless one has a type whose size is unknown.
    pub fn parameters(&self) -> Option<&[Parameter]> {
        self.parameters.as_deref()
    }

    /// The most threads a block may have, from `.maxntid` (`__launch_bounds__`).
    pub fn max_threads(&self) -> Option<u32> {
        self.max_threads
    }

    /// The only block shape it can be launched with, from `.reqntid`.
    pub fn required_block(&self) -> Option<[u32; 3]> {
        self.required_block
    }

    /// The size of the packed argument buffer, or 0 if that is unknown.
    pub fn argument_bytes(&self) -> u32 {
        let last = self.parameters().and_then(<[_]>::last);
        last.map_or(0, |last| last.offset.saturating_add(last.size))
    }
}

/// A module's header, kernels, variables and undefined names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outline {
    version: PtxVersion,
    target: Target,
    kernels: Vec<Signature>,
    globals: Vec<(String, Option<u64>)>,
    externs: Vec<String>,
}

impl Outline {
    /// Reads PTX in any form that [`Fitter::fit`](crate::Fitter::fit) takes. Of
    /// [several builds](crate::join_builds), it reads the first.
    pub fn parse(input: impl AsRef<[u8]>) -> Result<Self, Refusal> {
        let text = text::clean(input.as_ref(), &mut Vec::new())?;
        let first = builds::split(&text)[0];
        Ok(Self::read(first, Header::parse(first)?, |_| {})?.0)
    }

    /// Parses a module once, for the outline and for `visit`. The module lacks its variables, of
    /// which a file may have a million.
    pub(crate) fn read<'a>(
        text: &'a str,
        header: Header,
        visit: impl FnMut(&Statement<'a>),
    ) -> Result<(Self, Module<'a>), Refusal> {
        let mut outline = Self {
            version: header.version,
            target: header.target,
            kernels: Vec::new(),
            globals: Vec::new(),
            externs: Vec::new(),
        };
        let mut items = Vec::new();
        header.walk(text, visit, |item, _| match item {
            Item::Variable(variable) => outline.add_variable(&variable),
            other => items.push(other),
        })?;
        for item in &items {
            let Item::Function(function) = item else { continue };
            if function.linkage == Linkage::Extern {
                outline.externs.push(function.name.to_owned());
            } else if function.is_kernel && function.body.is_some() {
                outline.kernels.push(Signature::of(function));
            }
        }
        Ok((outline, Module { header, items }))
    }

    fn add_variable(&mut self, variable: &Variable<'_>) {
        if matches!(variable.space, Space::Global | Space::Const) {
            match variable.linkage {
                Linkage::Extern => self.externs.push(variable.name.to_owned()),
                _ => self.globals.push((variable.name.to_owned(), variable.size())),
            }
        }
    }

    /// The `.version` of the file as it was given.
    pub fn version(&self) -> PtxVersion {
        self.version
    }

    /// The `.target` of the file as it was given.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The kernels, in file order.
    pub fn kernels(&self) -> &[Signature] {
        &self.kernels
    }

    /// The `.global` and `.const` variables, with their size in bytes where it is declared.
    pub fn globals(&self) -> impl Iterator<Item = (&str, Option<u64>)> {
        self.globals.iter().map(|(name, size)| (name.as_str(), *size))
    }

    /// The functions and variables that another module, or the driver, must define.
    pub fn externs(&self) -> impl Iterator<Item = &str> {
        self.externs.iter().map(String::as_str)
    }
}
