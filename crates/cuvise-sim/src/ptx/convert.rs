//! `cvt`.

use rustc_apfloat::Float;
use rustc_apfloat::ieee::Double;

use super::decode::{Decoded, Decoder, Reject};
use super::float::{Mode, direction, native};
use super::number::{F32, F64, TF32, U32, to_integer, to_odd};

pub(super) fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    if d.has("pack") {
        return pack(d);
    }
    let (to, from, whole) = (d.ty()?, d.ty()?, d.round("i"));
    let mode = Mode::take(d, to.format().unwrap_or(F64));
    // `.ftz` applies only to whichever side is `f32`.
    let reader =
        from.format().map(|format| Mode { format, flush: mode.flush && format == F32, ..mode });
    let writer = Mode { flush: mode.flush && mode.format == F32, ..mode };
    let element = move |bits: u64| match (reader, to.format()) {
        (None, None) => {
            if mode.saturate {
                to.saturate(from.int(bits))
            } else {
                to.int(from.int(bits) as u64) as u64
            }
        }
        (None, Some(F64)) => {
            writer.write(native(Double::from_i128_r(from.int(bits), direction(mode.round)).value))
        }
        (None, Some(_)) => {
            let (exact, near) = (from.int(bits), from.int(bits) as f64);
            writer.write(to_odd(near, (exact - near as i128) as f64))
        }
        (Some(reader), format) => {
            let value =
                whole.map_or(reader.read(bits), |round| to_integer(reader.read(bits), round));
            match format {
                Some(TF32) => writer.write(value) << 13,
                Some(_) => writer.write(value),
                None if value.is_nan() && from.bits.max(to.bits) == 64 => {
                    to.int(1 << (to.bits - 1)) as u64
                }
                None => to.saturate(value as i128),
            }
        }
    };
    match (to.count, from.count) {
        (1, 1) => d.map([from], move |[a]| element(a)),
        (2, 1) => d.map([from; 2], move |[high, low]| element(high) << to.bits | element(low)),
        (2, 2) => d.map([U32], move |[a]| {
            element(a >> from.bits & from.mask()) << to.bits | element(a & from.mask())
        }),
        _ => Err(Reject::Unsupported),
    }
}

fn pack(d: &mut Decoder<'_, '_>) -> Decoded {
    d.need("sat")?;
    let (to, from) = (d.ty()?, d.ty()?);
    if to.bits > 16 {
        return d.mismatch();
    }
    let narrow = move |value| to.saturate(from.int(value)) & to.mask();
    let pair = move |high, low| narrow(high) << to.bits | narrow(low);
    match d.has("b32") {
        true => d.map([U32; 3], move |[a, b, c]| c << (2 * to.bits) | pair(a, b)),
        false => d.map([U32; 2], move |[a, b]| pair(a, b)),
    }
}
