//! One access, and what must hold for it to be right.

use crate::check::analysis::{Facts, Parameters, Root, Storage, Sum, ValueId};
use crate::syntax::Space;
use crate::typed::{
    Access, Address, Extent, Instruction, Intent, Meaning, Memory, Name, Opcode, Operand,
    StateSpace, Type,
};

/// What the rows of a matrix for `wmma` must be aligned to.
const MATRIX_ALIGNMENT: u64 = 16;

#[derive(Clone)]
pub(in crate::check) struct Need<'f, 'a> {
    /// The position of its statement.
    pub at: usize,
    pub instruction: &'f Instruction<'a>,
    pub address: &'f Address<'a>,
    /// `None` for a generic address.
    pub space: Option<Space>,
    /// The width of its address.
    pub bits: u32,
    /// Its address, if that has a base.
    pub sum: Option<Sum>,
    pub target: Target<'a>,
    /// Its size, or the part of that which is constant.
    pub bytes: u64,
    pub alignment: u64,
    pub intent: Intent,
    pub rest: Rest<'f, 'a>,
}

/// What an access is tested against.
#[derive(Clone, Copy)]
pub(in crate::check) enum Target<'a> {
    Argument(usize),
    OneOf(Parameters),
    /// With its position among the variables whose address is used.
    Variable(usize, Storage<'a>),
    Unknown,
}

/// When an access is made.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::check) enum Condition {
    Always,
    Guarded { predicate: ValueId, is_negated: bool },
}

/// What is known of an access only when it runs.
#[derive(Clone, Copy)]
pub(in crate::check) enum Rest<'f, 'a> {
    Nothing,
    /// Only the lanes below this make it.
    Lanes(u32),
    /// It is not made if this predicate holds.
    Unless(&'f Operand<'a>),
    /// This is its size, which may be 0 and must not be over its alignment.
    Size(&'f Operand<'a>),
    /// It is made `rows` times, `stride` elements of `bits` apart.
    Rows {
        rows: u64,
        stride: &'f Operand<'a>,
        bits: u32,
    },
}

