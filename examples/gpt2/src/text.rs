//! Text to tokens, and tokens to text.

use anyhow::{Context, Error, Result};
use tokenizers::{DecodeOptions, DecodeStream, EncodeOptions, Override};

use crate::source::Source;

pub struct Tokenizer(tokenizers::Tokenizer);

impl Tokenizer {
    pub fn load(source: &Source) -> Result<Self> {
        let tokenizer = tokenizers::from_str(&source.text("tokenizer.json")?);
        Ok(Self(tokenizer.map_err(Error::from_boxed).context("cannot use tokenizer.json")?))
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        // A fine-tuned model's file often keeps the padding and truncation of its training.
        let mut options = EncodeOptions::default();
        options.padding = Override::Off;
        options.truncation = Override::Off;
        let encodings = self.0.encode(text, &options).wait().map_err(Error::from_boxed)?;
        Ok(encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect())
    }

    pub fn transcript(&self) -> Transcript {
        Transcript(self.0.decode_stream(Vec::new(), DecodeOptions::default()))
    }
}

/// Turns tokens into text as they come.
pub struct Transcript(DecodeStream);

impl Transcript {
    /// The text that `token` completes. It is empty if the token ends inside a character.
    pub fn push(&mut self, token: u32) -> Result<String> {
        Ok(self.0.step(&[token]).map_err(Error::from_boxed)?.unwrap_or_default())
    }
}
