//! What each real compiler says about the types of parameters. The tests of launchers run the result.

use std::fs;
use std::path::Path;

use cuvise_toolkit::{Arch, Embed, Toolkits};

use crate::embed::build;
use crate::{assert_passes, install, write};

fn signatures(ptx: &str) -> Vec<&str> {
    let leads = ["// cuvise-kernel-1", "// cuvise-names-1", "// cuvise-type-1"];
    ptx.lines().filter(|line| leads.iter().any(|lead| line.starts_with(lead))).collect()
}

#[test]
fn every_compiler_gives_the_layouts_that_are_checked_in() {
    let source = include_str!("../../kernels/typed/layouts.cu");
    // nvcc gets the last one.
    let builds =
        [("cu11", 60, ""), ("cu12.0", 60, ""), ("cu12", 100, ""), ("cu13", 80, "void host() {}")];
    for (toolkit, arch, more) in builds {
        let kernels = tempfile::tempdir().unwrap();
        write(kernels.path().join("k.cu"), format!("{source}{more}"));
        let embed = Embed::new(&kernels).arch(Arch::new(arch));
        embed.toolkits(Toolkits::at(install(toolkit))).check_in().unwrap();
        let ptx = fs::read_to_string(kernels.path().join("k.ptx")).unwrap();
        assert_eq!(signatures(&ptx), signatures(kernels::TYPED_LAYOUTS), "{toolkit}");
    }
}

/// The warnings of a build with no toolkit, and its launchers.
fn launchers(kernels: &Path) -> (String, String) {
    let out = tempfile::tempdir().unwrap();
    let output = build(kernels, out.path(), out.path());
    assert_passes(&output);
    let printed = String::from_utf8(output.stdout).unwrap();
    let warnings = Vec::from_iter(printed.lines().filter(|it| it.starts_with("cargo::warning")));
    (warnings.join("\n"), fs::read_to_string(out.path().join("kernels.launchers.rs")).unwrap())
}

#[test]
fn each_parameter_that_cannot_be_typed_gets_a_warning_with_the_reason() {
    let source = "#include <cuda.h>
        union Either { int i; float f; };
        struct Flags { int a : 3; };
        struct Shape { virtual __device__ void draw() = 0; };
        struct Opaque;
        struct Table { float* rows[2]; };
        struct Holder { Either* inner; };
        namespace { struct Local { int x; }; }
        #define T threadIdx.x
        struct Same {
        #ifdef __CUDACC_DEBUG__
            float debug;
        #else
            int plain;
        #endif
        };
        extern \"C\" __global__ void k(Either either, Flags* flags, Shape* shape, Opaque* opaque,
            Table table, Holder holder, Local local, Same same, CUtensorMap map, void* any) {}";
    for toolkit in ["cu11", "cu13"] {
        let folder = tempfile::tempdir().unwrap();
        let kernels = &folder.path().join("kernels");
        write(kernels.join("k.cu"), source);
        Embed::new(kernels).toolkits(Toolkits::at(install(toolkit))).check_in().unwrap();
        let (warnings, text) = launchers(kernels);
        let reasons = [
            ("either", "is a union"),
            ("flags", "has bit-fields"),
            ("shape", "has virtual functions"),
            ("opaque", "is not defined"),
            ("table", "has an array of pointers"),
            ("holder", "is a union"),
        ];
        assert_eq!(warnings.lines().count(), reasons.len(), "{toolkit}: {warnings}");
        for (line, (name, reason)) in warnings.lines().zip(reasons) {
            assert!(line.contains(&format!("`{name}` in `k`")) && line.contains(reason), "{line}");
        }
        for words in ["Into<Local>", "0 plain: i32", "map: &'a ::cuvise::tensor_map::TensorMap"] {
            assert!(text.contains(words), "{toolkit}: {words}\n{text}");
        }
    }
}

#[test]
fn struct_with_the_name_of_a_vector_is_not_taken_for_one() {
    let source = "#include <cuda_fp16.h>
        struct Size { int width, height; };
        namespace geo {
        struct float2 { double x, y; };
        struct int2 { float a, b; };
        extern \"C\" __global__ void k(float2* points, int2 pair, ::float2* plain, __half* halves,
            Size size) {}
        }";
    // Only CUDA 11 tells the full names of the two in the namespace.
    let cases = [
        ("cu11", &[][..], "ArgMut<GeoFloat2> + 'a, pair: impl ::core::convert::Into<GeoInt2>"),
        ("cu13", &["`points`", "`pair`"], "ArgMut<T_1> + 'a, pair: impl ::cuvise::Arg + 'a"),
    ];
    for (toolkit, untyped, namesakes) in cases {
        let folder = tempfile::tempdir().unwrap();
        let kernels = &folder.path().join("kernels");
        write(kernels.join("k.cu"), source);
        Embed::new(kernels).toolkits(Toolkits::at(install(toolkit))).check_in().unwrap();
        let (warnings, text) = launchers(kernels);
        assert_eq!(warnings.lines().count(), untyped.len(), "{toolkit}: {warnings}");
        assert!(untyped.iter().all(|name| warnings.contains(name)), "{toolkit}: {warnings}");
        let plain = "plain: impl ::cuvise::ArgMut<[f32; 2]>";
        for words in [namesakes, plain, "ArgMut<::cuvise::f16>", "Into<Size>"] {
            assert!(text.contains(words), "{toolkit}: {words}\n{text}");
        }
    }
}

#[test]
fn ptx_with_signatures_and_no_layouts_keeps_its_launchers_and_asks_to_be_renewed() {
    let folder = tempfile::tempdir().unwrap();
    let kernels = &folder.path().join("kernels");
    write(kernels.join("twin.cu"), include_str!("../../kernels/typed/twin.cu"));
    let lines = kernels::TYPED_TWIN.split_inclusive('\n');
    let is_kept = |line: &&str| !line.contains("cuvise-names-1") && !line.contains("cuvise-type-1");
    write(kernels.join("twin.ptx"), String::from_iter(lines.filter(is_kept)));
    let (warnings, text) = launchers(kernels);
    assert!(text.contains("arg1: impl ::cuvise::ArgMut<T_1> + 'a, arg2: impl ::cuvise::Arg + 'a"));
    assert_eq!(warnings.matches("CUVISE_CHECK_IN=1").count(), 2, "{warnings}");
}
