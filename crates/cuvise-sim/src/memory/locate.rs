//! Finding the memory that a warp's addresses are in.

use std::ops::Range;

use cuvise_ptx::internal::syntax::Space;

use super::parcel::Access;
use super::view::View;
use crate::check::finding::{Finding, Outcome};
use crate::gpu::lanes::{ALL, first_lane, lanes, lanes_where};
use crate::gpu::window::{
    FIRST_LOCAL, FIRST_PARAM, WINDOW, rank_of, shared_offset, space_of, window,
};
use crate::report::{Kind, Violation};

#[derive(Clone, Copy)]
pub(super) enum Home {
    Global {
        loan: usize,
        is_constant: bool,
    },
    /// By its number among the team's variables.
    Shared(usize),
    Arguments,
    Local,
}

/// How the addresses of a warp stand to each other.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pattern {
    Uniform,
    /// All 32 lanes, each right after the one before.
    Consecutive,
    Scattered,
}

/// Lanes whose bytes are all in one allocation or variable.
pub(super) struct Group {
    pub home: Home,
    /// The address of the home's first byte.
    pub base: u64,
    pub lanes: u32,
    pub pattern: Pattern,
    /// The offsets that hold all the lanes' bytes.
    pub span: Range<usize>,
}

/// The least and greatest of the lanes' addresses, and all their bits.
struct Survey {
    pattern: Pattern,
    least: u64,
    greatest: u64,
    bits: u64,
}

struct Whereabouts {
    home: Home,
    /// Where that starts.
    base: u64,
    /// Those there that may be used.
    addresses: Range<u64>,
}

impl Group {
    #[inline(always)]
    pub fn offset(&self, address: u64) -> usize {
        address.wrapping_sub(self.base) as usize
    }
}

/// That of all 32 lanes.
#[inline(always)]
fn pattern_of(access: Access<'_>) -> Pattern {
    let first = access.addresses[0];
    let mut not_uniform = 0;
    let mut not_consecutive = 0;
    for (lane, address) in access.addresses.iter().enumerate() {
        not_uniform |= address ^ first;
        not_consecutive |= address ^ first.wrapping_add(u64::from(lane as u32 * access.len as u32));
    }
    match (not_uniform, not_consecutive) {
        (0, _) => Pattern::Uniform,
        (_, 0) => Pattern::Consecutive,
        _ => Pattern::Scattered,
    }
}

#[inline(always)]
fn survey(access: &Access<'_>, mask: u32) -> Survey {
    let pattern = if mask == ALL { pattern_of(*access) } else { Pattern::Scattered };
    let first = access.addresses[first_lane(mask)];
    let mut survey = Survey { pattern, least: first, greatest: first, bits: first };
    match pattern {
        Pattern::Uniform => {}
        Pattern::Consecutive => {
            survey.greatest = first.saturating_add(31 * access.len as u64);
            survey.bits |= access.len as u64;
        }
        Pattern::Scattered => {
            for address in lanes(mask).map(|lane| access.addresses[lane]) {
                survey.least = survey.least.min(address);
                survey.greatest = survey.greatest.max(address);
                survey.bits |= address;
            }
        }
    }
    survey
}

impl View<'_, '_> {
    /// The group of the first of `left`. `None` if that lane is out of bounds and findings only warn.
    #[inline(always)]
    pub(super) fn locate(&mut self, access: &Access<'_>, left: u32) -> Outcome<Option<Group>> {
        let Survey { pattern, least, greatest, bits } = survey(access, left);
        if bits & (access.alignment - 1) != 0 {
            self.check_alignment(access, left)?;
        }
        let Some(Whereabouts { home, base, addresses }) = self.home(access, first_lane(left))?
        else {
            return Ok(None);
        };
        let last = addresses.end - access.len as u64;
        let span = |least: u64, greatest: u64| {
            (least - base) as usize..(greatest - base) as usize + access.len
        };
        Ok(Some(if addresses.start <= least && greatest <= last {
            Group { home, base, lanes: left, pattern, span: span(least, greatest) }
        } else {
            let lanes = lanes_where(left, |lane| {
                (addresses.start..=last).contains(&access.addresses[lane])
            });
            let span = span(addresses.start, last);
            Group { home, base, lanes, pattern: Pattern::Scattered, span }
        }))
    }

    /// The same, if all 32 lanes are aligned and in one shared variable or one window that is open.
    #[inline(always)]
    pub(super) fn locate_whole_warp(&self, access: Access<'_>) -> Option<Group> {
        if access.mask != ALL {
            return None;
        }
        let first = access.addresses[0];
        let (home, base, open) = match space_of(first) {
            Space::Shared => {
                let (index, base) = self.shared_variable(first, access.actor.warp)?;
                let size = self.own.shared[index].bytes.extent().len();
                (Home::Shared(index), base, base..base + size as u64)
            }
            Space::Global => {
                let window = self.global().window(first, access.len, access.mode.intent())?;
                let home = Home::Global { loan: window.loan, is_constant: window.is_constant };
                (home, self.global().loans[window.loan].start, window.addresses.clone())
            }
            _ => return None,
        };
        let pattern = pattern_of(access);
        let len = access.len as u64;
        let last = open.end - len;
        // It is not zero if the address is misaligned, or one of the distances to the ends is
        // negative.
        let fault = |address: u64| {
            (address.wrapping_sub(open.start) | last.wrapping_sub(address)) >> 63
                | address & (access.alignment - 1)
        };
        let (faults, used) = match pattern {
            Pattern::Uniform => (fault(first), first..first + len),
            Pattern::Consecutive => {
                (fault(first) | fault(first + 31 * len), first..first + 32 * len)
            }
            Pattern::Scattered => {
                let mut faults = 0;
                for &address in access.addresses {
                    faults |= fault(address);
                }
                (faults, open.clone())
            }
        };
        let span = (used.start - base) as usize..(used.end - base) as usize;
        (faults == 0).then_some(Group { home, base, lanes: ALL, pattern, span })
    }

