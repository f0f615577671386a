//! Polynomials over whole numbers. Nothing here wraps.

use std::cmp::Ordering;
use std::ops::{Add, Neg, Sub};

/// A product that needs a larger coefficient, or more terms, is refused. So sums cannot overflow.
const MAX_COEFFICIENT: u128 = 1 << 100;
const MAX_TERMS: usize = 48;

const ATOM_BITS: u32 = u16::BITS;
const MAX_DEGREE: usize = (u128::BITS / ATOM_BITS) as usize;

/// An unknown whole number. An atom comes after all that define it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Atom(pub(super) u16);

/// A product of atoms, packed with the latest at the top.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Monomial(u128);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub monomial: Monomial,
    pub coefficient: i128,
}

/// The greatest monomial *leads*. None comes twice, or has the coefficient 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Poly(Vec<Term>);

impl Atom {
    pub(super) const FIRST_VARYING: u16 = 1 << 14;

    /// Whether the launch decides it, so that the host can work it out.
    pub fn is_uniform(self) -> bool {
        self.0 < Self::FIRST_VARYING
    }
}

impl Monomial {
    pub const ONE: Self = Self(0);

    /// The latest first.
    pub fn atoms(self) -> impl Iterator<Item = Atom> + Clone {
        let rests = std::iter::successors(Some(self), |rest| Some(Self(rest.0 << ATOM_BITS)));
        rests.map_while(Self::lead)
    }

    pub fn lead(self) -> Option<Atom> {
        (self != Self::ONE).then_some(Atom((self.0 >> (u128::BITS - ATOM_BITS)) as u16))
    }

    /// Without its leading atom.
    pub fn rest(self) -> Self {
        Self(self.0 << ATOM_BITS)
    }

    pub fn is_uniform(self) -> bool {
        self.lead().is_none_or(Atom::is_uniform)
    }

    /// Without its uniform atoms.
    pub fn varying(self) -> Self {
        let count = self.atoms().take_while(|atom| !atom.is_uniform()).count() as u32;
        Self(self.0 & !u128::MAX.unbounded_shr(count * ATOM_BITS))
    }

    fn of(atoms: &[u16]) -> Self {
        let push = |rest: u128, &atom: &u16| {
            rest >> ATOM_BITS | u128::from(atom) << (u128::BITS - ATOM_BITS)
        };
        Self(atoms.iter().rev().fold(0, push))
    }

    fn times(self, other: Self) -> Option<Self> {
        if self == Self::ONE || other == Self::ONE {
            return Some(Self(self.0 | other.0));
        }
        let mut atoms = [0; MAX_DEGREE];
        for (position, atom) in self.atoms().chain(other.atoms()).enumerate() {
            *atoms.get_mut(position)? = atom.0;
        }
        atoms.sort_unstable_by(|a, b| b.cmp(a));
        Some(Self::of(&atoms))
    }

    /// `None` unless `divisor` divides it.
    pub fn over(self, divisor: Self) -> Option<Self> {
        if divisor == Self::ONE {
            return Some(self);
        }
        let mut left = divisor;
        let mut atoms = [0; MAX_DEGREE];
        let mut count = 0;
        for atom in self.atoms() {
            if left.lead() == Some(atom) {
                left = left.rest();
            } else {
                atoms[count] = atom.0;
                count += 1;
            }
        }
        (left == Self::ONE).then(|| Self::of(&atoms[..count]))
    }
}

impl From<Atom> for Monomial {
    fn from(atom: Atom) -> Self {
        Self::of(&[atom.0])
    }
}

impl Term {
    pub fn constant(coefficient: i128) -> Self {
        Self { monomial: Monomial::ONE, coefficient }
    }

    /// `None` unless `divisor` divides it.
    pub fn over(self, divisor: Self) -> Option<Self> {
        let monomial = self.monomial.over(divisor.monomial)?;
        let is_multiple = self.coefficient % divisor.coefficient == 0;
        is_multiple.then(|| Self { monomial, coefficient: self.coefficient / divisor.coefficient })
    }
}

impl Poly {
    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    pub fn lead(&self) -> Option<Term> {
        self.0.first().copied()
    }

    pub fn leading_atom(&self) -> Option<Atom> {
        self.lead()?.monomial.lead()
    }

    /// An atom can come twice.
    pub fn atoms(&self) -> impl Iterator<Item = Atom> {
        self.0.iter().flat_map(|term| term.monomial.atoms())
    }

    pub fn has(&self, atom: Atom) -> bool {
        self.atoms().any(|it| it == atom)
    }

    pub fn is_uniform(&self) -> bool {
        self.leading_atom().is_none_or(Atom::is_uniform)
    }

    pub fn coefficient(&self, monomial: Monomial) -> i128 {
        self.0.iter().find(|it| it.monomial == monomial).map_or(0, |it| it.coefficient)
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.leading_atom().is_none().then(|| self.coefficient(Monomial::ONE))
    }

