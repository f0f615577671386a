//! One instruction being decoded: its suffixes, and the steps that it has become.

use cuvise_ptx::internal::syntax::Space;
use cuvise_ptx::internal::typed::{
    Cache, Flag, LabelId, Opcode, Operand, Qualifier, Rounding, StateSpace, Suffix, Type,
};
use rustc_hash::FxHashMap;

use super::slots::Slots;
use super::unit::{Symbol, Unit};
use super::words::Words;
use crate::code::{Action, Compute, Preset, Spread};
use crate::gpu::lanes::{Destination, Slot};
use crate::gpu::number::{Format, Mode, Round, Ty};

pub(super) type Decoded<T = ()> = Result<T, Reject>;

pub(super) enum Reject {
    /// A real compiler would refuse it too.
    Invalid(String),
    /// The operands do not suit the instruction, unless a suffix that we do not know changes them.
    Mismatch,
    Unsupported,
}

/// The function that an instruction stands in.
pub(super) struct Surroundings<'a> {
    pub unit: &'a Unit<'a>,
    pub slots: Slots,
    /// By `VariableId`.
    pub variables: Vec<Symbol>,
    /// The labels of each `.branchtargets`.
    pub tables: FxHashMap<LabelId, Vec<LabelId>>,
    /// The functions that are called or have their address taken.
    pub uses: Vec<usize>,
    /// What the pragma before this instruction says of a load that the compiler widened.
    pub used_bytes: Option<u32>,
    pub words: Words<'a>,
}

pub(super) struct Decoder<'a, 'b> {
    pub function: &'b mut Surroundings<'a>,
    pub opcode: Opcode,
    /// Those not consumed yet.
    pub suffixes: Vec<Suffix<'a>>,
    pub operands: &'b [Operand<'a>],
    pub actions: Vec<Action>,
}

impl<'a> Decoder<'a, '_> {
    /// Consumes the first suffix that `choose` has a value for.
    pub fn take_if<T>(&mut self, choose: impl Fn(Suffix<'a>) -> Option<T>) -> Option<T> {
        let index = self.suffixes.iter().position(|&suffix| choose(suffix).is_some())?;
        choose(self.suffixes.remove(index))
    }

    /// Consumes the first suffix of a family.
    pub fn take<T: TryFrom<Suffix<'a>>>(&mut self) -> Option<T> {
        self.take_if(|suffix| suffix.try_into().ok())
    }

    pub fn need<T: TryFrom<Suffix<'a>>>(&mut self) -> Decoded<T> {
        self.take().ok_or(Reject::Unsupported)
    }

    /// Consumes a suffix, and says whether it was there.
    pub fn has(&mut self, wanted: impl Into<Suffix<'a>>) -> bool {
        let wanted = wanted.into();
        self.take_if(|suffix| (suffix == wanted).then_some(())).is_some()
    }

    /// Consumes the first flag that is among `choices`, and gives what it stands for.
    pub fn choice<T: Copy>(&mut self, choices: &[(Flag, T)]) -> Option<T> {
        self.take_if(|suffix| {
            choices.iter().find(|&&(flag, _)| suffix == flag.into()).map(|&(_, meaning)| meaning)
        })
    }

    pub fn one_of<T: Copy>(&mut self, choices: &[(Flag, T)]) -> Decoded<T> {
        self.choice(choices).ok_or(Reject::Unsupported)
    }

    /// Consumes a suffix such as `kind::tf32`, and gives what follows the `::`.
    pub fn qualified(&mut self, wanted: Qualifier) -> Option<&'a str> {
        self.take_if(|suffix| match suffix {
            Suffix::Qualified(qualifier, value) if qualifier == wanted => Some(value),
            _ => None,
        })
    }

    /// Consumes flags that change nothing here.
    pub fn ignore(&mut self, flags: &[Flag]) {
        flags.iter().for_each(|&flag| _ = self.has(flag));
    }

    pub fn ignore_caching(&mut self) {
        while self.take::<Cache>().is_some() {}
    }

    pub fn ty(&mut self) -> Decoded<Ty> {
        Ty::of(self.need::<Type>()?).ok_or(Reject::Unsupported)
    }

    pub fn space(&mut self) -> Option<Space> {
        self.take().map(StateSpace::base)
    }

    /// Consumes what says how a float is rounded and limited.
    pub fn mode(&mut self, format: Format) -> Mode {
        let round = self.take_if(|suffix| match suffix.try_into().ok()? {
            Rounding::Rn => Some(Round::Nearest),
            Rounding::Rna => Some(Round::NearestAway),
            Rounding::Rz => Some(Round::Zero),
            Rounding::Rm => Some(Round::Down),
            Rounding::Rp => Some(Round::Up),
            _ => None,
        });
        Mode {
            format,
            round: round.unwrap_or(Round::Nearest),
            flushes: self.has(Flag::Ftz),
            saturates: self.has(Flag::Sat),
            rectifies: self.has(Flag::Relu),
            is_finite: self.has(Flag::Satfinite),
        }
    }

    pub fn emit(&mut self, action: Action) -> Decoded {
        self.actions.push(action);
        Ok(())
    }

    pub fn compute(&mut self, compute: Compute) -> Decoded {
        self.emit(Action::Compute(compute))
    }

    pub fn constant(&mut self, value: u64) -> Slot {
        self.function.slots.preset(Preset::Constant(value))
    }

    /// A scratch register that holds a function of others.
    pub fn derived<const N: usize>(
        &mut self,
        inputs: [Slot; N],
        f: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
    ) -> Slot {
        let to = self.function.slots.scratch();
        self.actions.push(Action::Compute(Compute::new(to, inputs, f)));
        to.slot
    }

    pub fn copy(&mut self, to: Destination, from: Slot) -> Decoded {
        self.compute(Compute::vector(to, [from], |[value]| value).spreading(Spread::Moved))
    }
}
