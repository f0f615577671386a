//! What decoding an instruction has to work with: its modifiers, its operands, and the names in
//! scope. Every input becomes a register, constants and addresses included.

use std::collections::HashMap;

use cuvise_ptx::syntax::{Operand, Space, Variable, type_size};

use super::control::Flow;
use super::number::{Class, F32, Round, Ty, U64};
use super::warp::{Cx, Special};
use super::{Lanes, Outcome, lanes};

pub(super) type Slot = usize;
pub(super) type Op = Box<dyn Fn(&mut Cx<'_, '_>) -> Outcome + Send + Sync>;
pub(super) type Decoded<T = Flow> = Result<T, Reject>;

pub(super) enum Reject {
    /// A real compiler would refuse it too.
    Invalid(String),
    Unsupported,
}

pub(super) fn invalid<T>(message: impl Into<String>) -> Decoded<T> {
    Err(Reject::Invalid(message.into()))
}

/// A register to write, and the bits that it has.
#[derive(Clone, Copy)]
pub(super) struct Dst {
    pub slot: Slot,
    pub mask: u64,
}

/// What a register holds when its function is entered.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Preset {
    Constant(u64),
    Special(Special),
    /// An offset in the function's frame of local memory.
    Local(u64),
    /// An offset in a shared variable, by its index.
    Shared(usize, u64),
}

/// What a name means.
#[derive(Clone, Copy)]
pub(super) enum Symbol {
    /// `count` slots of `bits` each: a vector register has several, and so has a `.b128`.
    Register {
        slot: Slot,
        bits: u32,
        count: usize,
    },
    Memory(Space, Preset),
    Function(usize),
}

#[derive(Default)]
pub(super) struct Scope<'a> {
    pub symbols: HashMap<&'a str, Symbol>,
    /// `%r<N>` by prefix. Its registers get slots when they are first used.
    families: HashMap<&'a str, (u64, u32, usize)>,
    /// Labels and branch tables, by their number in the function.
    pub labels: HashMap<&'a str, usize>,
}

/// The function being decoded.
#[derive(Default)]
pub(super) struct Builder<'a> {
    pub scopes: Vec<Scope<'a>>,
    pub slots: usize,
    pub presets: HashMap<Preset, Slot>,
    pub frame_bytes: u64,
    /// The size of each variable in the frame, by its offset.
    pub sizes: HashMap<u64, u64>,
    /// Functions that are called or have their address taken.
    pub uses: Vec<usize>,
}

impl<'a> Builder<'a> {
    pub fn fresh(&mut self, count: usize) -> Slot {
        self.slots += count;
        self.slots - count
    }

    pub fn preset(&mut self, preset: Preset) -> Slot {
        let slot = *self.presets.entry(preset).or_insert(self.slots);
        self.slots += usize::from(slot == self.slots);
        slot
    }

    pub fn define(&mut self, name: &'a str, symbol: Symbol) -> Symbol {
        self.scopes.last_mut().map(|scope| scope.symbols.insert(name, symbol));
        symbol
    }

    /// Declares a register, or a variable in the frame.
    pub fn declare(&mut self, variable: &Variable<'a>) -> Decoded<Symbol> {
        let Some(bytes) = type_size(variable.ty) else {
            return invalid(format!("Unknown type of '{}'", variable.name));
        };
        if variable.space != Space::Reg {
            let (size, alignment) =
                (variable.size().unwrap_or(0), variable.alignment().unwrap_or(1));
            if size.max(alignment) > 1 << 20 {
                return invalid(format!("'{}' is too large for local memory", variable.name));
            }
            let offset = self.frame_bytes.next_multiple_of(alignment);
            self.frame_bytes = offset + size;
            self.sizes.insert(offset, size);
            return Ok(
                self.define(variable.name, Symbol::Memory(variable.space, Preset::Local(offset)))
            );
        }
        let bits = if variable.ty == "pred" { 1 } else { bytes.min(8) as u32 * 8 };
        let count = (variable.lanes * bytes.div_ceil(8)) as usize;
        if let (Some(members), Some(scope)) = (variable.count, self.scopes.last_mut()) {
            scope.families.insert(variable.name, (members, bits, count));
        }
        let slot = self.fresh(count);
        Ok(if variable.count.is_some() {
            Symbol::Register { slot, bits, count }
        } else {
            self.define(variable.name, Symbol::Register { slot, bits, count })
        })
    }

