//! Verdicts on code that is made here. `cargo xtask exec` has nvcc's fatbins and the real compilers.

use std::ffi::CStr;

use super::*;

const PTX: u16 = 1;
const CUBIN: u16 = 2;
const LTO_IR: u16 = 8;
const LZ4: u64 = 0x2000;
const EXACT: u64 = 0x10_0000;

const CLUSTERS: &str = ".entry wait() { barrier.cluster.arrive; ret; }\n";
const NEEDS_8_3: &str = ".entry edit(.param .u64 map) { .reg .b64 %r; ld.param.u64 %r, [map];
    tensormap.replace.tile.global_address.global.b1024.b64 [%r], %r; ret; }\n";

pub(crate) fn ptx(version: &str, target: &str) -> String {
    format!(
        ".version {version}\n.target {target}\n.address_size 64\n.visible .entry nothing() {{ ret; }}\n"
    )
}

#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    kind: u16,
    arch: u16,
    flags: u64,
    version: [u16; 2],
    payload: &'a [u8],
}

pub(crate) fn text(arch: u16, ptx: &str) -> Entry<'_> {
    Entry { kind: PTX, arch, flags: 0, version: [0, 0], payload: ptx.as_bytes() }
}

fn machine_code(arch: u16) -> Entry<'static> {
    Entry { kind: CUBIN, payload: b"\x7fELF", ..text(arch, "") }
}

