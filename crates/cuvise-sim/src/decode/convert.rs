//! `cvt`.

use cuvise_ptx::internal::typed::{Flag, Rounding, Type};

use super::decoder::{Decoded, Decoder, Reject};
use crate::code::{Compute, Spread};
use crate::gpu::number::{
    F32, F64, Mode, Round, TF32, Ty, U32, integer_to_double, single, to_integer, to_odd,
};

/// How one element is converted.
#[derive(Clone, Copy)]
struct Conversion {
    to: Ty,
    from: Ty,
    /// How a float is rounded to a whole number first.
    whole: Option<Round>,
    mode: Mode,
}

impl Conversion {
    fn apply(self, bits: u64) -> u64 {
        let Self { to, from, mode, .. } = self;
        // `.ftz` applies only to whichever side is `f32`.
        let side = |format| Mode { format, flushes: mode.flushes && format == F32, ..mode };
        let Some(source) = from.format() else {
            let exact = from.int(bits);
            return match to.format() {
                None if mode.saturates => to.saturate(exact),
                None => to.int(exact as u64) as u64,
                Some(F64) => mode.write(integer_to_double(exact, mode.round)),
                Some(format) => {
                    let near = exact as f64;
                    side(format).write(to_odd(near, (exact - near as i128) as f64))
                }
            };
        };
        let value = side(source).read(bits);
        let value = self.whole.map_or(value, |round| to_integer(value, round));
        match to.format() {
            Some(TF32) => side(TF32).write(value) << 13,
            Some(format) => side(format).write(value),
            None if value.is_nan() && from.bits.max(to.bits) == 64 => {
                to.int(1 << (to.bits - 1)) as u64
            }
            None => to.saturate(value as i128),
        }
    }
}

pub(super) fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    let to = d.ty()?;
    let from = d.ty()?;
    if to.bits.max(from.bits) > 64 {
        return Err(Reject::Unsupported);
    }
    let whole = d.take_if(|suffix| match suffix.try_into().ok()? {
        Rounding::Rni => Some(Round::Nearest),
        Rounding::Rzi => Some(Round::Zero),
        Rounding::Rmi => Some(Round::Down),
        Rounding::Rpi => Some(Round::Up),
        _ => None,
    });
    let mode = d.mode(to.format().unwrap_or(F64));
    let conversion = Conversion { to, from, whole, mode };
    let pair = move |high, low| conversion.apply(high) << to.bits | conversion.apply(low);
    let is_between_integers = to.format().or(from.format()).is_none();
    let only_saturates = whole.is_none() && mode == Mode { saturates: true, ..Mode::plain(F32) };
    match (to.count, from.count) {
        (1, 1) if is_between_integers && !mode.saturates => {
            let [read, write] = [from, to].map(Ty::extension);
            let (register, inputs) = d.shape([from])?;
            let resize = Compute::vector(register, inputs, move |[a]| write(read(a)));
            d.compute(resize.spreading(Spread::Moved))
        }
        (1, 1) if from.is_single() && only_saturates => {
            d.map_fast([from], |[a]| single::write(single::saturate(single::read(a))))
        }
        (1, 1) => d.map([from], move |[a]| conversion.apply(a)),
        (2, 1) => {
            let (register, inputs) = d.shape([from; 2])?;
            let convert = Compute::new(register, inputs, move |[high, low]| pair(high, low));
            d.compute(convert.spreading(Spread::Packed))
        }
        (2, 2) => d.map([U32], move |[a]| pair(a >> from.bits & from.mask(), a & from.mask())),
        _ => Err(Reject::Unsupported),
    }
}

/// `cvt.pack`
pub(super) fn pack(d: &mut Decoder<'_, '_>) -> Decoded {
    d.one_of(&[(Flag::Sat, ())])?;
    let to = d.ty()?;
    let from = d.ty()?;
    if to.bits > 16 {
        return Err(Reject::Mismatch);
    }
    let narrow = move |value| to.saturate(from.int(value)) & to.mask();
    let pair = move |high, low| narrow(high) << to.bits | narrow(low);
    if d.has(Type::B32) {
        d.map([U32; 3], move |[a, b, c]| c << (2 * to.bits) | pair(a, b))
    } else {
        d.map([U32; 2], move |[a, b]| pair(a, b))
    }
}
