//! What a thread starts with: its place in the launch, its arguments, and the addresses of variables.

use rustc_hash::FxHashMap;

use super::Walk;
use crate::check::Field;
use crate::check::analysis::{Definer, DefinitionId, Facts};
use crate::check::prove::Input;
use crate::check::prove::logic::{Atom, Condition, Context, Interval, Logic, Poly, Term};
use crate::check::prove::rules::Number;
use crate::syntax::Space;
use crate::typed::{Comparison, Flag, Instruction, Meaning, Name, Opcode, Special, Type};

/// The driver refuses a launch that has more along an axis.
const MAX_BLOCKS: [i128; 3] = [i32::MAX as i128, 65_535, 65_535];
const MAX_THREADS: [i128; 3] = [1024, 1024, 64];

/// Addresses in shared memory are below this.
const SHARED_ADDRESSES: i128 = 1 << 31;

/// Where `wgmma` runs, a block's shared memory starts after at most this much, which the driver keeps. So it does
/// on later GPUs, and dynamic shared memory is as aligned as that start if there is no other.
const RESERVED_SHARED: u64 = 1024;

/// There, a shared address has the block's rank in its cluster from this bit on.
const RANK_SHIFT: u32 = 24;

/// No variable is larger than this, but for those in global memory.
const MAX_OFFSET: i128 = 1 << 20;

pub struct Given {
    blocks: [Poly; 3],
    pub threads: [Poly; 3],
    block: [Poly; 3],
    pub thread: [Poly; 3],
    pub lane: Poly,
    /// Each with the atom that stands for its high bits.
    pub bases: Vec<(Atom, Base, Poly)>,
    /// By argument, offset and size.
    scalars: FxHashMap<[usize; 3], Poly>,
}

/// The start of some memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Base {
    /// By its index as a [parameter](crate::check::analysis::Value::Parameter).
    Pointer(usize),
    /// By its position among the variables whose address is used. A global one's address is never generic.
    Variable { position: usize, is_generic: bool },
}

impl Given {
    pub(super) fn new(facts: &Facts<'_, '_>, static_shared: u64, logic: &mut Logic) -> Self {
        let required = facts.function.extent(".reqntid").filter(|it| !it.contains(&0));
        let axes = [0, 1, 2];
        let blocks =
            axes.map(|it| logic.input(Input::Grid(it as u8), Interval::new(1, MAX_BLOCKS[it])));
        let threads = axes.map(|it| match required {
            Some(required) => Poly::from(i128::from(required[it])),
            None => logic.input(Input::Block(it as u8), Interval::new(1, MAX_THREADS[it])),
        });
        let mut given = Self {
            bases: Vec::new(),
            block: [2, 1, 0].map(|it| index_below(&blocks[it], logic)),
            thread: [2, 1, 0].map(|it| index_below(&threads[it], logic)),
            lane: logic.free(Interval::new(0, 31)).into(),
            blocks,
            threads,
            scalars: FxHashMap::default(),
        };
        given.block.reverse();
        given.thread.reverse();
        given.add_bases(facts, static_shared, logic);
        given
    }

    fn add_bases(&mut self, facts: &Facts<'_, '_>, static_shared: u64, logic: &mut Logic) {
        let has = |opcodes: &[Opcode]| {
            facts.instructions().any(|(_, it)| opcodes.contains(&it.mnemonic.opcode))
        };
        let has_products = has(&[Opcode::WgmmaMmaAsync]) && static_shared < MAX_OFFSET as u64;
        let has_tiles = has(&[Opcode::CpAsyncBulkTensor, Opcode::CpReduceAsyncBulkTensor]);
        let is_dynamic_first = static_shared == 0 && (has_products || has_tiles);
        let rank = has_products
            .then(|| logic.free(Interval::new(0, (SHARED_ADDRESSES >> RANK_SHIFT) - 1)));
        let rank = rank.map(|it| Term { monomial: it.into(), coefficient: 1 << RANK_SHIFT }.into());
        let mut add = |logic: &mut Logic, base, alignment: u64, end: i128, low: Poly| {
            let coefficient = i128::from(alignment.min(Input::ALIGNMENT));
            let high = logic.free(Interval::new(0, end / coefficient - 1));
            let address = &Term { monomial: high.into(), coefficient }.into() + &low;
            self.bases.push((high, base, address));
        };
        let count = facts.function.parameters.len() + facts.values.fields.len();
        for index in (0..count).filter(|&it| facts.origins.is_pointer(it)) {
            let low = Interval::new(0, (Input::ALIGNMENT - 1).into());
            let low = logic.input(Input::Misalignment(facts.pointer_number(index)), low);
            add(logic, Base::Pointer(index), Input::ALIGNMENT, Input::ADDRESSES.into(), low);
        }
        for (position, &name) in facts.values.variables.iter().enumerate() {
            let Some(storage) = facts.storage(name).filter(|it| it.alignment.is_power_of_two())
            else {
                continue;
            };
            for is_generic in [false, true] {
                let alignment = match storage.space {
                    Space::Shared if is_dynamic_first => storage.alignment.max(RESERVED_SHARED),
                    _ => storage.alignment,
                };
                let (end, rest) = match (storage.space, &rank) {
                    (Space::Global, _) if is_generic => continue,
                    (Space::Shared, Some(rank)) if !is_generic => {
                        let end = RESERVED_SHARED + static_shared + alignment.min(1 << 18);
                        (end.next_multiple_of(Input::ALIGNMENT).into(), Poly::clone(rank))
                    }
                    (Space::Shared, None) if !is_generic => (SHARED_ADDRESSES, Poly::default()),
                    _ => (Input::ADDRESSES.into(), Poly::default()),
                };
                add(logic, Base::Variable { position, is_generic }, alignment, end, rest);
            }
        }
    }

