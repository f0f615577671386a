//! The instructions of Hopper and Blackwell.

use cuvise::tensor_map::{Layout, Swizzle, TensorMap};
use cuvise::{Context, Launch, Result, f16};
use cuvise_sim::{Kind, Machine};

use super::host::Host;
use super::kernel;
use super::trials::{Need, Test, tests_of};

pub const TESTS: &[Test] = tests_of![
    #[needs(Need::ExactArch(90))]
    wgmma_multiplies_what_tensor_copies_bring,
    #[needs(Need::ExactArch(90))]
    bulk_copies_cross_a_cluster_and_reduce,
    mistakes_with_bulk_copies_show_unless_those_are_early,
    #[needs(Need::ExactArch(120))]
    small_floats_convert_as_in_nvidias_software,
    #[needs(Need::ExactArch(120))]
    block_scaled_mma_scales_each_half_of_each_line,
    matrix_that_is_aligned_only_to_words_is_a_bug_that_a_program_can_outlive,
];

const HOPPER: &str = include_str!("kernels/hopper.ptx");
const BLACKWELL: &str = include_str!("kernels/blackwell.ptx");

fn host(arch: u16) -> Host {
    Host::new(&format!("driver=13.5,gpu=sm_{arch}"))
}

/// `a` times the transposed `b`, each in rows of 64.
fn product_of(a: &[f32], b: &[f32]) -> Vec<f32> {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum();
    a.chunks(64).flat_map(|row| b.chunks(64).map(move |column| dot(row, column))).collect()
}

/// Says whether the product is right.
fn hopper_product(context: &Context, bug: i32) -> Result<bool> {
    let mut random = fastrand::Rng::with_seed(1);
    let [a, b] =
        [64, 8].map(|rows| Vec::from_iter((0..rows * 64).map(|_| f32::from(random.i8(-4..5)))));
    let stream = context.stream()?;
    let halves = |values: &[f32]| {
        stream.to_device(&Vec::from_iter(values.iter().copied().map(f16::from_f32)))
    };
    let left = halves(&a)?;
    let right = halves(&b)?;
    let mut result = stream.zeroed::<f32>(64 * 8)?;
    let swizzled =
        |rows: u32| Layout::tiled(&[64, rows.into()], &[64, rows]).swizzle(Swizzle::Bytes128);
    let left = TensorMap::reading(&left, &swizzled(64))?;
    let right = TensorMap::reading(&right, &swizzled(8))?;
    let out = TensorMap::writing(&mut result, &Layout::tiled(&[8, 64], &[8, 64]))?;
    unsafe {
        stream.launch(
            &kernel(context, HOPPER, "product"),
            Launch::new(1, 128),
            (&left, &right, &out, bug),
        )?
    };
    Ok(stream.to_host(&result)? == product_of(&a, &b))
}

fn wgmma_multiplies_what_tensor_copies_bring() {
    let host = host(90);
    assert!(hopper_product(&host.context, 0).unwrap());
    host.finish();
}

fn bulk_copies_cross_a_cluster_and_reduce() {
    let host = host(90);
    let stream = host.context.stream().unwrap();
    let x = stream.to_device(&[1u32, 2, 3, 4]).unwrap();
    let mut y = stream.filled(8, 10u32).unwrap();
    let exchange = kernel(&host.context, HOPPER, "exchange");
    unsafe { stream.launch(&exchange, Launch::new(2, 1), (&x, &mut y)) }.unwrap();
    assert_eq!(stream.to_host(&y).unwrap(), [12, 14, 16, 18, 211, 12, 12, 12]);
}

fn mistakes_with_bulk_copies_show_unless_those_are_early() {
    for (bug, kind, words) in [
        (1, Kind::Uninitialised, "before the asynchronous copy to them is waited for"),
        (2, Kind::SharedRace, "which changed before the copy was waited for"),
    ] {
        let late = Machine::new("13.5", "h100").unwrap();
        hopper_product(&late.context().unwrap(), bug).unwrap_err();
        let report = &late.reports()[0];
        assert!(report.kind() == kind && report.to_string().contains(words), "{report}");

        let early: Machine = "driver=13.5,gpu=h100,bulk=early".parse().unwrap();
        assert!(hopper_product(&early.context().unwrap(), bug).unwrap());
    }
}

