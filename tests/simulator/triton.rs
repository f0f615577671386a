//! Triton 3.9's output for sm_80 against plain Rust, on the simulator with every check on, or with
//! `--features gpu` on the GPU.

use cuvise::{Arg, Launch, Pod, bf16, f16};

use super::host::Host;
use super::trials::{Need, Test, tests_of};

pub const TESTS: &[Test] = tests_of![
    add_masks_its_last_block,
    softmax_normalises_a_row,
    #[needs(Need::ArchFrom(80))]
    matmul_on_tensor_cores_is_exact,
];

/// Runs a kernel that takes two inputs, an output of the same length, a size and two scratch
/// pointers.
fn run<T: Pod + Arg>(ptx: &str, launch: Launch, [a, b]: [&[T]; 2], size: usize) -> Vec<T> {
    let host = Host::new("driver=12.2,gpu=a100");
    let result = {
        let context = &host.context;
        let stream = context.stream().unwrap();
        let module = context.load_ptx(ptx).unwrap();
        let kernel = module.kernel(module.signatures()[0].name()).unwrap();
        let mut out = unsafe { stream.uninit::<T>(a.len()) }.unwrap();
        let a = stream.to_device(a).unwrap();
        let b = stream.to_device(b).unwrap();
        let arguments = (&a, &b, &mut out, size as u32, 0u64, 0u64);
        unsafe { stream.launch(&kernel, launch, arguments) }.unwrap();
        stream.to_host(&out).unwrap()
    };
    host.finish();
    result
}

/// Quarters from -4 to 4, whose sums and products are exact in single precision.
fn numbers(seed: u64, len: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| f32::from(random.i8(-16..=16)) / 4.0).collect()
}

fn narrow<T>(numbers: &[f32], convert: fn(f32) -> T) -> Vec<T> {
    numbers.iter().copied().map(convert).collect()
}

fn add_masks_its_last_block() {
    let a = numbers(1, 2500);
    let b = numbers(2, 2500);
    let sum: Vec<_> = a.iter().zip(&b).map(|(a, b)| a + b).collect();
    assert_eq!(
        run(include_str!("../data/triton/add_fp32.ptx"), Launch::grid(3), [&a, &b], 2500),
        sum
    );

    let [a, b, sum] = [a, b, sum].map(|numbers| narrow(&numbers, bf16::from_f32));
    assert_eq!(
        run(include_str!("../data/triton/add_bf16.ptx"), Launch::grid(3), [&a, &b], 2500),
        sum
    );
}

fn softmax_normalises_a_row() {
    let input = numbers(3, 1000);
    let halves = narrow(&input, f16::from_f32);
    let launch = Launch::grid(1).shared_memory(16);
    let output = run(include_str!("../data/triton/softmax_fp16.ptx"), launch, [&halves; 2], 1000);
    let total: f32 = input.iter().map(|x| x.exp()).sum();
    for (x, y) in input.iter().zip(output) {
        let expected = x.exp() / total;
        assert!((y.to_f32() - expected).abs() <= expected / 1024.0 + 6e-8, "{y} for {x}");
    }
}

fn matmul_on_tensor_cores_is_exact() {
    // The kernel computes one tile.
    let n = 64;
    let a = numbers(4, n * n);
    let b = numbers(5, n * n);
    let dot = |at: usize| (0..n).map(|k| a[at / n * n + k] * b[k * n + at % n]).sum();
    let product: Vec<_> = (0..n * n).map(dot).collect();

    let [a, b, product] = [&a, &b, &product].map(|numbers| narrow(numbers, f16::from_f32));
    let launch = Launch::grid(1).shared_memory(48 << 10);
    assert!(run(include_str!("../data/triton/mm_fp16.ptx"), launch, [&a, &b], n) == product);
}
