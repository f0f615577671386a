//! Asynchronous copies, and the `mbarrier` objects that wait for them.

use cuvise_ptx::syntax::{Operand, Space};

use super::address::{from_bytes, to_bytes};
use super::control::Flow;
use super::decode::{Decoded, Decoder, Reject, Symbol, op};
use super::memory::Address;
use super::number::{U32, U64};
use super::warp::{Cx, PendingCopy};
use super::{Outcome, Problem, fault, lanes};
use crate::heap::Intent;

const SHARED: Option<Space> = Some(Space::Shared);
const COUNT: u64 = (1 << 20) - 1;

/// An `mbarrier`'s 64 bits: the phase, then 21 bits of bytes in flight and 20 of each count.
#[derive(Clone, Copy)]
struct Barrier {
    phase: u64,
    in_flight: i64,
    expected: u64,
    pending: u64,
}

impl Barrier {
    fn unpack(word: u64) -> Self {
        Self {
            phase: word >> 63,
            in_flight: (word << 1) as i64 >> 43,
            expected: word >> 20 & COUNT,
            pending: word & COUNT,
        }
    }

    fn pack(self) -> u64 {
        self.phase << 63
            | (self.in_flight as u64) << 43 >> 1
            | (self.expected & COUNT) << 20
            | self.pending & COUNT
    }

    /// Changes the barrier at `at`, completes its phase if that is due, and returns it as changed.
    fn update(
        cx: &mut Cx<'_, '_>,
        lane: usize,
        at: Address,
        change: impl FnOnce(&mut Self),
    ) -> Outcome<Self> {
        let bytes = cx.access(lane, at.space, at.of(cx, lane), 8, Intent::Atomic)?;
        let mut barrier = Self::unpack(from_bytes(bytes));
        change(&mut barrier);
        if barrier.pending > COUNT {
            return fault(Problem::Trap, lane, "more arrivals at an mbarrier than it expects");
        }
        let is_due = barrier.pending == 0 && barrier.in_flight == 0;
        to_bytes(
            bytes,
            if is_due {
                Self { phase: barrier.phase ^ 1, pending: barrier.expected, ..barrier }
            } else {
                barrier
            }
            .pack(),
        );
        cx.clocks.fence(cx.warp.index);
        Ok(barrier)
    }
}

pub(super) fn mbarrier(d: &mut Decoder<'_, '_>) -> Decoded {
    let action = d.need(
        "init inval arrive arrive_drop test_wait try_wait expect_tx complete_tx pending_count",
    )?;
    let (space, expects, by_parity) = (d.space(), d.has("expect_tx"), d.has("parity"));
    d.ordering();
    d.ignore("b64 noComplete");
    if action == "pending_count" {
        return d.map([U64], |[state]| state & COUNT);
    }
    let first = usize::from(action.starts_with("arrive") || action.ends_with("wait"));
    let to = if first == 1 { Some(d.output(0)?) } else { None };
    let (at, value) = (d.address(first, space)?, d.input_or(first + 1, U64, 1)?);
    let run = move |cx: &mut Cx<'_, '_>| {
        for lane in lanes(cx.mask) {
            let value = cx.registers[value][lane];
            if action == "init" {
                let fresh = Barrier { phase: 0, in_flight: 0, expected: value, pending: value };
                to_bytes(
                    cx.access(lane, at.space, at.of(cx, lane), 8, Intent::Write)?,
                    fresh.pack(),
                );
                continue;
            }
            let (bytes, arrivals) = (i64::from(value as u32), if expects { 1 } else { value });
            let mut before = 0;
            let barrier = Barrier::update(cx, lane, at, |barrier| {
                before = barrier.pack();
                barrier.in_flight += if action == "complete_tx" {
                    -bytes
                } else if expects || action == "expect_tx" {
                    bytes
                } else {
                    0
                };
                if action.starts_with("arrive") {
                    barrier.pending = barrier.pending.wrapping_sub(arrivals);
                    barrier.expected = barrier.expected.wrapping_sub(if action == "arrive" {
                        0
                    } else {
                        arrivals
                    });
                }
            })?;
            let awaited = if by_parity { value & 1 } else { value >> 63 };
            if let Some(to) = to {
                cx.registers[to.slot][lane] = if action.ends_with("wait") {
                    (barrier.phase != awaited).into()
                } else {
                    before & to.mask
                };
            }
        }
        Ok(())
    };
    if action.ends_with("wait") { Ok(Flow::Yield(Box::new(run))) } else { op(run) }
}

