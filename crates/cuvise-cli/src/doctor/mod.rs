//! `cuvise doctor`: examining the machine. Problems are findings, so it exits with 0 regardless.

mod show;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use cuvise::toolkit::{self, Cache, Compiled, Compiler, Component, Program, Toolkits};
use cuvise::{Arch, CudaVersion, Device, Driver, ErrorKind, Launch, Linker};

use crate::machine::Machine;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    machine: Machine,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// List every file found and every place tried
    #[arg(short, long)]
    verbose: bool,
}

/// Both trial kernels store 42.
const TRIAL_PTX: &str = ".version 9.5\n.target sm_50\n.address_size 64\n\
    .visible .entry trial(.param .u64 out) {\n.reg .b64 %out;\nld.param.u64 %out, [out];\n\
    cvta.to.global.u64 %out, %out;\nst.global.u32 [%out], 42;\nret;\n}\n";
const TRIAL_SOURCE: &str = "#include <cuda_fp16.h>\n\
    extern \"C\" __global__ void trial(unsigned* out) { *out = __half2uint_rn(__float2half(42)); }\n";

/// The GPU to choose for on a machine that has none.
const COMMON_GPU: Arch = Arch::new(80);

struct Findings {
    driver: Option<Driver>,
    gpus: Vec<Device>,
    toolkits: Toolkits,
    /// The driver and the GPU that `compiler` is for.
    version: CudaVersion,
    arch: Arch,
    compiler: Compiler,
    trials: Vec<Trial>,
    problems: Vec<Problem>,
}

struct Trial {
    name: String,
    /// What was done, if it worked.
    outcome: Option<String>,
}

struct Problem {
    cause: String,
    fix: String,
}

impl Problem {
    fn of(error: &cuvise::Error) -> Self {
        Self { cause: error.cause(), fix: error.fix().to_owned() }
    }
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let findings = Findings::examine(&arguments.machine);
    let text = match arguments.json {
        true => format!("{:#}\n", show::json(&findings)),
        false => show::text(&findings, arguments.verbose),
    };
    anstream::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

impl Findings {
    fn examine(asked: &Machine) -> Self {
        let toolkits = Toolkits::find();
        let mut problems = Vec::new();
        let driver = Driver::load().map_err(|error| problems.push(Problem::of(&error))).ok();
        let gpus = driver.as_ref().map_or(Ok(Vec::new()), Driver::devices);
        let gpus = gpus.map_err(|error| problems.push(Problem::of(&error))).unwrap_or_default();

        let newest = CudaVersion::known().next_back().unwrap_or(CudaVersion::OLDEST);
        let version = asked.driver.or(driver.as_ref().map(Driver::version)).unwrap_or(newest);
        let arch =
            asked.gpu.map(|gpu| gpu.arch).or(gpus.first().map(Device::arch)).unwrap_or(COMMON_GPU);
        let compiler = Compiler::new(version, arch).toolkits(toolkits.clone()).cache(Cache::off());
        let trials = Vec::new();
        let mut findings =
            Self { driver, gpus, toolkits, version, arch, compiler, trials, problems };
        findings.check_settings();
        findings.try_ptx();
        findings.try_source();
        findings
    }

    fn check_settings(&mut self) {
        for place in self.toolkits.places() {
            let Some(cause) = place.problem() else { continue };
            let variable = place.origin();
            let fix = if cfg!(windows) {
                format!("set {variable}=")
            } else {
                format!("unset {variable}")
            };
            self.problems.push(Problem { cause, fix });
        }
    }

    /// One trial for each model of GPU.
    fn try_ptx(&mut self) {
        let mut gpus = self.gpus.clone();
        gpus.dedup_by_key(|gpu| gpu.arch());
        for gpu in gpus {
            let outcome = launch(&gpu, |linker| linker.ptx(TRIAL_PTX))
                .map(|()| "fitted and launched PTX".into());
            self.record(format!("GPU {}", gpu.ordinal()), outcome);
        }
    }

    fn try_source(&mut self) {
        let advice = match self.compiler.choice() {
            Ok(choice) => choice.advice().map(|fix| Problem {
                cause: format!("the best toolkit is not ideal: {}", choice.reason()),
                fix,
            }),
            Err(_) => {
                let fix = self.compiler.install_command(&[Component::Nvrtc, Component::Headers]);
                let cause = "there is no NVRTC; only programs that compile CUDA C++ need it".into();
                return self.problems.push(Problem { cause, fix });
            }
        };
        let compiled = self.compiler.compile(&Program::new(TRIAL_SOURCE).named("trial.cu"));
        self.problems.extend(advice.filter(|_| compiled.is_ok()));
        let outcome = self.launch_compiled(compiled);
        self.record("NVRTC".into(), outcome);
    }

    fn launch_compiled(&self, compiled: toolkit::Result<Compiled>) -> cuvise::Result<String> {
        let compiled = compiled?;
        let done = format!("release {} compiled a half-precision kernel", compiled.release());
        let suits =
            |gpu: &&Device| gpu.driver().version() == self.version && gpu.arch() == self.arch;
        match self.gpus.iter().find(suits) {
            Some(gpu) => {
                launch(gpu, |linker| linker.compiled(&compiled)).map(|()| done + ", which ran")
            }
            None => Ok(done),
        }
    }

    fn record(&mut self, name: String, outcome: cuvise::Result<String>) {
        let outcome = outcome.map_err(|error| self.problems.push(Problem::of(&error))).ok();
        self.trials.push(Trial { name, outcome });
    }
}

/// Loads a trial kernel, runs it, and checks what it stored.
fn launch<'a>(gpu: &Device, add: impl FnOnce(Linker<'a>) -> Linker<'a>) -> cuvise::Result<()> {
    let context = gpu.primary_context()?;
    let stream = context.stream()?;
    let kernel = add(context.linker()).load()?.kernel("trial")?;
    let mut out = stream.to_device(&[0_u32])?;
    // SAFETY: each thread writes out[0], and there is one.
    unsafe { stream.launch(&kernel, Launch::new(1, 1), (&mut out,))? };
    match stream.to_host(&out)?[..] {
        [42] => Ok(()),
        ref wrong => {
            let cause = format!("the trial kernel stored {wrong:?} instead of 42");
            Err(cuvise::Error::new(ErrorKind::Other, cause, "check the GPU with `nvidia-smi -q`"))
        }
    }
}
