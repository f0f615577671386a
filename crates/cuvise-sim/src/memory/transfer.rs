//! Loads, stores and atomics.

use super::locate::{Group, Home, Pattern};
use super::parcel::{Access, Parcel, Run};
use super::view::{Reach, View, out_of_turn};
use crate::check::finding::Outcome;
use crate::gpu::lanes::{ALL, first_lane, lanes};
use crate::heap::contents::{Contents, DEFINED, Mark, SPOILED};

impl View<'_, '_> {
    /// Does a load if it is of the usual kind, and says whether it was: a whole warp reads defined
    /// bytes of one allocation or variable. It is meant to be inlined where the size is a constant.
    #[inline(always)]
    pub fn load_plainly(&mut self, access: Access<'_>, parcel: &mut Parcel) -> Outcome<bool> {
        let Some(group) = self.locate_whole_warp(access) else { return Ok(false) };
        let is_defined = |contents: &&Contents| contents.marks(group.span.clone()).is_none();
        let contents = self.contents(group.home).filter(is_defined);
        let Some(contents) = contents.filter(|_| self.overlaid(group.home).is_none()) else {
            return Ok(false);
        };
        parcel.define();
        gather(contents.bytes.get(group.span.clone()), &access, &group, parcel);
        if self.watches(&access, &group)? {
            self.watch_reads(&access, &group)?;
        }
        Ok(true)
    }

    /// Fills the lanes' bytes of `parcel`, and their marks.
    #[inline(never)]
    pub fn load(&mut self, access: &Access<'_>, parcel: &mut Parcel) -> Outcome {
        parcel.define();
        let mut left = access.mask;
        while left != 0 {
            let Some(group) = self.locate(access, left)? else {
                parcel.bytes[access.bytes_of(first_lane(left))].fill(0);
                left &= left - 1;
                continue;
            };
            self.read(access, &group, parcel)?;
            if self.watches(access, &group)? {
                self.watch_reads(access, &group)?;
            }
            left &= !group.lanes;
        }
        Ok(())
    }

    #[inline]
    pub fn store(&mut self, access: &Access<'_>, parcel: &Parcel) -> Outcome {
        let mut left = access.mask;
        while left != 0 {
            let Some(group) = self.locate(access, left)? else {
                left &= left - 1;
                continue;
            };
            let is_watched = self.watches(access, &group)?;
            for run in runs(access, &group) {
                if is_watched {
                    self.watch_store(access, &group, run, parcel)?;
                }
                self.write_run(access, &group, run, parcel)?;
            }
            // Any lane may win a store to one address. The first makes the clearest report.
            if access.mode.is_atomic() {
                let lane = first_lane(group.lanes);
                let first = Run { lane, count: 1, address: access.addresses[lane] };
                self.write_run(access, &group, first, parcel)?;
            }
            left &= !group.lanes;
        }
        Ok(())
    }

    /// Lane by lane, loads into `parcel`, lets `update` change that, and stores it.
    pub fn atomic(
        &mut self,
        access: &Access<'_>,
        parcel: &mut Parcel,
        mut update: impl FnMut(&mut Self, usize, &mut Parcel) -> Outcome,
    ) -> Outcome {
        parcel.define();
        let mut left = access.mask;
        while left != 0 {
            let Some(group) = self.locate(access, left)? else {
                left &= left - 1;
                continue;
            };
            let is_watched = self.watches(access, &group)?;
            for lane in lanes(group.lanes) {
                let run = Run { lane, count: 1, address: access.addresses[lane] };
                if is_watched {
                    self.watch(access, &group, run, None)?;
                }
                self.read_run(access, &group, run, parcel)?;
                update(self, lane, parcel)?;
                parcel.define();
                self.write_run(access, &group, run, parcel)?;
            }
            left &= !group.lanes;
        }
        Ok(())
    }

    /// The bytes of a home. `None` for local memory, which each lane has its own of.
    #[inline(always)]
    fn contents(&self, home: Home) -> Option<&Contents> {
        match home {
            Home::Global { loan, .. } => Some(&self.global().loans[loan].contents),
            Home::Shared(index) => Some(&self.own.shared[index]),
            Home::Arguments => Some(&self.own.arguments),
            Home::Local => None,
        }
    }

    /// The same, unless the team may not write there directly.
    #[inline(always)]
    fn contents_mut(&mut self, home: Home) -> Option<&mut Contents> {
        match (home, &mut self.reach) {
            (Home::Global { loan, .. }, Reach::Direct(global, _)) => {
                Some(&mut global.loans[loan].contents)
            }
            (Home::Shared(index), _) => Some(&mut self.own.shared[index]),
            _ => None,
        }
    }

    /// The loan that a group is in, if the overlay may hold some of it.
    #[inline(always)]
    fn overlaid(&self, home: Home) -> Option<usize> {
        let Home::Global { loan, .. } = home else { return None };
        (self.own.overlay.pages() > 0 && self.global().loans[loan].is_written).then_some(loan)
    }

