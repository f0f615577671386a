//! PTX's numbers: its types, its floating-point formats, and arithmetic on one lane's values.

mod format;
mod mode;
mod reduction;
pub(crate) mod single;
mod ty;

pub(crate) use self::format::{F16, F32, F64, Format, Round, TF32, to_integer, to_odd};
pub(crate) use self::mode::{Mode, extremum, integer_to_double};
pub(crate) use self::reduction::Reduction;
pub(crate) use self::ty::{Class, PRED, Ty, U32, U64};
