//! Continues a prompt with GPT-2. `lib.rs` lists the steps that this file puts together.

#![forbid(unsafe_code)]

use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use clap::Parser;
use cuvise::Driver;
use gpt2::config::Config;
use gpt2::decoder::{Decoder, likeliest};
use gpt2::machine;
use gpt2::model::Model;
use gpt2::source::Source;
use gpt2::text::Tokenizer;
use gpt2::weights::Weights;

/// Continues a prompt with GPT-2, on the GPU if there is one and else on the simulator
#[derive(Parser)]
struct Options {
    /// The text to continue
    prompt: String,
    /// A model on huggingface.co, or a folder with config.json, tokenizer.json and model.safetensors
    #[arg(short, long, value_name = "NAME_OR_FOLDER", default_value = "distilbert/distilgpt2")]
    model: String,
    /// The most tokens to add
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 20)]
    tokens: u32,
    /// Queue each kernel of each step, instead of replaying a recorded step
    #[arg(long)]
    direct: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();

    // The small files come first, so that a mistake shows before the long download.
    let source = Source::new(&options.model)?;
    let config = Config::load(&source)?;
    let tokenizer = Tokenizer::load(&source)?;
    let prompt = tokenizer.encode(&options.prompt)?;
    let Some((&last, earlier)) = prompt.split_last() else {
        bail!("the prompt is empty: give some text to continue");
    };
    ensure!(
        prompt.len() + options.tokens as usize <= config.positions as usize,
        "the prompt's {} tokens and {} new ones exceed the model's {} positions: \
         shorten the prompt, or lower --tokens",
        prompt.len(),
        options.tokens,
        config.positions,
    );

    let context = machine::context(Driver::load())?;
    let stream = context.stream()?;
    let weights = Weights::load(&stream, &config, &source.file("model.safetensors")?)?;
    let model = Model::new(&context, &config, &weights)?;
    let mut decoder = if options.direct {
        Decoder::direct(&stream, &model)?
    } else {
        Decoder::recorded(&stream, &model)?
    };

    // The prompt fills the cache. From its last token on, each step's choice is the next one's input.
    show(&options.prompt)?;
    for &token in earlier {
        decoder.step(token)?;
    }
    let mut transcript = tokenizer.transcript();
    let mut token = last;
    for _ in 0..options.tokens {
        token = likeliest(&decoder.step(token)?);
        if Some(token) == config.end_of_text {
            break;
        }
        show(&transcript.push(token)?)?;
    }
    Ok(show("\n")?)
}

/// Prints at once, without waiting for the end of the line.
fn show(text: &str) -> io::Result<()> {
    let mut out = io::stdout();
    out.write_all(text.as_bytes())?;
    out.flush()
}
