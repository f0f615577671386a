//! Putting addresses and undefined values into words, and following those through memory.

use std::ops::Range;

use cuvise_ptx::internal::syntax::Space;

use super::locate::{Group, Home};
use super::parcel::{Access, Parcel};
use super::view::View;
use crate::check::finding::{Finding, Outcome};
use crate::check::{Cause, Doubt, Origin};
use crate::gpu::access::{Actor, Intent};
use crate::gpu::lanes::{first_lane, has_lane, lanes, lanes_where};
use crate::gpu::window::{FIRST_LOCAL, FIRST_PARAM, WINDOW, shared_offset, space_of};
use crate::heap::contents::{DEFINED, Mark, SPOILED, UNWRITTEN};
use crate::report::Kind;

impl View<'_, '_> {
    /// Where a generic address of one thread is.
    pub fn describe(&self, address: u64, warp: usize, lane: usize) -> String {
        let within = address % WINDOW;
        match space_of(address) {
            Space::Shared if self.block_at(address, warp).is_none() => {
                "the shared memory of a block that has ended, or is not in the cluster".into()
            }
            Space::Shared => self
                .own
                .kernel
                .shared
                .describe(shared_offset(address), self.own.shape.dynamic_shared),
            Space::Param if within >= FIRST_PARAM => {
                let size = self.own.arguments.bytes.extent().len();
                let offset = within - FIRST_PARAM;
                format!("offset {offset} of {size} bytes of read-only kernel parameters")
            }
            Space::Local | Space::Param => {
                let size = self.own.locals[warp].tops[lane] - FIRST_LOCAL;
                let offset = within as i64 - FIRST_LOCAL as i64;
                format!("offset {offset} of {size} bytes of local memory")
            }
            _ => match self.loan_at(address).map(|loan| &self.global().loans[loan]) {
                Some(loan) => format!("offset {} of {}", address - loan.start, loan.name),
                None => format!("{address:#x}"),
            },
        }
    }

    fn loan_at(&self, address: u64) -> Option<usize> {
        let window = |intent| self.global().window(address, 1, intent);
        window(Intent::Write).or(window(Intent::Read)).map(|window| window.loan)
    }

    /// The lanes of a load in which none of the bytes `element` is defined. With some defined, the
    /// rest are probably padding.
    #[inline(always)]
    pub fn doubt_of(
        &mut self,
        access: &Access<'_>,
        parcel: &Parcel,
        element: Range<usize>,
    ) -> Doubt {
        if parcel.is_defined() { Doubt::default() } else { self.trace(access, parcel, element) }
    }

    fn trace(&mut self, access: &Access<'_>, parcel: &Parcel, element: Range<usize>) -> Doubt {
        let marks =
            |lane| &parcel.marks(access.bytes_of(lane)).unwrap_or_default()[element.clone()];
        let lanes = lanes_where(access.mask, |lane| !marks(lane).contains(&DEFINED));
        if lanes == 0 {
            return Doubt::default();
        }
        let mark = marks(first_lane(lanes))[0];
        match self.own.origins.behind(mark, lanes) {
            Some(doubt) => doubt,
            None if self.own.checks.uninitialised => self.own.origins.add(Origin {
                actor: access.actor,
                cause: Cause::Load { len: element.len(), mark },
                lanes,
                sources: access.addresses.map(|address| address.wrapping_add(element.start as u64)),
            }),
            None => Doubt::default(),
        }
    }

    /// Gives the undefined bytes that were loaded an origin, so that they can go on to shared memory.
    pub fn adopt(&mut self, access: &Access<'_>, parcel: &mut Parcel) {
        if self.global().has_failed_check {
            return parcel.define();
        }
        let marks = |lane| parcel.marks(access.bytes_of(lane)).unwrap_or_default();
        let is_foreign = |mark: &Mark| matches!(*mark, UNWRITTEN | SPOILED);
        let lanes = lanes_where(access.mask, |lane| marks(lane).iter().any(is_foreign));
        let Some(&mark) = marks(first_lane(lanes)).iter().find(|mark| is_foreign(mark)) else {
            return;
        };
        if !self.own.checks.uninitialised {
            return parcel.define();
        }
        let cause = Cause::Load { len: access.len, mark };
        let origin = Origin { actor: access.actor, cause, lanes, sources: *access.addresses };
        let doubt = self.own.origins.add(origin);
        let own = self.own.origins.mark(doubt);
        let marks = parcel.marks_mut(0..32 * access.len);
        marks.iter_mut().filter(|mark| is_foreign(mark)).for_each(|mark| *mark = own);
    }

