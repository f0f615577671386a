//! Turning the bytes of a file into text, for PTX and for source alike.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, mem};

/// The text of a file in UTF-8, UTF-16 or Latin-1. A byte-order mark stays, as U+FEFF.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    match utf16_order(bytes) {
        // An odd byte at the end is padding, such as the NUL of a C string.
        Some(order) => order.decode_without_bom_handling(&bytes[..bytes.len() / 2 * 2]).0,
        // Not Windows-1252: the stamps in checked-in PTX are hashes of the text as Latin-1 gives it.
        None => str::from_utf8(bytes).map_or_else(|_| mem::decode_latin1(bytes), Cow::Borrowed),
    }
}

/// The byte order, if the bytes are UTF-16. Code starts with ASCII, so that shows even with no mark.
pub(crate) fn utf16_order(bytes: &[u8]) -> Option<&'static Encoding> {
    match bytes {
        [0xff, 0xfe, ..] | [b'\t'..=b'~', 0, b'\t'..=b'~', 0, ..] => Some(UTF_16LE),
        [0xfe, 0xff, ..] | [0, b'\t'..=b'~', 0, b'\t'..=b'~', ..] => Some(UTF_16BE),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn utf16_is_read_in_either_order_with_or_without_a_mark_or_an_odd_byte() {
        for text in ["// é\n", "\u{feff}// é\n"] {
            for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
                let mut bytes = Vec::from_iter(text.encode_utf16().flat_map(to_bytes));
                assert_eq!(decode(&bytes), text);
                bytes.push(0);
                assert_eq!(decode(&bytes), text);
            }
        }
    }

    #[test]
    fn each_byte_of_a_file_that_is_not_utf8_keeps_its_number() {
        assert_eq!(decode(b"// \x93caf\xe9\x94"), "// \u{93}café\u{94}");
    }
}
