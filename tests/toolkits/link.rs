//! Real nvJitLink and ptxas, alone and as the last step of loading.

use cuvise::Route;
use cuvise::toolkit::{Emit, ErrorKind, Link, Program};
use cuvise_sim::Machine;

use crate::{DOUBLE, compiler, install, run, run_on, source};

const CALLER: &str = r#"
    __device__ float triple(float);
    extern "C" __global__ void run(float* data) { *data = triple(*data); }"#;
const CALLEE: &str = "__device__ float triple(float value) { return 3 * value; }";

/// The installs that have nvJitLink. 12.0 exports it under other names.
const LINKERS: [(&str, &str); 4] =
    [("cu12.0", "12.0"), ("cu12.4", "12.4"), ("cu12", "12.2"), ("cu13", "13.0")];

#[test]
fn link_time_optimization_inlines_across_units() {
    for (name, driver) in LINKERS {
        let compiler = compiler(name, driver, "sm_86");
        let [caller, callee] = [CALLER, CALLEE]
            .map(|source| compiler.compile(&Program::new(source).emit(Emit::LtoIr)).unwrap());
        let link = Link::new().compiled(&caller).compiled(&callee);
        let cubin = compiler.link(&link.clone().emit(Emit::Cubin)).unwrap();
        assert!(cubin.cubin().unwrap().starts_with(b"\x7fELF"), "{name}");

        let ptx = compiler.link(&link.emit(Emit::Ptx)).unwrap();
        assert!(!ptx.ptx().unwrap().contains("call"), "{name}");
        assert_eq!(run(&ptx, driver, "run", &[5.0]), [15.0]);
    }
    assert!(!crate::is_loaded("libcuda.so"));
}

#[test]
fn unresolved_symbol_is_named() {
    for (name, driver) in LINKERS {
        let compiler = compiler(name, driver, "sm_86");
        let caller = Program::new(CALLER).option("-rdc=true").emit(Emit::Ptx);
        let caller = compiler.compile(&caller).unwrap();
        let error = compiler.link(&Link::new().compiled(&caller)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidCode);
        let expected = if name == "cu12.0" { "standard error" } else { "triple" };
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn wrong_option_is_an_error_in_every_linker() {
    for (name, driver) in LINKERS {
        let compiler = compiler(name, driver, "sm_86");
        let ir = compiler.compile(&Program::new(CALLEE).emit(Emit::LtoIr)).unwrap();
        let error = compiler.link(&Link::new().compiled(&ir).option("-no-such")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    }
}

#[test]
fn linker_older_than_the_compiler_is_not_used() {
    let program = Program::new(DOUBLE).emit(Emit::LtoIr);
    let newer = compiler("cu12", "12.2", "sm_86").compile(&program).unwrap();
    let error = compiler("cu12.0", "12.2", "sm_86").link(&Link::new().compiled(&newer));
    assert_eq!(error.unwrap_err().kind(), ErrorKind::NoToolkit);
}

#[test]
fn toolkit_assembles_what_a_driver_without_a_jit_cannot() {
    for (name, driver) in [("cu11", "11.4"), ("cu12", "12.2"), ("cu13", "13.0")] {
        let compiler = compiler(name, driver, "sm_86");
        let compiled = compiler.compile(&Program::new(DOUBLE).emit(Emit::Ptx)).unwrap();
        let ptx = compiled.ptx().unwrap();
        let machine: Machine = format!("driver={driver},gpu=sm_86,jit=off").parse().unwrap();
        machine.stand_in(ptx);
        let context = machine.context().unwrap();
        let module = context.linker().ptx(ptx).compiler(compiler).load().unwrap();
        assert_eq!(module.report().route(), Route::Toolkit);
        assert_eq!(run_on(&module, &context, "run", &[4.0]), [8.0]);
    }
}

#[test]
fn toolkit_assembles_an_instruction_that_is_too_new_for_the_driver() {
    // The fence needs PTX 8.3, and driver 12.2 stops at 8.2.
    let ptx = ".version 8.3\n.target sm_90\n.address_size 64\n\
               .visible .entry run() { fence.proxy.tensormap::generic.release.gpu; ret; }";
    let machine = Machine::new("12.2", "sm_90").unwrap();
    machine.stand_in(".version 8.0\n.target sm_90\n.visible .entry run() { ret; }");
    let context = machine.context().unwrap();
    let load = |name| context.linker().ptx(ptx).compiler(compiler(name, "12.2", "sm_90")).load();
    assert_eq!(load("cu12").unwrap().report().route(), Route::Toolkit);

    // Machine code from CUDA 13 would not load on this driver.
    let error = load("cu13").unwrap_err();
    assert!(error.fix().contains("nvidia-cuda-nvcc-cu12"), "{error}");
}

#[test]
fn kernel_that_launches_kernels_is_linked_with_cudadevrt() {
    for (name, driver) in &LINKERS[2..] {
        let compiler = compiler(name, driver, "sm_86");
        for emit in [Emit::Ptx, Emit::LtoIr, Emit::Cubin] {
            let program = source("child_launch.cu").option("-rdc=true").emit(emit);
            let compiled = compiler.compile(&program).unwrap();
            let linked = compiler.link(&Link::new().compiled(&compiled)).unwrap();
            assert!(linked.cubin().unwrap().starts_with(b"\x7fELF"), "{name}");
        }
        let error = compiler.compile(&source("child_launch.cu")).unwrap_err();
        assert!(error.fix().contains("-rdc=true"), "{error}");
    }
}

/// The simulator cannot use the machine code in cudadevrt, so its link fails and the toolkit's is
/// tried, whose result it cannot run either. `tests/outside/parts.rs` runs such a kernel on a GPU.
#[test]
fn loading_such_a_kernel_offers_cudadevrt_to_the_driver_and_then_to_the_toolkit() {
    let machine = Machine::new("12.9", "sm_86").unwrap();
    let context = machine.context().unwrap();
    let load = |name| {
        let compiler = compiler(name, "12.9", "sm_86");
        let program = source("child_launch.cu").option("-rdc=true").emit(Emit::Ptx);
        let compiled = compiler.compile(&program).unwrap();
        context.linker().compiled(&compiled).compiler(compiler).load()
    };
    let (error, calls) = machine.calls(|| load("cu12").unwrap_err());
    assert!(error.to_string().contains("no stand-in for this cubin"), "{error}");
    assert_eq!(calls.iter().filter(|call| call.starts_with("cuLinkAddData")).count(), 2);
    let error = load("cu12.4").unwrap_err();
    assert!(error.to_string().contains("found no cudadevrt"), "{error}");
}

#[test]
fn cudadevrt_newer_than_the_linker_is_named() {
    let library =
        std::fs::read(install("cu12").join("nvidia/cuda_runtime/lib/libcudadevrt.a")).unwrap();
    let compiler = compiler("cu12.4", "12.4", "sm_86");
    let compiled = compiler.compile(&source("child_launch.cu").option("-rdc=true")).unwrap();
    // SAFETY: the library is NVIDIA's.
    let error =
        compiler.link(&unsafe { Link::new().compiled(&compiled).image(&library) }).unwrap_err();
    assert!(error.cause().contains("cudadevrt newer than"), "{error}");
    assert!(error.fix().contains("nvidia-nvjitlink-cu12~=12.9"), "{error}");
}
