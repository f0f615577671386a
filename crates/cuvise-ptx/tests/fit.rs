//! Fitting, from the outside.

use std::borrow::Cow;

use cuvise_ptx::{CudaVersion, Fitter, Outline, Policy, RefusalKind};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const BODY: &str = "\n.address_size 64\n.extern .func f();\n.global .u32 table[2][3];\n\
    .visible .entry k(.param .u8 a, .param .align 16 .b8 s[16], .param .u32 n, .param .u64 .ptr .align 1 p)\n\
    .reqntid 128 {\n.reg .b32 %r<2>;\nbmsk.wrap.b32 %r0,\n%r1, 4; // note\nret;\n}\n";

fn module(version: &str, target: &str) -> String {
    format!(".version {version}\n.target {target}{BODY}")
}

fn fitter(driver: &str, gpu: &str) -> Fitter {
    Fitter::new(driver.parse().unwrap(), gpu.parse().unwrap())
}

#[test]
fn header_is_lowered_to_what_driver_and_gpu_both_take() {
    for (written, driver, gpu, expected) in [
        ("9.5 sm_75", "12.6", "sm_86", "8.5 sm_75"),
        ("7.6 sm_75", "13.0", "sm_120", "7.6 sm_75"),
        ("7.9 sm_75", "13.0", "sm_75", "7.8 sm_75"),
        ("7.10 sm_75", "12.0", "sm_75", "7.10 sm_75"),
        ("9.5 sm_89", "11.7", "sm_89", "7.7 sm_87"),
        ("9.5 sm_90a", "12.2", "sm_90", "8.2 sm_90a"),
        ("9.5 sm_90a", "11.8", "sm_90", "7.8 sm_90"),
        ("9.5 sm_90a", "13.0", "sm_120", "9.0 sm_90"),
        ("9.5 sm_100f", "13.0", "sm_103", "9.0 sm_100f"),
        ("9.5 sm_110a", "12.9", "sm_110", "8.8 sm_101a"),
        ("8.8 sm_101f", "13.0", "sm_110", "8.8 sm_101f"),
        ("9.5 sm_120", "12.8", "sm_100", "8.7 sm_100"),
        ("9.9 sm_130", "13.7", "sm_130", "9.7 sm_130"),
        ("10.0 sm_140", "13.0", "sm_140", "9.0 sm_121"),
    ] {
        let (version, target) = written.split_once(' ').unwrap();
        let fitted =
            Outline::parse(fitter(driver, gpu).fit(&module(version, target)).unwrap().text())
                .unwrap();
        assert_eq!(
            format!("{} {}", fitted.version(), fitted.target()),
            expected,
            "{written} on {driver} {gpu}"
        );
    }
}

#[test]
fn policies_and_dropped_gpus() {
    let ptx = module("9.5", "sm_80");
    let kind = |fitter: Fitter, ptx: &str| fitter.fit(ptx).err().map(|refusal| refusal.kind());
    assert_eq!(kind(fitter("12.2", "sm_75"), &ptx), None);
    assert_eq!(
        kind(fitter("12.2", "sm_75").policy(Policy::Strict), &ptx),
        Some(RefusalKind::Policy)
    );
    assert_eq!(kind(fitter("12.2", "sm_61"), &ptx), Some(RefusalKind::Policy));
    assert_eq!(kind(fitter("12.2", "sm_61").policy(Policy::AllowPreVolta), &ptx), None);
    assert_eq!(kind(fitter("13.0", "sm_70"), &ptx), None);
    assert_eq!(kind(fitter("13.1", "sm_70"), &ptx), Some(RefusalKind::Unsupported));
    assert_eq!(kind(fitter("10.2", "sm_75"), &ptx), Some(RefusalKind::Unsupported));
}

#[test]
fn outline_has_sizes_offsets_bounds_globals_and_externs() {
    let outline = Outline::parse(module("8.0", "sm_80")).unwrap();
    let layout: Vec<_> = outline.kernels()[0]
        .parameters()
        .unwrap()
        .iter()
        .map(|it| (it.offset(), it.size()))
        .collect();
    assert_eq!(
        (layout, outline.kernels()[0].required_block()),
        (vec![(0, 1), (16, 16), (32, 4), (40, 8)], Some([128, 1, 1]))
    );
    assert_eq!(
        (outline.globals().collect::<Vec<_>>(), outline.externs().collect::<Vec<_>>()),
        (vec![("table", Some(24))], vec!["f"])
    );
}