    pub fn lookup(&mut self, name: &'a str) -> Decoded<Symbol> {
        let digits = name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        for depth in (0..self.scopes.len()).rev() {
            let scope = &self.scopes[depth];
            if let Some(&symbol) = scope.symbols.get(name) {
                return Ok(symbol);
            }
            let family = |at| {
                scope
                    .families
                    .get(&name[..at])
                    .filter(|family| name[at..].parse().is_ok_and(|n: u64| n < family.0))
            };
            if let Some(&(_, bits, count)) = (digits..name.len()).find_map(family) {
                let symbol = Symbol::Register { slot: self.fresh(count), bits, count };
                self.scopes[depth].symbols.insert(name, symbol);
                return Ok(symbol);
            }
        }
        if let Some(special) = Special::parse(name) {
            return Ok(Symbol::Register {
                slot: self.preset(Preset::Special(special)),
                bits: 64,
                count: 1,
            });
        }
        if let Some((vector, element)) = name.rsplit_once('.')
            && let Some(index) = "xyzwrgba".find(element).map(|index| index % 4)
            && let Symbol::Register { slot, bits, count } = self.lookup(vector)?
            && index < count
        {
            return Ok(Symbol::Register { slot: slot + index, bits, count: 1 });
        }
        if ["%pm", "%reserved_smem", "%current_graph", "%aggr_smem"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
        {
            return Err(Reject::Unsupported);
        }
        invalid(format!("Unknown symbol '{name}'"))
    }
}

/// One instruction being decoded.
pub(super) struct Decoder<'a, 'b> {
    pub builder: &'b mut Builder<'a>,
    pub opcode: &'a str,
    /// Those not consumed yet.
    pub modifiers: Vec<&'a str>,
    pub operands: &'b [Operand<'a>],
    /// Steps that compute inputs such as `!%p`, to run first.
    pub prelude: Vec<Op>,
}

impl<'a, 'b> Decoder<'a, 'b> {
    pub fn take_if<T>(&mut self, parse: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let index = self.modifiers.iter().position(|modifier| parse(modifier).is_some())?;
        parse(self.modifiers.remove(index))
    }

