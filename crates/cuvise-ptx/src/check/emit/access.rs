//! The test of some accesses against their one target.

use super::stop::Note;
use super::{Emitter, condition_of};
use crate::check::analysis::{Holder, Storage, mask};
use crate::check::select::{
    Aligned, Bounds, Ceiling, Change, Need, Quantity, Rest, Target, Test, distance,
};
use crate::check::{Accesses, Cause, Member, Plan, Reading, Region, Subject};
use crate::syntax::Space;
use crate::typed::Edges;

/// No block has as much shared memory.
const MAX_SHARED: u32 = 1 << 20;

impl<'f, 'a> Emitter<'_, 'f, 'a> {
    pub(super) fn test(&mut self, test: &Test<'f, 'a>) {
        let first = &test.members[0];
        let condition = self.condition(first);
        let tested = match &test.bounds {
            Bounds::Proved => return,
            Bounds::Searched => {
                self.search(test);
                Reading::whole(64)
            }
            Bounds::Either(bounds) => {
                self.choose(test, bounds);
                Reading::whole(64)
            }
            Bounds::Broken => {
                // If ptxas knew that no thread goes on, it would join the warp elsewhere.
                self.load_record_address();
                self.put("setp.ne.u64 %ck_bad, %ck_record, 0;");
                self.broken.extend(test.members.iter().map(|member| member.at));
                self.offset(test, test.lowest)
            }
            Bounds::Below(quantity, ceiling) => self.below(test, quantity, *ceiling),
        };
        self.test_rest(test);
        if let Rest::Lanes(lanes) = first.rest {
            self.idle_lanes.insert(first.at, lanes);
        }
        if let Rest::Word(Change::Difference(..)) = first.rest {
            // A report is about the first byte that would have changed.
            self.put(match tested.is_short {
                true => "cvt.u32.u64 %ck_b32, %ck_skip; add.u32 %ck_a32, %ck_a32, %ck_b32;",
                false => "add.u64 %ck_a64, %ck_a64, %ck_skip;",
            });
        }
        if let Some(condition) = &condition {
            self.put(format!("and.pred %ck_bad, %ck_bad, {condition};"));
        }
        if let Rest::Bulk(..) = first.rest {
            self.test_empty_copy(first);
        }

        let site = self.site_of(test, tested);
        let covered = test.with_partners().flat_map(|test| &test.members).map(|need| need.at);
        self.fail(site, if tested.is_short { Note::Short } else { Note::Long }, covered);
        // Later tests take a parameter for what the host passed, which the zeros of a skipped load are not.
        if first.known_space() == Some(Space::Param) {
            self.halt(false);
        }
    }

    /// A bulk copy must be aligned even if it has no bytes.
    fn test_empty_copy(&mut self, need: &Need<'f, 'a>) {
        let bits = need.bits;
        self.address(need, 0, &format!("%ck_d{bits}"));
        self.put(format!("and.b{bits} %ck_d{bits}, %ck_d{bits}, {};", need.alignment - 1));
        self.put(match condition_of(need.instruction) {
            Some(guard) => format!("setp.ne.and.u{bits} %ck_p, %ck_d{bits}, 0, {guard};"),
            None => format!("setp.ne.u{bits} %ck_p, %ck_d{bits}, 0;"),
        });
        self.put("or.pred %ck_bad, %ck_bad, %ck_p;");
    }

    /// Adds the site of a test whose value is read as `tested` says.
    pub(super) fn site_of(&mut self, test: &Test<'f, 'a>, tested: Reading) -> usize {
        let accesses = |test: &Test<'f, 'a>| Accesses {
            subject: self.subject(test),
            reading: if let Bounds::Below(Quantity::Index(_, own), _) = test.bounds {
                own
            } else {
                tested
            },
            members: self.members(test),
        };
        let cause = Cause::Access(test.with_partners().map(accesses).collect());
        self.site(test.members[0].instruction, cause)
    }

    /// A predicate that holds where the access is made, unless it always is. If its size is variable,
    /// `%ck_skip` is set to how many bytes at its start do not count, and `%ck_more` to how far it goes
    /// past its constant size.
    fn condition(&mut self, need: &Need<'f, 'a>) -> Option<String> {
        let guard = condition_of(need.instruction);
        if need.rest.is_variable() {
            self.put("mov.u64 %ck_skip, 0;");
        }
        match need.rest {
            Rest::Nothing => return guard,
            Rest::Word(change) => {
                self.find_changed_bytes(change);
                return guard;
            }
            Rest::Rows { rows, stride, bits } => {
                self.put(format!("mov.b32 %ck_a32, {stride};"));
                self.put(format!(
                    "mul.wide.u32 %ck_more, %ck_a32, {};",
                    (rows - 1) * u64::from(bits)
                ));
                self.put("shr.u64 %ck_more, %ck_more, 3;");
                return guard;
            }
            Rest::Tile => {
                self.measure_tile(need);
                return guard;
            }
            Rest::Bulk(size, edges) => self.measure_bulk(size, edges),
            Rest::Lanes(lanes) => {
                self.put(format!(
                    "mov.u32 %ck_a32, %laneid; setp.lt.u32 %ck_on, %ck_a32, {lanes};"
                ));
            }
            Rest::Unless(predicate) => self.put(format!("not.pred %ck_on, {predicate};")),
            Rest::Size(size) => {
                self.put(format!("mov.b32 %ck_a32, {size}; setp.ne.u32 %ck_on, %ck_a32, 0;"));
                self.put("sub.u32 %ck_a32, %ck_a32, 1; cvt.u64.u32 %ck_more, %ck_a32;");
            }
        }
        if let Some(guard) = guard {
            self.put(format!("and.pred %ck_on, %ck_on, {guard};"));
        }
        Some("%ck_on".into())
    }

    /// The first byte of a word that changes must not lie before its region, nor the last after it. If
    /// none changes, those are taken as 3 and 0, so that any one byte inside will do.
    fn find_changed_bytes(&mut self, change: Change<'f, 'a>) {
        let Change::Difference(one, other) = change else {
            return self.put("mov.u64 %ck_skip, 3; mov.u64 %ck_more, 0;");
        };
        self.put(format!("mov.b32 %ck_a32, {one}; mov.b32 %ck_b32, {other};"));
        self.put("xor.b32 %ck_a32, %ck_a32, %ck_b32; mov.u64 %ck_more, 0;");
        for byte in 1..4 {
            self.put(format!("and.b32 %ck_b32, %ck_a32, {};", mask(8 * byte)));
            self.put(format!(
                "setp.eq.u32 %ck_p, %ck_b32, 0; selp.b64 %ck_skip, {byte}, %ck_skip, %ck_p;"
            ));
            self.put(format!(
                "setp.ne.u32 %ck_p, %ck_b32, %ck_a32; selp.b64 %ck_more, {byte}, %ck_more, %ck_p;"
            ));
        }
    }

    /// Sets `%ck_p` unless an access at the offset `%ck_e64` is within `%ck_c64`. `beyond` is how many
    /// bytes of its constant size that does not allow for. The length is far below 2^63, so if the
    /// start is within it, the end cannot wrap.
    pub(super) fn test_outside(&mut self, need: &Need<'f, 'a>, beyond: u64) {
        if let Rest::Word(_) = need.rest {
            self.put("add.u64 %ck_d64, %ck_e64, %ck_skip; add.u64 %ck_f64, %ck_c64, 3;");
            self.put(
                "setp.ge.u64 %ck_p, %ck_d64, %ck_f64; setp.eq.or.u64 %ck_p, %ck_c64, 0, %ck_p;",
            );
        } else {
            self.put("setp.ge.u64 %ck_p, %ck_e64, %ck_c64;");
        }
        self.put(format!("add.u64 %ck_e64, %ck_e64, {beyond};"));
        if need.rest.is_variable() {
            self.put("add.u64 %ck_e64, %ck_e64, %ck_more;");
        }
        self.put("setp.ge.or.s64 %ck_p, %ck_e64, %ck_c64, %ck_p;");
    }

    /// Adds to `%ck_bad` what is wrong apart from the bounds.
    fn test_rest(&mut self, test: &Test<'f, 'a>) {
        let first = &test.members[0];
        let bits = first.bits;
        if let Some(Aligned { distance, bytes: alignment }) = test.alignment {
            self.address(first, distance, &format!("%ck_d{bits}"));
            self.put(format!("and.b{bits} %ck_d{bits}, %ck_d{bits}, {};", alignment - 1));
            self.put(format!("setp.ne.or.u{bits} %ck_bad, %ck_d{bits}, 0, %ck_bad;"));
        }
        match first.rest {
            Rest::Size(_) => {
                self.put(format!("setp.ge.or.u64 %ck_bad, %ck_more, {}, %ck_bad;", first.alignment))
            }
            Rest::Rows { stride, bits, .. } => {
                let elements = (8 * first.alignment / u64::from(bits)).max(1);
                self.put(format!(
                    "mov.b32 %ck_d32, {stride}; and.b32 %ck_d32, %ck_d32, {};",
                    elements - 1
                ));
                self.put("setp.ne.or.u32 %ck_bad, %ck_d32, 0, %ck_bad;");
            }
            _ => {}
        }
    }

    /// Puts the address of `need`, plus `distance`, into `register`.
    pub(super) fn address(&mut self, need: &Need<'f, 'a>, distance: i64, register: &str) {
        let bits = need.bits;
        let offset = need.address.offset.wrapping_add(distance);
        let offset = if bits == 32 { i64::from(offset as i32) } else { offset };
        let base = need.address.base.map_or("0", |base| base.text);
        let ty =
            if need.address.base.is_some_and(|it| it.register().is_some()) { 'b' } else { 'u' };
        self.put(format!("mov.{ty}{bits} {register}, {base};"));
        if offset != 0 {
            self.put(format!("add.s{bits} {register}, {register}, {offset};"));
        }
    }

    /// The same for the first byte that it does not leave out.
    pub(super) fn first_byte(&mut self, need: &Need<'f, 'a>, distance: i64, register: &str) {
        self.address(need, distance, register);
        if matches!(need.rest, Rest::Bulk(_, edges) if edges != Edges::Whole) {
            self.put(format!("add.u64 {register}, {register}, %ck_lead;"));
        }
    }

    /// Puts the address of a variable, as `need` would give it, into `register`.
    pub(super) fn start_of(&mut self, storage: Storage<'_>, need: &Need<'f, 'a>, register: &str) {
        let Storage { name, space, .. } = storage;
        self.put(format!("mov.u{} {register}, {name};", need.bits));
        if need.space.is_none() {
            let space = match space {
                Space::Shared => "shared",
                Space::Local => "local",
                Space::Const => "const",
                Space::Param => self.parameters,
                Space::Global | Space::Reg => "global",
            };
            self.put(format!("cvta.{space}.u64 {register}, {register};"));
        }
        if need.is_remote && space == Space::Shared {
            self.move_to_block_of(need, register);
        }
    }

    /// Makes `start` the address of the same variable in the block that `need` goes to, or in the last block if the
    /// cluster has no such one. Whatever the rank, that is memory which the kernel may reach.
    fn move_to_block_of(&mut self, need: &Need<'f, 'a>, start: &str) {
        let bits = need.bits;
        let space = if need.space.is_some() { ".shared::cluster" } else { "" };
        let address = self.compute(bits, &format!("mov.b{bits}"), &["0"]);
        self.address(need, 0, &address);
        let rank = self.compute(32, &format!("getctarank{space}.u{bits}"), &[&address]);
        let count = self.compute(32, "mov.u32", &["%cluster_nctarank"]);
        let last = self.compute(32, "sub.u32", &[&count, "1"]);
        let rank = self.compute(32, "min.u32", &[&rank, &last]);
        let there = self.compute(bits, &format!("mapa{space}.u{bits}"), &[start, &rank]);
        // A block may have two addresses for its own memory.
        let offset = self.compute(bits, &format!("sub.s{bits}"), &[&address, start]);
        let is_own =
            self.compute(1, &format!("setp.lt.u{bits}"), &[&offset, &MAX_SHARED.to_string()]);
        self.put(format!("selp.b{bits} {start}, {start}, {there}, {is_own};"));
    }

    /// Puts the address `distance` after the first member's into `%ck_a32` or `%ck_a64`, less that of
    /// its target if that is a variable. Says how to read it.
    fn offset(&mut self, test: &Test<'f, 'a>, distance: i64) -> Reading {
        let first = &test.members[0];
        let bits = first.bits;
        self.first_byte(first, distance, &format!("%ck_a{bits}"));
        let mut reading = Reading::whole(bits);
        match first.target {
            Target::Argument(index) => reading.origin = Some(self.facts.pointer_number(index)),
            Target::Variable(_, storage) => {
                self.start_of(storage, first, &format!("%ck_b{bits}"));
                self.put(format!("sub.s{bits} %ck_a{bits}, %ck_a{bits}, %ck_b{bits};"));
            }
            Target::OneOf(_) | Target::Unknown => {}
        }
        reading
    }

    /// Leaves what it has compared in `%ck_a32` or `%ck_a64`, and says how to read that.
    fn below(&mut self, test: &Test<'f, 'a>, quantity: &Quantity<'a>, ceiling: Ceiling) -> Reading {
        let tested = match quantity {
            Quantity::Offset => self.offset(test, test.lowest),
            Quantity::Index(Some(holder), reading) => {
                let name = holder.name;
                self.put(match (holder.register.ty.bits(), reading.is_short) {
                    (32, _) => format!("mov.b32 %ck_a32, {name};"),
                    (_, true) => format!("mov.b64 %ck_a64, {name}; cvt.u32.u64 %ck_a32, %ck_a64;"),
                    (_, false) => format!("mov.b64 %ck_a64, {name};"),
                });
                *reading
            }
            Quantity::Index(None, reading) => {
                self.put("mov.b32 %ck_a32, 0;");
                *reading
            }
            Quantity::Extremes { indices, factor } => self.extremes(test, indices, *factor),
            Quantity::Greatest(indices, reading) => {
                self.greatest(test, indices);
                *reading
            }
        };
        let bound = match ceiling {
            Ceiling::Fixed(_) => None,
            Ceiling::Bound(position) => Some(&self.selection.bounds[position]),
        };
        let has_long_count =
            bound.is_some_and(|it| (it.domain.end - it.domain.start) as u64 > mask(32));
        let bits = if tested.is_short { 32 } else { 64 };
        let count_bits = if has_long_count { 64 } else { bits };
        self.put(format!("mov.b{bits} %ck_b{bits}, 0;"));
        match ceiling {
            Ceiling::Fixed(count) => self.put(format!("mov.b{bits} %ck_c{bits}, {count};")),
            Ceiling::Bound(position) => {
                let word = Plan::BOUNDS + 2 * position;
                // In any other, the least quantity that is right is 0.
                let is_of_pointer =
                    |it: &Test<'_, '_>| matches!(it.members[0].target, Target::Argument(_));
                if test.with_partners().any(is_of_pointer)
                    && !matches!(quantity, Quantity::Index(None, _))
                    && !self.selection.starts_at_zero(&self.selection.bounds[position])
                {
                    self.load_word(bits, &format!("%ck_b{bits}"), word);
                }
                self.load_word(count_bits, &format!("%ck_c{count_bits}"), word + 1);
            }
        }
        let widen = if count_bits > bits { "cvt.u64.u32 %ck_d64, %ck_d32;" } else { "" };
        let compare = format!(
            "sub.s{bits} %ck_d{bits}, %ck_a{bits}, %ck_b{bits}; {widen} \
             setp.ge.u{count_bits} %ck_bad, %ck_d{count_bits}, %ck_c{count_bits};"
        );
        self.put(&compare);
        if let Quantity::Extremes { .. } = quantity {
            self.put(format!("selp.b64 %ck_a64, %ck_a64, %ck_e64, %ck_bad; {compare}"));
        }
        let beyond = bound.map_or(0, |it| test.span.saturating_sub(it.limits[0].span as u64));
        if beyond > 0 || test.members[0].rest.is_variable() {
            self.put(match bits {
                32 => "cvt.s64.s32 %ck_e64, %ck_d32; cvt.u64.u32 %ck_c64, %ck_c32;",
                _ => "mov.b64 %ck_e64, %ck_d64;",
            });
            self.test_outside(&test.members[0], beyond);
            if let Rest::Bulk(..) | Rest::Tile = test.members[0].rest {
                // A report of one that starts inside and ends outside is about its last byte, if it has one.
                self.put("not.pred %ck_q, %ck_bad; and.pred %ck_q, %ck_q, %ck_p;");
                self.put("setp.ne.and.u64 %ck_q, %ck_more, 0xffffffff, %ck_q;");
                self.put(format!("cvt.u{bits}.u64 %ck_b{bits}, %ck_more;"));
                self.put(format!("@%ck_q add.u{bits} %ck_a{bits}, %ck_a{bits}, %ck_b{bits};"));
            }
            self.put("mov.pred %ck_bad, %ck_p;");
        }
        tested
    }

    /// Puts the address of the least index into `%ck_a64`, and that of the greatest into `%ck_e64`.
    /// They are under 2^56 apart, so if both are within a bound, so is each one between them.
    fn extremes(&mut self, test: &Test<'f, 'a>, indices: &[Holder<'a>], factor: u64) -> Reading {
        let tested = self.offset(test, 0);
        let first = indices[0].name;
        self.put(format!("mov.b32 %ck_d32, {first}; mov.b32 %ck_e32, {first};"));
        self.put(format!("mad.wide.s32 %ck_a64, %ck_d32, -{factor}, %ck_a64;"));
        for Holder { name, .. } in &indices[1..] {
            self.put(format!("mov.b32 %ck_f32, {name}; min.s32 %ck_d32, %ck_d32, %ck_f32; max.s32 %ck_e32, %ck_e32, %ck_f32;"));
        }
        self.put(format!("mad.wide.s32 %ck_e64, %ck_e32, {factor}, %ck_a64;"));
        self.put(format!("mad.wide.s32 %ck_a64, %ck_d32, {factor}, %ck_a64;"));
        tested
    }

    fn subject(&self, test: &Test<'f, 'a>) -> Subject {
        let first = &test.members[0];
        match first.target {
            Target::Argument(index) => {
                Subject::Region(Region::Pointer(self.facts.pointer_number(index)))
            }
            Target::Variable(_, storage) => self.subject_of(storage),
            Target::OneOf(all) if matches!(test.bounds, Bounds::Either(_)) => {
                Subject::Candidates(all.iter().map(|it| self.facts.pointer_number(it)).collect())
            }
            Target::OneOf(_) | Target::Unknown => Subject::Anything(first.space),
        }
    }

    pub(super) fn subject_of(&self, Storage { name, space, bytes, .. }: Storage<'_>) -> Subject {
        let Some(bytes) = bytes else { return Subject::Region(Region::DynamicShared) };
        let name = self.flat.old_names.get(name).map_or(name, String::as_str).to_owned();
        Subject::Variable { name, space, bytes }
    }

    fn members(&self, test: &Test<'f, 'a>) -> Vec<Member> {
        let member = |need: &Need<'f, 'a>| Member {
            offset: (distance(&test.members[0], need) - test.lowest) as u64,
            bytes: if let Rest::Word(_) = need.rest { 4 } else { need.bytes },
            is_variable: need.rest.is_variable() && !matches!(need.rest, Rest::Word(_)),
            alignment: need.alignment,
            intent: need.intent,
            is_supported: need.known_space().is_none_or(|space| need.may_reach(space)),
            is_remote: need.is_remote,
            place: self.flat.place(&need.instruction.span),
        };
        test.members.iter().map(member).collect()
    }
}

impl Reading {
    /// Of a value that is the offset or the address itself.
    pub(super) fn whole(bits: u32) -> Self {
        Self { is_short: bits == 32, is_signed: true, shift: 0, bias: 0, origin: None }
    }
}