#[test]
fn unknown_syntax_passes_through() {
    let ptx = ".version 9.9\n.target sm_80, shiny\n.novel 1, 2\n.entry k(.param .q7 a) .fancy(3) 4 {\n.odd x;\nwarp9.go::fast<1> %r, [[a]];\n}\n";
    let fitted = fitter("12.2", "sm_80").fit(ptx).unwrap();
    assert_eq!(
        (fitted.text(), fitted.outline().kernels()[0].parameters()),
        (&*ptx.replace("9.9", "8.2"), None)
    );
}

#[test]
fn files_as_people_save_them_fit_like_clean_ones() {
    let clean = module("9.5", "sm_89");
    let fitter = fitter("11.4", "sm_86");
    let expected = fitter.fit(&clean).unwrap().text().to_owned();
    assert_eq!(
        expected.lines().position(|line| line == "ret;"),
        clean.lines().position(|line| line == "ret;")
    );
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    let marked = format!("\u{feff}{}\0\0", clean.replace('\n', "\r\n"));
    for saved in [
        marked.clone().into(),
        clean.replace('\n', "\r").into(),
        format!("{clean}\x1a").into(),
        clean.replace(" .", "\u{a0}.").into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        [utf16(&marked, u16::to_le_bytes), vec![0]].concat(),
    ] {
        assert_eq!(fitter.fit(&saved).unwrap().text(), expected);
    }
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let refusal = fitter.fit(&utf16(&clean, bytes)).unwrap_err();
        assert!(refusal.cause().contains("UTF-16 text with no byte-order mark"), "{refusal}");
    }
    let annotated = format!(
        "/* .version 99.9 é */ {}.file 1 \"C:\\é\\\"\n",
        clean.replace("sm_89", "sm_89, texmode_unified")
    );
    let fitted = fitter.fit(&annotated).unwrap();
    assert!(
        fitted
            .text()
            .starts_with("/* .version 99.9 ?? */ .version 7.4\n.target sm_86, texmode_unified\n"),
        "{}",
        fitted.text()
    );
    assert!(fitted.text().ends_with("\"C:\\\\\\303\\251\\\"\n"), "{}", fitted.text());
}

#[test]
fn other_things_are_refused_as_what_they_seem() {
    let good = module("8.0", "sm_80");
    for (input, words) in [
        (String::new(), "empty"),
        ("#include <x>\n__global__ void é() {}".into(), "CUDA C++"),
        ("; ModuleID = 'a'\ntarget triple = \"nvptx64\"".into(), "LLVM IR"),
        (format!("\x7fELF{}\u{be}", "\0".repeat(13)), "ELF"),
        ("kernels/saxpy.ptx".into(), "a file name"),
        (good.replace("ret;", "\0ret;"), "line 11: a NUL"),
        (format!("{good}/* oops"), "line 13: this comment is never closed"),
        (good.replace("8.0", "99999999999999999999.0"), "not a PTX version"),
        (good.replace("sm_80", "sm_99999999999"), "not a GPU architecture"),
        (good.replace("[2][3]", "[4294967296][4294967296]"), "overflows"),
        (good.replace("ret;", &"{".repeat(100_000)), "deeper than the limit"),
        (good.replace("[2]", &format!("[{}1]", "(".repeat(100_000))), "deeper than the limit"),
        (good[..good.len() - 4].into(), "never closed"),
        (good.repeat(2), "several modules"),
    ] {
        let refusal = fitter("12.2", "sm_86").fit(&input).unwrap_err().to_string();
        assert!(refusal.contains(words) && refusal.contains("fix: "), "{words}: {refusal}");
    }
}

fn any_fitter() -> impl Strategy<Value = Fitter> {
    let drivers: Vec<_> = CudaVersion::known().collect();
    let gpus: Vec<_> = cuvise_ptx::Arch::known().collect();
    (prop::sample::select(drivers), prop::sample::select(gpus))
        .prop_map(|(driver, gpu)| Fitter::new(driver, gpu).policy(Policy::AllowPreVolta))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_text_never_panics_and_what_fits_then_stays_as_it_is(
        fitter in any_fitter(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"\0\r\n\"/*{}()[];:,.@!%\\ 9a\xc3\xff"[..]), any::<bool>()), 0..4),
    ) {
        let mut bytes = module("9.5", "sm_120a").into_bytes();
        for (at, byte, replaces) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..at + usize::from(replaces), [byte]);
        }
        if let Ok(once) = fitter.fit(&bytes) {
            let twice = fitter.fit(once.text()).unwrap();
            prop_assert!(twice.changes().is_empty(), "{:?}", twice.changes());
            prop_assert!(matches!(twice.into_text(), Cow::Borrowed(text) if text == once.text()));
        }
    }
}
