//! Kernels of the candle project, unmodified, through a library and against plain Rust.
//!
//! `cargo xtask candle` builds them and runs this on simulated drivers. The GPU bundle runs it too.

#![allow(clippy::undocumented_unsafe_blocks)]

use std::path::PathBuf;
use std::{env, fs};

use cuvise::{Buffer, Context, Driver, Kernel, Launch, Pod, Stream, bf16, f16};
use cuvise_sim::Machine;

const MACHINES: [&str; 4] = [
    "driver=11.8,gpu=sm_89",
    "driver=11.8,gpu=sm_75",
    "driver=12.2,gpu=sm_89",
    "driver=12.2,gpu=sm_75",
];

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
    fn kernel(&self, module: &str, name: &str) -> Kernel {
        let folder = env::var_os("CANDLE_PTX").expect("run these tests with `cargo xtask candle`");
        let path = PathBuf::from(folder).join(format!("{module}.sm_{}.ptx", self.built_for));
        let kernel = self.context.library(fs::read(path).unwrap()).unwrap().kernel(name).unwrap();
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
        self.output(len, |out| unsafe {
            self.stream.launch(&kernel, Launch::linear(len), (len, 1usize, CONTIGUOUS, &x, out))
        })
    }

    fn binary<T: Pod + Send + Sync>(&self, name: &str, x: &[T], y: &[T]) -> Vec<T> {
        let kernel = self.kernel("binary", name);
        let len = x.len();
        let [x, y] = [x, y].map(|it| self.upload(it));
        self.output(len, |out| unsafe {
            self.stream.launch(&kernel, Launch::linear(len), (len, 1usize, CONTIGUOUS, &x, &y, out))
        })
    }
}

fn on_each_machine(test: impl Fn(&Rig)) {
    let test_both_builds = |context: Context| {
        for built_for in [89, 90] {
            println!("built for sm_{built_for}, on {}", context.device().driver());
            test(&Rig { stream: context.stream().unwrap(), context: context.clone(), built_for });
        }
    };
    if cfg!(feature = "gpu") {
        return test_both_builds(
            Driver::load().unwrap().device(0).unwrap().primary_context().unwrap(),
        );
    }
    for settings in MACHINES {
        let machine: Machine = settings.parse().unwrap();
        test_both_builds(machine.context().unwrap());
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
        let actual = rig.output::<f32>(LEN, |out| unsafe {
            let arguments = (LEN, 2usize, &shape_and_strides, &x, out, 2.0f32, 0.5f32);
            rig.stream.launch(&kernel, Launch::linear(LEN), arguments)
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
        let actual = rig.output(3, |out| unsafe {
            let arguments = (LEN, 100usize, 2usize, &shape_and_strides, &x, out);
            rig.stream.launch(&kernel, Launch::new(3, 64), arguments)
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
        let actual = rig.output::<bf16>(4, |out| unsafe {
            rig.stream.launch(&kernel, Launch::linear(LEN), (LEN, 2usize, 1usize, &shapes, &x, out))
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
        let actual = rig.output(LEN, |out| unsafe {
            rig.stream.launch(&kernel, Launch::new(6, (1, 32)), (&x, out, 50i32))
        });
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
        let actual = rig.output::<f32>(12, |out| unsafe {
            let arguments = (12usize, &ids, &x, out, 3usize, 100usize, 4usize, 1usize);
            rig.stream.launch(&kernel, Launch::linear(12), arguments)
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
        let actual = rig.output::<f32>(32 * BLOCKS, |out| unsafe {
            rig.stream.launch(&kernel, Launch::new(2, 32), (&bytes, out, BLOCKS as i32))
        });
        assert_eq!(actual, expected);
    });
}
