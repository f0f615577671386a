//! Telling the race checks of each access and each fence.

use cuvise_ptx::internal::syntax::Space;

use super::locate::{Group, Home, Pattern};
use super::parcel::{Access, Parcel, Run};
use super::view::{Reach, View};
use crate::check::finding::{Finding, Outcome};
use crate::check::{Rival, Stamp, Touch};
use crate::code::Place;
use crate::gpu::access::{Actor, Intent, Ordering, Scope};
use crate::gpu::lanes::lanes;
use crate::gpu::window::{in_rank, space_of};
use crate::report::Kind;

/// The owners of pages are loans, and from here on shared variables.
const FIRST_SHARED_OWNER: u32 = 1 << 31;

/// An access that races with the one being made.
enum Earlier {
    InTeam(Stamp),
    InOtherTeam(Rival),
}

impl View<'_, '_> {
    /// Whether any check needs to hear of an access.
    #[inline(always)]
    pub(super) fn watches(&mut self, access: &Access<'_>, group: &Group) -> Outcome<bool> {
        let is_checked = self.own.checks.races && access.is_watched;
        Ok(match group.home {
            Home::Global { loan, .. } if self.is_ahead() => {
                if access.mode.is_atomic() {
                    self.in_turn(access.actor)?;
                }
                // Its footprint also shows whether it was right to run ahead.
                is_checked || self.global().loans[loan].is_written
            }
            Home::Global { .. } | Home::Shared(_) => is_checked,
            Home::Arguments | Home::Local => false,
        })
    }

    pub(super) fn watch_reads(&mut self, access: &Access<'_>, group: &Group) -> Outcome {
        let address = |lane: usize| access.addresses[lane];
        let mask = match group.pattern {
            Pattern::Consecutive => {
                let whole = Run { lane: 0, count: 32, address: address(0) };
                return self.watch(access, group, whole, None);
            }
            Pattern::Uniform => 1 | 1 << 31,
            // Two readers of a word are all that is remembered.
            Pattern::Scattered => {
                let repeating = access.steps_by(0) & group.lanes & group.lanes << 1;
                group.lanes & !(repeating & repeating >> 1)
            }
        };
        access.runs(mask).try_for_each(|run| self.watch(access, group, run, None))
    }

    pub(super) fn watch_store(
        &mut self,
        access: &Access<'_>,
        group: &Group,
        run: Run,
        parcel: &Parcel,
    ) -> Outcome {
        let Some(mut before) = self.own.before.take() else { return Ok(()) };
        let bytes = run.bytes(access.len);
        before.define();
        let outcome = self.read_run(access, group, run, &mut before).and_then(|()| {
            let change = [&before.bytes[bytes.clone()], &parcel.bytes[bytes]];
            self.watch(access, group, run, Some(change))
        });
        self.own.before = Some(before);
        outcome
    }

