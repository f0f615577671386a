//! Machine code and NVIDIA's compilers, with the machine's own driver and toolkit. A test whose part
//! the machine lacks counts as ignored, and says why.

#![allow(clippy::undocumented_unsafe_blocks)]

use std::process::{Command, ExitCode};
use std::{env, fs, io};

use anyhow::{Result, ensure};
use cuvise::toolkit::{self, Emit, Link, Program};
use cuvise::{Context, Driver, ErrorKind, Launch, Module, Route};
use libtest_mimic::{Arguments, Completion, Trial};

const TRIPLE: &str = r#"extern "C" __global__ void run(float* x) { x[threadIdx.x] *= 3; }"#;
const CALLER: &str = r#"
    __device__ float triple(float);
    extern "C" __global__ void run(float* x) { x[threadIdx.x] = triple(x[threadIdx.x]); }"#;
const CALLEE: &str = "__device__ float triple(float value) { return 3 * value; }";

type Test = fn(&Context) -> Result<Completion>;

const TESTS: [(&str, Test); 9] = [
    ("nvrtc_output_runs", nvrtc_output_runs),
    ("standard_headers_give_the_right_values", standard_headers_give_the_right_values),
    ("source_for_one_gpu_alone_runs", source_for_one_gpu_alone_runs),
    ("kernel_launches_a_kernel", kernel_launches_a_kernel),
    ("cubin_runs", cubin_runs),
    ("fatbin_from_nvcc_runs", fatbin_from_nvcc_runs),
    ("driver_links_two_cubins", driver_links_two_cubins),
    ("output_of_nvjitlink_runs", output_of_nvjitlink_runs),
    ("toolkit_assembles_when_the_jit_is_off", toolkit_assembles_when_the_jit_is_off),
];

fn triples(module: &Module) -> Result<Completion> {
    let stream = module.context().stream()?;
    let mut x = stream.to_device(&[1.0f32, 2.0])?;
    unsafe { stream.launch(&module.kernel("run")?, Launch::new(1, 2), (&mut x,))? };
    let tripled = stream.to_host(&x)?;
    ensure!(tripled == [3.0, 6.0], "it gave {tripled:?}");
    Ok(Completion::Completed)
}

fn is_simulated(context: &Context) -> Result<bool> {
    Ok(context.device().name()?.starts_with("Simulated"))
}

/// Loads what has only machine code, and runs it.
fn machine_code_triples(
    context: &Context,
    load: impl FnOnce() -> cuvise::Result<Module>,
) -> Result<Completion> {
    if is_simulated(context)? {
        return Ok(Completion::ignored_with("the simulator runs no machine code"));
    }
    triples(&load()?)
}

fn nvrtc_output_runs(context: &Context) -> Result<Completion> {
    triples(&context.compile(TRIPLE)?)
}

fn standard_headers_give_the_right_values(context: &Context) -> Result<Completion> {
    let sources = [
        include_str!("../toolkits/source/standard_c.cu"),
        include_str!("../toolkits/source/standard_cpp.cu"),
    ];
    let stream = context.stream()?;
    for source in sources {
        let module = match context.compile(source) {
            Err(error) if error.kind() == cuvise::ErrorKind::NoToolkit => {
                return Ok(Completion::ignored_with(error.fix().to_owned()));
            }
            module => module?,
        };
        let mut data = stream.to_device(&[4.0f32])?;
        unsafe { stream.launch(&module.kernel("run")?, Launch::new(1, 1), (&mut data,))? };
        let line = stream.to_host(&data)?[0];
        ensure!(line == 0.0, "the check in line {line} fails");
    }
    Ok(Completion::Completed)
}

fn source_for_one_gpu_alone_runs(context: &Context) -> Result<Completion> {
    if context.device().arch().number() != 90 || is_simulated(context)? {
        return Ok(Completion::ignored_with("wgmma needs a real sm_90"));
    }
    let source = r#"extern "C" __global__ void run(float* x) {
        if (blockDim.x == 128) asm volatile("wgmma.fence.sync.aligned;");
        x[threadIdx.x] *= 3;
    }"#;
    triples(&context.compile(source)?)
}

