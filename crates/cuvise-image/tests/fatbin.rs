//! Fatbins and containers that are made here, some damaged on purpose. `cargo xtask real` and
//! `cargo xtask images` read real ones.

use cuvise_image::internal::find;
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

/// Where each piece of code was found, and what it holds.
fn found(bytes: &[u8]) -> Vec<String> {
    let all = find(bytes).unwrap();
    all.iter().map(|found| format!("{}: {}", found.place, found.code.summary())).collect()
}

#[test]
fn every_fatbin_in_a_run_is_found_and_so_is_what_follows() {
    let one = fatbin(b"12345678", 0, 0);
    assert_eq!(found(&one), [": PTX for sm_75"]);
    let run = [&one[..], &[0; 24], &one, b"junk"].concat();
    assert_eq!(
        found(&run),
        ["fatbin 1: PTX for sm_75", "fatbin 2: PTX for sm_75", ": 4 bytes that are no fatbin"]
    );
    assert!(find(&[&one[..], &one[..70]].concat()).is_err());
}

/// An object as Microsoft's compiler writes it, with one section.
fn coff(section: &[u8; 8], data: &[u8]) -> Vec<u8> {
    let file_header = [0x0001_8664, 0, 0, 0, 0].map(u32::to_le_bytes).concat();
    let section_header =
        [0, 0, data.len() as u32, 60, 0, 0, 0, 0x40].map(u32::to_le_bytes).concat();
    [&file_header, &section[..], &section_header, data].concat()
}

#[test]
fn members_of_an_archive_are_searched_and_none_is_skipped_in_silence() {
    let member = |name: &str, data: &[u8]| {
        let header = format!("{name:<16}{:<32}{:<10}`\n", 0, data.len());
        [header.as_bytes(), data].concat()
    };
    let archive = [
        b"!<arch>\n".to_vec(),
        member("host.obj/", &coff(b".text\0\0\0", b"12")),
        member("one.obj/", &coff(b".nv_fatb", &fatbin(b"12345678", 0, 0))),
        member("notes.txt/", b"hi"),
    ];
    assert_eq!(
        found(&archive.concat()),
        ["one.obj, .nv_fatb: PTX for sm_75", "notes.txt: a member that is no object file"]
    );
    let only_host = find(&archive[..2].concat()).unwrap_err();
    assert!(only_host.to_string().contains("no section of CUDA device code"));
}