    #[inline(always)]
    fn read(&mut self, access: &Access<'_>, group: &Group, parcel: &mut Parcel) -> Outcome {
        if self.contents(group.home).is_some_and(|it| it.marks(group.span.clone()).is_some()) {
            self.contents_mut(group.home).map(Contents::survey);
        }
        if let Some(contents) = self.contents(group.home)
            && contents.marks(group.span.clone()).is_none()
            && parcel.is_defined()
            && self.overlaid(group.home).is_none()
        {
            gather(contents.bytes.get(group.span.clone()), access, group, parcel);
            return Ok(());
        }
        runs(access, group).try_for_each(|run| self.read_run(access, group, run, parcel))
    }

    pub(super) fn read_run(
        &mut self,
        access: &Access<'_>,
        group: &Group,
        run: Run,
        parcel: &mut Parcel,
    ) -> Outcome {
        let to = run.bytes(access.len);
        let offset = group.offset(run.address);
        let from = offset..offset + to.len();
        let Some(contents) = self.contents(group.home) else {
            return self.each_local(access, group, run, |lane, bytes, marks| {
                parcel.put(access.bytes_of(lane), bytes, Some(marks));
            });
        };
        parcel.put(to.clone(), contents.bytes.get(from.clone()), contents.marks(from));
        if let Some(loan) = self.overlaid(group.home) {
            self.own.overlay.patch(loan, offset, parcel, to);
        }
        Ok(())
    }

    #[inline(always)]
    fn write_run(
        &mut self,
        access: &Access<'_>,
        group: &Group,
        run: Run,
        parcel: &Parcel,
    ) -> Outcome {
        let from = run.bytes(access.len);
        let offset = group.offset(run.address);
        let bytes = &parcel.bytes[from.clone()];
        let marks = parcel.marks(from).filter(|marks| marks.iter().any(|&mark| mark != DEFINED));
        match (group.home, self.contents_mut(group.home), marks) {
            (Home::Global { .. }, Some(contents), Some(marks)) => {
                // The marks that stand for origins mean nothing to other teams.
                let marks: Vec<_> = marks.iter().map(|&mark| mark.min(SPOILED)).collect();
                contents.write(offset, bytes, Some(&marks));
            }
            (_, Some(contents), _) => contents.write(offset, bytes, marks),
            (Home::Global { .. }, None, Some(_)) => return Err(out_of_turn(access.actor)),
            (Home::Global { loan, .. }, None, None) => self.own.overlay.write(loan, offset, bytes),
            _ => {
                return self.each_local(access, group, run, |lane, bytes, marks| {
                    bytes.copy_from_slice(&parcel.bytes[access.bytes_of(lane)]);
                    match parcel.marks(access.bytes_of(lane)) {
                        Some(given) => marks.copy_from_slice(given),
                        None => marks.fill(DEFINED),
                    }
                });
            }
        }
        Ok(())
    }

    fn each_local(
        &mut self,
        access: &Access<'_>,
        group: &Group,
        run: Run,
        mut visit: impl FnMut(usize, &mut [u8], &mut [Mark]),
    ) -> Outcome {
        for lane in run.lane..run.lane + run.count {
            let start = group.offset(access.addresses[lane]);
            if (start + access.len) as u64 > self.own.locals[access.actor.warp].tops[lane] {
                self.stray::<()>(access, lane)?;
            } else {
                let (bytes, marks) =
                    self.own.local(access.actor.warp, lane, start..start + access.len);
                visit(lane, bytes, marks);
            }
        }
        Ok(())
    }
}

#[inline(always)]
pub(super) fn runs(access: &Access<'_>, group: &Group) -> impl Iterator<Item = Run> {
    let is_whole = group.pattern == Pattern::Consecutive;
    let whole = is_whole.then_some(Run { lane: 0, count: 32, address: access.addresses[0] });
    whole.into_iter().chain(access.runs(if is_whole { 0 } else { group.lanes }))
}

/// Copies from `bytes`, which are the group's span.
#[inline(always)]
fn gather(bytes: &[u8], access: &Access<'_>, group: &Group, parcel: &mut Parcel) {
    // With a constant size, each lane's copy is one instruction.
    match access.len {
        1 => gather_sized(1, bytes, access, group, parcel),
        2 => gather_sized(2, bytes, access, group, parcel),
        4 => gather_sized(4, bytes, access, group, parcel),
        8 => gather_sized(8, bytes, access, group, parcel),
        16 => gather_sized(16, bytes, access, group, parcel),
        len => gather_sized(len, bytes, access, group, parcel),
    }
}

#[inline(always)]
fn gather_sized(len: usize, bytes: &[u8], access: &Access<'_>, group: &Group, parcel: &mut Parcel) {
    let to = &mut parcel.bytes[..32 * len];
    let first = group.base + group.span.start as u64;
    match group.pattern {
        Pattern::Consecutive => to.copy_from_slice(&bytes[..32 * len]),
        Pattern::Uniform => {
            to.chunks_exact_mut(len).for_each(|to| to.copy_from_slice(&bytes[..len]))
        }
        Pattern::Scattered if group.lanes == ALL => {
            for (to, &address) in to.chunks_exact_mut(len).zip(access.addresses) {
                to.copy_from_slice(&bytes[(address - first) as usize..][..len]);
            }
        }
        Pattern::Scattered => {
            for lane in lanes(group.lanes) {
                let from = &bytes[(access.addresses[lane] - first) as usize..][..len];
                to[lane * len..][..len].copy_from_slice(from);
            }
        }
    }
}
