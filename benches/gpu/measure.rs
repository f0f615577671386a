//! Timing several ways to do one thing, fairly, and printing the result.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;

const MIN_ROUNDS: usize = 9;
const ENOUGH_ROUNDS: usize = 30;
const MAX_ROUNDS: usize = 5000;

/// Two medians that are each known this well differ for certain if they are 5% apart.
const PRECISION: f64 = 0.02;

/// Does the thing once, and says how long the part that counts took.
pub type Contestant<'a> = Box<dyn FnMut() -> Result<Duration> + 'a>;

pub fn time<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let start = Instant::now();
    drop(work()?);
    Ok(start.elapsed())
}

/// A contestant of which all counts, the drop of its result included.
pub fn whole<'a, T>(mut work: impl FnMut() -> Result<T> + 'a) -> Contestant<'a> {
    Box::new(move || time(&mut work))
}

/// A median, in seconds.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub seconds: f64,
    /// Half the width of its 95% confidence interval, as a part of it.
    spread: f64,
}

impl Estimate {
    pub fn of(samples: &mut [Duration]) -> Self {
        samples.sort_unstable();
        let middle = samples.len() / 2;
        // The rank of the true median among the samples has a deviation of half their number's root.
        let reach = (samples.len().isqrt() + 1).min(middle);
        let width = samples[(middle + reach).min(samples.len() - 1)] - samples[middle - reach];
        let seconds = samples[middle].as_secs_f64();
        Self { seconds, spread: width.as_secs_f64() / 2.0 / seconds }
    }

    pub fn per(self, operations: u32) -> Self {
        Self { seconds: self.seconds / f64::from(operations), ..self }
    }

    /// As a rate, for this many bytes.
    pub fn rate(self, bytes: usize) -> String {
        let rate = bytes as f64 / self.seconds / f64::from(1 << 30);
        format!("{rate:.1} GiB/s ±{:.0}%", 100.0 * self.spread)
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2?} ±{:.0}%", Duration::from_secs_f64(self.seconds), 100.0 * self.spread)
    }
}

/// Runs the contestants in turn, in a new order each round so that none always follows another,
/// until every median is precise or the time is up.
pub fn compare(budget: Duration, mut contestants: Vec<Contestant<'_>>) -> Result<Vec<Estimate>> {
    for warm_up in &mut contestants {
        warm_up()?;
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut order = Vec::from_iter(0..contestants.len());
    let mut samples = vec![Vec::new(); contestants.len()];
    let start = Instant::now();
    for round in 1.. {
        random.shuffle(&mut order);
        for &index in &order {
            samples[index].push(contestants[index]()?);
        }
        let is_out_of_time = round >= MIN_ROUNDS && start.elapsed() >= budget;
        let is_precise = round % ENOUGH_ROUNDS == 0
            && samples.iter_mut().all(|samples| Estimate::of(samples).spread <= PRECISION);
        if is_out_of_time || is_precise || round == MAX_ROUNDS {
            break;
        }
    }
    Ok(samples.iter_mut().map(|samples| Estimate::of(samples)).collect())
}

/// Starts a Markdown table.
pub fn table(title: &str, columns: &[&str]) {
    println!("### {title}\n| | {} |\n|---|{}", columns.join(" | "), "---:|".repeat(columns.len()));
}

pub fn row(name: &str, cells: impl IntoIterator<Item = impl ToString>) {
    let cells: Vec<_> = cells.into_iter().map(|cell| cell.to_string()).collect();
    println!("| {name} | {} |", cells.join(" | "));
}
