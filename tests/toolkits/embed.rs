//! The build script helper, with a toolkit and without.

use std::path::Path;
use std::{env, fs};

use cuvise::{Arch, Library};
use cuvise_toolkit::{Embed, Target, Toolkits};

use crate::{assert_passes, child, install, run_on, simulated};

#[test]
#[ignore = "a child process of the tests below"]
fn build_script() {
    let mut embed = Embed::new(env::var_os("KERNELS").unwrap());
    if let Ok(archs) = env::var("ARCHS") {
        embed = embed.archs(targets(&archs));
    }
    let options = env::var("OPTIONS").unwrap_or_default();
    let embed = options.split_whitespace().fold(embed, Embed::option);
    embed.toolkits(Toolkits::at(env::var_os("TOOLKIT").unwrap())).build().unwrap();
}

fn targets(names: &str) -> Vec<Target> {
    names.split(' ').map(|name| name.parse().unwrap()).collect()
}

pub fn build(kernels: &Path, toolkit: &Path, out: &Path) -> std::process::Output {
    let variables = [("KERNELS", kernels), ("TOOLKIT", toolkit), ("OUT_DIR", out)];
    child("embed::build_script").envs(variables).output().unwrap()
}

pub fn answer(ptx: &Path) -> f32 {
    let context = simulated("12.2", "sm_86");
    let module = context.load_ptx(fs::read_to_string(ptx).unwrap()).unwrap();
    run_on(&module, &context, "run", &[0.0])[0]
}

#[test]
fn checked_in_ptx_is_the_same_from_any_folder() {
    let [one, other] = [(); 2].map(|()| {
        let folder = tempfile::tempdir().unwrap();
        let source = "#include \"check.h\"\n__global__ void k(int n) { assert(n); check(n - 1); }";
        fs::write(folder.path().join("k.cu"), source).unwrap();
        let header = "__device__ void check(int n) { assert(n); }";
        fs::write(folder.path().join("check.h"), header).unwrap();
        let embed = Embed::new(folder.path()).option("-lineinfo");
        embed.toolkits(Toolkits::at(install("cu12"))).check_in().unwrap();
        fs::read_to_string(folder.path().join("k.ptx")).unwrap()
    });
    assert!(one.contains("__assertfail") && one == other);
}

#[test]
fn checked_in_ptx_serves_until_a_header_changes() {
    let [kernels, out, nothing] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let kernels = &kernels.path().join("kernels");
    let out = out.path();
    let nothing = nothing.path();
    fs::create_dir(kernels).unwrap();
    let source = "#include \"value.h\"\n\
                  extern \"C\" __global__ void run(float* data) { *data = VALUE; }";
    fs::write(kernels.join("set.cu"), source).unwrap();
    fs::write(kernels.join("value.h"), "#define VALUE 1\n").unwrap();
    Embed::new(kernels).toolkits(Toolkits::at(install("cu12"))).check_in().unwrap();
    assert_eq!(answer(&kernels.join("set.ptx")), 1.0);

    // A checkout on Windows changes the line ends and nothing else.
    fs::write(kernels.join("value.h"), "#define VALUE 1\r\n").unwrap();
    let fresh = build(kernels, nothing, out);
    assert_passes(&fresh);
    let watched = format!("rerun-if-changed={}", kernels.display());
    assert!(String::from_utf8_lossy(&fresh.stdout).contains(&watched));

    fs::write(kernels.join("value.h"), "#define VALUE 2\n").unwrap();
    let stale = build(kernels, nothing, out);
    assert!(!stale.status.success());
    assert!(String::from_utf8_lossy(&stale.stderr).contains("is stale"));

    assert_passes(&build(kernels, &install("cu11"), out));
    let generated = fs::read_to_string(out.join("kernels.rs")).unwrap();
    let (_, rest) = generated.split_once("include_str!(\"").unwrap();
    assert!(generated.contains("pub const SET"));
    assert_eq!(answer(Path::new(rest.split_once('"').unwrap().0)), 2.0);
}