pub(crate) fn fatbin(entries: &[Entry<'_>]) -> Vec<u8> {
    let mut body = Vec::new();
    for &Entry { kind, arch, flags, version: [major, minor], payload } in entries {
        let padded = (payload.len() + 1).next_multiple_of(8);
        let place = u64::from(minor) | u64::from(major) << 16 | u64::from(arch) << 32;
        let header = [
            64 << 32 | u64::from(kind),
            padded as u64,
            payload.len() as u64,
            place,
            0,
            flags,
            0,
            99,
        ];
        body.extend(header.map(u64::to_le_bytes).concat());
        body.extend(payload);
        body.resize(body.len() + padded - payload.len(), 0);
    }
    [[0x0010_0001_ba55_ed50, body.len() as u64].map(u64::to_le_bytes).concat(), body].concat()
}

fn driver(gpus: &[u16]) -> Compiler {
    let release = CudaVersion::new(12, 2);
    let gpus = gpus.iter().copied().map(Arch::new).collect();
    Compiler {
        product: Product::Driver,
        release,
        limit: release.max_ptx(),
        gpus,
        job: Job::Module,
        wants_ptx: false,
    }
}

/// The text that is given in place of the code, or why there is none.
fn outcome(compiler: &Compiler, code: impl AsRef<[u8]>) -> String {
    match compiler.judge(code.as_ref()) {
        Ok(None) => "untouched".into(),
        Ok(Some(fit)) => CStr::from_bytes_with_nul(&fit.code).unwrap().to_str().unwrap().into(),
        Err(Unfit { cause, fix }) => format!("{cause}; {fix}"),
    }
}

#[test]
fn ptx_that_the_driver_takes_is_untouched_however_it_is_written() {
    let plain = ptx("8.2", "sm_75");
    for code in [
        plain.clone(),
        ptx("6.0", "compute_52"),
        plain.replace('\n', "\r\n"),
        format!("// .version 9.5\n{}{plain}", "// more\n".repeat(10_000)),
        format!("{plain}\0\u{e9} and what else was in the buffer"),
        format!("{plain}an instruction that only the driver knows;"),
    ] {
        assert_eq!(outcome(&driver(&[86]), &code), "untouched", "{code}");
    }
}

#[test]
fn newer_ptx_is_fitted_in_each_form_that_files_are_saved_in() {
    let new = ptx("9.5", "sm_75");
    let utf16 = format!("\u{feff}{new}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms =
        [new.clone(), format!("{new}\0\0"), format!("\u{feff}{}", new.replace('\n', "\r\n"))];
    for code in forms.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(outcome(&driver(&[86]), code), ptx("8.2", "sm_75"));
    }
}

#[test]
fn utf16_that_cannot_be_read_is_named() {
    let no_mark: Vec<_> = ptx("9.5", "sm_75").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for code in [&b"\xff\xfe."[..], b"\xfe\xff", &no_mark] {
        assert!(outcome(&driver(&[86]), code).contains("UTF-16"));
    }
}

#[test]
fn accent_in_a_path_is_escaped() {
    let code = ptx("8.0", "sm_75") + ".file 1 \"/home/jos\u{e9}/a.cu\"\n";
    assert!(outcome(&driver(&[86]), code).ends_with("\"/home/jos\\303\\251/a.cu\"\n"));
}

#[test]
fn other_formats_are_left_to_the_driver() {
    for code in [&b"\x7fELF\x02\x01"[..], b"\x7fTileIR\0", b"\xed\x43\x4e\x7f", b"!<arch>\n"] {
        assert_eq!(outcome(&driver(&[86]), code), "untouched");
    }
}

#[test]
fn refusal_has_a_fix_that_the_user_of_a_program_can_follow() {
    let too_new = ptx("8.5", "sm_90a") + NEEDS_8_3;
    let cause = "line 6: `tensormap.replace.tile.global_address.global.b1024.b64` needs PTX 8.3";
    assert_eq!(
        outcome(&driver(&[90]), &too_new),
        format!("{cause}; update to driver 545 (CUDA 12.3) or later")
    );
    let linker = Compiler { product: Product::NvJitLink, ..driver(&[90]) };
    assert_eq!(outcome(&linker, &too_new), format!("{cause}; install nvJitLink 12.3 or later"));
    assert!(
        outcome(&driver(&[61]), ptx("8.0", "sm_75"))
            .ends_with("; compile the source for sm_61 or older")
    );
    assert!(outcome(&driver(&[86]), "__global__ void f() {}").contains("CUDA C++"));
}

#[test]
fn code_for_every_gpu_is_fitted_to_the_oldest_that_it_was_built_for() {
    assert_eq!(outcome(&driver(&[61, 90]), ptx("8.0", "sm_90")), "untouched");
    assert_eq!(outcome(&driver(&[90, 61, 80]), ptx("9.5", "sm_80")), ptx("8.2", "sm_80"));
    assert_eq!(outcome(&driver(&[75, 86]), ptx("9.5", "sm_90")), ptx("8.2", "sm_86"));
    assert_eq!(outcome(&driver(&[]), ptx("9.5", "sm_90")), ptx("8.2", "sm_90"));
}

#[test]
fn fatbin_is_untouched_if_any_of_its_code_suits() {
    let new = ptx("8.8", "sm_80");
    let old = ptx("8.0", "sm_80");
    for entries in [&[machine_code(80), text(80, &new)][..], &[machine_code(86)], &[text(80, &old)]]
    {
        assert_eq!(outcome(&driver(&[86]), fatbin(entries)), "untouched");
    }
}

#[test]
fn compressed_ptx_that_suits_is_not_unpacked() {
    let garbled = |version| Entry { flags: LZ4, version, ..text(80, "not LZ4") };
    assert_eq!(outcome(&driver(&[86]), fatbin(&[garbled([8, 2])])), "untouched");
    assert!(outcome(&driver(&[86]), fatbin(&[garbled([8, 3])])).contains("damaged fatbin"));
}

#[test]
fn fatbin_whose_machine_code_does_not_suit_gives_way_to_its_ptx() {
    let new = ptx("8.8", "sm_75");
    let for_one_gpu = Entry { flags: EXACT, ..machine_code(100) };
    for (cubin, gpu) in [(machine_code(75), 86), (for_one_gpu, 103)] {
        assert_eq!(outcome(&driver(&[gpu]), fatbin(&[cubin, text(75, &new)])), ptx("8.2", "sm_75"));
    }
    let forced = Compiler { wants_ptx: true, ..driver(&[75]) };
    assert_eq!(outcome(&forced, fatbin(&[machine_code(75), text(75, &new)])), ptx("8.2", "sm_75"));
}

#[test]
fn each_kind_of_gpu_keeps_the_build_that_was_meant_for_it() {
    let [ampere, hopper] = [ptx("8.8", "sm_80"), ptx("8.8", "sm_90a")];
    let all =
        fatbin(&[machine_code(75), text(80, &ampere), Entry { flags: EXACT, ..text(90, &hopper) }]);
    let fit = driver(&[90, 75, 86, 89]).judge(&all).unwrap().unwrap();
    let describe = |entry: &cuvise_image::Entry<'_>| {
        let contents = String::from_utf8(text_of(&entry.contents().unwrap()).into()).unwrap();
        (entry.target().to_string(), entry.ptx_version().map(|it| it.to_string()), contents)
    };
    let builds: Vec<_> =
        cuvise_image::Fatbin::parse(&fit.code).unwrap().entries().iter().map(describe).collect();
    let fitted = |target: &str| (target.to_owned(), Some("8.2".to_owned()), ptx("8.2", target));
    assert_eq!(
        builds,
        [("sm_75".into(), None, "\x7fELF".into()), fitted("sm_80"), fitted("sm_90a")]
    );
}

