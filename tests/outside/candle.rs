//! Kernels of the candle project, unmodified, through the safe launch and against plain Rust. Each has
//! the size of block that candle gives it.
//!
//! `cargo xtask candle` builds them and runs this on simulated drivers. The GPU bundle runs it too.

use std::path::PathBuf;
use std::{env, fs};

use cuvise::internal::with_all_tests;
use cuvise::{
    ArgList, Buffer, CheckedKernel, Context, Driver, ErrorKind, KernelAttribute, Launch, Library,
    Pod, Stream, bf16, f16,
};
use cuvise_sim::Machine;

const MACHINES: [&str; 4] = [
    "driver=11.8,gpu=sm_89",
    "driver=11.8,gpu=sm_75",
    "driver=12.2,gpu=sm_89",
    "driver=12.2,gpu=sm_75",
];

/// These take their registers from the real assembler that `CUVISE_PTXAS` names.
const ASSEMBLING: [&str; 2] = ["driver=12.9,gpu=sm_75", "driver=12.9,gpu=sm_90"];

const LARGEST_BLOCK: u32 = 1024;

const LEN: usize = 300;

/// What candle passes for the shape of a tensor that is contiguous.
const CONTIGUOUS: Option<&Buffer<u64>> = None;

/// A machine, and the architecture that the kernels were built for.
struct Rig {
    context: Context,
    stream: Stream,
    built_for: u16,
}

impl Rig {
    fn library(&self, module: &str) -> Library {
        let path = PathBuf::from(setting("CANDLE_PTX"))
            .join(format!("{module}.sm_{}.ptx", self.built_for));
        self.context.library(fs::read(path).unwrap()).unwrap()
    }

    fn kernel(&self, module: &str, name: &str) -> CheckedKernel {
        let kernel = self.library(module).checked(name).unwrap();
        assert_eq!(kernel.module().signatures().len(), 1);
        kernel
    }

    fn upload<T: Pod + Send + Sync>(&self, data: &[T]) -> Buffer<T> {
        self.stream.to_device(data).unwrap()
    }

    /// A buffer of `len` zeros, after `launch` has queued a kernel that writes it.
    fn output<T: Pod + Send + Sync>(
        &self,
        len: usize,
        launch: impl FnOnce(&mut Buffer<T>) -> cuvise::Result<()>,
    ) -> Vec<T> {
        let mut out = self.stream.zeroed(len).unwrap();
        launch(&mut out).unwrap();
        self.stream.to_host(&out).unwrap()
    }

    fn unary<T, U>(&self, module: &str, name: &str, x: &[T]) -> Vec<U>
    where
        T: Pod + Send + Sync,
        U: Pod + Send + Sync,
    {
        let kernel = self.kernel(module, name);
        let len = x.len();
        let x = self.upload(x);
        self.output(len, |out| {
            self.stream.run(&kernel, elementwise(len), (len, 1usize, CONTIGUOUS, &x, out))
        })
    }

    fn binary<T: Pod + Send + Sync>(&self, name: &str, x: &[T], y: &[T]) -> Vec<T> {
        let kernel = self.kernel("binary", name);
        let len = x.len();
        let [x, y] = [x, y].map(|it| self.upload(it));
        self.output(len, |out| {
            self.stream.run(&kernel, elementwise(len), (len, 1usize, CONTIGUOUS, &x, &y, out))
        })
    }
}

fn setting(name: &str) -> String {
    env::var(name).expect("run these tests with `cargo xtask candle`")
}

fn elementwise(len: usize) -> Launch {
    Launch::new((len as u32).div_ceil(LARGEST_BLOCK), LARGEST_BLOCK)
}

fn on_each_machine(test: impl Fn(&Rig)) {
    on_machines(&MACHINES, &[89, 90], test)
}

/// Runs `test` on those that have a real assembler too. With a GPU, it runs there alone.
fn on_machines(others: &[&str], builds: &[u16], test: impl Fn(&Rig)) {
    let test_each_build = |context: Context| {
        for &built_for in builds {
            println!("built for sm_{built_for}, on {}", context.device().driver());
            test(&Rig { stream: context.stream().unwrap(), context: context.clone(), built_for });
        }
    };
    if cfg!(feature = "gpu") {
        return test_each_build(
            Driver::load().unwrap().device(0).unwrap().primary_context().unwrap(),
        );
    }
    let assembling = ASSEMBLING.map(|it| format!("{it},ptxas={}", setting("CUVISE_PTXAS")));
    for settings in others.iter().copied().chain(assembling.iter().map(String::as_str)) {
        let machine: Machine = settings.parse().unwrap();
        test_each_build(machine.context().unwrap());
        machine.finish().unwrap();
    }
}