    fn address_of(&self, base: Base) -> Option<&Poly> {
        self.bases.iter().find(|it| it.1 == base).map(|it| &it.2)
    }

    /// Something that `address` has the start of, and how far after that it lies.
    pub fn locate(&self, address: &Poly) -> Option<(Base, Poly)> {
        let find = |atom| self.bases.binary_search_by_key(&atom, |it| it.0).ok();
        let (_, base, start) = &self.bases[address.atoms().find_map(find)?];
        Some((*base, address - start))
    }

    /// The same for an offset in the block's own shared memory, which lacks the block's rank.
    pub fn locate_in_block(&self, offset: &Poly) -> Option<(Base, Poly)> {
        let find = |atom| self.bases.binary_search_by_key(&atom, |it| it.0).ok();
        let (high, base, start) = &self.bases[offset.atoms().find_map(find)?];
        Some((*base, offset - &start.partition(|term| term.monomial == (*high).into()).0))
    }

    /// Whether all threads of a warp have it alike, if no warp has threads of two rows.
    pub(super) fn is_of_warp(&self, atom: Atom) -> bool {
        let others = self.block.iter().chain(&self.thread[1..]).filter_map(Poly::leading_atom);
        atom.is_uniform() || others.chain(self.bases.iter().map(|it| it.0)).any(|it| it == atom)
    }
}

/// A new number from 0 to below `count`.
fn index_below(count: &Poly, logic: &mut Logic) -> Poly {
    if count.as_constant() == Some(1) {
        return Poly::default();
    }
    let index = logic.free(Interval::new(0, logic.interval(count).most - 1));
    logic.characterise(index, &(count - 1) - &index.into(), Condition::TRUE);
    index.into()
}

impl<'a> Walk<'_, '_, 'a> {
    /// The value of a special register, or the address of a variable.
    pub(super) fn given_value(&mut self, name: Name<'a>, bits: u32) -> Option<Poly> {
        let along = |all: &[Poly; 3], axis: u8| all.get(usize::from(axis)).cloned();
        match name.meaning {
            Meaning::Special(Special::Tid, Some(axis)) => along(&self.given.thread, axis),
            Meaning::Special(Special::Ntid, Some(axis)) => along(&self.given.threads, axis),
            Meaning::Special(Special::Ctaid, Some(axis)) => along(&self.given.block, axis),
            Meaning::Special(Special::Nctaid, Some(axis)) => along(&self.given.blocks, axis),
            Meaning::Special(Special::Laneid, None) => Some(self.given.lane.clone()),
            Meaning::Special(Special::DynamicSmemSize, None) => Some(self.shared_bytes()),
            _ if bits < 32 => None,
            _ => {
                let variables = &self.facts.values.variables;
                let position = variables.iter().position(|it| it.meaning == name.meaning)?;
                self.given.address_of(Base::Variable { position, is_generic: false }).cloned()
            }
        }
    }

    pub fn shared_bytes(&mut self) -> Poly {
        self.logic.input(Input::SharedBytes, Interval::of_type(32, false))
    }

