//! The test of some accesses against their one target.

use super::{BLOCK, Emitter, NOTE_LONG, NOTE_SHORT};
use crate::check::analysis::{Holder, Storage, mask};
use crate::check::select::{Aligned, Bound, Bounds, Need, Quantity, Rest, Target, Test, distance};
use crate::check::{Cause, Member, Plan, Reading, Region, Subject};
use crate::syntax::Space;

impl<'f, 'a> Emitter<'_, 'f, 'a> {
    /// Leaves `%ck_bad` false, or else deals with the failure.
    pub(super) fn test(&mut self, test: &Test<'f, 'a>) {
        let first = &test.members[0];
        let condition = self.condition(first);
        let (tested, site) = match &test.bounds {
            Bounds::Proved => return,
            Bounds::Searched => {
                self.search(test, condition.as_deref());
                let address = Reading::offset_of(64);
                (address, (self.site_of(test, address, 0) | Self::SEARCHED).to_string())
            }
            Bounds::Either(limits) => {
                self.choose(test, limits);
                (Reading::offset_of(64), "%ck_f32".into())
            }
            Bounds::Broken => {
                self.put("setp.eq.u32 %ck_bad, 0, 0;");
                self.broken.extend(test.members.iter().map(|member| member.at));
                let offset = self.offset(test, test.lowest);
                (offset, self.site_of(test, offset, 0).to_string())
            }
            Bounds::Below(quantity, bound) => {
                let tested = self.below(test, quantity, *bound);
                let limit = if let Bound::Limit(position) = bound { *position } else { 0 };
                (tested, self.site_of(test, tested, limit).to_string())
            }
        };
        self.test_rest(test);
        if let Rest::Lanes(lanes) = first.rest {
            self.idle_lanes.insert(first.at, lanes);
        }
        if let Some(condition) = &condition {
            self.put(format!("and.pred %ck_bad, %ck_bad, {condition};"));
        }
        self.fail(test, &site, tested);
    }

    fn site_of(&mut self, test: &Test<'f, 'a>, reading: Reading, limit: usize) -> usize {
        let access = |test: &Test<'f, 'a>| {
            let reading = match test.bounds {
                Bounds::Below(Quantity::Index(_, own), _) => own,
                _ => reading,
            };
            Cause::Access { subject: self.subject(test), reading, members: self.members(test) }
        };
        let cause = match test.partners[..] {
            [] => access(test),
            _ => Cause::OneOf(test.with_partners().map(access).collect()),
        };
        self.site(test.members[0].instruction, cause, limit)
    }

    /// `site` is a site's code, or a register that has it.
    fn fail(&mut self, test: &Test<'f, 'a>, site: &str, tested: Reading) {
        let mut notes = vec![if tested.is_short { NOTE_SHORT } else { NOTE_LONG }.to_owned()];
        if matches!(test.bounds, Bounds::Searched) {
            notes.extend([
                "mov.b64 %ck_start, %ck_b64;".into(),
                "mov.b64 %ck_extent, %ck_c64;".into(),
            ]);
        }
        if !self.selection.carries_on {
            return self.stop("@%ck_bad ", site, &notes.join(" "));
        }
        let verdict = format!("%ck_skip{}", self.verdicts);
        self.verdicts += 1;
        self.put(format!(
            "mov.pred {verdict}, %ck_bad; setp.eq.and.u32 %ck_p, %ck_site, 0, %ck_bad;"
        ));
        for note in notes.into_iter().chain([format!("mov.u32 %ck_site, {site};")]) {
            self.put(format!("@%ck_p {note}"));
        }
        for member in test.with_partners().flat_map(|test| &test.members) {
            self.skips.entry(member.at).or_default().push(verdict.clone());
        }
    }

    /// A predicate that holds where the access is made, unless it always is. It also puts into
    /// `%ck_more` how far the access goes past its constant size.
    fn condition(&mut self, need: &Need<'f, 'a>) -> Option<String> {
        let guard = need.instruction.guard.map(|guard| guard.to_string()[1..].to_owned());
        match need.rest {
            Rest::Nothing => return guard,
            Rest::Rows { rows, stride, bits } => {
                self.put(format!("mov.b32 %ck_a32, {stride};"));
                self.put(format!(
                    "mul.wide.u32 %ck_more, %ck_a32, {};",
                    (rows - 1) * u64::from(bits)
                ));
                self.put("shr.u64 %ck_more, %ck_more, 3;");
                return guard;
            }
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

    /// Puts the address of a variable, as `need` would give it, into `register`.
    pub(super) fn start_of(&mut self, storage: Storage<'_>, need: &Need<'f, 'a>, register: &str) {
        let Storage { name, space, .. } = storage;
        self.put(format!("mov.u{} {register}, {name};", need.bits));
        if need.space.is_none() {
            self.put(format!("cvta.{} {register}, {register};", conversion(space)));
        }
    }

    fn offset(&mut self, test: &Test<'f, 'a>, distance: i64) -> Reading {
        let first = &test.members[0];
        let bits = first.bits;
        let register = format!("%ck_a{bits}");
        self.address(first, distance, &register);
        match first.target {
            Target::Argument(index) => {
                self.put(format!(
                    "ld.param.b64 %ck_b64, [{}];",
                    self.facts.function.parameters[index].name
                ));
            }
            Target::Variable(_, storage) => self.start_of(storage, first, &format!("%ck_b{bits}")),
            Target::OneOf(_) | Target::Unknown => self.put(format!("mov.b{bits} %ck_b{bits}, 0;")),
        }
        self.put(format!("sub.s{bits} {register}, {register}, %ck_b{bits};"));
        Reading::offset_of(bits)
    }

    /// Leaves what it has compared in `%ck_a32` or `%ck_a64`, and says how to read that.
    fn below(&mut self, test: &Test<'f, 'a>, quantity: &Quantity<'a>, bound: Bound) -> Reading {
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
        };
        let has_long_bound =
            matches!(bound, Bound::Limit(at) if self.selection.limits[at][0].most > mask(32));
        let bits = if tested.is_short && !has_long_bound { 32 } else { 64 };
        if tested.is_short && has_long_bound {
            self.put("cvt.u64.u32 %ck_a64, %ck_a32;");
        }
        // The bytes that the bound does not allow for.
        let mut beyond = 0;
        match bound {
            Bound::Fixed(bound) => self.put(format!("mov.b{bits} %ck_c{bits}, {bound};")),
            Bound::Limit(position) => {
                let word = Plan::LIMITS + 2 * position;
                self.put(format!("ld.param.b{bits} %ck_c{bits}, [{BLOCK}+{}];", 8 * word));
                beyond = test.span.saturating_sub(self.selection.limits[position][0].reach);
            }
        }
        self.put(format!("setp.ge.u{bits} %ck_bad, %ck_a{bits}, %ck_c{bits};"));
        if let Quantity::Extremes { .. } = quantity {
            self.put("selp.b64 %ck_a64, %ck_a64, %ck_e64, %ck_bad; setp.ge.u64 %ck_bad, %ck_a64, %ck_c64;");
        }
        // If the start is below the bound, which is far below 2^63, the end cannot wrap.
        let is_variable = matches!(test.members[0].rest, Rest::Size(_) | Rest::Rows { .. });
        if beyond > 0 || is_variable {
            let widen = if bits == 32 { "cvt.u64.u32" } else { "mov.b64" };
            self.put(format!("{widen} %ck_e64, %ck_a{bits}; {widen} %ck_f64, %ck_c{bits};"));
            self.put(format!("add.u64 %ck_e64, %ck_e64, {beyond};"));
            if is_variable {
                self.put("add.u64 %ck_e64, %ck_e64, %ck_more;");
            }
            self.put("setp.ge.or.u64 %ck_bad, %ck_e64, %ck_f64, %ck_bad;");
        }
        tested
    }

    /// Puts the offset of the least index into `%ck_a64`, and that of the greatest into `%ck_e64`.
    /// They are under 2^56 apart, so if both are below a bound, so is each one between them.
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
            Target::Argument(index) => Subject::Region(Region::Argument(index)),
            Target::Variable(_, Storage { name, space, bytes: Some(bytes), .. }) => {
                let name = self.flat.old_names.get(name).map_or(name, String::as_str).to_owned();
                Subject::Variable { name, space, bytes }
            }
            Target::Variable(..) => Subject::Region(Region::DynamicShared),
            Target::OneOf(_) | Target::Unknown => Subject::Anything(first.space),
        }
    }

    pub(super) fn members(&self, test: &Test<'f, 'a>) -> Vec<Member> {
        let member = |need: &Need<'f, 'a>| Member {
            offset: (distance(&test.members[0], need) - test.lowest) as u64,
            bytes: need.bytes,
            is_variable: matches!(need.rest, Rest::Size(_) | Rest::Rows { .. }),
            alignment: need.alignment,
            intent: need.intent,
            is_supported: need.known_space().is_none_or(|space| need.may_reach(space)),
            place: self.flat.place(&need.instruction.span),
        };
        test.members.iter().map(member).collect()
    }
}

impl Reading {
    pub(super) fn offset_of(bits: u32) -> Self {
        Self { is_short: bits == 32, is_signed: true, shift: 0, bias: 0 }
    }
}

/// The suffixes of the `cvta` that makes an address in `space` generic.
fn conversion(space: Space) -> &'static str {
    match space {
        Space::Shared => "shared.u64",
        Space::Local => "local.u64",
        Space::Const => "const.u64",
        Space::Param => "param.u64",
        Space::Global | Space::Reg => "global.u64",
    }
}