impl<'f, 'a> Need<'f, 'a> {
    pub fn all_of(
        facts: &Facts<'f, 'a>,
        instruction: &'f Instruction<'a>,
        at: usize,
    ) -> Result<Vec<Self>, &'static str> {
        let has_address = instruction.operands.iter().any(|it| matches!(it, Operand::Address(_)));
        match instruction.memory() {
            // The only calls left, and the only variables for their arguments, are ours to `vprintf`.
            _ if instruction.mnemonic.opcode == Opcode::Call => Ok(Vec::new()),
            Memory::Accesses(accesses) => {
                let is_ours = |access: &Access<'_, '_>| {
                    let meaning = access.address.base.map(|base| base.meaning);
                    matches!(meaning, Some(Meaning::Variable(_, Space::Param)))
                };
                let theirs = accesses.into_iter().filter(|access| !is_ours(access));
                theirs.map(|access| Self::of(facts, instruction, at, &access)).collect()
            }
            Memory::Untouched
                if !has_address || instruction.mnemonic.opcode == Opcode::Createpolicy =>
            {
                Ok(Vec::new())
            }
            _ => Err("its operands do not say what it accesses"),
        }
    }

    fn of(
        facts: &Facts<'f, 'a>,
        instruction: &'f Instruction<'a>,
        at: usize,
        access: &Access<'f, 'a>,
    ) -> Result<Self, &'static str> {
        let address = access.address;
        // A variable's name gives its address in its own space, even to a generic access.
        let named = address.base.and_then(|base| base.space());
        let space = access.space.map(StateSpace::base).or(named);
        let base = facts.values.base(address, at);
        let bits = base.map_or(64, |base| facts.values.bits[base]);
        let is_addressable = |base: Name<'_>| base.register().is_some() || named == space;
        let is_global = space.is_none_or(|space| space == Space::Global);
        if !address.base.is_none_or(is_addressable) || bits != 64 && (bits != 32 || is_global) {
            return Err("its address is not one of its space");
        }
        let offset = Sum { terms: Vec::new(), constant: address.offset as u64 };
        let mut need = Self {
            at,
            instruction,
            address,
            space,
            bits,
            sum: base.map(|base| facts.numbers.sum(base).plus(&offset, 1, bits)),
            target: base.map_or(Target::Unknown, |base| target(facts, base, space)),
            bytes: 0,
            alignment: 1,
            intent: access.intent,
            rest: Rest::Nothing,
        };
        need.measure(&access.extent).ok_or("its size is not understood")?;
        Ok(need)
    }

    fn measure(&mut self, extent: &Extent<'f, 'a>) -> Option<()> {
        (self.bytes, self.alignment, self.rest) = match *extent {
            Extent::Bytes(bytes) => (bytes, bytes, Rest::Nothing),
            Extent::Row { bytes, lanes: 32.. } => (bytes, bytes, Rest::Nothing),
            Extent::Row { bytes, lanes } => (bytes, bytes, Rest::Lanes(lanes)),
            Extent::AtMost { most, size } => {
                match size.names().first().and_then(|it| it.register()) {
                    Some(register) if register.ty == Type::Pred => (most, most, Rest::Unless(size)),
                    _ => (1, most, Rest::Size(size)),
                }
            }
            Extent::Matrix { rows, bytes, stride: None } => {
                (rows * bytes, MATRIX_ALIGNMENT, Rest::Nothing)
            }
            Extent::Matrix { rows, bytes, stride: Some(stride) } => {
                let bits = self.instruction.mnemonic.get::<Type>()?.bits();
                (bytes, MATRIX_ALIGNMENT.min(bytes), Rest::Rows { rows, stride, bits })
            }
            Extent::Given(_) => return None,
        };
        let has_rows = !matches!(self.rest, Rest::Rows { rows: 0, .. });
        (self.bytes > 0 && self.alignment.is_power_of_two() && has_rows).then_some(())
    }

    /// When it is made. `None` if the value of its guard is unknown.
    pub fn guard(&self, facts: &Facts<'_, 'a>) -> Option<Condition> {
        let Some(guard) = self.instruction.guard else { return Some(Condition::Always) };
        let predicate = facts.values.read(&facts.flow, guard.predicate, self.at)?;
        Some(Condition::Guarded { predicate, is_negated: guard.is_negated })
    }

    /// The names that decide where it goes, and whether it is made.
    pub fn inputs(&self) -> impl Iterator<Item = Name<'a>> {
        let operand = match self.rest {
            Rest::Unless(operand) | Rest::Size(operand) | Rest::Rows { stride: operand, .. } => {
                Some(operand)
            }
            Rest::Nothing | Rest::Lanes(_) => None,
        };
        let guard = self.instruction.guard.map(|guard| guard.predicate);
        self.address
            .base
            .into_iter()
            .chain(guard)
            .chain(operand.into_iter().flat_map(Operand::names))
    }

    pub fn may_be_global(&self) -> bool {
        self.may_reach(Space::Global)
    }

    /// Whether the GPU can make this access to `space`. Any other would fault.
    pub fn may_reach(&self, space: Space) -> bool {
        use Opcode::{Atom, Ld, Ldmatrix, Red, St, Stmatrix};
        let opcode = self.instruction.mnemonic.opcode;
        let is_vector =
            |name: &Name<'_>| name.register().is_some_and(|it| it.lanes > 1 && it.part.is_none());
        let has_vector = || {
            self.instruction.operands.iter().any(|it| matches!(it, Operand::Vector(_)))
                || self.instruction.read().iter().any(is_vector)
        };
        let is_wide = match opcode {
            Atom | Red => has_vector(),
            Ld | St => self.bytes > 16,
            _ => false,
        };
        let is_supported = match space {
            _ if is_wide => space == Space::Global,
            Space::Shared => true,
            Space::Global => !matches!(opcode, Ldmatrix | Stmatrix),
            Space::Local => matches!(opcode, Ld | St),
            Space::Const | Space::Param => opcode == Ld,
            Space::Reg => false,
        };
        is_supported && self.space.is_none_or(|own| own == space)
    }

    /// The space that it is made in, if that is known.
    pub fn known_space(&self) -> Option<Space> {
        match self.target {
            Target::Argument(_) | Target::OneOf(_) => Some(Space::Global),
            Target::Variable(_, storage) => Some(storage.space),
            Target::Unknown => self.space,
        }
    }
}

fn target<'a>(facts: &Facts<'_, 'a>, base: ValueId, space: Option<Space>) -> Target<'a> {
    let is_in = |own| space.is_none_or(|space| space == own);
    match facts.origins.root(base) {
        Some(Root::Parameter(index)) if is_in(Space::Global) => Target::Argument(index),
        Some(Root::Variable(index)) => match facts.storage(facts.values.variables[index]) {
            Some(storage) if is_in(storage.space) => Target::Variable(index, storage),
            _ => Target::Unknown,
        },
        _ => facts
            .origins
            .choices(base)
            .filter(|_| is_in(Space::Global))
            .map_or(Target::Unknown, Target::OneOf),
    }
}

impl Target<'_> {
    pub fn root(self) -> Option<Root> {
        match self {
            Self::Argument(index) => Some(Root::Parameter(index)),
            Self::Variable(index, _) => Some(Root::Variable(index)),
            Self::OneOf(_) | Self::Unknown => None,
        }
    }
}
