//! How the host's time grows with the size of a job. The driver is the simulator doing no work, so the
//! time is nearly all cuvise's. Ten times the job must take under 15 times as long.

mod jobs;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use cuvise::Result;

use self::jobs::{JOBS, Job};

const MAX_RATIO: f64 = 15.0;
const TRIES: usize = 7;

fn time(job: &Job, size: usize) -> Result<Duration> {
    let context = "work=off".parse::<cuvise_sim::Machine>()?.context()?;
    let start = Instant::now();
    (job.run)(&context, size)?;
    Ok(start.elapsed())
}

fn main() -> Result<ExitCode> {
    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let mut verdict = ExitCode::SUCCESS;
    for job in JOBS.iter().filter(|job| wanted.as_ref().is_none_or(|it| job.name.contains(it))) {
        let mut small = Duration::MAX;
        let mut large = Duration::MAX;
        for _ in 0..TRIES {
            small = small.min(time(job, job.size)?);
            large = large.min(time(job, 10 * job.size)?);
        }
        let ratio = large.div_duration_f64(small);
        let Job { name, size, .. } = job;
        println!("{ratio:5.1}  {name}: {size} take {small:.1?}, ten times as many {large:.1?}");
        if ratio >= MAX_RATIO {
            verdict = ExitCode::FAILURE;
        }
    }
    Ok(verdict)
}