    /// Marks the bytes `element` of a store's undefined lanes. To store one in global memory is to
    /// use it, unless it has only been moved.
    pub fn spoil(
        &mut self,
        access: &Access<'_>,
        parcel: &mut Parcel,
        element: Range<usize>,
        doubt: Doubt,
    ) -> Outcome {
        let doubt = doubt.within(access.mask);
        if doubt.lanes == 0 || self.global().has_failed_check {
            return Ok(());
        }
        if self.own.origins.is_unfinished(doubt) {
            return self.depend(access.actor, doubt, "a result that is stored");
        }
        let outward =
            lanes_where(doubt.lanes, |lane| space_of(access.addresses[lane]) == Space::Global);
        if outward != 0 && doubt.is_computed {
            return self.depend(access.actor, doubt.within(outward), "a result that is stored");
        }
        let mark = self.own.origins.mark(doubt);
        for lane in lanes(doubt.lanes) {
            parcel.marks_mut(access.bytes_of(lane))[element.clone()].fill(mark);
        }
        if outward != 0 {
            self.remember_origin(access, doubt.within(outward))?;
        }
        Ok(())
    }

    /// Leaves with an allocation what to say if the undefined value is downloaded.
    fn remember_origin(&mut self, access: &Access<'_>, doubt: Doubt) -> Outcome {
        self.in_turn(access.actor)?;
        let Some(Group { home: Home::Global { loan, .. }, .. }) =
            self.locate(access, doubt.lanes)?
        else {
            return Ok(());
        };
        if !self.global().loans[loan].is_spoiled {
            let report = self.own.report(*self.explain(doubt, first_lane(doubt.lanes)));
            let loan = &mut self.in_turn(access.actor)?.0.loans[loan];
            loan.is_spoiled = true;
            loan.contents.spoiled_by = Some(report);
        }
        Ok(())
    }

    /// Reports that `what` depends on a value, if that is undefined in any lane.
    #[inline(always)]
    pub fn depend(&mut self, actor: Actor, doubt: Doubt, what: &str) -> Outcome {
        if doubt.lanes == 0 || self.global().has_failed_check {
            return Ok(());
        }
        self.object(Kind::Uninitialised, actor, |view| {
            let mut finding = view.explain(doubt, first_lane(doubt.lanes));
            let line = view.own.kernel.place(actor.place).line;
            finding.message += &format!(". At PTX line {line}, {what} depends on that");
            finding
        })
    }

    /// Where an undefined value came from, for `lane` itself if it was among those that got one.
    fn explain(&self, doubt: Doubt, lane: usize) -> Box<Finding> {
        let origin = self.own.origins.of(doubt);
        let lane = if has_lane(origin.lanes, lane) { lane } else { first_lane(origin.lanes) };
        let source = origin.sources[lane];
        let message = match origin.cause {
            Cause::Shuffle => {
                format!("a shuffle reads from lane {source}, which takes no part in it")
            }
            Cause::Product => "the result of a `wgmma` is used before it is waited for".into(),
            Cause::Load { len, mark } => {
                let why = match (space_of(source), mark) {
                    (Space::Shared, UNWRITTEN) => {
                        "which nothing has written yet, perhaps for want of a barrier"
                    }
                    (_, UNWRITTEN) => "which nothing has written",
                    (Space::Global, _) => "where an undefined value was stored",
                    _ => "before the asynchronous copy to them is waited for",
                };
                let place = self.describe(source, origin.actor.warp, lane);
                format!("read of {len} bytes at {place}, {why}")
            }
        };
        Finding::new(Kind::Uninitialised, origin.actor, lane, message)
    }
}
