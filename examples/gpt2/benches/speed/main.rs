//! Tokens a second on the GPU: direct and recorded, checked and unchecked.
//!
//! The model has distilgpt2's shape and random weights. `--quick` takes a tiny one, to show that the
//! program works.
//!
//! The example's `model.rs` and `decoder.rs` are compiled here a second time, where `crate::kernels`
//! has unchecked launchers. So all four ways run the same source.

#[path = "../../src/decoder.rs"]
mod decoder;
mod kernels;
#[path = "../../src/model.rs"]
mod model;
#[path = "../../tests/answers/random_model.rs"]
mod random_model;

use std::time::Instant;

use anyhow::{Result, ensure};
use cuvise::{Driver, Stream};
use gpt2::config::{self, Config};
use gpt2::source::Source;
use gpt2::weights::{self, Weights};

use crate::random_model::{RandomModel, Sizes, TINY};

const DISTILGPT2: Sizes =
    Sizes { layers: 6, heads: 12, width: 768, positions: 1024, vocabulary: 50257 };

/// The checked ways come first, and vouch for the launches of the unchecked ones.
const WAYS: [Way; 4] =
    [Way::CheckedDirect, Way::CheckedRecorded, Way::UncheckedDirect, Way::UncheckedRecorded];

#[derive(Clone, Copy, Debug)]
enum Way {
    CheckedDirect,
    CheckedRecorded,
    UncheckedDirect,
    UncheckedRecorded,
}

struct Bench<'a> {
    stream: &'a Stream,
    checked: gpt2::model::Model<'a>,
    unchecked: model::Model<'a>,
    /// How many are timed in each run.
    tokens: u32,
}

struct Run {
    tokens_a_second: f64,
    last_logits: Vec<f32>,
}

impl Bench<'_> {
    fn run(&self, way: Way) -> Result<Run> {
        match way {
            Way::CheckedDirect => {
                let mut decoder = gpt2::decoder::Decoder::direct(self.stream, &self.checked)?;
                self.time(|token| decoder.step(token))
            }
            Way::CheckedRecorded => {
                let mut decoder = gpt2::decoder::Decoder::recorded(self.stream, &self.checked)?;
                self.time(|token| decoder.step(token))
            }
            Way::UncheckedDirect => {
                let mut decoder = decoder::Decoder::direct(self.stream, &self.unchecked)?;
                self.time(|token| decoder.step(token))
            }
            Way::UncheckedRecorded => {
                let mut decoder = decoder::Decoder::recorded(self.stream, &self.unchecked)?;
                self.time(|token| decoder.step(token))
            }
        }
    }

    /// Times all that a token costs: the uploads, the pass, the download and the choice.
    fn time(&self, mut step: impl FnMut(u32) -> Result<Vec<f32>>) -> Result<Run> {
        // The first step may compile kernels or send the graph to the GPU.
        let mut logits = step(0)?;
        let start = Instant::now();
        for token in 1..=self.tokens {
            // Every way must get the same text, even where two logits nearly tie.
            std::hint::black_box(decoder::likeliest(&logits));
            logits = step(token)?;
        }
        let tokens_a_second = f64::from(self.tokens) / start.elapsed().as_secs_f64();
        Ok(Run { tokens_a_second, last_logits: logits })
    }
}

fn main() -> Result<()> {
    let is_quick = std::env::args().any(|word| word == "--quick");
    let context = Driver::load()?.device(0)?.primary_context()?;
    let stream = context.stream()?;

    let folder = tempfile::tempdir()?;
    RandomModel::new(if is_quick { &TINY } else { &DISTILGPT2 }).save(folder.path())?;
    let source = Source::Folder(folder.path().into());
    let config = Config::load(&source)?;
    let weights = Weights::load(&stream, &config, &source.file("model.safetensors")?)?;
    let bench = Bench {
        stream: &stream,
        checked: gpt2::model::Model::new(&context, &config, &weights)?,
        unchecked: model::Model::new(&context, &config, &weights)?,
        tokens: if is_quick { 4 } else { 128 },
    };

    // The ways take turns, so that a GPU whose clock drifts favours none.
    let rounds = if is_quick { 3 } else { 7 };
    let expected = bench.run(Way::CheckedDirect)?.last_logits;
    let mut rates = WAYS.map(|_| Vec::new());
    for _ in 0..rounds {
        for (way, rates) in WAYS.into_iter().zip(&mut rates) {
            let run = bench.run(way)?;
            let agrees = run.last_logits.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-3);
            ensure!(agrees, "{way:?} gives other logits than the first run");
            rates.push(run.tokens_a_second);
        }
    }

    let [checked_direct, checked_recorded, unchecked_direct, unchecked_recorded] = rates.map(cell);
    println!(
        "### GPT-2, {} layers of width {}: tokens a second, median (range) of {rounds} runs of {}",
        config.layers, config.width, bench.tokens,
    );
    println!("| | Checked | Unchecked |\n|---|---:|---:|");
    println!("| Direct | {checked_direct} | {unchecked_direct} |");
    println!("| Recorded | {checked_recorded} | {unchecked_recorded} |");
    Ok(())
}

fn cell(mut rates: Vec<f64>) -> String {
    rates.sort_by(f64::total_cmp);
    format!("{:.0} ({:.0} to {:.0})", rates[rates.len() / 2], rates[0], rates[rates.len() - 1])
}
