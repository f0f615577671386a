//! CUDA C++ through real NVRTC, with the result run on the simulator.

use std::fs;

use cuvise::toolkit::{Emit, ErrorKind, Program};

use crate::{DOUBLE, INSTALLS, compiler, is_loaded, run};

#[test]
fn half_precision_works_in_every_install() {
    for (name, driver) in INSTALLS {
        let compiled = compiler(name, driver, "sm_86").compile(&Program::new(DOUBLE)).unwrap();
        assert!(compiled.cubin().is_some_and(|cubin| cubin.starts_with(b"\x7fELF")), "{name}");
        assert_eq!(run(&compiled, driver, "run", &[1.5, -3.0, 2049.0]), [3.0, -6.0, 4096.0]);
    }
    assert!(!is_loaded("libcuda.so"));
}

#[test]
fn cub_sorts_a_block() {
    let shuffled: Vec<_> = (0..64).map(|i| (i * 37 % 64 - 32) as f32).collect();
    let sorted: Vec<_> = (-32..32).map(|i| i as f32).collect();
    for (name, driver) in &INSTALLS[1..] {
        let program = Program::new(include_str!("block_sort.cu"));
        let compiled = compiler(name, driver, "sm_86").compile(&program).unwrap();
        assert_eq!(run(&compiled, driver, "run", &shuffled), sorted, "{name}");
    }
}

#[test]
fn standard_headers_need_no_host_compiler() {
    let source = r#"
        #include <cuda.h>
        #include <stdint.h>
        #include <cstdint>
        #include <math.h>
        #include <cuda_bf16.h>
        #include <cuda/std/limits>
        static_assert(CUDA_VERSION >= 11080 && sizeof(CUtensorMap) == 128, "");
        extern "C" __global__ void run(float* data) {
            data[0] = sizeof(std::uint16_t) + sqrtf(data[0]) + cuda::std::numeric_limits<int8_t>::max();
        }"#;
    for (name, driver) in INSTALLS {
        let compiled = compiler(name, driver, "sm_86").compile(&Program::new(source)).unwrap();
        assert_eq!(run(&compiled, driver, "run", &[9.0]), [132.0], "{name}");
    }
}

#[test]
fn options_headers_and_name_expressions_reach_the_compiler() {
    let source = r#"
        #include "lib/step.h"
        template <int N> __global__ void add(float* data) { *data += N * STEP * SCALE; }"#;
    let program = Program::new(source)
        .header("lib/step.h", "#define STEP 10")
        .option("-DSCALE=(1 + 1)")
        .name_expression("add<3>");
    for (name, driver) in INSTALLS {
        let compiled = compiler(name, driver, "sm_86").compile(&program).unwrap();
        assert_eq!(compiled.lowered_name("add<3>"), Some("_Z3addILi3EEvPf"));
        assert_eq!(run(&compiled, driver, "add<3>", &[1.0]), [61.0], "{name}");
    }
}

#[test]
fn files_compile_as_editors_save_them() {
    let utf16 = |text: &str| -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
    };
    let folder = tempfile::Builder::new().prefix("mes noyaux é").tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path("bom.h"), "\u{feff}#pragma once\r\n#define A 1 // é\r\n").unwrap();
    fs::write(path("wide.h"), utf16("#define B 20\r\n")).unwrap();
    fs::write(path("latin.h"), b"// caf\xe9\n#define C 300").unwrap();
    let source = "#include \"bom.h\"\r\n#include \"wide.h\"\r\n#include \"latin.h\"\r\n\
                  extern \"C\" __global__ void run(float* data) { *data = A + B + C; }";
    fs::write(path("main.cu"), utf16(source)).unwrap();
    for (name, driver) in INSTALLS {
        let program = Program::file(path("main.cu"));
        let compiled = compiler(name, driver, "sm_86").compile(&program).unwrap();
        assert_eq!(run(&compiled, driver, "run", &[0.0]), [321.0], "{name}");
    }
}

#[test]
fn log_comes_with_errors_and_with_warnings() {
    for (name, driver) in INSTALLS {
        let compiler = compiler(name, driver, "sm_86");
        let broken = Program::new("\n__global__ void k() { missing(); }").named("broken.cu");
        let error = compiler.compile(&broken).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidCode);
        assert!(error.to_string().contains("broken.cu(2)"), "{error}");

        let warned = compiler.compile(&Program::new("__global__ void k() { int unused; }"));
        assert!(warned.unwrap().log().contains("\"unused\""), "{name}");

        let error = compiler.compile(&Program::new("").option("--no-such-option")).unwrap_err();
        assert!(error.to_string().contains("--no-such-option"), "{error}");
    }
}

#[test]
fn each_kind_of_output_can_be_asked_for() {
    for (name, driver) in INSTALLS {
        let compiler = compiler(name, driver, "sm_86");
        let emit = |emit| compiler.compile(&Program::new(DOUBLE).emit(emit)).unwrap();
        let ptx = emit(Emit::Ptx);
        assert!(ptx.ptx().unwrap().contains(".target sm_86") && ptx.cubin().is_none());
        assert!(emit(Emit::Cubin).cubin().is_some());
        match compiler.compile(&Program::new(DOUBLE).emit(Emit::LtoIr)) {
            Ok(compiled) => assert!(compiled.lto_ir().is_some() && name != "cu11"),
            Err(error) => assert!(error.cause().contains("11.8 makes no LTO-IR"), "{error}"),
        }
    }
}

