//! The time to the first kernel of two of candle's modules: through a library, and with the whole
//! module compiled as cudarc has it. `cargo xtask candle --bench` builds them and runs this.
//!
//! With `--features gpu` the real driver loads both, and the whole module goes through cudarc.
//! Without, a simulated driver hands each text to a real driver's JIT compiler.

#![allow(clippy::undocumented_unsafe_blocks)]

#[path = "../crates/xtask/src/judge/jit.rs"]
mod jit;

use std::ffi::{CStr, CString, c_void};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context as _, Result};
use cuvise::ptx::{Fitter, Outline};
use cuvise::sys::{CUjit_option, CUmodule, CUresult, DriverApi};
use cuvise::{Context, Driver};
use cuvise_sim::Machine;

use self::jit::Jit;

/// Each module, and a kernel that a language model asks it for.
const MODULES: [(&str, &str); 2] =
    [("binary", "badd_f32"), ("quantized", "mul_mat_vec_q4_0_q8_1_cuda1")];

/// The release of the JIT compiler that the task installs, and the GPU that it compiles for.
const RELEASE: &str = "12.9";
const GPU: &str = "sm_89";

static JIT: OnceLock<Jit> = OnceLock::new();
static SIMULATOR: OnceLock<DriverApi> = OnceLock::new();

/// Compiles the text for real, then has the simulator load empty kernels of the same names.
unsafe extern "C" fn compile_then_load(
    module: *mut CUmodule,
    image: *const c_void,
    count: u32,
    options: *mut CUjit_option,
    values: *mut *mut c_void,
) -> CUresult {
    let ptx = unsafe { CStr::from_ptr(image.cast()) }.to_bytes();
    if JIT.get().unwrap().compile(ptx, GPU, &[]).unwrap().is_err() {
        return CUresult::CUDA_ERROR_INVALID_PTX;
    }
    let mut stub = String::from(".version 7.0\n.target sm_75\n");
    for kernel in Outline::parse(ptx).unwrap().kernels() {
        stub += &format!(".visible .entry {}() {{}}\n", kernel.name());
    }
    let stub = CString::new(stub).unwrap();
    let load = SIMULATOR.get().unwrap().cuModuleLoadDataEx.unwrap();
    unsafe { load(module, stub.as_ptr().cast(), count, options, values) }
}

fn folder(variable: &str) -> Result<PathBuf> {
    Ok(env::var_os(variable).context("run this with `cargo xtask candle --bench`")?.into())
}

fn driver() -> Result<Driver> {
    if cfg!(feature = "gpu") {
        return Ok(Driver::load()?);
    }
    let jit = Jit::open(&folder("DRIVER_JIT")?)?;
    JIT.get_or_init(|| jit);
    let machine = Machine::new(RELEASE, GPU)?;
    SIMULATOR.get_or_init(|| machine.table());
    let mut table = machine.table();
    table.cuModuleLoadDataEx = Some(compile_then_load);
    Ok(unsafe { Driver::from_table(table, "a real JIT compiler", machine) }?)
}

fn seconds<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    let _kept = work()?;
    Ok(start.elapsed().as_secs_f64())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn median_of<T>(runs: usize, work: impl Fn() -> Result<T>) -> Result<f64> {
    Ok(median((0..runs).map(|_| seconds(&work)).collect::<Result<_>>()?))
}

/// cudarc cannot load PTX that is newer than the driver, so it gets it fitted, outside the time.
fn whole_module(context: &Context, ptx: &str, kernel: &str) -> Result<f64> {
    let device = context.device();
    let fitted = Fitter::new(device.driver().version(), device.arch()).fit(ptx)?;
    if !cfg!(feature = "gpu") {
        let jit = JIT.get().unwrap();
        let compile =
            || jit.compile(fitted.text().as_bytes(), GPU, &[])?.map_err(anyhow::Error::msg);
        return median_of(3, compile);
    }
    let theirs = cudarc::driver::CudaContext::new(0)?;
    seconds(|| Ok(theirs.load_module(fitted.text().into())?.load_function(kernel)?))
}

fn measure(context: &Context, path: &Path, kernel: &str) -> Result<()> {
    let ptx = fs::read_to_string(path)?;
    let indexing = median_of(21, || Ok(context.library(&ptx)?))?;
    let first = median_of(9, || Ok(context.library(&ptx)?.kernel(kernel)?))?;
    let whole = whole_module(context, &ptx, kernel)?;

    let library = context.library(&ptx)?;
    let names: Vec<_> = library.signatures().iter().map(|kernel| kernel.name()).collect();
    let each = names.iter().map(|name| seconds(|| Ok(library.kernel(name)?)));
    let each = each.collect::<Result<Vec<_>>>()?;
    let one_by_one = indexing + each.iter().sum::<f64>();
    let slowest = indexing + each.iter().copied().fold(0.0, f64::max);
    let typical = indexing + median(each);
    let prepared = seconds(|| Ok(context.library(&ptx)?.prepare(&names)?))?;

    let megabytes = ptx.len() as f64 / 1e6;
    let file = path.file_name().unwrap_or_default().display();
    println!("### `{file}`: {} kernels, {megabytes:.1} MB\n| | |\n|---|---:|", names.len());
    println!("| Indexing | {:.0} MB/s |", megabytes / indexing);
    println!("| The whole module | {whole:.3} s |");
    for (what, time) in [(kernel, first), ("the median one", typical), ("the slowest", slowest)] {
        println!(
            "| First kernel, if it is {what} | {time:.3} s, {:.1} times sooner |",
            whole / time
        );
    }
    for (what, time) in [("one by one", one_by_one), ("by `prepare`", prepared)] {
        println!("| All kernels, {what} | {time:.3} s, {:.2} times the whole |", time / whole);
    }
    Ok(())
}

pub(crate) fn main() -> Result<()> {
    let context = driver()?.device(0)?.primary_context()?;
    println!("on {}, for {}", context.device().driver(), context.device().arch());
    // The compiler's first run loads it.
    context.load_ptx(kernels::SAXPY)?;
    for (module, kernel) in MODULES {
        measure(&context, &folder("CANDLE_PTX")?.join(format!("{module}.sm_89.ptx")), kernel)?;
    }
    Ok(())
}
