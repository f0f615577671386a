//! Comparison and selection.

use cuvise_ptx::internal::typed::{Comparison, Flag, Opcode, Operation};

use super::decoder::{Decoded, Decoder, Reject};
use crate::code::{Compute, Spread};
use crate::gpu::lanes::{Destination, Slot};
use crate::gpu::number::{Mode, PRED, Reduction, Round, Ty, single};

/// Whether a comparison holds, for each way in which two numbers can stand.
#[derive(Clone, Copy)]
pub(super) struct Relation {
    less: bool,
    equal: bool,
    greater: bool,
    unordered: bool,
}

impl Relation {
    pub fn of(comparison: Comparison) -> Self {
        use Comparison::*;
        Self {
            less: matches!(comparison, Ne | Lt | Le | Lo | Ls | Neu | Ltu | Leu | Num),
            equal: matches!(comparison, Eq | Le | Ge | Ls | Hs | Equ | Leu | Geu | Num),
            greater: matches!(comparison, Ne | Gt | Ge | Hi | Hs | Neu | Gtu | Geu | Num),
            unordered: matches!(comparison, Equ | Neu | Ltu | Leu | Gtu | Geu | Nan),
        }
    }

    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let is_ordered = (a < b) | (a == b) | (a > b);
        (a < b) & self.less
            | (a == b) & self.equal
            | (a > b) & self.greater
            | !is_ordered & self.unordered
    }
}

/// A comparison of one element with another, and how its result joins a predicate.
#[derive(Clone, Copy)]
struct Test {
    ty: Ty,
    relation: Relation,
    flushes: bool,
    joins: Option<Operation>,
}

impl Test {
    fn take(d: &mut Decoder<'_, '_>, ty: Ty) -> Decoded<Self> {
        let relation = Relation::of(d.need()?);
        Ok(Self { ty, relation, flushes: d.has(Flag::Ftz), joins: d.take() })
    }

    fn holds(self, a: u64, b: u64) -> bool {
        let Some(format) = self.ty.format() else {
            return self.relation.holds(self.ty.int(a), self.ty.int(b));
        };
        let mode = Mode { flushes: self.flushes, ..Mode::plain(format) };
        self.relation.holds(mode.read(a & self.ty.mask()), mode.read(b & self.ty.mask()))
    }

    fn joined(self, result: bool, other: u64) -> u64 {
        self.joins.map_or(result.into(), |operation| {
            Reduction { operation, ty: PRED, flushes: false }.apply(result.into(), other)
        })
    }
}

pub(super) fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    let ty = d.ty()?;
    match d.opcode {
        Opcode::Selp => {
            let (to, inputs) = d.shape([ty, ty, PRED])?;
            let select = Compute::vector(to, inputs, |[a, b, c]| if c != 0 { a } else { b });
            d.compute(select.spreading(Spread::Selected))
        }
        Opcode::Slct => {
            let by = d.ty()?;
            let relation = Relation::of(Comparison::Ge);
            let test = Test { ty: by, relation, flushes: d.has(Flag::Ftz), joins: None };
            let (to, [a, b, c]) = d.shape([ty, ty, by])?;
            let is_first = d.derived([c], move |[c]| test.holds(c, 0).into());
            let select = Compute::new(to, [a, b, is_first], |[a, b, c]| if c != 0 { a } else { b });
            d.compute(select.spreading(Spread::Selected))
        }
        Opcode::Setp => set_predicate(d, ty),
        _ => set(d, ty),
    }
}

fn set_predicate(d: &mut Decoder<'_, '_>, ty: Ty) -> Decoded {
    let test = Test::take(d, ty)?;
    let relation = test.relation;
    let inputs @ [a, b, _] = [d.input(1, ty)?, d.input(2, ty)?, d.input_or(3, PRED, 0)?];
    let first = move |[a, b, c]: [u64; 3]| test.joined(test.holds(a, b), c);
    let second = move |[a, b, c]: [u64; 3]| {
        test.joined(if ty.count == 2 { test.holds(a >> 16, b >> 16) } else { !test.holds(a, b) }, c)
    };
    let is_plain = test.joins.is_none() && !test.flushes;
    match d.outputs(0)?[..] {
        [to] if is_plain && ty.format().is_none() => {
            d.compute(compare_integers(to, [a, b], ty, relation))
        }
        [to] if is_plain && ty.is_single() => {
            d.compute(Compute::vector(to, [a, b], move |[a, b]| {
                relation.holds(single::read(a), single::read(b)).into()
            }))
        }
        [to] => d.compute(Compute::new(to, inputs, first)),
        [to, other] => {
            let result = d.derived(inputs, first);
            d.compute(Compute::new(other, inputs, second))?;
            d.copy(to, result)
        }
        _ => Err(Reject::Mismatch),
    }
}

/// Each relation is a test for "equal" or for "less", of the inputs in some order, or its opposite.
fn compare_integers(to: Destination, [a, b]: [Slot; 2], ty: Ty, relation: Relation) -> Compute {
    let Relation { less, equal, greater, .. } = relation;
    let rank = ty.rank();
    if less == greater {
        let [if_equal, otherwise] = [equal, less].map(u64::from);
        let test = move |[a, b]: [u64; 2]| if rank(a) == rank(b) { if_equal } else { otherwise };
        return Compute::vector(to, [a, b], test);
    }
    let inputs = if less == equal { [b, a] } else { [a, b] };
    let opposite = u64::from(equal);
    Compute::vector(to, inputs, move |[a, b]| u64::from(rank(a) < rank(b)) ^ opposite)
}

fn set(d: &mut Decoder<'_, '_>, ty: Ty) -> Decoded {
    let from = d.ty()?;
    let test = Test::take(d, from)?;
    let inputs = [d.input(1, from)?, d.input(2, from)?, d.input_or(3, PRED, 0)?];
    let truth = ty.format().map_or(u64::MAX, |format| format.encode(1.0, Round::Nearest, false));
    let to = d.output(0)?;
    d.compute(Compute::new(to, inputs, move |[a, b, c]| {
        let element = |[a, b]: [u64; 2]| truth * test.joined(test.holds(a, b), c);
        if from.count == 2 { from.each([a, b], element) } else { element([a, b]) }
    }))
}