/// Numbers from -4 to 4, the same in each run.
fn numbers(seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..LEN).map(|_| random.f32() * 8.0 - 4.0).collect()
}

fn map<T: Copy, U>(x: &[T], f: impl Fn(T) -> U) -> Vec<U> {
    x.iter().copied().map(f).collect()
}

fn zip<T: Copy>(x: &[T], y: &[T], f: impl Fn(T, T) -> T) -> Vec<T> {
    x.iter().zip(y).map(|(&x, &y)| f(x, y)).collect()
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[f32]) {
    assert_eq!(actual.len(), expected.len());
    for (actual, expected) in actual.iter().zip(expected) {
        assert!(
            (actual - expected).abs() <= 1e-5 * expected.abs().max(1e-2),
            "{actual} {expected}"
        );
    }
}

/// The value of an e4m3 that is not NaN.
fn from_fp8(code: u8) -> f32 {
    let exponent = i32::from(code >> 3 & 0xf);
    let significand = f32::from(code & 7 | u8::from(exponent > 0) << 3);
    let magnitude = significand * 2f32.powi(exponent.max(1) - 10);
    if code < 0x80 { magnitude } else { -magnitude }
}

/// The nearest e4m3, and of two as near the even one.
fn to_fp8(value: f32) -> u8 {
    let distance = |code: &u8| ((from_fp8(*code) - value.abs()).abs().to_bits(), code % 2);
    (0..0x7f).min_by_key(distance).unwrap() | u8::from(value.is_sign_negative()) << 7
}

#[test]
fn badd_f32() {
    let [x, y] = [1, 2].map(numbers);
    on_each_machine(|rig| assert_eq!(rig.binary("badd_f32", &x, &y), zip(&x, &y, |x, y| x + y)));
}

#[test]
fn bmul_f16() {
    let [x, y] = [1, 2].map(|seed| map(&numbers(seed), f16::from_f32));
    on_each_machine(|rig| assert_eq!(rig.binary("bmul_f16", &x, &y), zip(&x, &y, |x, y| x * y)));
}

#[test]
fn bsub_bf16() {
    let [x, y] = [1, 2].map(|seed| map(&numbers(seed), bf16::from_f32));
    on_each_machine(|rig| assert_eq!(rig.binary("bsub_bf16", &x, &y), zip(&x, &y, |x, y| x - y)));
}

#[test]
fn bmul_f8_e4m3() {
    let [x, y] = [1, 2].map(|seed| map(&numbers(seed), |it| to_fp8(it * 7.0)));
    let expected = zip(&x, &y, |x, y| to_fp8(from_fp8(x) * from_fp8(y)));
    on_each_machine(|rig| assert_eq!(rig.binary("bmul_f8_e4m3", &x, &y), expected));
}

#[test]
fn cast_f32_f8_e4m3() {
    let x = map(&numbers(3), |it| it.powi(5));
    on_each_machine(|rig| {
        assert_eq!(rig.unary::<_, u8>("cast", "cast_f32_f8_e4m3", &x), map(&x, to_fp8))
    });
}

#[test]
fn cast_f8_e4m3_f32() {
    let x: Vec<u8> = (0..=u8::MAX).filter(|code| code & 0x7f != 0x7f).collect();
    let expected = map(&x, from_fp8);
    on_each_machine(|rig| {
        assert_eq!(rig.unary::<_, f32>("cast", "cast_f8_e4m3_f32", &x), expected)
    });
}

#[test]
fn cast_f32_bf16() {
    let x = numbers(4);
    let expected = map(&x, bf16::from_f32);
    on_each_machine(|rig| assert_eq!(rig.unary::<_, bf16>("cast", "cast_f32_bf16", &x), expected));
}

/// Large arguments take the path that reads a table of the math library.
#[test]
fn usin_f64() {
    let x = map(&numbers(5), |it| f64::from(it).powi(41));
    on_each_machine(|rig| {
        let sines: Vec<f64> = rig.unary("unary", "usin_f64", &x);
        assert_close(&map(&sines, |it| it as f32), &map(&x, |it| it.sin() as f32));
    });
}

