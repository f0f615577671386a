//! The conversions of 8-bit floats, natively and in their older form, against their definition.
//!
//! With `--features gpu` both forms run on the GPU, where the first is native from sm_89 on.

use cuvise::ptx::{Change, Fitter};
use cuvise::{Arch, CudaVersion, Launch, bf16, f16};

use super::host;

const NAN_8: u8 = 0x7f;
const NAN_16: u16 = 0x7fff;

#[derive(Clone, Copy)]
struct Format {
    name: &'static str,
    fraction_bits: i32,
    bias: i32,
    /// The code of the largest finite number.
    largest: u8,
    infinity: Option<u8>,
}

const FORMATS: [Format; 2] = [
    Format { name: "e4m3x2", fraction_bits: 3, bias: 7, largest: 0x7e, infinity: None },
    Format { name: "e5m2x2", fraction_bits: 2, bias: 15, largest: 0x7b, infinity: Some(0x7c) },
];

impl Format {
    fn value(self, code: u8) -> f32 {
        let magnitude = code & 0x7f;
        let exponent = i32::from(magnitude >> self.fraction_bits);
        let fraction = f32::from(magnitude) / 2f32.powi(self.fraction_bits) - exponent as f32;
        let value = match exponent {
            _ if Some(magnitude) == self.infinity => f32::INFINITY,
            _ if magnitude > self.largest => f32::NAN,
            0 => fraction * 2f32.powi(1 - self.bias),
            _ => (1.0 + fraction) * 2f32.powi(exponent - self.bias),
        };
        if code == magnitude { value } else { -value }
    }

    /// Each finite magnitude, in the order of the codes.
    fn ladder(self) -> Vec<f32> {
        (0..=self.largest).map(|code| self.value(code)).collect()
    }
}

/// The code of the nearest rung, the even one of two as near, and the top one for all above it.
fn nearest(ladder: &[f32], value: f32) -> u8 {
    if value.is_nan() {
        return NAN_8;
    }
    let above = ladder.partition_point(|&rung| rung < value.abs()).min(ladder.len() - 1);
    let below = above.saturating_sub(1);
    let midpoint = (ladder[below] + ladder[above]) / 2.0;
    let goes_up = value.abs() > midpoint || value.abs() == midpoint && above % 2 == 0;
    let code = if goes_up { above } else { below } as u8;
    code | u8::from(value.is_sign_negative()) << 7
}

fn rectified(relu: &str, value: f32) -> f32 {
    if !relu.is_empty() && value <= 0.0 { 0.0 } else { value }
}

/// Checks `instruction`, which makes `%h0` or `%r0` of the words `%r1` and `%r2` or the half `%h1`.
fn check(instruction: &str, inputs: &[[u32; 2]], expected: impl Fn([u32; 2]) -> u32) {
    let ptx = format!(
        ".version 9.5\n.target sm_100a\n.address_size 64
        .visible .entry k(.param .u64 p, .param .u32 n) {{
            .reg .b64 %a; .reg .b32 %r<5>; .reg .b16 %h<2>; .reg .pred %p;
            mov.u32 %r3, %ctaid.x; mov.u32 %r4, %ntid.x; mov.u32 %r0, %tid.x;
            mad.lo.u32 %r3, %r3, %r4, %r0;
            ld.param.u32 %r4, [n]; setp.ge.u32 %p, %r3, %r4; @%p ret;
            ld.param.u64 %a, [p]; mad.wide.u32 %a, %r3, 8, %a;
            ld.global.v2.u32 {{%r1, %r2}}, [%a]; cvt.u16.u32 %h1, %r1;
            {instruction};
            st.global.u32 [%a], %r0;
        }}"
    );
    let older = Fitter::new(CudaVersion::new(11, 0), Arch::new(75)).fit(&ptx).unwrap();
    let context = host::Host::new("driver=13.5,gpu=sm_100").context;
    let stream = context.stream().unwrap();
    for (form, ptx) in [("native", &ptx[..]), ("older", older.text())] {
        let module = context.load_ptx(ptx).unwrap();
        let changes = module.report().inputs()[0].changes();
        let is_rewritten = changes.iter().any(|change| matches!(change, Change::Rewrote { .. }));
        assert!(cfg!(feature = "gpu") || !is_rewritten, "the simulator has both forms");

        let mut words = stream.to_device(inputs).unwrap();
        let arguments = (&mut words, inputs.len() as u32);
        let kernel = module.kernel("k").unwrap();
        unsafe { stream.launch(&kernel, Launch::linear(inputs.len()), arguments).unwrap() };
        for (&input, [actual, _]) in inputs.iter().zip(stream.to_host(&words).unwrap()) {
            let expected = expected(input);
            assert!(
                actual == expected,
                "the {form} `{instruction}` of {input:#x?} gives {actual:#x}, not {expected:#x}"
            );
        }
    }
}

