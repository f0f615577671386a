//! Fatbins that are damaged on purpose. `cargo xtask real` reads real ones.

use cuvise_image::{Cubin, Fatbin};

/// A fatbin with one PTX entry for sm_75.
fn fatbin(payload: &[u8], flags: u64, unpacked: u64) -> Vec<u8> {
    let len = payload.len() as u64;
    let words =
        [0x0010_0001_ba55_ed50, 64 + len, 64 << 32 | 1, len, len, 75 << 32, 0, flags, 0, unpacked];
    [&words.map(u64::to_le_bytes).concat(), payload].concat()
}

#[test]
fn every_truncation_is_refused() {
    let whole = fatbin(b"12345678", 0, 0);
    assert_eq!(&*Fatbin::parse(&whole).unwrap().entries()[0].contents().unwrap(), b"12345678");
    assert!((0..whole.len()).all(|len| Fatbin::parse(&whole[..len]).is_err()));
    assert!(
        Cubin::parse(b"\x7fELF\x02\x01\x01")
            .unwrap_err()
            .to_string()
            .contains("truncated or damaged cubin")
    );
}

#[test]
fn bomb_is_refused_before_anything_is_unpacked() {
    for (flags, claimed) in [(0x2000, u64::MAX), (0x8000, 1 << 29)] {
        let bytes = fatbin(&[0; 8], flags, claimed);
        assert!(
            Fatbin::parse(&bytes).unwrap().entries()[0]
                .contents()
                .unwrap_err()
                .to_string()
                .contains("decompression bomb")
        );
    }
}

#[test]
fn entry_that_unpacks_to_more_than_it_claims_is_refused() {
    // One literal, then a match that repeats it for 274 bytes.
    let bytes = fatbin(&[0x1f, b'a', 1, 0, 255, 0, 0x10, b'b'], 0x2000, 16);
    assert!(Fatbin::parse(&bytes).unwrap().entries()[0].contents().is_err());
}