#[test]
fn affine_f32_of_a_transposed_matrix() {
    let x = numbers(6);
    let transposed = |index: usize| x[index % 20 * 15 + index / 20];
    let expected: Vec<_> = (0..LEN).map(|index| transposed(index) * 2.0 + 0.5).collect();
    on_each_machine(|rig| {
        let kernel = rig.kernel("affine", "affine_f32");
        let shape_and_strides = rig.upload(&[15u64, 20, 1, 15]);
        let x = rig.upload(&x);
        let actual = rig.output::<f32>(LEN, |out| {
            let arguments = (LEN, 2usize, &shape_and_strides, &x, out, 2.0f32, 0.5f32);
            rig.stream.run(&kernel, elementwise(LEN), arguments)
        });
        assert_eq!(actual, expected);
    });
}

#[test]
fn fast_sum_f32() {
    let x = map(&numbers(7), f32::abs);
    let expected: Vec<f32> = x.chunks(100).map(|row| row.iter().sum()).collect();
    on_each_machine(|rig| {
        let kernel = rig.kernel("reduce", "fast_sum_f32");
        let shape_and_strides = rig.upload(&[3u64, 100, 100, 1]);
        let x = rig.upload(&x);
        let actual = rig.output(3, |out| {
            let arguments = (LEN, 100usize, 2usize, &shape_and_strides, &x, out);
            rig.stream.run(&kernel, Launch::new(3, 128), arguments)
        });
        assert_close(&actual, &expected);
    });
}

/// It adds with atomics, in any order, so the numbers are small and whole.
#[test]
fn sum_bf16() {
    let x = map(&numbers(8), |it| bf16::from_f32((it / 2.0).round()));
    let expected: Vec<bf16> = x.chunks(75).map(|row| row.iter().sum()).collect();
    on_each_machine(|rig| {
        let kernel = rig.kernel("reduce", "sum_bf16");
        let shapes = rig.upload(&[4u64, 75, 75, 1, 75, 1]);
        let x = rig.upload(&x);
        let actual = rig.output::<bf16>(4, |out| {
            rig.stream.run(&kernel, elementwise(LEN), (LEN, 2usize, 1usize, &shapes, &x, out))
        });
        assert_eq!(actual, expected);
    });
}

#[test]
fn softmax_f32() {
    let x = numbers(9);
    let softmax =
        |row: &[f32]| map(row, |it| it.exp() / row.iter().map(|it| it.exp()).sum::<f32>());
    let expected: Vec<_> = x.chunks(50).flat_map(softmax).collect();
    on_each_machine(|rig| {
        let kernel = rig.kernel("reduce", "softmax_f32");
        let x = rig.upload(&x);
        let actual = rig
            .output(LEN, |out| rig.stream.run(&kernel, Launch::new(6, (1, 32)), (&x, out, 50i32)));
        assert_close(&actual, &expected);
    });
}

#[test]
fn gather_u32_f32() {
    let x = numbers(10);
    // Four of the 100 numbers of each row.
    let ids = [99u32, 0, 7, 7, 1, 2, 3, 4, 50, 98, 13, 0];
    let pick = |(index, &id): (usize, &u32)| x[index / 4 * 100 + id as usize];
    let expected: Vec<_> = ids.iter().enumerate().map(pick).collect();
    on_each_machine(|rig| {
        let kernel = rig.kernel("indexing", "gather_u32_f32");
        let ids = rig.upload(&ids);
        let x = rig.upload(&x);
        let actual = rig.output::<f32>(12, |out| {
            let arguments = (12usize, &ids, &x, out, 3usize, 100usize, 4usize, 1usize);
            rig.stream.run(&kernel, elementwise(12), arguments)
        });
        assert_eq!(actual, expected);
    });
}

/// A block of this format is an `f16` scale, then 32 signed bytes.
#[test]
fn dequantize_block_q8_0_f32() {
    const BLOCKS: usize = 11;
    let mut random = fastrand::Rng::with_seed(11);
    let mut bytes = Vec::new();
    let mut expected = Vec::new();
    for scale in map(&numbers(11)[..BLOCKS], f16::from_f32) {
        let weights: Vec<_> = (0..32).map(|_| random.i8(..)).collect();
        bytes.extend(scale.to_le_bytes().into_iter().chain(map(&weights, i8::cast_unsigned)));
        expected.extend(map(&weights, |weight| scale.to_f32() * f32::from(weight)));
    }
    on_each_machine(|rig| {
        let kernel = rig.kernel("quantized", "dequantize_block_q8_0_f32");
        let bytes = rig.upload(&bytes);
        let actual = rig.output::<f32>(32 * BLOCKS, |out| {
            rig.stream.run(&kernel, Launch::new(2, 32), (&bytes, out, BLOCKS as i32))
        });
        assert_eq!(actual, expected);
    });
}

