//! Tests against NVIDIA's real compilers. `cargo xtask toolkits` installs those and runs this.

mod cache;
mod choice;
mod embed;
mod library;
mod link;
mod nvrtc;
mod nvvm;

use std::env;
use std::path::PathBuf;
use std::process::Command;

use cuvise::toolkit::{Cache, Compiled, Compiler, Toolkits};
use cuvise::{Context, Launch};
use cuvise_sim::Machine;

/// Each whole install, with the oldest driver of its major release.
const INSTALLS: [(&str, &str); 4] =
    [("cu11", "11.2"), ("cu12", "12.2"), ("cu13", "13.0"), ("conda", "13.0")];

/// A kernel `run` that doubles each number, by way of half precision.
const DOUBLE: &str = r#"
    #include <cuda_fp16.h>
    extern "C" __global__ void run(float* data) {
        __half value = __float2half(data[threadIdx.x]);
        data[threadIdx.x] = __half2float(__hadd(value, value));
    }"#;

fn install(name: &str) -> PathBuf {
    let variable = format!("TOOLKIT_{name}");
    env::var_os(&variable).expect("run these tests with `cargo xtask toolkits`").into()
}

/// A compiler that sees one install and no cache.
fn compiler(name: &str, driver: &str, gpu: &str) -> Compiler {
    Compiler::new(driver.parse().unwrap(), gpu.parse().unwrap())
        .toolkits(Toolkits::at(install(name)))
        .cache(Cache::off())
}

fn simulated(driver: &str, gpu: &str) -> Context {
    Machine::new(driver, gpu).unwrap().context().unwrap()
}

/// Runs the kernel `name` in one block, with a thread for each number.
fn run_on(module: &cuvise::Module, context: &Context, name: &str, data: &[f32]) -> Vec<f32> {
    let (stream, kernel) = (context.stream().unwrap(), module.kernel(name).unwrap());
    let mut buffer = stream.to_device(data).unwrap();
    let block = Launch::new(1u32, data.len() as u32);
    // SAFETY: each kernel here touches one number per thread.
    unsafe { stream.launch(&kernel, block, (&mut buffer,)) }.unwrap();
    stream.to_host(&buffer).unwrap()
}

/// Runs `compiled` on a simulated driver with an sm_86 GPU.
fn run(compiled: &Compiled, driver: &str, name: &str, data: &[f32]) -> Vec<f32> {
    let context = simulated(driver, "sm_86");
    let module = context.linker().compiled(compiled).load().unwrap();
    run_on(&module, &context, name, data)
}

/// This program again, to run one ignored test with an empty environment.
fn child(test: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.env_clear().args(["--exact", test, "--ignored", "--nocapture"]);
    command
}

fn assert_passes(output: &std::process::Output) {
    let (out, err) = (&output.stdout, &output.stderr);
    let text = String::from_utf8_lossy(out) + String::from_utf8_lossy(err);
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
}

fn is_loaded(library: &str) -> bool {
    std::fs::read_to_string("/proc/self/maps").unwrap().contains(library)
}