/// Every 16-bit value in the lower half of a word, and every one in the upper half.
fn every_half() -> Vec<[u32; 2]> {
    (0..=u16::MAX).map(|low| [u32::from(low.rotate_left(5)) << 16 | u32::from(low), 0]).collect()
}

#[test]
fn every_pair_of_bytes_widens_exactly() {
    let to_f16 = |value| f16::from_f32(value).to_bits();
    let to_bf16 = |value| bf16::from_f32(value).to_bits();
    for (wide, encode) in [("f16x2", to_f16 as fn(f32) -> u16), ("bf16x2", to_bf16)] {
        for (format, relu) in FORMATS.into_iter().flat_map(|it| [(it, ""), (it, ".relu")]) {
            let widened = |code| match rectified(relu, format.value(code)) {
                value if value.is_nan() => u32::from(NAN_16),
                value => u32::from(encode(value)),
            };
            let table: Vec<_> = (0..=u8::MAX).map(widened).collect();
            let instruction = format!("cvt.rn{relu}.{wide}.{} %r0, %h1", format.name);
            check(&instruction, &every_half(), |[word, _]| {
                let [low, high, ..] = word.to_le_bytes();
                table[usize::from(high)] << 16 | table[usize::from(low)]
            });
        }
    }
}

#[test]
fn every_16_bit_float_narrows_to_the_nearest() {
    let from_f16 = |bits| f16::from_bits(bits).to_f32();
    let from_bf16 = |bits| bf16::from_bits(bits).to_f32();
    for (wide, decode) in [("f16x2", from_f16 as fn(u16) -> f32), ("bf16x2", from_bf16)] {
        for (format, relu) in FORMATS.into_iter().flat_map(|it| [(it, ""), (it, ".relu")]) {
            let ladder = format.ladder();
            let narrowed = |bits| u32::from(nearest(&ladder, rectified(relu, decode(bits as u16))));
            let instruction = format!(
                "cvt.rn.satfinite{relu}.{}.{wide} %h0, %r1; cvt.u32.u16 %r0, %h0",
                format.name
            );
            check(&instruction, &every_half(), |[word, _]| {
                narrowed(word >> 16) << 8 | narrowed(word)
            });
        }
    }
}

#[test]
fn edge_and_random_singles_narrow_to_the_nearest() {
    let mut random = fastrand::Rng::with_seed(8);
    for (format, relu) in FORMATS.into_iter().flat_map(|it| [(it, ""), (it, ".relu")]) {
        let ladder = format.ladder();
        // Each number of the format, each tie between two, and the singles on either side of those.
        let ties = ladder.windows(2).map(|pair| (pair[0] + pair[1]) / 2.0);
        let extremes = [f32::MIN_POSITIVE, f32::MAX, f32::INFINITY, f32::NAN, 464.0, 61440.0];
        let edges = ladder.iter().copied().chain(ties).chain(extremes).map(f32::to_bits);
        let mut singles: Vec<_> = edges.flat_map(|it| [it.wrapping_sub(1), it, it + 1]).collect();
        singles.extend(singles.clone().into_iter().map(|bits| bits ^ 1 << 31));
        singles.extend((0..10_000).map(|_| random.u32(..)));
        let in_range = 2f32.powi(-20).to_bits()..2f32.powi(17).to_bits();
        singles.extend((0..20_000).map(|_| random.u32(in_range.clone()) | random.u32(..2) << 31));
        let inputs: Vec<_> =
            singles.iter().zip(singles.iter().rev()).map(|(&a, &b)| [a, b]).collect();

        let narrowed = |bits| u32::from(nearest(&ladder, rectified(relu, f32::from_bits(bits))));
        let instruction = format!(
            "cvt.rn.satfinite{relu}.{}.f32 %h0, %r1, %r2; cvt.u32.u16 %r0, %h0",
            format.name
        );
        check(&instruction, &inputs, |[high, low]| narrowed(high) << 8 | narrowed(low));
    }
}
