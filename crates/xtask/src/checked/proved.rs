//! What proofs cost: no machine instruction, and a small part of the assembler's time.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cuvise::ptx::internal::check::{self, Demands, Variant};
use cuvise::ptx::internal::cut::{Builds, Index};

use super::machine_code::Assembler;
use crate::judge::in_parallel;

const ASSEMBLER: Assembler = Assembler::new("12.9", 90);

/// How much asking for a checked kernel may add to the time of ptxas.
const TIME_GOAL: f64 = 0.1;

/// The least of so many timings counts, as another process may have had the core.
const TIMINGS: usize = 3;

/// Whose instructions a proved launch runs.
#[derive(Clone, Copy, PartialEq)]
enum Likeness {
    /// Those of the kernel in its whole file.
    File,
    /// Those of the kernel alone, whose module has its tables and functions in other places.
    Alone,
    None,
}

struct Measured {
    name: String,
    /// `None` if no launch of it can be proved completely.
    likeness: Option<Likeness>,
    has_state: bool,
    proving: Duration,
    assembling: Duration,
}

fn least_time<T>(work: impl Fn() -> T) -> Duration {
    let timed = |_| {
        let start = Instant::now();
        std::hint::black_box(work());
        start.elapsed()
    };
    (0..TIMINGS).map(timed).min().unwrap_or_default()
}

/// Holds the kernel that a proved launch runs against the same one in all of its file.
fn measure_file(file: &Path, stride: usize) -> Result<Vec<Measured>> {
    let builds = Builds::new([std::fs::read(file)?])?;
    let build = &builds.all()[0];
    let names = build.kernel_names().step_by(stride);
    let kernels = Vec::from_iter(names.filter_map(|name| Some((name, loaded(build, name)?))));
    if kernels.is_empty() || !ASSEMBLER.takes(build.text())? {
        return Ok(Vec::new());
    }
    let names = Vec::from_iter(kernels.iter().map(|(name, _)| *name));
    let authors = ASSEMBLER.assemble_each(build.text(), &names)?;
    in_parallel(
        &Vec::from_iter(kernels.iter().zip(authors)),
        |((name, (text, is_proved)), authors)| {
            let ours =
                ASSEMBLER.assemble(text, name).with_context(|| file.display().to_string())?;
            let likeness = if ours.listing() == authors.listing() {
                Likeness::File
            } else if ours.listing() == ASSEMBLER.assemble(&build.cut(&[name]), name)?.listing() {
                Likeness::Alone
            } else {
                Likeness::None
            };
            Ok(Measured {
                name: (*name).to_owned(),
                likeness: is_proved.then_some(likeness),
                has_state: build.has_state(name),
                proving: least_time(|| check::conditions(build, name)),
                assembling: ours.time,
            })
        },
    )
}

/// The module that has the kernel with no tests, and whether any launch takes that. `None` if it is refused.
fn loaded(build: &Index<'_>, name: &str) -> Option<(String, bool)> {
    let demands = Demands { is_for_launches: true, ..Demands::default() };
    let mut first = check::check_with(build, &[name], &demands).ok()?;
    let plan = first.plans.remove(0).ok()?;
    let has_original = plan.variant == Variant::Original || build.has_state(name);
    let text = if has_original { first.text } else { build.cut(&[name]) };
    Some((text, plan.conditions?.may_take(Variant::Original)))
}

/// Prints how many can be proved, and fails if a proved launch runs other code than its original.
fn measure(title: &str, files: &[PathBuf], stride: usize) -> Result<Vec<Measured>> {
    let all = in_parallel(files, |file| measure_file(file, stride))?;
    let all: Vec<_> = all.into_iter().flatten().collect();
    let proved: Vec<_> = all.iter().filter(|it| it.likeness.is_some()).collect();
    let changed = proved.iter().filter(|it| it.likeness == Some(Likeness::None));
    let changed: Vec<_> = changed.map(|it| it.name.as_str()).collect();
    ensure!(changed.is_empty(), "a proved launch runs other code: {}", changed.join(", "));
    ensure!(!proved.is_empty(), "none of {title} can be proved");
    println!(
        "{title}: {} of {} can be proved completely, {} of them with state, and have the machine \
         instructions of their originals; {} only of those once they are cut out",
        proved.len(),
        all.len(),
        proved.iter().filter(|it| it.has_state).count(),
        proved.iter().filter(|it| it.likeness == Some(Likeness::Alone)).count()
    );
    Ok(all)
}

pub fn check(title: &str, files: &[PathBuf], stride: usize) -> Result<()> {
    measure(title, files, stride).map(drop)
}

pub fn bench(title: &str, files: &[PathBuf], stride: usize) -> Result<()> {
    let mut all = measure(title, files, stride)?;
    let share = |it: &Measured| it.proving.div_duration_f64(it.assembling);
    all.sort_by(|a, b| share(a).total_cmp(&share(b)));
    let sum = |of: fn(&Measured) -> Duration| all.iter().map(of).sum::<Duration>();
    let whole = sum(|it| it.proving).div_duration_f64(sum(|it| it.assembling));
    let at = |percent: usize| &all[(all.len() - 1) * percent / 100];
    println!(
        "time to prove {} of {title}, against that of ptxas: {whole:.3} in all (goal {TIME_GOAL}), median \
         {:.3}, last tenth {:.3}, most {:.3} ({})",
        all.len(),
        share(at(50)),
        share(at(90)),
        share(at(100)),
        at(100).name
    );
    ensure!(whole <= TIME_GOAL, "proving takes too long");
    Ok(())
}
