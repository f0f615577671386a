//! Libraries of what a real compiler gives.

use cuvise::toolkit::{Emit, Program};
use cuvise::{ErrorKind, Launch};

use crate::{compiler, run_on, simulated};

#[test]
fn library_of_a_compilers_output_knows_its_name_expressions() {
    let source = "namespace ops { __device__ float offset = 1; }
        template <int N> __global__ void scale(float* x) { *x = *x * N + ops::offset; }
        template <int N> __global__ void set(float* x) { *x = N; }";
    let names = ["scale<2>", "scale<3>", "set<7>", "&ops::offset"];
    for options in [None, Some("-lineinfo"), Some("-G")] {
        let program = Program::new(source).options(options);
        let program = names.into_iter().fold(program, Program::name_expression);
        let compiled = compiler("cu13", "12.2", "sm_86").compile(&program).unwrap();
        let context = simulated("12.2", "sm_86");
        let library = context.linker().compiled(&compiled).library().unwrap();
        let run = |name| run_on(library.kernel(name).unwrap().module(), &context, name, &[10.0])[0];

        let double = library.kernel("scale<2>").unwrap();
        context.stream().unwrap().write_global(double.module(), "ops::offset", &[5.0f32]).unwrap();
        assert_eq!([run("scale<2>"), run("scale<3>"), run("set<7>")], [25.0, 35.0, 7.0]);
        assert!(library.kernel("set<8>").unwrap_err().fix().contains("nearest are `set<7>`"));
    }
}

#[test]
fn source_gives_checked_kernels_in_one_step() -> cuvise::Result<()> {
    let context = simulated("12.2", "sm_86");
    let source = "template <int N> __global__ void scale(float* x) { x[threadIdx.x] *= N; }";
    let linker = || context.linker().compiler(compiler("cu13", "12.2", "sm_86"));
    let program = Program::new(source).name_expression("scale<3>");
    let triple = linker().source(program).library()?.checked("scale<3>")?;
    let stream = context.stream()?;
    let mut x = stream.to_device(&[1.0f32, 2.0])?;
    stream.run(&triple, Launch::new(1, 2), (&mut x,))?;
    assert_eq!(stream.to_host(&x)?, [3.0, 6.0]);
    stream.run(&triple, Launch::new(1, 3), (&mut x,))?;
    assert_eq!(stream.to_host(&x).unwrap_err().kind(), ErrorKind::Violation);

    let error = linker().source("").source("__global__ void k() { typo; }").library().unwrap_err();
    assert!(error.to_string().contains("program2.cu"), "{error}");
    assert!(
        error.kind() == ErrorKind::InvalidCode && error.to_string().contains("typo"),
        "{error}"
    );
    Ok(())
}

#[test]
fn sources_that_use_each_other_give_what_the_drivers_linker_gives() -> cuvise::Result<()> {
    let header = r#"
        struct Shape { __device__ virtual int sides() const = 0; };
        inline __device__ int next_ticket() { static int last; return ++last; }
        template <class T> __device__ __noinline__ T twice(T x) { return x + x; }
        extern __constant__ int weights[2];
        __device__ int from_other(int x);
        __device__ int sides_of_square();"#;
    let main = r#"
        static __device__ __noinline__ int own(int x) { return x + 1; }
        extern "C" __global__ void run(int* x) {
            assert(x[0] == 10);
            x[1] = next_ticket();
            x[0] = from_other(twice(own(x[0]))) + weights[0] + sides_of_square();
            x[2] = next_ticket();
        }"#;
    let other = r#"
        __constant__ int weights[2] = {1000, 2};
        static __device__ __noinline__ int own(int x) { assert(x > 0); return x * weights[1]; }
        struct Square : Shape { __device__ int sides() const override { return 4; } };
        __device__ __noinline__ int sides_of(const Shape& shape) { return shape.sides(); }
        __device__ int sides_of_square() { return sides_of(Square()); }
        __device__ int from_other(int x) { return twice(own(x)) + next_ticket(); }"#;
    for (toolkit, option) in [("cu11", None), ("cu13", Some("-lineinfo"))] {
        let context = simulated("12.2", "sm_86");
        let stream = context.stream()?;
        let program = |body| Program::new([header, body].concat()).options(option).emit(Emit::Ptx);
        let linker = || {
            let linker = context.linker().compiler(compiler(toolkit, "12.2", "sm_86"));
            linker.source(program(main)).source(program(other))
        };
        let mut checked = stream.to_device(&[10, 0, 0])?;
        stream.run(&linker().library()?.checked("run")?, Launch::new(1, 1), (&mut checked,))?;
        let mut linked = stream.to_device(&[10, 0, 0])?;
        // SAFETY: its one thread uses three numbers.
        unsafe {
            stream.launch(&linker().link()?.kernel("run")?, Launch::new(1, 1), (&mut linked,))?
        };
        assert_eq!([stream.to_host(&checked)?, stream.to_host(&linked)?], [[1094, 1, 3]; 2]);
    }
    Ok(())
}