/// Its rows are long enough for the largest block.
#[test]
fn rmsnorm_f32() {
    let [x, scales] = [12, 13].map(|seed| numbers(seed).repeat(4));
    let norm = (x.iter().map(|it| it * it).sum::<f32>() / x.len() as f32 + 1e-5).sqrt();
    let expected = zip(&x, &scales, |x, scale| x / norm * scale);
    on_each_machine(|rig| {
        let kernel = rig.kernel("reduce", "rmsnorm_f32");
        let [x, scales] = [&x, &scales].map(|it| rig.upload(it));
        let actual = rig.output(x.len(), |out| {
            let arguments = (&x, out, &scales, x.len() as i32, LARGEST_BLOCK, 1e-5f32);
            rig.stream.run(&kernel, Launch::new(1, LARGEST_BLOCK), arguments)
        });
        assert_close(&actual, &expected);
    });
}

/// Three channels of 10 by 10 become two, by filters of 3 by 3 and with a padding of 1.
#[test]
fn conv2d_f32() {
    let [image, filters] = [14, 15].map(|seed| map(&numbers(seed), f32::round));
    let pixel = |channel: usize, row: usize, column: usize| match (row, column) {
        (1..=10, 1..=10) => image[channel * 100 + (row - 1) * 10 + column - 1],
        _ => 0.0,
    };
    let convolved = |at: usize| {
        let weights = filters[at / 100 * 27..][..27].iter().enumerate();
        weights
            .map(|(it, weight)| weight * pixel(it / 9, at / 10 % 10 + it / 3 % 3, at % 10 + it % 3))
            .sum()
    };
    let expected: Vec<f32> = (0..200).map(convolved).collect();
    on_each_machine(|rig| {
        let kernel = rig.kernel("conv", "conv2d_f32");
        let shapes = rig.upload(&[1u64, 3, 10, 10, 300, 100, 10, 1, 2, 3, 3, 3, 27, 9, 3, 1]);
        let [image, filters] = [&image[..], &filters[..54]].map(|it| rig.upload(it));
        let actual = rig.output::<f32>(200, |out| {
            let arguments =
                (LEN, 10usize, 10usize, 1usize, 1usize, 1usize, &shapes, &image, &filters, out);
            rig.stream.run(&kernel, elementwise(200), arguments)
        });
        assert_eq!(actual, expected);
    });
}

/// `CANDLE_MODULES` lists the modules, and one kernel in `CANDLE_STRIDE` of each is tried.
#[test]
fn kernels_have_as_large_a_block_with_checks_as_without() {
    let stride = setting("CANDLE_STRIDE").parse().unwrap();
    on_machines(&[], &[89], |rig| {
        let mut largest = Vec::new();
        for module in setting("CANDLE_MODULES").split(' ') {
            let library = rig.library(module);
            for signature in library.signatures().iter().step_by(stride) {
                let name = signature.name();
                let limit = KernelAttribute::MAX_THREADS_PER_BLOCK;
                let threads = library.kernel(name).unwrap().attribute(limit).unwrap() as u32;
                let mut zeros = ArgList::new();
                for parameter in signature.parameters().unwrap() {
                    match parameter.size() {
                        1 => zeros.push([0u8; 1]),
                        2 => zeros.push([0u8; 2]),
                        4 => zeros.push([0u8; 4]),
                        _ => zeros.push([0u8; 8]),
                    };
                }
                let checked = with_all_tests(&library.checked(name).unwrap()).unwrap();
                rig.stream.run(&checked, Launch::new(1, threads), zeros).unwrap();
                // Some use a pointer even where there is nothing to do.
                if let Err(error) = rig.stream.synchronize() {
                    assert_eq!(error.kind(), ErrorKind::Violation, "{error}");
                }
                largest.push(threads == LARGEST_BLOCK);
            }
        }
        let count = largest.iter().filter(|&&it| it).count();
        println!(
            "{} kernels launch with their largest block, {count} with {LARGEST_BLOCK} threads",
            largest.len()
        );
        assert!(count > 0);
    });
}