/// Lands each running lane's copies, but for its newest `keep` groups.
fn land(cx: &mut Cx<'_, '_>, keep: Option<u32>) -> Outcome {
    let (mask, groups) = (cx.mask, cx.warp.groups);
    let is_due = |copy: &mut PendingCopy| {
        mask >> copy.lane & 1 == 1 && keep.is_none_or(|keep| groups[copy.lane] - copy.group > keep)
    };
    for copy in cx.warp.copies.extract_if(.., is_due).collect::<Vec<_>>() {
        cx.access(copy.lane, SHARED, copy.to, copy.bytes.len(), Intent::Write)?
            .copy_from_slice(&copy.bytes);
    }
    Ok(())
}

pub(super) fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    d.need("async")?;
    d.ordering();
    if d.has("bulk") {
        return bulk(d);
    }
    match d.choice("commit_group wait_group wait_all mbarrier") {
        Some("commit_group") => op(|cx| {
            lanes(cx.mask).for_each(|lane| cx.warp.groups[lane] += 1);
            Ok(())
        }),
        Some("wait_group") => match *d.operand(0)? {
            Operand::Integer(keep) => op(move |cx| land(cx, Some(keep as u32))),
            _ => d.mismatch(),
        },
        Some("wait_all") => op(|cx| land(cx, None)),
        Some(_) => {
            let (space, arrivals) = (d.space(), u64::from(d.has("noinc")));
            d.ignore("arrive b64");
            let at = d.address(0, space)?;
            op(move |cx| {
                land(cx, None)?;
                lanes(cx.mask).try_for_each(|lane| {
                    Barrier::update(cx, lane, at, |barrier| {
                        barrier.pending = barrier.pending.wrapping_sub(arrivals)
                    })
                    .map(drop)
                })
            })
        }
        None => {
            let (to_space, from_space) = (d.space(), d.space());
            let (to, from) = (d.address(0, to_space)?, d.address(1, from_space)?);
            let &Operand::Integer(size @ (4 | 8 | 16)) = d.operand(2)? else { return d.mismatch() };
            // The fourth operand is told by its width: "ignore the source", its size, or a policy.
            let bits = match d.operands.get(3) {
                Some(&Operand::Name(name, 0))
                    if let Symbol::Register { bits, .. } = d.builder.lookup(name)? =>
                {
                    bits
                }
                _ => 32,
            };
            let given = d.input_or(3, U32, size)?;
            let given = d.derived([given], move |[given]| match bits {
                1 => (1 - given) * size,
                64 => size,
                _ => given.min(size),
            });
            op(move |cx| {
                for lane in lanes(cx.mask) {
                    let (mut bytes, given, source) = (
                        vec![0; size as usize],
                        cx.registers[given][lane] as usize,
                        from.of(cx, lane),
                    );
                    match given {
                        0 => {}
                        _ if given == bytes.len() => bytes.copy_from_slice(cx.access(
                            lane,
                            from.space,
                            source,
                            given,
                            Intent::Read,
                        )?),
                        _ => bytes[..given].copy_from_slice(cx.bytes(
                            lane,
                            from.space,
                            source,
                            given,
                            Intent::Read,
                        )?),
                    }
                    let copy = PendingCopy {
                        lane,
                        group: cx.warp.groups[lane],
                        to: to.of(cx, lane),
                        bytes,
                    };
                    cx.warp.copies.push(copy);
                }
                Ok(())
            })
        }
    }
}

/// Bulk copies finish at once.
fn bulk(d: &mut Decoder<'_, '_>) -> Decoded {
    if d.choice("commit_group wait_group prefetch").is_some() {
        d.ignore("read L2 global");
        return op(|_| Ok(()));
    }
    let (to_space, from_space) = (d.space(), d.space());
    let signals = d.need("bulk_group mbarrier::complete_tx::bytes")? != "bulk_group";
    if !d.modifiers.is_empty() {
        return Err(Reject::Unsupported);
    }
    let (to, from, size) = (d.address(0, to_space)?, d.address(1, from_space)?, d.input(2, U32)?);
    let barrier = signals.then(|| d.address(3, SHARED)).transpose()?;
    op(move |cx| {
        for lane in lanes(cx.mask) {
            let (target, source, size) =
                (to.of(cx, lane), from.of(cx, lane), cx.registers[size][lane] as u32);
            if !(target | source | u64::from(size)).is_multiple_of(16) {
                return fault(
                    Problem::Misaligned,
                    lane,
                    "a bulk copy's addresses and size must be multiples of 16",
                );
            }
            let bytes = cx.bytes(lane, from.space, source, size as usize, Intent::Read)?.to_vec();
            cx.bytes(lane, to.space, target, bytes.len(), Intent::Write)?.copy_from_slice(&bytes);
            barrier
                .map(|at| {
                    Barrier::update(cx, lane, at, |barrier| barrier.in_flight -= i64::from(size))
                })
                .transpose()?;
        }
        Ok(())
    })
}