    #[cold]
    pub fn check_alignment(&mut self, access: &Access<'_>, mask: u32) -> Outcome {
        let Access { len, alignment, mode, actor, .. } = *access;
        let is_off = |&lane: &usize| !access.addresses[lane].is_multiple_of(alignment);
        let Some(lane) = lanes(mask).find(is_off) else { return Ok(()) };
        let generic = access.addresses[lane];
        let address = generic - window(space_of(generic));
        let place = self.in_turn(actor)?.1.describe(generic);
        let message = format!(
            "{mode} of {len} bytes at {address:#x}, which is not a multiple of {alignment}{place}"
        );
        Err(Finding::new(Kind::Misaligned, actor, access.thread(lane), message))
    }

    /// Where one lane's bytes are.
    #[inline(always)]
    fn home(&mut self, access: &Access<'_>, lane: usize) -> Outcome<Option<Whereabouts>> {
        let address = access.addresses[lane];
        let (home, base, size) = match space_of(address) {
            Space::Shared => match self.shared_variable(address, access.actor.warp) {
                Some((index, base)) => {
                    (Home::Shared(index), base, self.own.shared[index].bytes.extent().len())
                }
                None => return self.stray(access, lane),
            },
            Space::Param if address % WINDOW >= FIRST_PARAM => {
                let size =
                    if access.mode.writes() { 0 } else { self.own.arguments.bytes.extent().len() };
                (Home::Arguments, window(Space::Param) + FIRST_PARAM, size)
            }
            space @ (Space::Local | Space::Param) => {
                // Lanes with a higher top than the first get a group of their own, and those with a
                // lower one are checked as they are reached.
                let base = window(space);
                let addresses =
                    base + FIRST_LOCAL..base + self.own.locals[access.actor.warp].tops[lane];
                if address < addresses.start || address + access.len as u64 > addresses.end {
                    return self.stray(access, lane);
                }
                return Ok(Some(Whereabouts { home: Home::Local, base, addresses }));
            }
            _ => return self.global_home(access, lane),
        };
        if (address - base) as usize + access.len > size {
            return self.stray(access, lane);
        }
        Ok(Some(Whereabouts { home, base, addresses: base..base + size as u64 }))
    }

    /// The number of the team's variable that starts at or before an address, and where it does.
    #[inline(always)]
    pub(super) fn shared_variable(&self, address: u64, warp: usize) -> Option<(usize, u64)> {
        let layout = &self.own.kernel.shared;
        let offset = shared_offset(address);
        let area = layout.area_at(offset)?;
        let block = self.block_at(address, warp)?;
        Some((block * layout.areas.len() + area, address - offset + layout.areas[area].start))
    }

    /// The number in its team of the block whose shared memory an address is in. `None` if its cluster has no such
    /// block, or no longer.
    #[inline(always)]
    pub fn block_at(&self, address: u64, warp: usize) -> Option<usize> {
        let shape = &self.own.shape;
        let is_alone = self.own.shared.len() == self.own.kernel.shared.areas.len();
        let own = if is_alone { 0 } else { warp / shape.warps_per_block() };
        let Some(rank) = rank_of(address) else { return Some(own) };
        let cluster = shape.blocks_per_cluster();
        let block = (rank < cluster as u64).then(|| own - own % cluster + rank as usize);
        block.filter(|&it| !self.own.has_ended[it])
    }

    #[inline(always)]
    fn global_home(&mut self, access: &Access<'_>, lane: usize) -> Outcome<Option<Whereabouts>> {
        let address = access.addresses[lane];
        let intent = access.mode.intent();
        let window = match self.global().window(address, access.len, intent) {
            Some(window) => window.clone(),
            None => {
                let (global, host) = self.in_turn(access.actor)?;
                match host.permit(address, access.len, access.mode) {
                    Ok(permit) => global.open(permit, intent),
                    Err(violation) => return self.refused(access, lane, violation).map(|()| None),
                }
            }
        };
        let home = Home::Global { loan: window.loan, is_constant: window.is_constant };
        let base = self.global().loans[window.loan].start;
        Ok(Some(Whereabouts { home, base, addresses: window.addresses }))
    }

    /// An access that is near an allocation would harm nothing on a GPU, or do so in silence.
    #[cold]
    fn refused(&mut self, access: &Access<'_>, lane: usize, violation: Violation) -> Outcome {
        let finding =
            Finding::new(violation.kind, access.actor, access.thread(lane), violation.message);
        if self.in_turn(access.actor)?.1.describe(access.addresses[lane]).is_empty() {
            return Err(finding);
        }
        self.object(violation.kind, access.actor, |_| finding)
    }

    /// An access outside the shared, local or parameter memory that there is.
    #[cold]
    pub(super) fn stray<T>(&mut self, access: &Access<'_>, lane: usize) -> Outcome<Option<T>> {
        let Access { len, mode, actor, .. } = *access;
        self.object(Kind::OutOfBounds, actor, |view| {
            let place = view.describe(access.addresses[lane], actor.warp, lane);
            let message = format!("{mode} of {len} bytes at {place}");
            Finding::new(Kind::OutOfBounds, actor, access.thread(lane), message)
        })?;
        Ok(None)
    }
}
