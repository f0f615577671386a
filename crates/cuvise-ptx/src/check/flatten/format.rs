//! The formats of `printf`. The driver must take the same arguments from one as we do, so only the
//! forms that CUDA documents reach it.

/// The most bytes of one string that `%s` prints.
const MAX_STRING: u64 = 511;

/// The most arguments that the driver takes.
const MAX_FIELDS: usize = 32;

#[derive(Debug, PartialEq)]
pub(super) struct Format {
    pub text: Vec<u8>,
    pub fields: Vec<Conversion>,
}

/// What a conversion takes from the arguments.
#[derive(Debug, PartialEq)]
pub(super) enum Conversion {
    /// A number of this many bytes.
    Number(u64),
    /// The address of a string, of which at most this many bytes are printed.
    Text(u64),
}

/// Takes the longest start of `rest` whose bytes are all among `set`.
fn take<'t>(rest: &mut &'t [u8], set: &[u8]) -> &'t [u8] {
    let (taken, left) = rest.split_at(rest.iter().take_while(|byte| set.contains(byte)).count());
    *rest = left;
    taken
}

impl Format {
    pub fn parse(mut rest: &[u8]) -> Option<Self> {
        let mut format = Self { text: Vec::new(), fields: Vec::new() };
        while let Some(&byte) = rest.split_off_first() {
            format.text.push(byte);
            if byte == b'%' {
                format.conversion(&mut rest)?;
            }
        }
        (format.fields.len() <= MAX_FIELDS).then_some(format)
    }

    fn conversion(&mut self, rest: &mut &[u8]) -> Option<()> {
        const DIGITS: &[u8] = b"0123456789";
        let whole = *rest;
        take(rest, b"-+ #0");
        match rest.strip_prefix(b"*") {
            Some(left) => {
                *rest = left;
                self.fields.push(Conversion::Number(4));
            }
            None => _ = take(rest, DIGITS),
        }
        let mut most = MAX_STRING;
        if let Some(left) = rest.strip_prefix(b".") {
            *rest = left;
            let digit =
                |number: u64, digit: &u8| (10 * number + u64::from(digit - b'0')).min(MAX_STRING);
            most = take(rest, DIGITS).iter().fold(0, digit);
        }
        let options = &whole[..whole.len() - rest.len()];
        let size: &[u8] = match take(rest, b"hlz") {
            b"z" => b"ll",
            b"hh" => b"h",
            size => size,
        };
        let kind = rest.split_off_first().map(|&kind| if kind == b'F' { b'f' } else { kind })?;
        let is_integer = b"diouxX".contains(&kind);
        self.fields.extend(match (size, kind) {
            (b"", b'%') if options.is_empty() => None,
            (b"" | b"h", _) if is_integer => Some(Conversion::Number(4)),
            // In a kernel, `long` is as long as it is on the host.
            (b"l", _) if is_integer => {
                Some(Conversion::Number(size_of::<std::ffi::c_long>() as u64))
            }
            (b"ll", _) if is_integer => Some(Conversion::Number(8)),
            (b"" | b"l", b'f' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A') | (b"", b'p') => {
                Some(Conversion::Number(8))
            }
            (b"", b'c') => Some(Conversion::Number(4)),
            (b"", b's') => Some(Conversion::Text(most)),
            _ => return None,
        });
        self.text.extend([options, size, &[kind]].concat());
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::Conversion::{Number, Text};
    use super::Format;

    #[test]
    fn everyday_forms_are_respelt_and_odd_ones_are_refused() {
        let format = Format::parse(b"%zu%% %-*hhd %.3s %8.2F").unwrap();
        assert_eq!(format.text, b"%llu%% %-*hd %.3s %8.2f");
        assert_eq!(format.fields, [Number(8), Number(4), Number(4), Text(3), Number(8)]);
        for odd in ["%*5*d", "%.*s", "%n", "%ls", "%", "%1$s", &"%d".repeat(33)] {
            assert_eq!(Format::parse(odd.as_bytes()), None, "{odd}");
        }
    }
}
