//! A model's sizes, from its `config.json`.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::source::Source;

#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    #[serde(rename = "n_layer")]
    pub layers: u32,
    #[serde(rename = "n_head")]
    pub heads: u32,
    /// The length of the vector that stands for a token.
    #[serde(rename = "n_embd")]
    pub width: u32,
    /// The width inside a feed-forward network, where that is not the usual one.
    n_inner: Option<u32>,
    /// The most tokens that a text may have.
    #[serde(rename = "n_positions")]
    pub positions: u32,
    #[serde(rename = "vocab_size")]
    pub vocabulary: u32,
    #[serde(rename = "layer_norm_epsilon")]
    pub epsilon: f32,
    #[serde(rename = "eos_token_id")]
    pub end_of_text: Option<u32>,
}

impl Config {
    pub fn load(source: &Source) -> Result<Self> {
        Self::parse(&source.text("config.json")?).context("cannot use config.json")
    }

    pub fn inner_width(&self) -> u32 {
        self.n_inner.unwrap_or(4 * self.width)
    }

    fn parse(text: &str) -> Result<Self> {
        let settings: Value = serde_json::from_str(text)?;
        let model_type = &settings["model_type"];
        ensure!(model_type == "gpt2", "model_type is {model_type}, and this program runs \"gpt2\"");

        // Any other value asks for arithmetic that the kernels do not have.
        for (name, supported) in [
            ("activation_function", json!("gelu_new")),
            ("scale_attn_weights", json!(true)),
            ("scale_attn_by_inverse_layer_idx", json!(false)),
            ("tie_word_embeddings", json!(true)),
        ] {
            let value = settings.get(name).unwrap_or(&supported);
            ensure!(*value == supported, "{name} is {value}, and only {supported} is supported");
        }

        let config: Self = serde_json::from_str(text)?;
        for (name, size) in [
            ("n_head", config.heads),
            ("n_embd", config.width),
            ("n_inner", config.n_inner.unwrap_or(1)),
            ("n_positions", config.positions),
            ("vocab_size", config.vocabulary),
        ] {
            ensure!((1..1 << 24).contains(&size), "{name} is {size}, which is out of range");
        }
        ensure!(config.width.is_multiple_of(config.heads), "n_embd is not a multiple of n_head");
        Ok(config)
    }
}
