//! The prover at its edge: launches with the least memory that it accepts, and with one byte less.
//!
//! A bound that is too low by one is then an overrun of the kernel as it was written, which the simulator
//! finds. Scalars are negative, huge, or such that products wrap.

use std::sync::Arc;

use fastrand::Rng;

use crate::case::{Argument, Case};
use crate::real::{self, Real};
use crate::trial::{Outcome, Side, Way, is_access};
use crate::{indices, launches, ordinary};

/// How often each kernel is put to the prover before the next is taken.
const TRIES_OF_EACH: usize = 24;

struct Sweep {
    side: Side,
    /// Launches with no test, and with only those that need the GPU.
    proved: u64,
    lean: u64,
    /// Those of them with an extreme scalar.
    extreme: u64,
    /// Launches with one byte less, and those of them that needed it.
    short: u64,
    exact: u64,
    /// Cases that are not proved with all their memory. They are not launched.
    declined: u64,
}

/// A number near one at which something wraps.
fn extreme(random: &mut Rng) -> u64 {
    let power =
        1_u64 << random.choice([0, 0, 15, 16, 24, 29, 30, 31, 31, 32, 32, 33, 62, 63]).unwrap();
    let near = match random.u8(..4) {
        0 => power.wrapping_neg(),
        1 => power / random.u64(1..8),
        _ => power,
    };
    near.wrapping_add_signed(random.i64(-3..3) * random.choice([1, 1, 8]).unwrap())
}

/// Changes one scalar or the shape, and says whether that has become extreme.
fn strain(case: &mut Case, random: &mut Rng) -> bool {
    let is_extreme = random.bool();
    let scalars = case.arguments.iter_mut();
    let mut scalars: Vec<_> =
        scalars.filter(|it| matches!(it, Argument::Int(_) | Argument::Long(_))).collect();
    let scalar = random.choice(&mut scalars);
    let mut changed = |old: u64| match is_extreme {
        true => extreme(random),
        false => old.wrapping_add_signed(random.i64(-6..3)),
    };
    match scalar {
        Some(Argument::Int(value)) => *value = changed((*value).into()) as u32,
        Some(Argument::Long(value)) => *value = changed(*value),
        _ => return false,
    }
    is_extreme
}

/// The least number up to `most` that is accepted.
fn least(most: usize, mut accepts: impl FnMut(usize) -> bool) -> usize {
    let mut open = 0..most;
    while !open.is_empty() {
        // The lengths of a real kernel's launch are mostly exact already.
        let middle = if open.end == most { most - 1 } else { open.start.midpoint(open.end) };
        open = if accepts(middle) { open.start..middle } else { middle + 1..open.end };
    }
    open.end
}

impl Sweep {
    fn new(side: Side) -> Self {
        Self { side, proved: 0, lean: 0, extreme: 0, short: 0, exact: 0, declined: 0 }
    }

    fn launches(&self) -> u64 {
        self.proved + self.lean + self.short
    }

    /// Cuts the shared memory and each view as far as the proof stays as good, and says if that is complete.
    fn tighten(&mut self, case: &mut Case) -> Option<bool> {
        let (is_complete, shared_bytes, lengths) = self.side.with_proofs(case, |proof| {
            let mut lengths = Vec::from_iter(case.views.iter().map(|it| it.bytes.len()));
            let first =
                Some(proof(case.shared_bytes, &lengths)).filter(|it| !it.needs_all_tests())?;
            let mut accepts = |shared_bytes: usize, lengths: &[usize]| {
                let other = proof(shared_bytes as u32, lengths);
                other.is_complete() || !first.is_complete() && !other.needs_all_tests()
            };
            let shared_bytes = least(case.shared_bytes as usize, |it| accepts(it, &lengths));
            for position in 0..lengths.len() {
                let mut cut = lengths.clone();
                lengths[position] = least(lengths[position], |length| {
                    cut[position] = length;
                    accepts(shared_bytes, &cut)
                });
            }
            Some((first.is_complete(), shared_bytes, lengths))
        })?;
        case.shared_bytes = shared_bytes as u32;
        case.views.iter_mut().zip(lengths).for_each(|(view, length)| view.bytes.truncate(length));
        Some(is_complete)
    }

