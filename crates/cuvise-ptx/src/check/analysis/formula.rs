//! A value that can be computed just before a loop.

use crate::typed::Name;

/// It has 32 or 64 bits, as whatever uses it says, and its arithmetic wraps at those.
#[derive(Clone)]
pub(in crate::check) enum Formula<'a> {
    Constant(u64),
    /// What the register holds when the loop is entered.
    Register(Name<'a>),
    Add(Box<[Self; 2]>),
    Multiply(Box<[Self; 2]>),
    /// 32 bits, extended to 64.
    Widen {
        narrow: Box<Self>,
        is_signed: bool,
    },
    /// The low half of 64 bits.
    Narrow(Box<Self>),
}

impl Formula<'_> {
    /// `self + factor * other`
    pub fn plus(self, other: Self, factor: u64) -> Self {
        let product = match factor {
            1 => other,
            _ => Self::Multiply(Box::new([other, Self::Constant(factor)])),
        };
        match self {
            Self::Constant(0) => product,
            _ => Self::Add(Box::new([self, product])),
        }
    }
}