    /// The terms that are wanted, and the others.
    pub fn partition(&self, is_wanted: impl Fn(&Term) -> bool) -> (Self, Self) {
        let (wanted, others) = self.0.iter().partition(|term| is_wanted(term));
        (Self(wanted), Self(others))
    }

    /// Its varying terms, and its uniform ones.
    pub fn split(&self) -> (Self, Self) {
        self.partition(|term| !term.monomial.is_uniform())
    }

    /// The greatest divisor of all its coefficients, or 0 if it has none.
    pub fn content(&self) -> i128 {
        self.0.iter().fold(0, |all, term| gcd(all, term.coefficient))
    }

    /// With each coefficient replaced.
    pub fn map(&self, change: impl Fn(i128) -> i128) -> Self {
        let all = self.0.iter().map(|&it| Term { coefficient: change(it.coefficient), ..it });
        Self(all.filter(|term| term.coefficient != 0).collect())
    }

    /// The `q` and `r` for which it is `divisor * q + r`, where no term of `r` is a multiple of `divisor`.
    pub fn divide(&self, divisor: Term) -> (Self, Self) {
        let mut parts = (Self::default(), Self::default());
        for &term in &self.0 {
            match term.over(divisor) {
                Some(quotient) => parts.0.0.push(quotient),
                None => parts.1.0.push(term),
            }
        }
        parts
    }

    pub fn scaled(&self, by: Term) -> Option<Self> {
        let times = |term: &Term| {
            let coefficient = term.coefficient.checked_mul(by.coefficient)?;
            let monomial = term.monomial.times(by.monomial)?;
            (coefficient.unsigned_abs() <= MAX_COEFFICIENT)
                .then_some(Term { monomial, coefficient })
        };
        let terms = if by.coefficient == 0 { &[] } else { &self.0[..] };
        terms.iter().map(times).collect::<Option<_>>().map(Self)
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let mut product = Self::default();
        for &term in &other.0 {
            product = &product + &self.scaled(term)?;
        }
        (product.0.len() <= MAX_TERMS).then_some(product)
    }

    /// With `value` in place of `atom`. `value` may have that atom too.
    pub fn with(&self, atom: Atom, value: &Self) -> Option<Self> {
        let (quotient, rest) = self.divide(Term { monomial: atom.into(), coefficient: 1 });
        if quotient.0.is_empty() {
            return Some(rest);
        }
        Some(&rest + &quotient.with(atom, value)?.times(value)?)
    }

    fn merged(&self, other: &[Term], sign: i128) -> Self {
        let mut terms = Vec::with_capacity(self.0.len() + other.len());
        let mut ours = self.0.iter().copied().peekable();
        for &Term { monomial, coefficient } in other {
            let mut coefficient = sign * coefficient;
            while let Some(term) = ours.next_if(|it| it.monomial >= monomial) {
                match term.monomial.cmp(&monomial) {
                    Ordering::Equal => coefficient += term.coefficient,
                    _ => terms.push(term),
                }
            }
            terms.extend((coefficient != 0).then_some(Term { monomial, coefficient }));
        }
        terms.extend(ours);
        Self(terms)
    }
}

pub fn gcd(a: i128, b: i128) -> i128 {
    let [mut a, mut b] = [a, b].map(i128::unsigned_abs);
    while a != 1 && b != 0 {
        (a, b) = (b, a % b);
    }
    a as i128
}

impl From<Term> for Poly {
    fn from(term: Term) -> Self {
        Self(Vec::from_iter((term.coefficient != 0).then_some(term)))
    }
}

impl From<i128> for Poly {
    fn from(constant: i128) -> Self {
        Term::constant(constant).into()
    }
}

impl From<Atom> for Poly {
    fn from(atom: Atom) -> Self {
        Term { monomial: atom.into(), coefficient: 1 }.into()
    }
}

impl Add for &Poly {
    type Output = Poly;

    fn add(self, other: Self) -> Poly {
        self.merged(&other.0, 1)
    }
}

impl Sub for &Poly {
    type Output = Poly;

    fn sub(self, other: Self) -> Poly {
        self.merged(&other.0, -1)
    }
}

impl Add<i128> for &Poly {
    type Output = Poly;

    fn add(self, constant: i128) -> Poly {
        self.merged(&[Term::constant(constant)], 1)
    }
}

impl Sub<i128> for &Poly {
    type Output = Poly;

    fn sub(self, constant: i128) -> Poly {
        self.merged(&[Term::constant(constant)], -1)
    }
}

impl Neg for &Poly {
    type Output = Poly;

    fn neg(self) -> Poly {
        self.map(|coefficient| -coefficient)
    }
}

impl Neg for Term {
    type Output = Self;

    fn neg(self) -> Self {
        Self { coefficient: -self.coefficient, ..self }
    }
}
