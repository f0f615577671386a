//! Step 2: copy the weights to the GPU. A [`Buffer`] owns its memory there, as a `Vec` does here.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use cuvise::{Buffer, Stream};
use memmap2::Mmap;
use safetensors::{Dtype, SafeTensors};

use crate::config::Config;

pub struct Weights {
    /// A row for each token. It serves at both ends of the model.
    pub token_table: Buffer<f32>,
    /// A row for each position.
    pub position_table: Buffer<f32>,
    pub layers: Vec<Layer>,
    pub final_norm: Affine,
}

pub struct Layer {
    pub attention_norm: Affine,
    pub query_key_value: Affine,
    pub attention_out: Affine,
    pub feed_forward_norm: Affine,
    pub expand: Affine,
    pub contract: Affine,
}

/// What a norm or a linear layer multiplies by, and what it then adds.
pub struct Affine {
    pub weight: Buffer<f32>,
    pub bias: Buffer<f32>,
}

impl Weights {
    /// Uploads a safetensors file, whose tensors must have the shapes that `config` implies.
    pub fn load(stream: &Stream, config: &Config, path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        // SAFETY: the file must not change while it is mapped, which is until this function returns.
        // The hub client never rewrites a finished download, and a folder is the user's to keep still.
        #[allow(unsafe_code)]
        let bytes = unsafe { Mmap::map(&file) }
            .with_context(|| format!("cannot map {}", path.display()))?;
        let tensors = SafeTensors::deserialize(&bytes)
            .with_context(|| format!("{} is cut short or damaged", path.display()))?;
        let loader = Loader { stream, config, tensors };
        loader.weights().with_context(|| format!("cannot load {}", path.display()))
    }
}

struct Loader<'a> {
    stream: &'a Stream,
    config: &'a Config,
    tensors: SafeTensors<'a>,
}

impl Loader<'_> {
    fn weights(&self) -> Result<Weights> {
        let config = self.config;
        Ok(Weights {
            token_table: self.tensor("wte.weight", &[config.vocabulary, config.width])?,
            position_table: self.tensor("wpe.weight", &[config.positions, config.width])?,
            layers: (0..config.layers).map(|number| self.layer(number)).collect::<Result<_>>()?,
            final_norm: self.norm("ln_f")?,
        })
    }

    fn layer(&self, number: u32) -> Result<Layer> {
        let width = self.config.width;
        let inner_width = self.config.inner_width();
        Ok(Layer {
            attention_norm: self.norm(&format!("h.{number}.ln_1"))?,
            query_key_value: self.linear(&format!("h.{number}.attn.c_attn"), width, 3 * width)?,
            attention_out: self.linear(&format!("h.{number}.attn.c_proj"), width, width)?,
            feed_forward_norm: self.norm(&format!("h.{number}.ln_2"))?,
            expand: self.linear(&format!("h.{number}.mlp.c_fc"), width, inner_width)?,
            contract: self.linear(&format!("h.{number}.mlp.c_proj"), inner_width, width)?,
        })
    }

    fn norm(&self, name: &str) -> Result<Affine> {
        Ok(Affine {
            weight: self.tensor(&format!("{name}.weight"), &[self.config.width])?,
            bias: self.tensor(&format!("{name}.bias"), &[self.config.width])?,
        })
    }

    fn linear(&self, name: &str, inputs: u32, outputs: u32) -> Result<Affine> {
        Ok(Affine {
            weight: self.tensor(&format!("{name}.weight"), &[inputs, outputs])?,
            bias: self.tensor(&format!("{name}.bias"), &[outputs])?,
        })
    }

    fn tensor(&self, name: &str, shape: &[u32]) -> Result<Buffer<f32>> {
        // distilgpt2 has a prefix on its names, and the original GPT-2 has none.
        let prefixed = self.tensors.tensor(&format!("transformer.{name}"));
        let tensor = prefixed.or_else(|_| self.tensors.tensor(name))?;

        let dtype = tensor.dtype();
        ensure!(dtype == Dtype::F32, "{name} is {dtype}, and only F32 is supported");
        let found = tensor.shape();
        ensure!(
            found.iter().copied().eq(shape.iter().map(|&len| len as usize)),
            "{name} has the shape {found:?}, but config.json implies {shape:?}"
        );

        // The file's bytes may not be aligned for f32, so they get their type once on the GPU.
        Ok(self.stream.to_device(tensor.data())?.cast()?)
    }
}