    #[inline(always)]
    pub(super) fn watch(
        &mut self,
        access: &Access<'_>,
        group: &Group,
        run: Run,
        change: Option<[&[u8]; 2]>,
    ) -> Outcome {
        let start = group.offset(run.address);
        let len = run.count * access.len;
        let mut touch = Touch {
            owner: 0,
            bytes: start..start + len,
            first_lane: access.thread(run.lane),
            len: if access.on_behalf_of.is_some() { len } else { access.len },
            mode: access.mode,
            place: access.actor.place,
            change,
        };
        let is_excused = self.global().has_failed_check;
        let own = &mut *self.own;
        let by = own.orders.viewpoint(access.actor.warp);
        let mut in_team = |touch: &Touch<'_>| {
            own.stamps.note(touch, by).map(|race| (Earlier::InTeam(race.earlier), race.offset))
        };
        let race = match group.home {
            Home::Shared(index) => {
                touch.owner = FIRST_SHARED_OWNER + index as u32;
                in_team(&touch)
            }
            Home::Global { loan, is_constant } => {
                touch.owner = loan as u32;
                let may_race = own.checks.races
                    && own.checks.global_races
                    && !is_constant
                    && access.is_watched;
                let race = match &self.reach {
                    _ if !may_race => None,
                    Reach::Ahead(_) => in_team(&touch),
                    Reach::Direct(global, _) => in_team(&touch).or_else(|| {
                        let (rival, offset) =
                            global.ledger.rival(&touch, &own.footprint, by.releases)?;
                        Some((Earlier::InOtherTeam(rival), offset))
                    }),
                };
                own.footprint.note(&touch);
                race
            }
            Home::Arguments | Home::Local => None,
        };
        match race {
            Some((earlier, offset)) if !is_excused => {
                self.race(access, run.lane + (offset - start) / access.len, earlier)
            }
            _ => Ok(()),
        }
    }

    #[cold]
    fn race(&mut self, access: &Access<'_>, lane: usize, earlier: Earlier) -> Outcome {
        let Access { len, mode, actor, .. } = *access;
        let address = access.addresses[lane];
        let (kind, missing) = match space_of(address) {
            Space::Shared => (Kind::SharedRace, "with no barrier between them"),
            _ => (Kind::GlobalRace, "and no barrier, atomic or fence orders them"),
        };
        self.object(kind, actor, |view| {
            let place = view.describe(address, actor.warp, lane);
            let earlier = view.tell_of(&earlier, actor.warp);
            let message =
                format!("{mode} of {len} bytes at {place} races with {earlier}, {missing}");
            Finding::new(kind, actor, access.thread(lane), message)
        })
    }

    fn tell_of(&self, earlier: &Earlier, own_warp: usize) -> String {
        let shape = &self.own.shape;
        let line = |place| {
            let Place { line, sources, .. } = self.own.kernel.place(place);
            sources.first().map_or(line.to_string(), |source| format!("{line} ({source})"))
        };
        match *earlier {
            Earlier::InTeam(stamp) => {
                let warp = usize::from(stamp.warp);
                let block = warp / shape.warps_per_block();
                let mut thread = format!("thread {}", shape.thread_number(warp, stamp.lane()));
                if block != own_warp / shape.warps_per_block() {
                    thread += &format!(" of block {:?}", shape.block_index(self.own.team, block));
                }
                format!("the {} by {thread} at PTX line {}", stamp.mode, line(stamp.place))
            }
            Earlier::InOtherTeam(Rival { mode, place, has_other_places }) => {
                let or = if has_other_places { " or elsewhere" } else { "" };
                format!("the {mode} by another block at PTX line {}{or}", line(place))
            }
        }
    }

    /// Memory here is sequentially consistent, so a fence only tells the race checks of an order.
    pub fn fence(&mut self, actor: Actor, scope: Scope, ordering: Ordering) -> Outcome {
        if !self.own.checks.races {
            return Ok(());
        }
        if ordering.acquires {
            self.own.orders.acquire(actor.warp, scope);
        }
        if ordering.releases {
            let release = match scope {
                Scope::Gpu => Some(self.in_turn(actor)?.0.signals.next_release()),
                _ => None,
            };
            release.inspect(|&release| self.own.footprint.cover(release));
            self.own.orders.release(actor.warp, scope, release);
        }
        Ok(())
    }

    /// What an atomic access does for the order of others. It comes before the access itself.
    pub fn synchronise(&mut self, access: &Access<'_>, ordering: Ordering) -> Outcome {
        if !self.own.checks.races || !access.mode.is_atomic() {
            return Ok(());
        }
        let Access { mode, actor, .. } = *access;
        let scope = mode.scope();
        self.fence(actor, scope, Ordering { acquires: false, ..ordering })?;
        let mut previous = None;
        for address in lanes(access.mask).map(|lane| access.addresses[lane]) {
            if previous.replace(address) == Some(address) {
                continue;
            }
            let is_shared = space_of(address) == Space::Shared;
            // A block's shared memory has one address from inside it and another from the cluster.
            let block = is_shared.then(|| self.block_at(address, actor.warp)).flatten();
            let address = block.map_or(address, |block| in_rank(address, block as u64));
            let signals = match &mut self.reach {
                Reach::Direct(global, _) if !is_shared => Some(&mut global.signals),
                _ => None,
            };
            if mode.intent() != Intent::Write {
                self.own.orders.observe(actor.warp, address, scope, signals.as_deref());
            }
            if mode.writes() {
                self.own.orders.publish(actor.warp, address, scope, signals);
            }
        }
        self.fence(actor, scope, Ordering { releases: false, ..ordering })
    }
}
