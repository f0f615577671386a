//! The check pass, before NVIDIA's real assemblers and under many launches.

mod bench;
mod machine_code;
mod mutants;
mod sweep;
mod traps;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cuvise::ptx::Refusal;
use cuvise::ptx::internal::check::{self, Plan};
use cuvise::ptx::internal::cut::Builds;

pub use self::bench::bench;
pub use self::mutants::mutants;
use crate::candle;
use crate::shell::{cargo, run};

/// One kernel, cut out of its file.
struct Sample {
    file: PathBuf,
    name: String,
    original: String,
    checked: Result<(String, Plan), Refusal>,
}

/// One in `stride` of the kernels of `file`. A file that is damaged has none.
fn samples(file: &Path, stride: usize) -> Result<Vec<Sample>> {
    let Ok(builds) = Builds::new([fs::read(file)?]) else { return Ok(Vec::new()) };
    let build = &builds.all()[0];
    let sample = |name: &str| {
        let checked = check::check(&builds, build, &[name]);
        let checked = checked.and_then(|mut it| Ok((it.text, it.plans.remove(0)?)));
        Sample { file: file.into(), name: name.into(), original: build.cut(&[name]), checked }
    };
    Ok(build.kernel_names().step_by(stride).map(sample).collect())
}

pub fn check(folders: &[PathBuf], quick: bool) -> Result<()> {
    traps::check()?;
    sweep::check(folders, quick)?;
    let candle = candle::files(89, true)?;
    let mut launches = cargo();
    launches.args(["test", "--features=toolkits", "--test=checked"]);
    if !quick {
        launches.arg("--release").env("CUVISE_LAUNCHES", "50000");
    }
    run(launches
        .args(["--", "--show-output", "seeded"])
        .env("CANDLE_PTX", candle[0].with_file_name("")))
}