    /// Whether a test of the launch failed. `None` if it was refused, or does not end.
    fn launch(&mut self, case: &Case) -> Option<bool> {
        match self.side.outcome(case) {
            Outcome::Fault(report) if is_access(&report) => {
                let lengths = Vec::from_iter(case.views.iter().map(|it| it.bytes.len()));
                let shape = (case.grid, case.block, case.shared_bytes);
                panic!("{}\n{shape:?}, {:?}, {lengths:?}: {report}", case.ptx, case.arguments);
            }
            Outcome::Fault(_) | Outcome::Refused(_) => None,
            outcome => Some(matches!(outcome, Outcome::Violation(_))),
        }
    }

    fn try_case(&mut self, mut case: Case, random: &mut Rng) {
        let changes = random.choice([0, 1, 1, 2]).unwrap();
        let is_extreme = (0..changes).filter(|_| strain(&mut case, random)).count() > 0;
        let Some(is_complete) = self.tighten(&mut case) else {
            self.declined += 1;
            return;
        };
        let Some(has_failed) = self.launch(&case) else { return };
        *(if is_complete { &mut self.proved } else { &mut self.lean }) += 1;
        self.extreme += u64::from(is_extreme);

        let views = case.views.iter_mut().filter(|it| !it.bytes.is_empty());
        if let Some(view) = random.choice(Vec::from_iter(views)).filter(|_| !has_failed) {
            view.bytes.pop();
            self.short += 1;
            self.exact += u64::from(self.launch(&case) == Some(true));
        }
    }

    /// Prints the counts, and fails if the launches were too one-sided to show much.
    fn conclude(&self, title: &str) {
        let &Self { proved, lean, extreme, short, exact, declined, .. } = self;
        println!(
            "{} launches of {title} with the least memory: {proved} proved and {lean} lean, {extreme} of \
             them with an extreme scalar; {short} one byte short, of which {exact} were reported; \
             {declined} more were not proved",
            self.launches()
        );
        assert!(proved > self.launches() / 3 && extreme > proved / 20 && exact > short / 4);
    }
}

fn sweep_real(title: &str, kernels: &[Real], launches: u64) {
    let mut sweep = Sweep::new(Side::new(Way::Checked));
    let random = &mut Rng::with_seed(launches);
    while sweep.launches() < launches {
        let kernel = random.choice(kernels).unwrap();
        for _ in 0..TRIES_OF_EACH.div_ceil(kernel.rarity as usize) {
            sweep.try_case(kernel.case(random), random);
        }
    }
    sweep.conclude(title);
}

#[test]
fn generated_kernels_stay_in_the_least_memory_that_is_proved() {
    let mut sweep = Sweep::new(Side::with(Way::Checked, "races=off,steps=5000"));
    let launches = 20 * launches(1200);
    for seed in 0.. {
        let random = &mut Rng::with_seed(seed);
        let ptx: Arc<str> = indices::kernel(random).into();
        (0..TRIES_OF_EACH).for_each(|_| sweep.try_case(indices::case(&ptx, random), random));
        if sweep.launches() >= launches {
            break;
        }
    }
    sweep.conclude("generated kernels");
}

#[test]
fn real_kernels_stay_in_the_least_memory_that_is_proved() {
    let kernels = [ordinary::all(), ordinary::gpt2(), real::tiled()];
    sweep_real("real kernels", &Vec::from_iter(kernels.into_iter().flatten()), launches(1200));
}

#[cfg(feature = "toolkits")]
#[test]
fn candles_kernels_stay_in_the_least_memory_that_is_proved() {
    let kernels = crate::candle::all_with_no_loaded_index();
    sweep_real("candle's kernels", &kernels, launches(1200) / 4);
}
