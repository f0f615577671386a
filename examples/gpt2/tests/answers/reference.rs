//! What transformers answered, and holding our forward pass against that.

use anyhow::{Result, ensure};
use cuvise::Context;
use gpt2::config::Config;
use gpt2::decoder::{Decoder, likeliest};
use gpt2::model::Model;
use gpt2::source::Source;
use gpt2::text::Tokenizer;
use gpt2::weights::Weights;
use serde::Deserialize;

const TOLERANCE: f32 = 1e-3;

/// The output of `reference.py`.
#[derive(Deserialize)]
pub struct Reference {
    pub prompt: String,
    pub prompt_tokens: Vec<u32>,
    pub new_tokens: Vec<u32>,
    pub new_text: String,
    /// A row for each step, those of the prompt included.
    pub logits: Vec<Vec<f32>>,
}

impl Reference {
    /// The recorded answers for the tiny random model.
    pub fn tiny() -> Result<Self> {
        Ok(serde_json::from_str(include_str!("tiny.json"))?)
    }

    /// Loads `model` as the program does, and compares a direct run and a recorded one.
    pub fn check(&self, context: &Context, model: &str) -> Result<()> {
        let source = Source::new(model)?;
        let config = Config::load(&source)?;
        let prompt = Tokenizer::load(&source)?.encode(&self.prompt)?;
        ensure!(prompt == self.prompt_tokens, "the prompt became {prompt:?}");

        let stream = context.stream()?;
        let weights = Weights::load(&stream, &config, &source.file("model.safetensors")?)?;
        let model = Model::new(context, &config, &weights)?;
        self.check_decoder("direct", Decoder::direct(&stream, &model)?)?;
        self.check_decoder("recorded", Decoder::recorded(&stream, &model)?)
    }

    fn check_decoder(&self, way: &str, mut decoder: Decoder) -> Result<()> {
        let mut tokens = self.prompt_tokens.clone();
        let mut logits = Vec::new();
        for step in 0..self.logits.len() {
            logits.push(decoder.step(tokens[step])?);
            if step + 1 == tokens.len() {
                tokens.push(likeliest(&logits[step]));
            }
        }
        let difference = self.largest_difference(&logits, TOLERANCE)?;
        let new_tokens = &tokens[self.prompt_tokens.len()..];
        ensure!(new_tokens == self.new_tokens, "{way}: the new tokens are {new_tokens:?}");
        println!(
            "{way}: {} equal new tokens, and the logits of {} steps within {difference:.1e}",
            new_tokens.len(),
            logits.len(),
        );
        Ok(())
    }

    /// How far `logits` are from the reference's. Beyond `tolerance`, that is an error.
    pub fn largest_difference(&self, logits: &[Vec<f32>], tolerance: f32) -> Result<f32> {
        ensure!(logits.len() == self.logits.len(), "there are {} steps", logits.len());
        let mut largest = 0.0;
        for (step, (found, expected)) in logits.iter().zip(&self.logits).enumerate() {
            ensure!(found.len() == expected.len(), "step {step} has {} logits", found.len());
            for (token, (found, expected)) in found.iter().zip(expected).enumerate() {
                let difference = (found - expected).abs();
                ensure!(
                    difference <= tolerance,
                    "step {step}, token {token}: the logit is {found}, and should be {expected}"
                );
                largest = difference.max(largest);
            }
        }
        Ok(largest)
    }
}