#[test]
fn fatbin_gives_the_best_ptx_that_fits() {
    let [old, middle, unfit] =
        [ptx("8.8", "sm_75"), ptx("8.8", "sm_80"), ptx("8.8", "sm_86") + CLUSTERS];
    let all = fatbin(&[text(75, &old), text(86, &unfit), text(80, &middle)]);
    assert_eq!(outcome(&driver(&[86]), &all), ptx("8.2", "sm_80"));
    let (target, _) = driver(&[86]).judge(&all).unwrap().unwrap().passed_over.unwrap();
    assert_eq!(target.to_string(), "sm_86");
    let taken = ptx("8.0", "sm_75");
    assert_eq!(outcome(&driver(&[86]), fatbin(&[text(75, &taken), text(86, &unfit)])), taken);
    assert!(
        outcome(&driver(&[86]), fatbin(&[text(86, &unfit)]))
            .contains("`barrier.cluster.arrive` needs")
    );
}

#[test]
fn fatbin_with_nothing_to_fit_is_explained() {
    let cubins = fatbin(&[machine_code(75), machine_code(90)]);
    let explained = outcome(&driver(&[86]), &cubins);
    assert!(
        explained
            .starts_with("the fatbin has no PTX, and none of its code (sm_75, sm_90) suits sm_86")
    );
    assert_eq!(outcome(&Compiler { job: Job::Library, ..driver(&[86]) }, &cubins), "untouched");
}

#[test]
fn link_that_optimises_keeps_its_lto_ir() {
    let new = ptx("8.8", "sm_80");
    let both = fatbin(&[Entry { kind: LTO_IR, ..machine_code(80) }, text(80, &new)]);
    assert_eq!(
        outcome(&Compiler { job: Job::OptimisingLink, ..driver(&[86]) }, &both),
        "untouched"
    );
    assert_eq!(outcome(&Compiler { job: Job::Link, ..driver(&[86]) }, &both), ptx("8.2", "sm_80"));
}

#[test]
fn code_that_is_cut_short_is_explained_or_fitted() {
    let new = ptx("9.5", "sm_75");
    let whole = fatbin(&[machine_code(75), text(75, &new)]);
    for len in 4..whole.len() {
        assert!(outcome(&driver(&[86]), &whole[..len]).contains("damaged fatbin"));
    }
    for len in 0..new.len() {
        assert_ne!(outcome(&driver(&[86]), &new[..len]), "untouched");
    }
}
