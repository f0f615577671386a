//! What must hold at each place where a checked kernel would have a test.

use std::iter::successors;

use super::logic::{Case, Condition, Context, Fact, Interval, Poly, Term};
use super::walk::{Base, Basis, Path, Walk};
use super::{Input, Requirement};
use crate::check::analysis::{Storage, table_of};
use crate::check::select::{
    BARRIERS, Need, Rest, Target, barrier_operands, member_mask, positions_of,
};
use crate::check::{MapUse, Region, Subject};
use crate::syntax::Space;
use crate::typed::{Flag, Guard, Instruction, Intent, Opcode, Operand};

/// Through how many choices an address or a size is followed.
pub(super) const MAX_CHOICES: usize = 4;

/// The most threads that a block has.
const MAX_THREADS: i128 = 1024;

/// What one test would show.
pub(super) struct Obligation {
    /// Nothing need hold if this does.
    pub is_skipped: Condition,
    pub parts: Vec<(Requirement, Condition)>,
    /// That of its operands.
    pub basis: Basis,
}

/// Some of the threads that make an access.
#[derive(Clone)]
struct Share {
    context: Context,
    /// There are none if this holds.
    is_empty: Condition,
    bytes: Poly,
}

/// Whether it has a test that is of no address.
pub(super) fn has_operand_test(instruction: &Instruction<'_>) -> bool {
    let (number, threads) = barrier_operands(instruction);
    let is_variable = |it: &Operand<'_>| !matches!(it, Operand::Integer(_));
    let is_partial =
        |it: &Operand<'_>| !matches!(it, Operand::Integer(mask) if *mask as u32 == u32::MAX);
    instruction.mnemonic.opcode == Opcode::BrxIdx
        || number.into_iter().chain(threads).any(is_variable)
        || member_mask(instruction).is_some_and(is_partial)
}

impl Obligation {
    pub fn of(requirement: Requirement, condition: Condition, is_skipped: Condition) -> Self {
        Self { is_skipped, parts: vec![(requirement, condition)], basis: Basis::Launch }
    }
}

