//! The least and the greatest that a number can be, whatever the launch.

/// An end that is this far out stands for no end on its own side.
const FAR: i128 = 1 << 120;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub least: i128,
    pub most: i128,
}

impl Interval {
    pub const NATURAL: Self = Self { least: 0, most: FAR };

    pub const fn new(least: i128, most: i128) -> Self {
        Self { least, most }
    }

    pub const fn exactly(value: i128) -> Self {
        Self::new(value, value)
    }

    /// All that an integer of so many bits can be.
    pub fn of_type(bits: u32, is_signed: bool) -> Self {
        let least = if is_signed { -(1 << (bits - 1)) } else { 0 };
        Self::new(least, least + (1 << bits) - 1)
    }

    pub fn contains(self, other: Self) -> bool {
        self.least <= other.least && other.most <= self.most
    }

    pub fn hull(self, other: Self) -> Self {
        Self::new(self.least.min(other.least), self.most.max(other.most))
    }

    /// Of a number that is in both. If there is none, any interval is right.
    pub fn meet(self, other: Self) -> Self {
        let least = self.least.max(other.least);
        Self::new(least, self.most.min(other.most).max(least))
    }

    pub fn plus(self, other: Self) -> Self {
        let add = |a: i128, b: i128, open| match a == open || b == open {
            true => open,
            false => (a + b).clamp(-FAR, FAR),
        };
        Self::new(add(self.least, other.least, -FAR), add(self.most, other.most, FAR))
    }

    pub fn negated(self) -> Self {
        Self::new(-self.most, -self.least)
    }

    pub fn times(self, other: Self) -> Self {
        let corner = |a: i128, b: i128| Self::exactly(a.saturating_mul(b).clamp(-FAR, FAR));
        let side = |a| corner(a, other.least).hull(corner(a, other.most));
        side(self.least).hull(side(self.most))
    }

    /// Of the quotient by a positive number, rounded down.
    pub fn over(self, divisor: i128) -> Self {
        let divide = |end: i128, open| if end == open { open } else { end.div_euclid(divisor) };
        Self::new(divide(self.least, -FAR), divide(self.most, FAR))
    }
}
