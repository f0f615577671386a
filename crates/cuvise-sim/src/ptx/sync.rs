//! Instructions that the lanes of a warp run together.

use super::control::Flow;
use super::decode::{Decoded, Decoder, Dst, Slot, op};
use super::float::extremum;
use super::number::{PRED, Round, U32};
use super::warp::{Cx, ballot};
use super::{Lanes, Outcome, lanes};

pub(super) type Exchange =
    Box<dyn Fn(&mut Cx<'_, '_>, &[Lanes]) -> Outcome<Vec<Lanes>> + Send + Sync>;

/// An instruction that waits for the lanes in a mask. They may arrive at different places in the
/// code, so it works on values that were gathered from each, and its results are handed back.
pub(super) struct Collective {
    /// The first is the mask of members.
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Dst>,
    pub run: Exchange,
}

/// A collective in which each lane computes two results from the inputs and its fellow members.
fn exchange(
    inputs: Vec<Slot>,
    outputs: Vec<Dst>,
    f: impl Fn(usize, u32, &[Lanes]) -> [u64; 2] + Send + Sync + 'static,
) -> Decoded {
    let run: Exchange = Box::new(move |cx, inputs| {
        let mut results = vec![[0; 32]; 2];
        for lane in lanes(cx.mask) {
            [results[0][lane], results[1][lane]] =
                f(lane, inputs[0][lane] as u32 & cx.mask, inputs);
        }
        Ok(results)
    });
    Ok(Flow::Together(Collective { inputs, outputs, run }))
}

pub(super) fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    // Without `.sync`, the members are whichever lanes are here.
    let last = d.operands.len().saturating_sub(1);
    let members = if d.has("sync") { d.input(last, U32)? } else { active(d) };
    match d.opcode {
        "activemask" => {
            d.ty()?;
            super::memory::moves(d.outputs(0)?, vec![members])
        }
        "bar" => d.need("warp").and_then(|_| exchange(vec![members], Vec::new(), |_, _, _| [0; 2])),
        "elect" => exchange(vec![members], d.outputs(0)?, |lane, members, _| {
            let leader = members.trailing_zeros();
            [leader.into(), (leader as usize == lane).into()]
        }),
        "shfl" => {
            let (mode, ty) = (d.need("up down bfly idx")?, d.ty()?);
            exchange(
                vec![members, d.input(1, ty)?, d.input(2, U32)?, d.input(3, U32)?],
                d.outputs(0)?,
                move |lane, _, inputs| {
                    let (own, by, bounds) =
                        (lane as i64, inputs[2][lane] as i64 & 31, inputs[3][lane] as i64);
                    let segment = bounds >> 8 & 31;
                    let limit = own & segment | bounds & 31 & !segment;
                    let source = match mode {
                        "up" => own - by,
                        "down" => own + by,
                        "bfly" => own ^ by,
                        _ => own & segment | by & !segment,
                    };
                    let is_in_range = if mode == "up" { source >= limit } else { source <= limit };
                    [
                        inputs[1][if is_in_range { source as usize } else { lane }],
                        is_in_range.into(),
                    ]
                },
            )
        }
        "vote" => {
            let (mode, _) = (d.need("all any uni ballot")?, d.ty()?);
            exchange(vec![members, d.input(1, PRED)?], d.outputs(0)?, move |_, members, inputs| {
                let ayes = ballot(&inputs[1]) & members;
                let verdict = (mode != "any" && ayes == members)
                    || (mode == "any" && ayes != 0)
                    || (mode == "uni" && ayes == 0);
                [if mode == "ballot" { ayes.into() } else { verdict.into() }, 0]
            })
        }
        "match" => {
            let (wants_all, ty) = (d.need("any all")? == "all", d.ty()?);
            exchange(vec![members, d.input(1, ty)?], d.outputs(0)?, move |lane, members, inputs| {
                let alike = lanes(members)
                    .filter(|&other| ty.int(inputs[1][other]) == ty.int(inputs[1][lane]))
                    .fold(0, |mask, other| mask | 1 << other);
                [
                    if wants_all && alike != members { 0 } else { alike.into() },
                    (alike == members).into(),
                ]
            })
        }
        _ => {
            let (operation, absolute, keeps_nan, ty) =
                (d.need("add min max and or xor")?, d.has("abs"), d.has("NaN"), d.ty()?);
            let combine = move |a: u64, b: u64| match (ty.format(), operation) {
                (Some(format), _) => match (format.decode(a), format.decode(b)) {
                    (a, b) if keeps_nan && (a.is_nan() || b.is_nan()) => format.nan(),
                    (a, b) => {
                        format.encode(extremum(operation == "min", a, b), Round::Nearest, false)
                    }
                },
                (_, "add") => a.wrapping_add(b),
                (_, "min") => ty.int(a).min(ty.int(b)) as u64,
                (_, "max") => ty.int(a).max(ty.int(b)) as u64,
                (_, "and") => a & b,
                (_, "or") => a | b,
                _ => a ^ b,
            };
            let keep = if absolute { 0x7fff_ffff } else { u64::MAX };
            exchange(vec![members, d.input(1, ty)?], d.outputs(0)?, move |_, members, inputs| {
                [lanes(members).map(|lane| inputs[1][lane] & keep).reduce(combine).unwrap_or(0), 0]
            })
        }
    }
}

/// A register that holds the mask of running lanes.
fn active(d: &mut Decoder<'_, '_>) -> Slot {
    let slot = d.builder.fresh(1);
    d.prelude.push(Box::new(move |cx| {
        cx.write(Dst { slot, mask: u64::MAX }, &[cx.mask.into(); 32]);
        Ok(())
    }));
    slot
}

/// Memory here is sequentially consistent, so a fence only tells the race check of an order.
pub(super) fn fence(d: &mut Decoder<'_, '_>) -> Decoded {
    d.modifiers.clear();
    op(|cx| {
        cx.clocks.fence(cx.warp.index);
        Ok(())
    })
}