impl<'f, 'a> Walk<'_, 'f, 'a> {
    pub fn duty_of_access(&mut self, need: &Need<'f, 'a>, maps: &[MapUse]) -> Obligation {
        let mut path = self.path_to(need.instruction, need.at);
        if let Rest::Unless(&Operand::Name(predicate)) = need.rest {
            path = self.under(Some(Guard { predicate, is_negated: true }), path, need.at);
        }
        let basis = need.address.base.map_or(Basis::Launch, |it| self.basis_of(it, need.at));
        let mut duty = Obligation { is_skipped: path.is_skipped, parts: Vec::new(), basis };
        let shares = self.shares(need, maps, &path, &mut duty);
        let (Some(address), Some(shares)) =
            (self.address(need.address, need.bits, need.at), shares)
        else {
            duty.parts.push((Requirement::Traced, Condition::FALSE));
            return duty;
        };
        for share in shares {
            let no_wrap = self.logic.for_use(address.proviso, share.context);
            let no_wrap = self.logic.any([no_wrap, share.is_empty]);
            self.keep_inside(need, [&address.poly; 2], share, MAX_CHOICES, &mut duty);
            duty.parts.push((Requirement::NoWrap, no_wrap));
        }
        duty
    }

    /// A 32-bit operand as an unsigned number, if the launch decides it.
    fn whole(
        &mut self,
        operand: &Operand<'a>,
        at: usize,
        path: &Path,
        duty: &mut Obligation,
    ) -> Option<Poly> {
        let basis = operand.names().into_iter().map(|name| self.basis_of(name, at)).max();
        duty.basis = duty.basis.max(basis.unwrap_or(Basis::Launch));
        let number = self.number(operand, 32, at).filter(|_| basis <= Some(Basis::Launch))?;
        let whole = self.rules(path.context).fit(&number, false);
        duty.parts.push((Requirement::NoWrap, self.logic.for_use(whole.proviso, path.context)));
        Some(whole.poly)
    }

    /// How far the access goes, in each of the threads that make it.
    fn shares(
        &mut self,
        need: &Need<'f, 'a>,
        maps: &[MapUse],
        path: &Path,
        duty: &mut Obligation,
    ) -> Option<Vec<Share>> {
        let fixed = i128::from(need.bytes);
        let most = i128::from(need.alignment);
        let all = |bytes| Share { context: path.context, is_empty: Condition::FALSE, bytes };
        match need.rest {
            Rest::Nothing | Rest::Lanes(_) | Rest::Unless(_) => Some(vec![all(fixed.into())]),
            Rest::Word(_) => Some(vec![all(4.into())]),
            Rest::Bulk(size, _) => Some(vec![all(self.whole(size, need.at, path, duty)?)]),
            Rest::Tile => {
                let own = positions_of(self.facts, maps, need.instruction, need.at);
                let bytes = |map| all(self.logic.input(Input::TileBytes(map), Interval::NATURAL));
                Some(own.into_iter().map(bytes).collect())
            }
            Rest::Rows { rows, stride, bits } => {
                let stride = self.whole(stride, need.at, path, duty).filter(|_| bits % 8 == 0)?;
                let pitch = stride.scaled(Term::constant((bits / 8).into()))?;
                let is_aligned = self.is_aligned(&pitch, most, path.context, MAX_CHOICES);
                duty.parts.push((Requirement::Aligned(need.alignment), is_aligned));
                Some(vec![all(&pitch.scaled(Term::constant((rows - 1).into()))? + fixed)])
            }
            Rest::Size(size) => {
                let mut shares = vec![all(self.whole(size, need.at, path, duty)?)];
                for _ in 0..MAX_CHOICES {
                    shares = shares.into_iter().flat_map(|share| self.by_size(share)).collect();
                }
                shares.retain(|share| share.bytes.as_constant() != Some(0));
                for share in &mut shares {
                    let is_small = self.logic.claim(&-&share.bytes + most, share.context);
                    duty.parts
                        .push((Requirement::Operand, self.logic.any([is_small, share.is_empty])));
                    let is_made = Fact { poly: &share.bytes - 1, proviso: Condition::TRUE };
                    share.context = self.logic.extend(share.context, vec![is_made]);
                }
                Some(shares)
            }
        }
    }

    fn by_size(&mut self, share: Share) -> Vec<Share> {
        let atom = share.bytes.leading_atom();
        let cases = atom.and_then(|atom| self.logic.cases(&share.bytes, atom, share.context));
        let Some(cases) = cases.filter(|it| it.len() == 2) else { return vec![share] };
        let own = |(bytes, case): (Poly, Case)| {
            let is_empty = self.logic.any([share.is_empty, case.is_skipped]);
            Share { context: case.context, is_empty, bytes }
        };
        cases.into_iter().map(own).collect()
    }

    /// `address` is what `whole` is in this share.
    fn keep_inside(
        &mut self,
        need: &Need<'f, 'a>,
        [whole, address]: [&Poly; 2],
        share: Share,
        choices: usize,
        duty: &mut Obligation,
    ) {
        let located = self.given.locate(address);
        let chosen = address.atoms().find(|&atom| self.logic.has_cases(atom));
        if let (None, Some(atom), 1..) = (&located, chosen, choices)
            && let Some(cases) = self.logic.cases(address, atom, share.context)
        {
            for (address, case) in cases {
                let is_empty = self.logic.any([share.is_empty, case.is_skipped]);
                let share = Share { context: case.context, is_empty, bytes: share.bytes.clone() };
                self.keep_inside(need, [whole, &address], share, choices - 1, duty);
            }
            return;
        }
        // Rust's `Option<&T>` is a pointer or 0, and the access comes after a test for that.
        if let Some(constant) = address.as_constant() {
            let is_other = self.logic.claim(whole - (constant + 1), share.context);
            return duty
                .parts
                .push((Requirement::Traced, self.logic.any([is_other, share.is_empty])));
        }
        let room = located.as_ref().and_then(|(base, _)| self.room(need, *base));
        let (Some((_, offset)), Some((subject, length))) = (located, room) else {
            return duty.parts.push((Requirement::Traced, share.is_empty));
        };
        let writes = need.intent != Intent::Read;
        let spare = &(&length - &offset) - &share.bytes;
        let alignment = need.alignment;
        let parts = [
            (
                Requirement::Ends { subject: subject.clone(), writes },
                self.logic.claim(spare, share.context),
            ),
            (Requirement::Starts(subject), self.logic.claim(offset, share.context)),
            (
                Requirement::Aligned(alignment),
                self.is_aligned(address, alignment.into(), share.context, MAX_CHOICES),
            ),
        ];
        for (requirement, condition) in parts {
            duty.parts.push((requirement, self.logic.any([condition, share.is_empty])));
        }
    }

    /// What lies at `base`, and how many of its bytes `need` may reach. It must be what the kernel's
    /// [footprint](crate::check::Footprint) has for the access.
    fn room(&mut self, need: &Need<'f, 'a>, base: Base) -> Option<(Subject, Poly)> {
        match (base, need.target) {
            (Base::Pointer(index), target) => {
                let is_meant =
                    matches!(target, Target::Unknown) || target.arguments().any(|it| it == index);
                let number = self.facts.pointer_number(index);
                let input = match need.intent {
                    Intent::Read => Input::Readable(number),
                    Intent::Write | Intent::Update => Input::Writable(number),
                };
                let length = self.logic.input(input, Interval::new(0, Input::ADDRESSES.into()));
                (is_meant && need.may_be_global())
                    .then_some((Subject::Region(Region::Pointer(number)), length))
            }
            (Base::Variable { position, is_generic }, Target::Variable(meant, storage)) => {
                let is_own_space =
                    is_generic == need.space.is_none() || storage.space == Space::Global;
                if position != meant || !is_own_space || !need.may_reach(storage.space) {
                    return None;
                }
                Some(self.extent_of(storage))
            }
            (Base::Variable { .. }, _) => None,
        }
    }

    pub(super) fn extent_of(&mut self, storage: Storage<'_>) -> (Subject, Poly) {
        let Storage { name, space, bytes, .. } = storage;
        match bytes {
            Some(bytes) => (
                Subject::Variable { name: name.to_owned(), space, bytes },
                i128::from(bytes).into(),
            ),
            None => (Subject::Region(Region::DynamicShared), self.shared_bytes()),
        }
    }

    /// That `poly` is a multiple of `alignment`, as the factor of each of its varying parts is.
    pub(super) fn is_aligned(
        &mut self,
        poly: &Poly,
        alignment: i128,
        context: Context,
        choices: usize,
    ) -> Condition {
        let mut rest = poly.map(|coefficient| coefficient.rem_euclid(alignment));
        let chosen = rest.atoms().find(|&atom| self.logic.has_cases(atom)).filter(|_| choices > 0);
        let mut all = Vec::new();
        if let Some(cases) = chosen.and_then(|atom| self.logic.cases(&rest, atom, context)) {
            for (poly, case) in cases {
                let is_aligned = self.is_aligned(&poly, alignment, case.context, choices - 1);
                all.push(self.logic.any([is_aligned, case.is_skipped]));
            }
            return self.logic.all(all);
        }
        while let Some(lead) = rest.lead() {
            let varying = lead.monomial.varying();
            let (alike, others) = rest.partition(|term| term.monomial.varying() == varying);
            let (factor, _) = alike.divide(Term { monomial: varying, coefficient: 1 });
            all.push(self.logic.is_multiple(&factor, alignment));
            rest = others;
        }
        self.logic.all(all)
    }

    /// That no thread comes to the panic at statement `at`. `is_doomed` says which blocks lead only to panics.
    pub fn duty_of_panic(
        &mut self,
        trap: &Instruction<'a>,
        at: usize,
        is_doomed: &[bool],
    ) -> Obligation {
        let facts = self.facts;
        let path = self.path_to(trap, at);
        let above = |&block: &usize| (block > 0).then(|| facts.flow.blocks[block].dominator);
        let parting = successors(facts.flow.block_of(at), above).find(|&it| !is_doomed[it]);
        let branch = parting.and_then(|block| {
            Some((facts.last_of(block)?.guard?, facts.flow.blocks[block].statements.end - 1))
        });
        let Some((guard, branch_at)) = branch else {
            return Obligation::of(Requirement::NoPanic, path.is_never_taken, path.is_skipped);
        };
        // If the branch to it tells nothing, only a launch that does no work would be proved. The test
        // then stays, so that other launches can lose the rest.
        let is_idle = self.path_before(branch_at).is_never_taken;
        let is_blind = self.logic.settle(is_idle) == self.logic.settle(path.is_never_taken);
        let is_avoided = if is_blind { Condition::FALSE } else { path.is_never_taken };
        let basis = if is_blind && !self.is_dead(at) {
            self.basis_of(guard.predicate, branch_at)
        } else {
            Basis::Launch
        };
        Obligation { basis, ..Obligation::of(Requirement::NoPanic, is_avoided, path.is_skipped) }
    }

    pub fn duty_of_operands(&mut self, instruction: &'f Instruction<'a>, at: usize) -> Obligation {
        let path = self.path_to(instruction, at);
        let mut duty =
            Obligation { is_skipped: path.is_skipped, parts: Vec::new(), basis: Basis::Launch };
        let is_right = self.are_operands_right(instruction, at, &path, &mut duty);
        duty.parts.push((Requirement::Operand, is_right.unwrap_or(Condition::FALSE)));
        duty
    }

    fn are_operands_right(
        &mut self,
        instruction: &'f Instruction<'a>,
        at: usize,
        path: &Path,
        duty: &mut Obligation,
    ) -> Option<Condition> {
        if let Some(members) = member_mask(instruction) {
            return self.has_own_lane(members, at, path, duty);
        }
        let (number, threads) = barrier_operands(instruction);
        let (index, count) = match number {
            Some(number) => (number, BARRIERS.into()),
            None => (&instruction.operands[0], table_of(self.facts.body, at).len() as i128),
        };
        let mut margins = vec![&-&self.whole(index, at, path, duty)? + (count - 1)];
        let mut all = Vec::new();
        if let Some(threads) = threads {
            let threads = self.whole(threads, at, path, duty)?;
            let least = i128::from(instruction.mnemonic.has(Flag::Arrive));
            margins.extend([&-&threads + MAX_THREADS, &threads - least]);
            all.push(self.is_aligned(&threads, 32, path.context, MAX_CHOICES));
        }
        all.extend(margins.into_iter().map(|margin| self.logic.claim(margin, path.context)));
        Some(self.logic.all(all))
    }

    fn has_own_lane(
        &mut self,
        members: &Operand<'a>,
        at: usize,
        path: &Path,
        duty: &mut Obligation,
    ) -> Option<Condition> {
        if let Operand::Name(name) = members
            && self
                .definer_of(*name, at)
                .is_some_and(|(it, _)| it.mnemonic.opcode == Opcode::Activemask)
        {
            return Some(Condition::TRUE);
        }
        let lanes = i128::from(
            (self.whole(members, at, path, duty)?.as_constant()? as u32).trailing_ones(),
        );
        if lanes == 32 {
            return Some(Condition::TRUE);
        }
        // In a block of one row, a lane's number is at most that of its thread.
        let [_, height, depth] = &self.given.threads;
        let margins = [&-&self.given.thread[0] + (lanes - 1), &-&(height + depth) + 2];
        let claims = margins.map(|margin| self.logic.claim(margin, path.context));
        Some(self.logic.all(claims))
    }
}