#[test]
fn each_compiler_gives_the_signatures_and_ptx_with_none_still_builds() {
    let source = "#include <cuda_fp16.h>\n#include <stdint.h>\ntypedef const __half* Halves;
        struct Shape { int rows; };
        extern \"C\" __global__ void plain(Halves a, int64_t* __restrict__ b, Shape c, size_t d) {}
        __global__ void twin(float*) {}\n__global__ void twin(const int*) {}
        namespace inner { extern \"C\" __global__ void hidden(int) {} }
        template <class... T> __global__ void pack(T*...) {}\ntemplate __global__ void pack(int*, float*);";
    for toolkit in ["cu11", "cu12", "cu13"] {
        let [folder, out, nothing] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let kernels = &folder.path().join("kernels");
        fs::create_dir(kernels).unwrap();
        fs::write(kernels.join("type.cu"), source).unwrap();
        Embed::new(kernels).toolkits(Toolkits::at(install(toolkit))).check_in().unwrap();
        let launchers = || {
            assert_passes(&build(kernels, nothing.path(), out.path()));
            fs::read_to_string(out.path().join("kernels.launchers.rs")).unwrap()
        };
        let text = launchers();
        let plain = "a: impl ::cuvise::ArgRef<::cuvise::f16> + 'a, b: impl ::cuvise::ArgMut<i64> + 'a, \
                     c: impl ::core::convert::Into<Shape>, d: u64,";
        for words in ["pub mod r#type", plain, "struct Twin ", "struct Twin2 "] {
            assert!(text.contains(words), "{toolkit}: {words}\n{text}");
        }
        assert_eq!(text.matches("pub struct").count(), 5);

        let ptx = fs::read_to_string(kernels.join("type.ptx")).unwrap();
        let released = ptx.lines().filter(|line| !line.starts_with("// cuvise-kernel-1"));
        fs::write(kernels.join("type.ptx"), released.collect::<Vec<_>>().join("\n")).unwrap();
        assert!(!launchers().contains("pub struct"));
    }
}

#[test]
fn kernel_behind_an_architecture_is_in_the_build_for_it() {
    let [kernels, out, nothing] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let kernels = &kernels.path().join("kernels");
    fs::create_dir(kernels).unwrap();
    let source = "extern \"C\" __global__ void run(float* data) { *data = __CUDA_ARCH__; }
        #if __CUDA_ARCH__ >= 800
        extern \"C\" __global__ void ampere(float* data) { *data = 8; }
        #endif";
    fs::write(kernels.join("set.cu"), source).unwrap();
    let archs = "sm_80 sm_60 sm_90a sm_80";
    let embed = Embed::new(kernels).archs(targets(archs));
    embed.toolkits(Toolkits::at(install("cu12"))).check_in().unwrap();

    // The oldest build is the file that a build for one architecture uses.
    assert_passes(&build(kernels, nothing.path(), out.path()));
    let variables = [("KERNELS", &**kernels), ("TOOLKIT", nothing.path()), ("OUT_DIR", out.path())];
    let with_archs =
        |archs| child("embed::build_script").envs(variables).env("ARCHS", archs).output();
    let missing = with_archs("sm_60 sm_86").unwrap();
    assert!(String::from_utf8_lossy(&missing.stderr).contains("set.sm_86.ptx beside it"));
    assert_passes(&with_archs(archs).unwrap());

    let ptx = fs::read_to_string(out.path().join("kernels.SET.ptx")).unwrap();
    assert!(ptx.contains(".target sm_90a"));
    let run = |library: &Library, context, name| {
        library.kernel(name).map(|kernel| run_on(kernel.module(), context, name, &[0.0])[0])
    };
    let [turing, ampere, hopper] = ["sm_75", "a100", "h100"].map(|gpu| simulated("12.2", gpu));
    let best = turing.library(&ptx).unwrap();
    assert_eq!(run(&best, &turing, "run").unwrap(), 600.0);
    assert!(run(&best, &turing, "ampere").unwrap_err().fix().contains("`Linker::build_for`"));
    for (context, library, expected) in [
        (&turing, turing.linker().ptx(&ptx).build_for(Arch::new(80)).library(), 800.0),
        (&ampere, ampere.library(&ptx), 800.0),
        (&hopper, hopper.library(&ptx), 900.0),
    ] {
        let library = library.unwrap();
        let results = ["run", "ampere"].map(|name| run(&library, context, name).unwrap());
        assert_eq!(results, [expected, 8.0]);
    }
}

#[test]
fn source_with_host_code_is_built_by_nvcc() {
    let [folder, out, nothing] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let kernels = &folder.path().join("mes noyaux");
    let source = "// options: -O3 --expt-relaxed-constexpr\n#ifndef __CUDACC_RTC__\n#include <vector>\n#endif\n#include \"value.h\"
        extern \"C\" __global__ void run(float* data) { *data = VALUE; }
        void launch(float* data) { run<<<1, 1>>>(data); }";
    crate::write(kernels.join("set.cu"), source);
    crate::write(kernels.join("value.h"), "#define VALUE 7\n");
    let check_in = |name| Embed::new(kernels).toolkits(Toolkits::at(install(name))).check_in();
    let error = check_in("cu12").unwrap_err();
    assert!(error.fix().contains("host code") && error.fix().contains("nvcc"), "{error}");

    check_in("cu13").unwrap();
    let ptx = fs::read_to_string(kernels.join("set.ptx")).unwrap();
    assert!(!ptx.contains(folder.path().to_str().unwrap()) && !ptx.contains("/usr/"), "{ptx}");
    assert!(!ptx.contains(" absolute "), "{ptx}");
    assert_passes(&build(kernels, nothing.path(), out.path()));
    assert_eq!(answer(&out.path().join("mes noyaux.SET.ptx")), 7.0);
    let launchers = fs::read_to_string(out.path().join("mes noyaux.launchers.rs")).unwrap();
    assert!(launchers.contains("pub struct Run"), "{launchers}");

    crate::write(kernels.join("value.h"), "#define VALUE 8\n");
    let stale = build(kernels, nothing.path(), out.path());
    assert!(String::from_utf8_lossy(&stale.stderr).contains("is stale"));
}

#[test]
fn keeping_folders_out_of_an_assert_changes_no_search() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| crate::write(folder.path().join(name), text);
    write(
        "first/value.h",
        "#include_next <value.h>\n__device__ void check(int n) { assert(n); }\n",
    );
    write("second/value.h", "#define VALUE 5\n");
    write(
        "k.cu",
        "#include <value.h>\nextern \"C\" __global__ void run(float* x) { check(!*x); *x = VALUE; }",
    );
    let folders = format!("-I{0}/first,{0}/second", folder.path().display());
    Embed::new(&folder).option(folders).toolkits(Toolkits::at(install("cu12"))).check_in().unwrap();
    assert_eq!(answer(&folder.path().join("k.ptx")), 5.0);
}
