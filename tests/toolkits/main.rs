//! Tests against NVIDIA's real compilers. `cargo xtask toolkits` installs those and runs this.

mod cache;
mod choice;
mod embed;
mod embed_folders;
mod embed_stale;
mod fixes;
mod headers;
mod launchers;
mod library;
mod link;
mod nvrtc;
mod nvvm;
mod pairs;
mod stale;
mod targets;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use cuvise::toolkit::{Cache, Compiled, Compiler, Program, Toolkits};
use cuvise::{Context, Launch};
use cuvise_sim::Machine;

/// Each whole install, with the oldest driver of its major release.
const INSTALLS: [(&str, &str); 4] =
    [("cu11", "11.2"), ("cu12", "12.2"), ("cu13", "13.0"), ("conda", "13.0")];

/// The releases whose headers differ most.
const RELEASES: [&str; 4] = ["cu11", "cu12.4", "cu12", "cu13"];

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

/// One of the files in `source/`.
fn source(name: &str) -> Program {
    Program::file(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/toolkits/source").join(name))
}

/// Writes a file, and the folders above it.
fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

/// Makes `site` an install with only these wheels of the install `name`.
fn link_wheels(name: &str, wheels: &[&str], site: &Path) {
    fs::create_dir_all(site.join("nvidia")).unwrap();
    for wheel in wheels.iter().map(|wheel| Path::new("nvidia").join(wheel)) {
        std::os::unix::fs::symlink(install(name).join(&wheel), site.join(wheel)).unwrap();
    }
}

/// Makes `root` a toolkit of CUDA 12.9 whose `include` folder is ours to change.
fn small_toolkit(root: &Path) {
    write(root.join("include/cuda_runtime.h"), "");
    write(root.join("include/cuda_runtime_api.h"), "#define CUDART_VERSION 12090\n");
    let libraries = install("cu12").join("nvidia/cuda_nvrtc/lib");
    std::os::unix::fs::symlink(libraries, root.join("lib")).unwrap();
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
    let stream = context.stream().unwrap();
    let kernel = module.kernel(name).unwrap();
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
    // A name that matched nothing would pass.
    let list = Command::new(env::current_exe().unwrap()).args(["--list", "--ignored"]).output();
    assert!(String::from_utf8(list.unwrap().stdout).unwrap().contains(&format!("{test}: test")));
    let mut command = Command::new(env::current_exe().unwrap());
    command.env_clear().args(["--exact", test, "--ignored", "--nocapture"]);
    command
}

/// Keeps the files of `command` from growing past `bytes`. With `signal` ignored, its writes fail as
/// on a full disk; otherwise it dies in the middle of one.
fn with_small_files(mut command: Command, bytes: u64, signal: libc::sighandler_t) -> Command {
    let limit = move || {
        for (resource, bytes) in [(libc::RLIMIT_FSIZE, bytes), (libc::RLIMIT_CORE, 0)] {
            // SAFETY: the pointer is to a live value.
            unsafe {
                libc::setrlimit(resource, &libc::rlimit { rlim_cur: bytes, rlim_max: bytes })
            };
        }
        // SAFETY: `signal` is one of the two dispositions that need no handler.
        unsafe { libc::signal(libc::SIGXFSZ, signal) };
        Ok(())
    };
    // SAFETY: `limit` makes only system calls.
    unsafe { command.pre_exec(limit) };
    command
}

fn assert_passes(output: &std::process::Output) {
    let out = &output.stdout;
    let err = &output.stderr;
    let text = String::from_utf8_lossy(out) + String::from_utf8_lossy(err);
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
}

fn is_loaded(library: &str) -> bool {
    fs::read_to_string("/proc/self/maps").unwrap().contains(library)
}
