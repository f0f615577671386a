//! What must hold of the operands of copies, of `mbarrier`s and of `wgmma`.

use super::duty::{MAX_CHOICES, Obligation};
use super::logic::{Condition, Context, Interval, Monomial, Poly, Term};
use super::walk::{Base, Basis, Walk};
use super::{Input, Requirement};
use crate::check::MapUse;
use crate::check::select::{
    Allowed, BULK_ALIGNMENT, FIELD, Factor, Length, SPANS, UNIT, asynchronous_operands,
    coordinates_of, factors_of, limits_of, positions_of, ranks_of,
};
use crate::syntax::Space;
use crate::typed::{Instruction, Operand};

impl<'f, 'a> Walk<'_, 'f, 'a> {
    pub fn duty_of_asynchronous(
        &mut self,
        instruction: &'f Instruction<'a>,
        at: usize,
        maps: &[MapUse],
    ) -> Obligation {
        let path = self.path_to(instruction, at);
        let context = path.context;
        let names =
            asynchronous_operands(self.facts, instruction, at).into_iter().flat_map(Operand::names);
        let basis = names.map(|name| self.basis_of(name, at)).max().unwrap_or(Basis::Launch);
        let mut duty = Obligation { is_skipped: path.is_skipped, parts: Vec::new(), basis };

        let mut all = Vec::from_iter(ranks_of(instruction).map(|_| None));
        for allowed in limits_of(self.facts, instruction, at) {
            all.push(self.is_allowed(&allowed, at, context));
        }
        for map in positions_of(self.facts, maps, instruction, at) {
            let innermost = coordinates_of(instruction).first();
            all.push(innermost.and_then(|it| self.starts_a_chunk(it, map, at, context)));
        }
        duty.parts.extend(
            all.into_iter().map(|it| (Requirement::Operand, it.unwrap_or(Condition::FALSE))),
        );
        for factor in factors_of(instruction).into_iter().flatten() {
            let parts =
                self.reads_inside(&instruction.operands[factor.position], &factor, at, context);
            duty.parts.extend(parts.unwrap_or(vec![(Requirement::Traced, Condition::FALSE)]));
        }
        duty
    }

    /// A polynomial within 32 bits is the very number that has its bits.
    fn is_allowed(
        &mut self,
        allowed: &Allowed<'_, 'a>,
        at: usize,
        context: Context,
    ) -> Option<Condition> {
        let number = self.number(allowed.operand, 32, at)?;
        let poly = &number.poly;
        let all = [
            self.logic.for_use(number.proviso, context),
            self.logic.claim(poly - i128::from(allowed.least), context),
            self.logic.claim(&-poly + i128::from(allowed.most), context),
            self.is_aligned(poly, allowed.multiple_of.into(), context, MAX_CHOICES),
        ];
        Some(self.logic.all(all))
    }

    /// That a coordinate of `map` is a multiple of 16 bytes.
    fn starts_a_chunk(
        &mut self,
        coordinate: &Operand<'a>,
        map: usize,
        at: usize,
        context: Context,
    ) -> Option<Condition> {
        let number = self.number(coordinate, 32, at)?;
        let chunk = i128::from(BULK_ALIGNMENT);
        let element = self.logic.input(Input::ElementBytes(map), Interval::new(1, 8));
        let ways = [1, 2, 4, 8].map(|bytes| {
            let is_as_wide = self.logic.holds(&(&element - bytes));
            let is_aligned = self.is_aligned(&number.poly, chunk / bytes, context, MAX_CHOICES);
            self.logic.all([is_as_wide, is_aligned])
        });
        let all = [self.logic.any(ways), self.logic.for_use(number.proviso, context)];
        Some(self.logic.all(all))
    }

    /// The descriptor is taken to be a constant plus its start. That is so if the start fits its field.
    fn reads_inside(
        &mut self,
        descriptor: &Operand<'a>,
        factor: &Factor,
        at: usize,
        context: Context,
    ) -> Option<Vec<(Requirement, Condition)>> {
        let number = self.number(descriptor, 64, at)?;
        let layout = number.poly.coefficient(Monomial::ONE) & !0xffff;
        let start = &number.poly - layout;
        let address = start.scaled(Term::constant(UNIT.into()))?;
        let (Base::Variable { position, is_generic: false }, offset) =
            self.given.locate_in_block(&address)?
        else {
            return None;
        };
        let storage = self.facts.storage(self.facts.values.variables[position]);
        let (subject, room) = self.extent_of(storage.filter(|it| it.space == Space::Shared)?);

        let bytes_at = |bit: u32| (layout >> bit & i128::from(FIELD)) * i128::from(UNIT);
        let span = SPANS[(layout >> 62 & 3) as usize];
        let Length { fixed, leading, strides } = factor.length(span);
        let length = i128::from(fixed)
            + i128::from(leading) * bytes_at(16)
            + i128::from(strides) * bytes_at(32);
        let span = i128::from(span);
        let end: Poly =
            self.logic.over(&(&offset + (length + span - 1)), span).scaled(Term::constant(span))?;

        let fits = [
            self.logic.for_use(number.proviso, context),
            self.logic.claim(&-&start + i128::from(FIELD), context),
        ];
        let is_aligned = self.is_aligned(&(&address - &offset), span, context, 0);
        let ends = Requirement::Ends { subject: subject.clone(), writes: false };
        Some(vec![
            (ends, self.logic.claim(&room - &end, context)),
            (Requirement::Starts(subject), self.logic.claim(offset, context)),
            (Requirement::Aligned(span as u64), is_aligned),
            (Requirement::NoWrap, self.logic.all(fits)),
        ])
    }
}
