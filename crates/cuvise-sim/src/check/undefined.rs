//! Undefined values: where each came from, and which registers hold one.
//!
//! Loading or moving such a value is no bug, since compilers widen loads and copy padding. It is
//! followed through registers and memory until something depends on it.

use rustc_hash::FxHashMap;

use crate::code::{Compute, Spread};
use crate::gpu::access::Actor;
use crate::gpu::lanes::{Lanes, Registers, Slot, ballot, lanes_where};
use crate::heap::contents::{Mark, SPOILED};

const MAX_ORIGINS: usize = 4096;

/// The marks that stand for origins, and the bit that says a value was computed from one.
const FIRST_MARK: Mark = SPOILED + 1;
const COMPUTED: Mark = 0x80;

#[derive(Clone, Copy)]
pub(crate) enum Cause {
    /// A load of `len` bytes that had this mark.
    Load { len: usize, mark: Mark },
    /// A shuffle from a lane that took no part.
    Shuffle,
    /// A `wgmma` that has not been waited for.
    Product,
}

/// The latest time that a warp got undefined values from one instruction.
pub(crate) struct Origin {
    pub actor: Actor,
    pub cause: Cause,
    pub lanes: u32,
    /// The address that each lane read, or the lane that it read from.
    pub sources: Lanes,
}

/// The origins of one team's undefined values.
#[derive(Default)]
pub(crate) struct Origins {
    all: Vec<Origin>,
    by_actor: FxHashMap<(usize, u32), u16>,
    /// The origin that each mark stands for.
    marked: Vec<u16>,
}

/// The lanes in which a register is undefined.
#[derive(Clone, Copy, Default)]
pub(crate) struct Doubt {
    pub lanes: u32,
    origin: u16,
    /// Whether arithmetic made the value. Otherwise it has only been moved.
    pub is_computed: bool,
}

/// A doubt for each register of a frame.
#[derive(Default)]
pub(crate) struct Doubts {
    /// It reaches only as far as there have been any.
    by_slot: Vec<Doubt>,
    undefined: usize,
}

impl Doubt {
    pub fn within(self, lanes: u32) -> Self {
        Self { lanes: self.lanes & lanes, ..self }
    }

    /// The same origin, in other lanes.
    pub fn in_lanes(self, lanes: u32) -> Self {
        Self { lanes, ..self }
    }

    pub fn computed(self) -> Self {
        Self { is_computed: true, ..self }
    }

    /// The lanes of both, with one origin to stand for them.
    pub fn or(self, other: Self) -> Self {
        if self.lanes == 0 { other } else { self.in_lanes(self.lanes | other.lanes) }
    }
}

impl Origins {
    pub fn clear(&mut self) {
        self.all.clear();
        self.by_actor.clear();
        self.marked.clear();
    }

    /// The doubt of the lanes that got undefined values. Past a limit, the last origin is used again.
    pub fn add(&mut self, origin: Origin) -> Doubt {
        let lanes = origin.lanes;
        let key = (origin.actor.warp, origin.actor.place);
        let index = match self.by_actor.get(&key) {
            Some(&index) => index.into(),
            None if self.all.len() == MAX_ORIGINS => MAX_ORIGINS - 1,
            None => self.all.len(),
        };
        if let Some(known) = self.all.get_mut(index) {
            *known = origin;
        } else {
            self.by_actor.insert(key, index as u16);
            self.all.push(origin);
        }
        Doubt { lanes, origin: index as u16, is_computed: false }
    }

    pub fn of(&self, doubt: Doubt) -> &Origin {
        &self.all[usize::from(doubt.origin)]
    }

    /// Whether the value comes from a `wgmma` that was under way.
    pub fn is_unfinished(&self, doubt: Doubt) -> bool {
        doubt.lanes != 0 && matches!(self.of(doubt).cause, Cause::Product)
    }

    /// The mark that a block's own memory keeps for such a value.
    pub fn mark(&mut self, doubt: Doubt) -> Mark {
        let place = self.of(doubt).actor.place;
        let known =
            self.marked.iter().position(|&it| self.all[usize::from(it)].actor.place == place);
        let index = known.unwrap_or_else(|| {
            self.marked.truncate(usize::from(COMPUTED - FIRST_MARK) - 1);
            self.marked.push(doubt.origin);
            self.marked.len() - 1
        });
        (FIRST_MARK + index as Mark) | if doubt.is_computed { COMPUTED } else { 0 }
    }

    /// The doubt of `lanes` that load a mark, if that stands for an origin.
    pub fn behind(&self, mark: Mark, lanes: u32) -> Option<Doubt> {
        let origin = *self.marked.get(usize::from((mark & !COMPUTED).checked_sub(FIRST_MARK)?))?;
        Some(Doubt { lanes, origin, is_computed: mark & COMPUTED != 0 })
    }
}

impl Doubts {
    #[inline(always)]
    pub fn any(&self) -> bool {
        self.undefined > 0
    }

    #[inline(always)]
    pub fn of(&self, slot: Slot) -> Doubt {
        self.by_slot.get(slot).copied().unwrap_or_default()
    }

    /// Notes that the lanes of `mask` have written a register, and in which of them it is undefined.
    #[inline(always)]
    pub fn set(&mut self, slot: Slot, mask: u32, doubt: Doubt) {
        if self.any() || doubt.lanes & mask != 0 {
            self.change(slot, mask, doubt);
        }
    }

    fn change(&mut self, slot: Slot, mask: u32, doubt: Doubt) {
        self.by_slot.resize(self.by_slot.len().max(slot + 1), Doubt::default());
        let known = &mut self.by_slot[slot];
        self.undefined -= usize::from(known.lanes != 0);
        *known = doubt.within(mask).or(known.within(!mask));
        self.undefined += usize::from(known.lanes != 0);
    }

    /// Takes `doubt` from the registers that its values were only moved to.
    pub fn settle(&mut self, doubt: Doubt) {
        let is_its =
            |it: &&mut Doubt| it.lanes != 0 && it.origin == doubt.origin && !it.is_computed;
        for known in self.by_slot.iter_mut().filter(is_its).filter(|_| doubt.lanes != 0) {
            *known = Doubt::default();
            self.undefined -= 1;
        }
    }

    /// Follows undefined values through arithmetic that is about to run.
    pub fn spread(&mut self, compute: &Compute, registers: &Registers, mask: u32) {
        let input = |index: usize| self.of(compute.inputs[index]);
        let values = |index: usize| &registers[compute.inputs[index]];
        let any = (0..compute.inputs.len()).map(input).fold(Doubt::default(), Doubt::or);
        let doubt = match compute.spread {
            _ if any.lanes & mask == 0 => Doubt::default(),
            Spread::Computed => any.computed(),
            Spread::Moved => any,
            Spread::Packed => input(0).within(input(1).lanes),
            Spread::Absorbed(value) => {
                let decides =
                    |index| lanes_where(!input(index).lanes, |lane| values(index)[lane] == value);
                any.within(!(decides(0) | decides(1)))
            }
            Spread::Selected => {
                let first = ballot(values(2));
                input(2).computed().or(input(0).within(first)).or(input(1).within(!first))
            }
        };
        self.set(compute.to, mask, doubt);
    }
}
