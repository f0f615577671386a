//! A kernel's `printf`.

use sprintf::Printf;

use super::float_text::float_text;
use super::step::Cx;
use crate::check::finding::Outcome;
use crate::gpu::access::AccessMode;
use crate::report::Kind;

const CONVERSIONS: &str = "%diouxXcspfFeEgGaA";
const SIZES: [char; 5] = ['l', 'h', 'z', 'j', 't'];

/// A wider field, or a greater precision, is cut to this.
const MAX_WIDTH: u32 = 4096;
/// A longer string is cut to this.
const MAX_STRING: usize = 1 << 20;
/// As on a GPU, later conversions are printed as they stand.
const MAX_ARGUMENTS: u64 = 32;

/// Each argument lies at the next offset that is a multiple of its size.
struct Arguments {
    next: u64,
    count: u64,
    lane: usize,
}

impl Arguments {
    fn take(&mut self, cx: &mut Cx<'_, '_, '_>, size: u64) -> Outcome<u64> {
        let address = self.next.wrapping_add(size - 1) / size * size;
        self.next = address.wrapping_add(size);
        self.count += 1;
        cx.read_number(self.lane, address, size as usize, AccessMode::READ, "what is printed")
    }
}

impl Cx<'_, '_, '_> {
    pub fn string(&mut self, lane: usize, address: u64) -> Outcome<String> {
        let mut bytes = Vec::new();
        while bytes.len() < MAX_STRING {
            let next = address.wrapping_add(bytes.len() as u64);
            match self.read_number(lane, next, 1, AccessMode::READ, "what is printed")? {
                0 => break,
                byte => bytes.push(byte as u8),
            }
        }
        self.team.steps += bytes.len() as u64 / 16;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Gives the number of arguments.
    pub fn printf(&mut self, lane: usize, format: u64, arguments: u64) -> Outcome<u64> {
        let format = self.string(lane, format)?;
        let mut arguments = Arguments { next: arguments, count: 0, lane };
        let mut text = String::new();
        let mut rest = format.as_str();
        while arguments.count < MAX_ARGUMENTS
            && let Some((plain, tail)) = rest.split_once('%')
            && let Some(end) = tail.find(|letter| CONVERSIONS.contains(letter))
        {
            text += plain;
            text += &self.convert(&tail[..end], &tail[end..=end], &mut arguments)?;
            rest = &tail[end + 1..];
        }
        text += rest;
        if !self.team.memory.in_turn(self.actor)?.1.print(&text) {
            let message = "kernels have printed over 64 MiB since the host last waited; \
                           is `printf` in a loop?";
            return self.fail(Kind::ResourceLimit, lane, message);
        }
        Ok(arguments.count)
    }

    fn convert(
        &mut self,
        flags: &str,
        conversion: &str,
        arguments: &mut Arguments,
    ) -> Outcome<String> {
        if conversion == "%" {
            return Ok("%".into());
        }
        let is_long = flags.contains(['l', 'z', 'j', 't']);
        let mut flags = flags.replace(SIZES, "");
        for _ in 0..flags.matches('*').count().min(2) {
            flags = flags.replacen('*', &(arguments.take(self, 4)? as i32).to_string(), 1);
        }
        let flags = narrowed(&flags);
        let by_crate = |letter: &str, value: &dyn Printf| {
            sprintf::vsprintf(&format!("%{flags}{letter}"), &[value]).ok()
        };
        let size = if is_long { 8 } else { 4 };
        let text = match conversion {
            "d" | "i" if is_long => by_crate(conversion, &(arguments.take(self, 8)? as i64)),
            "d" | "i" => by_crate(conversion, &(arguments.take(self, 4)? as i32)),
            "o" | "u" | "x" | "X" => by_crate(conversion, &arguments.take(self, size)?),
            "c" => by_crate(conversion, &char::from(arguments.take(self, 4)? as u8)),
            "p" => by_crate("s", &format!("{:#x}", arguments.take(self, 8)?)),
            "s" => match arguments.take(self, 8)? {
                0 => by_crate(conversion, &"(null)"),
                address => by_crate(conversion, &self.string(arguments.lane, address)?),
            },
            "a" | "A" => None,
            _ => float_text(&flags, conversion, f64::from_bits(arguments.take(self, 8)?)),
        };
        text.map(Ok).unwrap_or_else(|| {
            let message =
                format!("the simulator does not implement `%{flags}{conversion}` in printf");
            self.fail(Kind::Unsupported, arguments.lane, message)
        })
    }
}

/// The flags with each number in them cut to [`MAX_WIDTH`].
fn narrowed(flags: &str) -> String {
    let part = |part: &str| {
        let (signs, number) =
            part.split_at(part.find(|it| matches!(it, '1'..='9')).unwrap_or(part.len()));
        let is_wide =
            !number.is_empty() && !number.parse().is_ok_and(|width: u32| width <= MAX_WIDTH);
        if is_wide { format!("{signs}{MAX_WIDTH}") } else { part.to_owned() }
    };
    flags.splitn(2, '.').map(part).collect::<Vec<_>>().join(".")
}