fn small_floats_convert_as_in_nvidias_software() {
    let host = host(120);
    let stream = host.context.stream().unwrap();
    // Every exponent and sign, with fractions on each side of every tie.
    let inputs =
        (0..1u32 << 14).flat_map(|high| [0, 1].map(|low| f32::from_bits(high << 18 | low)));
    let x = stream.to_device(&Vec::from_iter(inputs)).unwrap();
    let threads = x.len() / 2;
    let [native, software] = [BLACKWELL, include_str!("kernels/small_floats.ptx")].map(|ptx| {
        let mut y = stream.zeroed::<u32>(10 * threads).unwrap();
        let convert = kernel(&host.context, ptx, "convert");
        unsafe { stream.launch(&convert, Launch::new(threads as u32 / 128, 128), (&x, &mut y)) }
            .unwrap();
        stream.to_host(&y).unwrap()
    });
    for (index, (native, software)) in native.into_iter().zip(software).enumerate() {
        assert!(
            native == software,
            "word {} of thread {:#x}: {native:#x}, not {software:#x}",
            index % 10,
            index / 10
        );
    }
}

fn block_scaled_mma_scales_each_half_of_each_line() {
    const E2M1: [f32; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];
    let host = host(120);
    let mut random = fastrand::Rng::with_seed(1);
    let codes = Vec::from_iter((0..24 * 32).map(|_| random.u8(..)));
    let scales = Vec::from_iter((0..24 * 2).map(|_| random.u8(126..130)));
    let value = |index: usize| {
        let code = usize::from(codes[index / 2] >> (index % 2 * 4));
        let sign = if code & 8 == 0 { 1.0 } else { -1.0 };
        sign * E2M1[code & 7] * 2f32.powi(i32::from(scales[index / 32]) - 127)
    };
    let values = Vec::from_iter((0..24 * 64).map(value));

    let stream = host.context.stream().unwrap();
    let [a, b, scales] =
        [&codes[..16 * 32], &codes[16 * 32..], &scales].map(|it| stream.to_device(it).unwrap());
    let mut c = stream.zeroed::<f32>(16 * 8).unwrap();
    let product = kernel(&host.context, BLACKWELL, "scaled_product");
    unsafe { stream.launch(&product, Launch::new(1, 32), (&a, &b, &scales, &mut c)) }.unwrap();
    assert_eq!(stream.to_host(&c).unwrap(), product_of(&values[..16 * 64], &values[16 * 64..]));
}

fn matrix_that_is_aligned_only_to_words_is_a_bug_that_a_program_can_outlive() {
    const LOAD: &str = ".version 7.0 .target sm_80 .address_size 64
        .entry load(.param .u64 matrix) {
            .reg .b64 %at; .reg .b32 %r<8>;
            ld.param.u64 %at, [matrix];
            wmma.load.a.sync.aligned.row.m16n16k16.global.f16
                {%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}, [%at], 16;
        }";
    for (settings, start, is_reported, runs) in [
        ("", 16, false, true),
        ("", 2, true, false),
        ("findings=warn", 2, true, true),
        ("findings=warn", 1, true, false),
    ] {
        let machine: Machine = settings.parse().unwrap();
        let context = machine.context().unwrap();
        let stream = context.stream().unwrap();
        let halves = stream.zeroed::<f16>(512).unwrap();
        let matrix = halves.slice(start..).unwrap();
        unsafe { stream.launch(&kernel(&context, LOAD, "load"), Launch::new(1, 32), (matrix,)) }
            .unwrap();
        assert_eq!(stream.synchronize().is_ok(), runs, "{settings} at {start}");
        let kind = machine.reports().first().map(|report| report.kind());
        assert_eq!(kind, is_reported.then_some(Kind::Misaligned), "{settings} at {start}");
    }
}
