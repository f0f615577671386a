//! Comparison and selection.

use super::control::Flow;
use super::decode::{Decoded, Decoder, Reject, lanewise};
use super::number::{PRED, Round, Ty};

pub(super) fn combine(how: Option<&str>, test: bool, other: u64) -> u64 {
    match how {
        Some("and") => u64::from(test) & other,
        Some("or") => u64::from(test) | other,
        Some(_) => u64::from(test) ^ other,
        None => test.into(),
    }
}

/// A test of one element against another.
fn relation(
    d: &mut Decoder<'_, '_>,
    ty: Ty,
) -> Decoded<impl Fn(u64, u64) -> bool + Copy + Send + Sync + use<>> {
    let name = d.need("eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu num nan")?;
    // Whether it holds for less, equal and greater.
    let holds = match &name[..2] {
        "eq" => [false, true, false],
        "ne" => [true, false, true],
        "lt" | "lo" => [true, false, false],
        "le" | "ls" => [true, true, false],
        "gt" | "hi" => [false, false, true],
        "ge" | "hs" => [false, true, true],
        _ => [name == "num"; 3],
    };
    let (if_unordered, flush) = (name.len() == 3 && name != "num", d.has("ftz"));
    Ok(move |a: u64, b: u64| {
        let order = match ty.format() {
            Some(format) => {
                let read =
                    |bits| format.decode(if flush { format.flush(bits & ty.mask()) } else { bits });
                read(a).partial_cmp(&read(b))
            }
            None => Some(ty.int(a).cmp(&ty.int(b))),
        };
        order.map_or(if_unordered, |order| holds[(order as i8 + 1) as usize])
    })
}

pub(super) fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    let ty = d.ty()?;
    match d.opcode {
        "selp" => d.map([ty, ty, PRED], |[a, b, c]| if c != 0 { a } else { b }),
        "slct" => {
            let (by, flush) = (d.ty()?, d.has("ftz"));
            let is_first = move |c| {
                by.format().map_or(by.int(c) >= 0, |format| {
                    format.decode(if flush { format.flush(c) } else { c }) >= 0.0
                })
            };
            d.map([ty, ty, by], move |[a, b, c]| if is_first(c) { a } else { b })
        }
        "setp" => {
            let (test, how) = (relation(d, ty)?, d.choice("and or xor"));
            let inputs = [d.input(1, ty)?, d.input(2, ty)?, d.input_or(3, PRED, 0)?];
            let first = move |[a, b, c]: [u64; 3]| combine(how, test(a, b), c);
            let second = move |[a, b, c]: [u64; 3]| {
                combine(how, if ty.count == 2 { test(a >> 16, b >> 16) } else { !test(a, b) }, c)
            };
            match d.outputs(0)?[..] {
                [p] => Ok(Flow::Next(lanewise(p, inputs, first))),
                [p, q] => super::memory::moves(
                    vec![p, q],
                    vec![d.derived(inputs, first), d.derived(inputs, second)],
                ),
                _ => d.mismatch(),
            }
        }
        "set" => {
            let from = d.ty()?;
            let (test, how) = (relation(d, from)?, d.choice("and or xor"));
            let inputs = [d.input(1, from)?, d.input(2, from)?, d.input_or(3, PRED, 0)?];
            let truth =
                ty.format().map_or(u64::MAX, |format| format.encode(1.0, Round::Nearest, false));
            Ok(Flow::Next(lanewise(d.output(0)?, inputs, move |[a, b, c]| {
                let element = |[a, b]: [u64; 2]| truth * combine(how, test(a, b), c);
                if from.count == 2 { from.each([a, b], element) } else { element([a, b]) }
            })))
        }
        _ => Err(Reject::Unsupported),
    }
}