#[test]
fn output_with_no_ptx_makes_no_library() {
    let program = Program::new("__global__ void k() {}").emit(Emit::LtoIr);
    let compiled = compiler("cu12", "12.2", "sm_86").compile(&program).unwrap();
    let error = simulated("12.2", "sm_86").linker().compiled(&compiled).library().unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains("LTO-IR"));
}

/// For a GPU with no fp8 instructions, NVIDIA's header does the conversions in software. That is an
/// outside judge of our older forms, which a build for sm_89 gets on the same GPU.
#[test]
fn older_fp8_forms_agree_with_nvidias_software() {
    let source = r#"
        #include <cuda_fp8.h>
        extern "C" __global__ void convert(unsigned* words, int kind) {
            auto format = kind ? __NV_E5M2 : __NV_E4M3;
            unsigned& word = words[blockIdx.x * blockDim.x + threadIdx.x];
            unsigned narrow = __nv_cvt_float_to_fp8(__uint_as_float(word), __NV_SATFINITE, format);
            word = narrow << 16 | __nv_cvt_fp8_to_halfraw(word & 0xff, format).x;
        }"#;
    let mut random = fastrand::Rng::with_seed(3);
    // Each upper half, with a lower half that makes it a tie, just over one, or anything.
    let lower = |upper: u32| [0, 1, random.u32(..0x10000)].map(|lower| upper << 16 | lower);
    let words: Vec<u32> = (0..0x10000).flat_map(lower).collect();
    let context = simulated("12.2", "sm_75");
    let stream = context.stream().unwrap();
    let [software, rewritten] = ["sm_75", "sm_89"].map(|gpu| {
        let program = Program::new(source).emit(Emit::Ptx);
        let compiled = compiler("cu13", "12.2", gpu).compile(&program).unwrap();
        assert_eq!(compiled.ptx().unwrap().contains("e4m3x2"), gpu == "sm_89");
        let kernel = context.load_ptx(compiled.ptx().unwrap()).unwrap().kernel("convert").unwrap();
        [0, 1].map(|kind: i32| {
            let mut buffer = stream.to_device(&words).unwrap();
            let launch = Launch::new(words.len() as u32 / 256, 256);
            // SAFETY: there is a thread for each word.
            unsafe { stream.launch(&kernel, launch, (&mut buffer, kind)) }.unwrap();
            stream.to_host(&buffer).unwrap()
        })
    });
    for (software, rewritten) in software.iter().zip(&rewritten) {
        let differs = |&index: &usize| software[index] != rewritten[index];
        let first =
            (0..words.len()).find(differs).map(|it| [words[it], software[it], rewritten[it]]);
        assert!(first.is_none(), "input, theirs and ours: {first:x?}");
    }
}