fn kernel_launches_a_kernel(context: &Context) -> Result<Completion> {
    let source = r#"
        __global__ void child(float* x) { *x *= 3; }
        extern "C" __global__ void run(float* x) { child<<<1, 1>>>(x + threadIdx.x); }"#;
    machine_code_triples(context, || context.compile(Program::new(source).option("-rdc=true")))
}

fn cubin_runs(context: &Context) -> Result<Completion> {
    let compiled = context.compiler().compile(&Program::new(TRIPLE).emit(Emit::Cubin))?;
    machine_code_triples(context, || {
        unsafe { context.linker().image(compiled.cubin().unwrap()) }.load()
    })
}

fn fatbin_from_nvcc_runs(context: &Context) -> Result<Completion> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("triple.cu"), TRIPLE)?;
    let mut nvcc = Command::new("nvcc");
    nvcc.args(["--fatbin", "triple.cu"]).arg(format!("-arch={}", context.device().arch()));
    match nvcc.current_dir(&folder).status() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Ok(Completion::ignored_with("there is no nvcc on the PATH"));
        }
        status => ensure!(status?.success(), "nvcc failed"),
    }
    let fatbin = fs::read(folder.path().join("triple.fatbin"))?;
    triples(&unsafe { context.linker().image(&fatbin) }.load()?)?;
    triples(context.library(&fatbin[..])?.kernel("run")?.module())
}

fn driver_links_two_cubins(context: &Context) -> Result<Completion> {
    let compile = |source| {
        context.compiler().compile(&Program::new(source).option("-rdc=true").emit(Emit::Cubin))
    };
    let caller = compile(CALLER)?;
    let callee = compile(CALLEE)?;
    machine_code_triples(context, || {
        unsafe { context.linker().image(caller.cubin().unwrap()).image(callee.cubin().unwrap()) }
            .link()
    })
}

fn output_of_nvjitlink_runs(context: &Context) -> Result<Completion> {
    let compiler = context.compiler();
    let caller = compiler.compile(&Program::new(CALLER).emit(Emit::LtoIr))?;
    let callee = compiler.compile(&Program::new(CALLEE).emit(Emit::LtoIr))?;
    let linked =
        compiler.link(&Link::new().compiled(&caller).compiled(&callee).emit(Emit::Cubin))?;
    machine_code_triples(context, || context.linker().compiled(&linked).load())
}

fn toolkit_assembles_when_the_jit_is_off(context: &Context) -> Result<Completion> {
    const SWITCH: &str = "CUDA_DISABLE_PTX_JIT";
    let compiler = context.compiler();
    let compiled = compiler.compile(&Program::new(TRIPLE).emit(Emit::Ptx))?;
    // This shows that there is an assembler.
    compiler.link(&Link::new().compiled(&compiled).emit(Emit::Cubin))?;
    if env::var_os(SWITCH).is_none() && !is_simulated(context)? {
        // The driver reads the switch when it starts.
        let mut again = Command::new(env::current_exe()?);
        again.args(["--exact", "toolkit_assembles_when_the_jit_is_off"]);
        ensure!(again.envs([(SWITCH, "1"), ("CUDA_CACHE_DISABLE", "1")]).status()?.success());
        return Ok(Completion::Completed);
    }
    machine_code_triples(context, || {
        let module = context.load_ptx(compiled.ptx().unwrap())?;
        assert_eq!(module.report().route(), Route::Toolkit);
        Ok(module)
    })
}

fn lacks_a_toolkit(error: &anyhow::Error) -> bool {
    let ours = error.downcast_ref::<cuvise::Error>().map(cuvise::Error::kind);
    let its_own = error.downcast_ref::<toolkit::Error>().map(toolkit::Error::kind);
    ours == Some(ErrorKind::NoToolkit) || its_own == Some(toolkit::ErrorKind::NoToolkit)
}

pub(crate) fn main() -> ExitCode {
    let trials = TESTS.map(|(name, test)| {
        Trial::ignorable_test(name, move || {
            match test(&Driver::load()?.device(0)?.primary_context()?) {
                Err(error) if lacks_a_toolkit(&error) => {
                    Ok(Completion::ignored_with(error.to_string().replace('\n', " ")))
                }
                outcome => Ok(outcome?),
            }
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit_code()
}