    /// What `cvta` makes of an address in a variable of `space`, which is not global memory.
    pub(super) fn relocated(
        &mut self,
        address: &Number,
        space: Space,
        is_to_generic: bool,
        context: Context,
    ) -> Option<Number> {
        let (Base::Variable { position, is_generic }, offset) = self.given.locate(&address.poly)?
        else {
            return None;
        };
        let is_own = self.facts.values.variables[position].space() == Some(space);
        if !is_own || is_generic == is_to_generic || address.bits != 64 {
            return None;
        }
        let start =
            self.given.address_of(Base::Variable { position, is_generic: is_to_generic })?;
        let poly = start + &offset;
        let mut moved = self.rules(context).exact(poly, 64);
        // What becomes of an address outside its space is not defined.
        let is_near = [&-&offset + MAX_OFFSET, offset].map(|it| self.logic.claim(it, context));
        moved.proviso = self.logic.all(is_near.into_iter().chain([address.proviso]));
        Some(moved)
    }

    /// The `bytes` at `address` among the parameters, which `load` is to have.
    pub(super) fn parameter(
        &mut self,
        address: &Number,
        bytes: usize,
        load: DefinitionId,
        context: Context,
    ) -> Option<Number> {
        let (Base::Variable { position, is_generic: false }, offset) =
            self.given.locate(&address.poly)?
        else {
            return None;
        };
        let Meaning::Parameter(id) = self.facts.values.variables[position].meaning else {
            return None;
        };
        let parameter = self.facts.function.parameters.get(id.0)?;
        let offset = usize::try_from(offset.as_constant()?).ok()?;
        let size = parameter.size()? as usize;
        if offset.checked_add(bytes)? > size || address.proviso != Condition::TRUE {
            return None;
        }
        let mut pointer = Some(id.0).filter(|_| offset == 0 && parameter.extents.is_empty());
        let field = Field { argument: id.0, offset };
        let field = self.facts.values.fields.iter().position(|it| *it == field);
        pointer = pointer.or(field.map(|it| self.facts.function.parameters.len() + it));
        let poly = match pointer.and_then(|it| self.given.address_of(Base::Pointer(it))) {
            Some(address) => address.clone(),
            None => self.scalar([id.0, offset, bytes], load),
        };
        Some(self.rules(context).exact(poly, 8 * bytes as u32))
    }

    fn scalar(&mut self, place: [usize; 3], load: DefinitionId) -> Poly {
        if let Some(known) = self.given.scalars.get(&place) {
            return known.clone();
        }
        let [argument, offset, bytes] = place;
        let is_signed = bytes == 8 || bytes == 4 && !self.is_used_as_unsigned(load);
        let input = Input::Scalar { argument, offset, bytes, is_signed };
        let scalar = self.logic.input(input, Interval::of_type(8 * bytes as u32, is_signed));
        self.given.scalars.insert(place, scalar.clone());
        scalar
    }

    /// Either reading of a scalar is sound. This one lets it be over 2^31, and the other lets it be negative.
    fn is_used_as_unsigned(&self, id: DefinitionId) -> bool {
        let signs = self.users[id].iter().filter_map(|&user| match self.definitions.all[user] {
            Definer::Instruction { instruction, .. } => sign_of_operands(instruction),
            _ => None,
        });
        signs.max() == Some(false)
    }

    /// If `number` is a pointer, 0 for null and otherwise 1.
    pub(super) fn as_truth(&mut self, number: &Number, context: Context) -> Option<Number> {
        let (Base::Pointer(index), offset) = self.given.locate(&number.poly)? else { return None };
        if offset.as_constant() != Some(0) || number.bits != 64 {
            return None;
        }
        let input = Input::IsGiven(self.facts.pointer_number(index));
        let truth = self.logic.input(input, Interval::new(0, 1));
        Some(self.rules(context).result(truth, 64, Interval::new(0, 1), &[number]))
    }
}

/// Whether it takes its operands for signed, if that matters to it.
fn sign_of_operands(instruction: &Instruction<'_>) -> Option<bool> {
    use Opcode::*;
    let mnemonic = &instruction.mnemonic;
    let matters = match mnemonic.opcode {
        Setp => !matches!(mnemonic.get(), Some(Comparison::Eq | Comparison::Ne)),
        Mul | Mad => !mnemonic.has(Flag::Lo),
        opcode => matches!(opcode, Cvt | Div | Rem | Shr | Min | Max),
    };
    let ty = mnemonic.all::<Type>().last().filter(|_| matters)?;
    super::instruction::integer(ty).map(|(_, is_signed)| is_signed)
}
