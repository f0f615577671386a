//! TODO

pub(crate) mod access;
pub(crate) mod board;
pub(crate) mod lanes;
pub(crate) mod number;
pub(crate) mod shape;
pub(crate) mod tensor;
pub(crate) mod window;