#[test]
fn gpu_newer_than_the_compiler_gets_its_newest_ptx() {
    let compiled = compiler("cu11", "13.0", "sm_120").compile(&Program::new(DOUBLE)).unwrap();
    assert!(compiled.ptx().unwrap().contains(".target sm_90"));
    assert!(compiled.cubin().is_none());
}

#[test]
fn compiler_newer_than_the_driver_gives_ptx_that_is_fitted() {
    let compiled = compiler("cu13", "11.8", "sm_86").compile(&Program::new(DOUBLE)).unwrap();
    assert!(compiled.cubin().is_none());
    assert_eq!(run(&compiled, "11.8", "run", &[4.0]), [8.0]);
}

#[test]
fn mistakes_that_no_install_would_mend_do_not_suggest_one() {
    for name in ["cu12", "cu13"] {
        let refusal = |source| compiler(name, "13.0", "sm_86").compile(&Program::new(source));
        let error = refusal("#include <vector>").unwrap_err();
        assert!(error.fix().contains("no host headers") && !error.fix().contains("pip"), "{error}");
        assert_eq!(refusal("kernels/mlp.cu").unwrap_err().fix(), "use `Program::file`");
    }
}

#[test]
fn missing_headers_come_with_the_command_that_installs_them() {
    let error = compiler("cu12.0", "12.2", "sm_86").compile(&Program::new(DOUBLE)).unwrap_err();
    assert!(error.fix().contains("nvidia-cuda-runtime-cu12"), "{error}");
}

#[test]
fn options_of_nvcc_are_translated_or_ignored_with_a_note() {
    let source = r#"
        constexpr float twice(float x) { return 2 * x; }
        extern "C" __global__ void run(float* data) {
            auto add = [=] __device__ (float x) { return x + STEP; };
            *data = add(twice(*data));
        }"#;
    let options = "-O3 --expt-relaxed-constexpr --expt-extended-lambda -std c++17 -D STEP=1 \
                   -Xcompiler -fPIC -gencode arch=compute_80,code=sm_80 -m64 --use_fast_math \
                   -Werror cross-execution-space-call,reorder -Wreorder -Xcicc -O3";
    for (name, driver) in INSTALLS {
        let program = Program::new(source).options(options.split(' '));
        let compiled = compiler(name, driver, "sm_86").compile(&program).unwrap();
        assert_eq!(run(&compiled, driver, "run", &[4.0]), [9.0]);
        assert!(
            compiled.log().lines().all(|line| line.starts_with("note: ")),
            "{}",
            compiled.log()
        );
        assert!(compiled.log().contains("`-O3` is ignored"));
    }
}

#[test]
fn error_for_host_code_says_so() {
    for source in ["int main() { return 0; }", "int count;", "#include <iostream>"] {
        for (name, driver) in INSTALLS {
            let error = compiler(name, driver, "sm_86").compile(&source.into()).unwrap_err();
            assert!(error.cause().contains("host code") && error.fix().contains("nvcc"), "{error}");
        }
    }
}

#[test]
fn source_nested_too_deeply_is_refused_and_the_deepest_allowed_compiles() {
    let nested = |open: &str, close: &str, depth| {
        let value = format!("{}*p{}", open.repeat(depth), close.repeat(depth));
        format!("__global__ void k(int* p) {{ *p = {value}; }}")
    };
    let compiler = compiler("cu13", "13.0", "sm_86");
    for (open, close) in [("(", ")"), ("~", ""), ("(int)", "")] {
        compiler.compile(&Program::new(nested(open, close, 19_990)).emit(Emit::Ptx)).unwrap();
        let error = compiler.compile(&nested(open, close, 400_000).into()).unwrap_err();
        assert!(error.cause().contains("more than 20000 levels deep"), "{error}");
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("deep.h"), nested("(", ")", 400_000)).unwrap();
    let program =
        Program::new("#include <deep.h>").option(format!("-I{}", folder.path().display()));
    assert!(compiler.compile(&program).unwrap_err().cause().contains("deep.h is nested"));
}

#[test]
fn header_in_utf16_with_no_mark_is_named_as_that() {
    let folder = tempfile::tempdir().unwrap();
    let header = Vec::from_iter("#define A 1\n".encode_utf16().flat_map(u16::to_le_bytes));
    fs::write(folder.path().join("wide.h"), header).unwrap();
    let program =
        Program::new("#include <wide.h>").option(format!("-I{}", folder.path().display()));
    let error = compiler("cu12", "12.2", "sm_86").compile(&program).unwrap_err();
    assert!(
        error.cause().contains("wide.h is binary, or UTF-16 with no byte-order mark"),
        "{error}"
    );
}

#[test]
fn compile_for_a_debugger_does_not_change_the_code_of_later_ones() {
    let source = include_str!("../../kernels/tile.cu");
    let program = Program::new(source).emit(Emit::Ptx);
    let compiler = compiler("cu13", "13.0", "sm_90");
    assert!(
        compiler.compile(&program.clone().option("-G")).unwrap().ptx().unwrap().contains("debug")
    );
    let body =
        |ptx: &str| ptx.split_once(".entry").unwrap().1.split_once("ret;").unwrap().0.to_owned();
    assert_eq!(body(compiler.compile(&program).unwrap().ptx().unwrap()), body(kernels::TILE));
}
