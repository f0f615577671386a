//! One module of a program: what its names stand for, and its variables.

use std::collections::HashMap;
use std::ops::Range;

use cuvise_ptx::internal::Lines;
use cuvise_ptx::internal::syntax::{Operand, Space, Variable, type_size};
use cuvise_ptx::internal::typed::Type;

use crate::gpu::number::{Class, F32, Round, Ty};
use crate::gpu::window::FUNCTIONS;

/// Gives a program's variables their memory.
pub(crate) trait Placer {
    fn allocate(&mut self, variable: &Variable<'_>, bytes: usize) -> Result<u64, String>;
    fn initialise(&mut self, address: u64, bytes: &[u8]);
}

/// What a name stands for, if not for a register.
#[derive(Clone, Copy)]
pub(super) enum Symbol {
    /// A `.global` or `.const` variable, or a kernel's parameter.
    Fixed(u64),
    /// A `.local` or `.param` variable in its function's frame.
    Frame {
        space: Space,
        offset: u64,
        size: usize,
    },
    /// By its number in [`Storage::shared`].
    Shared(usize),
    Function(usize),
}

/// The variables of a program that are not on a stack.
pub(super) struct Storage<'a, 'p> {
    pub placer: &'p mut dyn Placer,
    pub shared: Vec<Variable<'a>>,
    pub globals: HashMap<String, Range<u64>>,
    pub constant_bytes: usize,
}

/// A number as it is written.
#[derive(Clone, Copy)]
pub(super) enum Literal {
    Integer(u64),
    Single(u32),
    Double(f64),
}

pub(super) struct Unit<'a> {
    pub text: &'a str,
    pub symbols: HashMap<&'a str, Symbol>,
    /// The source files that `.loc` refers to.
    pub files: HashMap<u64, &'a str>,
    lines: Lines,
}

impl Literal {
    /// Its bits where it is used as `ty`.
    pub fn bits(self, ty: Ty) -> u64 {
        let encode = |value| match ty.class {
            Class::Float(format) => format.encode(value, Round::Nearest, false),
            _ if ty.bits == 64 => f64::to_bits(value),
            _ => F32.encode(value, Round::Nearest, false),
        };
        let is_wide_float = ty.format().is_some() && ty.bits >= 32 && ty.count == 1;
        match self {
            Self::Integer(value) if ty.bits == 1 => (value != 0).into(),
            Self::Integer(value) if is_wide_float => encode(value as i64 as f64),
            Self::Integer(value) => value,
            Self::Single(bits) if ty.bits == 32 => bits.into(),
            Self::Single(bits) => encode(f32::from_bits(bits).into()),
            Self::Double(value) => encode(value),
        }
    }
}

impl<'a> Unit<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, symbols: HashMap::new(), files: HashMap::new(), lines: Lines::new(text) }
    }

    /// The line in the user's file, even if the text was cut out of that.
    pub fn line(&self, offset: usize) -> u32 {
        self.lines.line_of(offset) as u32
    }

    /// A compiler's complaint about the text at `offset`.
    pub fn error(&self, offset: usize, message: &str) -> String {
        let line = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        format!("line {line}; error   : {message}")
    }

    /// Gives a `.shared`, `.global` or `.const` variable its place.
    pub fn place(
        &self,
        variable: &Variable<'a>,
        storage: &mut Storage<'a, '_>,
    ) -> Result<Symbol, String> {
        if variable.space == Space::Shared {
            storage.shared.push(variable.clone());
            return Ok(Symbol::Shared(storage.shared.len() - 1));
        }
        let bytes = match variable.size() {
            Some(size) => size as usize,
            None => {
                let elements = self.leaves(variable)?.last().map_or(0, |(index, _)| index + 1);
                elements.saturating_mul(type_size(variable.ty).unwrap_or(8) as usize)
            }
        };
        let address = storage.placer.allocate(variable, bytes.max(1))?;
        storage.globals.insert(variable.name.to_owned(), address..address + bytes as u64);
        if variable.space == Space::Const {
            storage.constant_bytes += bytes;
        }
        Ok(Symbol::Fixed(address))
    }

    /// The initialiser's values, each with the index of its element.
    fn leaves(&self, variable: &Variable<'a>) -> Result<Vec<(usize, Operand<'a>)>, String> {
        let mut leaves = Vec::new();
        if let Some(value) = variable.initial_value(self.text).map_err(|it| it.cause())? {
            flatten(value, 0, &[&variable.extents[..], &[variable.lanes]].concat(), &mut leaves);
        }
        Ok(leaves)
    }

    pub fn initialise(
        &self,
        variable: &Variable<'a>,
        symbol: Symbol,
        placer: &mut dyn Placer,
    ) -> Result<(), String> {
        let Symbol::Fixed(address) = symbol else { return Ok(()) };
        let Some(ty) = Type::parse(variable.ty).and_then(Ty::of) else { return Ok(()) };
        let size = ty.bytes();
        for (index, leaf) in self.leaves(variable)? {
            let offset = index.saturating_mul(size) as u64;
            let value = self
                .value(&leaf, ty)
                .filter(|_| variable.size().is_none_or(|whole| offset < whole))
                .ok_or_else(|| self.error(variable.at, "Invalid initial value"))?;
            placer.initialise(address + offset, &u128::from(value).to_le_bytes()[..size]);
        }
        Ok(())
    }

    fn value(&self, leaf: &Operand<'a>, ty: Ty) -> Option<u64> {
        match *leaf {
            Operand::Generic(ref inner) => self.value(inner, ty),
            Operand::Masked(mask, ref inner) => {
                (self.value(inner, ty)? & mask).checked_shr(mask.trailing_zeros())
            }
            Operand::Name(name, offset) => match *self.symbols.get(name)? {
                Symbol::Fixed(address) => Some(address.wrapping_add_signed(offset)),
                Symbol::Function(index) => Some(FUNCTIONS + index as u64),
                Symbol::Frame { .. } | Symbol::Shared(_) => None,
            },
            Operand::Integer(value) => Some(Literal::Integer(value).bits(ty)),
            Operand::Single(bits) => Some(Literal::Single(bits).bits(ty)),
            Operand::Double(value) => Some(Literal::Double(value).bits(ty)),
            _ => None,
        }
    }
}

fn flatten<'a>(
    value: Operand<'a>,
    start: usize,
    extents: &[u64],
    leaves: &mut Vec<(usize, Operand<'a>)>,
) {
    let Operand::Vector(items) = value else { return leaves.push((start, value)) };
    let inner = extents.get(1..).unwrap_or_default();
    let row = inner.iter().fold(1, |size: usize, &extent| size.saturating_mul(extent as usize));
    for (index, item) in items.into_iter().enumerate() {
        let stride = if matches!(item, Operand::Vector(_)) { row } else { 1 };
        flatten(item, start.saturating_add(index.saturating_mul(stride)), inner, leaves);
    }
}
