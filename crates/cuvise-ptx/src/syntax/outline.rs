//! What a module offers and needs, as seen from outside.

use super::{Header, Item, Linkage, Module, Space, Statement};
use crate::text::{builds, clean};
use crate::{PtxVersion, Refusal, Signature, Target};

/// A module's header, kernels, variables and undefined names.
///
/// ```
/// let ptx = ".version 8.0 .target sm_80 .global .u32 counts[4]; .entry count() { ret; }";
/// let outline = cuvise_ptx::Outline::parse(ptx)?;
/// assert_eq!(outline.target().to_string(), "sm_80");
/// assert_eq!(outline.kernels().len(), 1);
/// assert_eq!(outline.globals().next(), Some(("counts", Some(16))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
    ///
    /// # Errors
    ///
    /// A [`Refusal`] if the input is not PTX, or is damaged.
    pub fn parse(input: impl AsRef<[u8]>) -> Result<Self, Refusal> {
        let text = clean(input.as_ref(), &mut Vec::new())?;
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
            Item::Variable(it) if !matches!(it.space, Space::Global | Space::Const) => {}
            Item::Variable(it) if it.linkage == Linkage::Extern => {
                outline.externs.push(it.name.into())
            }
            Item::Variable(it) => outline.globals.push((it.name.into(), it.size())),
            other => items.push(other),
        })?;
        for item in &items {
            let Item::Function(function) = item else { continue };
            if function.linkage == Linkage::Extern {
                outline.externs.push(function.name.to_owned());
            } else if function.is_kernel && function.body.is_some() {
                outline.kernels.push(function.signature());
            }
        }
        Ok((outline, Module { header, items }))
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
        self.globals.iter().map(|(name, bytes)| (name.as_str(), *bytes))
    }

    /// The functions and variables that another module, or the driver, must define.
    pub fn externs(&self) -> impl Iterator<Item = &str> {
        self.externs.iter().map(String::as_str)
    }
}