    /// Consumes the first modifier that is among the space-separated `choices`.
    pub fn choice(&mut self, choices: &'static str) -> Option<&'static str> {
        self.take_if(|modifier| choices.split(' ').find(|&choice| choice == modifier))
    }

    pub fn need(&mut self, choices: &'static str) -> Decoded<&'static str> {
        self.choice(choices).ok_or(Reject::Unsupported)
    }

    pub fn has(&mut self, modifier: &'static str) -> bool {
        self.choice(modifier).is_some()
    }

    /// Consumes modifiers that change nothing here.
    pub fn ignore(&mut self, choices: &'static str) {
        while self.choice(choices).is_some() {}
    }

    pub fn ty(&mut self) -> Decoded<Ty> {
        self.take_if(Ty::parse).ok_or(Reject::Unsupported)
    }

    /// Consumes `.rn` and the like, or with the suffix `i`, `.rni` and the like.
    pub fn round(&mut self, suffix: &str) -> Option<Round> {
        self.take_if(|modifier| match modifier.strip_suffix(suffix)? {
            "rn" => Some(Round::Nearest),
            "rna" => Some(Round::NearestAway),
            "rz" => Some(Round::Zero),
            "rm" => Some(Round::Down),
            "rp" => Some(Round::Up),
            _ => None,
        })
    }

    pub fn mismatch<T>(&self) -> Decoded<T> {
        invalid(format!("Arguments mismatch for instruction '{}'", self.opcode))
    }

    pub fn operand(&self, index: usize) -> Decoded<&'b Operand<'a>> {
        self.operands.get(index).map_or_else(|| self.mismatch(), Ok)
    }

    pub fn constant(&mut self, value: u64) -> Slot {
        self.builder.preset(Preset::Constant(value))
    }

    pub fn input(&mut self, index: usize, ty: Ty) -> Decoded<Slot> {
        self.source(self.operand(index)?, ty)
    }

    pub fn input_or(&mut self, index: usize, ty: Ty, default: u64) -> Decoded<Slot> {
        if index < self.operands.len() { self.input(index, ty) } else { Ok(self.constant(default)) }
    }

    pub fn source(&mut self, operand: &Operand<'a>, ty: Ty) -> Decoded<Slot> {
        Ok(match *operand {
            Operand::Name(name, offset) => match self.builder.lookup(name)? {
                Symbol::Register { slot, .. } if offset == 0 => slot,
                Symbol::Register { slot, .. } => {
                    self.derived([slot], move |[value]| value.wrapping_add_signed(offset))
                }
                Symbol::Memory(_, Preset::Constant(at)) => {
                    self.constant(at.wrapping_add_signed(offset))
                }
                Symbol::Memory(_, Preset::Local(at)) => {
                    self.builder.preset(Preset::Local(at.wrapping_add_signed(offset)))
                }
                Symbol::Memory(_, Preset::Shared(index, _)) => {
                    self.builder.preset(Preset::Shared(index, offset as u64))
                }
                Symbol::Memory(..) => return self.mismatch(),
                Symbol::Function(index) => {
                    self.builder.uses.push(index);
                    self.constant(super::address::FUNCTIONS + index as u64)
                }
            },
            Operand::Not(name) => {
                let slot = self.source(&Operand::Name(name, 0), ty)?;
                self.derived([slot], |[value]| (value == 0).into())
            }
            Operand::List(ref only) | Operand::Vector(ref only) if only.len() == 1 => {
                self.source(&only[0], ty)?
            }
            Operand::Element(..) => return Err(Reject::Unsupported),
            _ => match literal(operand, ty) {
                Some(bits) => self.constant(bits),
                None => return self.mismatch(),
            },
        })
    }

    /// A register that the prelude computes.
    pub fn derived<const N: usize>(
        &mut self,
        inputs: [Slot; N],
        f: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
    ) -> Slot {
        let slot = self.builder.fresh(1);
        self.prelude.push(lanewise(Dst { slot, mask: u64::MAX }, inputs, f));
        slot
    }

    pub fn output(&mut self, index: usize) -> Decoded<Dst> {
        match self.outputs(index)?[..] {
            [only] => Ok(only),
            _ => self.mismatch(),
        }
    }

    /// The registers of `{a, b}`, of `a|b`, or of a vector register.
    pub fn outputs(&mut self, index: usize) -> Decoded<Vec<Dst>> {
        self.registers(self.operand(index)?)
    }

    pub fn registers(&mut self, operand: &Operand<'a>) -> Decoded<Vec<Dst>> {
        match *operand {
            Operand::Name("_", 0) => Ok(vec![Dst { slot: self.builder.fresh(1), mask: 0 }]),
            Operand::Name(name, 0) => match self.builder.lookup(name)? {
                Symbol::Register { slot, bits, count } => Ok((slot..slot + count)
                    .map(|slot| Dst { slot, mask: U64.with_bits(bits).mask() })
                    .collect()),
                _ => self.mismatch(),
            },
            Operand::Pair(a, b) => {
                self.registers(&Operand::Vector(vec![Operand::Name(a, 0), Operand::Name(b, 0)]))
            }
            Operand::Vector(ref items) => Ok(items
                .iter()
                .map(|item| self.registers(item))
                .collect::<Decoded<Vec<_>>>()?
                .concat()),
            _ => self.mismatch(),
        }
    }

    /// The elements of `{a, b}` or of a vector register, or one scalar.
    pub fn inputs(&mut self, index: usize, ty: Ty) -> Decoded<Vec<Slot>> {
        match self.operand(index)? {
            Operand::Vector(items) if items.contains(&Operand::Name("_", 0)) => {
                Err(Reject::Unsupported)
            }
            Operand::Vector(items) => items.iter().map(|item| self.source(item, ty)).collect(),
            &Operand::Name(name, 0)
                if let Symbol::Register { slot, count, .. } = self.builder.lookup(name)? =>
            {
                Ok((slot..slot + count).collect())
            }
            other => Ok(vec![self.source(other, ty)?]),
        }
    }

    /// Decodes `d, a, b, …` as a function of each lane's inputs, which must not panic on any.
    pub fn map<const N: usize>(
        &mut self,
        types: [Ty; N],
        f: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
    ) -> Decoded {
        let (to, inputs) = self.shape(types)?;
        Ok(Flow::Next(lanewise(to, inputs, f)))
    }

    pub fn shape<const N: usize>(&mut self, types: [Ty; N]) -> Decoded<(Dst, [Slot; N])> {
        if self.operands.len() != N + 1 {
            return self.mismatch();
        }
        let mut inputs = [0; N];
        for (index, ty) in types.into_iter().enumerate() {
            inputs[index] = self.input(index + 1, ty)?;
        }
        Ok((self.output(0)?, inputs))
    }
}

/// The bits of a literal that is used as `ty`.
pub(super) fn literal(operand: &Operand<'_>, ty: Ty) -> Option<u64> {
    let encode = |value| match ty.class {
        Class::Float(format) => format.encode(value, Round::Nearest, false),
        _ if ty.bits == 64 => f64::to_bits(value),
        _ => F32.encode(value, Round::Nearest, false),
    };
    Some(match *operand {
        Operand::Integer(value) if ty.bits == 1 => (value != 0).into(),
        Operand::Integer(value) if ty.format().is_some() && ty.bits >= 32 && ty.count == 1 => {
            encode(value as i64 as f64)
        }
        Operand::Integer(value) => value,
        Operand::Single(bits) if ty.bits == 32 => bits.into(),
        Operand::Single(bits) => encode(f32::from_bits(bits).into()),
        Operand::Double(value) => encode(value),
        _ => return None,
    })
}

pub(super) fn lanewise<const N: usize>(
    to: Dst,
    inputs: [Slot; N],
    f: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
) -> Op {
    Box::new(move |cx| {
        let mut result: Lanes = [0; 32];
        let inputs = inputs.map(|slot| &cx.registers[slot]);
        let mut compute = |lane: usize| {
            result[lane % 32] = f(std::array::from_fn(|index| inputs[index][lane % 32]))
        };
        if cx.mask == u32::MAX {
            (0..32).for_each(&mut compute)
        } else {
            lanes(cx.mask).for_each(compute)
        }
        cx.write(to, &result);
        Ok(())
    })
}

pub(super) fn op(f: impl Fn(&mut Cx<'_, '_>) -> Outcome + Send + Sync + 'static) -> Decoded {
    Ok(Flow::Next(Box::new(f)))
}
