//! The functions that the driver gives every module.

use sprintf::Printf;

use super::warp::Cx;
use super::{Outcome, Problem, fault};

#[derive(Clone, Copy)]
pub(super) enum Builtin {
    Printf,
    Malloc,
    Free,
    AssertFail,
}

impl Builtin {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "vprintf" => Some(Self::Printf),
            "malloc" => Some(Self::Malloc),
            "free" => Some(Self::Free),
            "__assertfail" => Some(Self::AssertFail),
            _ => None,
        }
    }

    pub fn call(self, cx: &mut Cx<'_, '_>, lane: usize, [a, b, c, d]: [u64; 4]) -> Outcome<u64> {
        match self {
            Self::Printf => printf(cx, lane, a, b),
            Self::Malloc => Ok(cx.environment.malloc(a)),
            Self::Free if a == 0 || cx.environment.free(a) => Ok(0),
            Self::Free => fault(
                Problem::UseAfterFree,
                lane,
                format!("free of {a:#x}, which is not a live result of malloc"),
            ),
            Self::AssertFail => {
                let (condition, file, function) =
                    (string(cx, lane, a)?, string(cx, lane, b)?, string(cx, lane, d)?);
                fault(
                    Problem::Assertion,
                    lane,
                    format!("{file}:{}: {function}: assertion `{condition}` failed", c as u32),
                )
            }
        }
    }
}

fn string(cx: &mut Cx<'_, '_>, lane: usize, address: u64) -> Outcome<String> {
    let mut bytes = Vec::new();
    while let byte @ 1.. = cx.load(lane, None, address.wrapping_add(bytes.len() as u64), 1)? {
        bytes.push(byte as u8);
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Each argument lies at the next offset that is a multiple of its size.
fn printf(cx: &mut Cx<'_, '_>, lane: usize, format: u64, mut arguments: u64) -> Outcome<u64> {
    let (format, mut text, mut count) = (string(cx, lane, format)?, String::new(), 0);
    let mut rest = format.as_str();
    while let Some((plain, tail)) = rest.split_once('%')
        && let Some(end) = tail.find(|c| "%diouxXcspfFeEgGaA".contains(c))
    {
        let (flags, conversion) = (&tail[..end], &tail[end..=end]);
        text += plain;
        rest = &tail[end + 1..];
        if conversion == "%" {
            text.push('%');
            continue;
        }
        let mut next = |cx: &mut Cx<'_, '_>, size: u64| {
            arguments = arguments.wrapping_add(2 * size - 1) / size * size;
            count += 1;
            cx.load(lane, None, arguments.wrapping_sub(size), size as usize)
        };
        let mut specification =
            format!("%{}{conversion}", flags.replace(['l', 'h', 'z', 'j', 't'], ""));
        while specification.contains('*') {
            specification = specification.replacen(
                '*',
                &(next(cx, 4)? as i32).clamp(-4096, 4096).to_string(),
                1,
            );
        }
        let is_long = flags.contains(['l', 'z', 'j', 't']);
        let value: Box<dyn Printf> = match conversion {
            "d" | "i" if is_long => Box::new(next(cx, 8)? as i64),
            "d" | "i" => Box::new(next(cx, 4)? as i32),
            "o" | "u" | "x" | "X" => Box::new(next(cx, if is_long { 8 } else { 4 })?),
            "c" => Box::new(char::from(next(cx, 4)? as u8)),
            "p" => {
                specification = specification.replace('p', "s");
                Box::new(format!("{:#x}", next(cx, 8)?))
            }
            "s" => match next(cx, 8)? {
                0 => Box::new("(null)"),
                address => Box::new(string(cx, lane, address)?),
            },
            _ => Box::new(f64::from_bits(next(cx, 8)?)),
        };
        match sprintf::vsprintf(&specification, &[&*value]) {
            Ok(formatted) => text += &formatted,
            Err(_) => {
                return fault(
                    Problem::Unsupported,
                    lane,
                    format!("the simulator does not implement `{specification}` in printf"),
                );
            }
        }
    }
    cx.environment.output.extend([&text, rest]);
    Ok(count)
}
