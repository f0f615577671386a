//! Step 4: the forward pass, for one token.
//!
//! Each function queues work on a [`Stream`] and returns at once. Most make a buffer for their
//! result. Dropping one is safe while kernels still use it, and its memory serves the next.

use cuvise::{Buffer, Context, Launch, Result, Stream};

use crate::config::Config;
use crate::kernels::Kernels;
use crate::weights::{Affine, Layer, Weights};

const WARP: u32 = 32;

/// The block of the kernels that share out rows among warps.
const WARPS: u32 = 16;
const BLOCK: (u32, u32) = (WARP, WARPS);

/// What changes from token to token.
pub struct State {
    /// One element: the token to take next.
    pub token: Buffer<u32>,
    /// One element: how many tokens came before it.
    pub position: Buffer<u32>,
    /// One for each layer.
    caches: Vec<Cache>,
}

/// The key and the value of each position so far. With them, a step computes only its own token.
struct Cache {
    keys: Buffer<f32>,
    values: Buffer<f32>,
}

impl State {
    pub fn new(stream: &Stream, config: &Config) -> Result<Self> {
        let len = config.positions as usize * config.width as usize;
        let mut caches = Vec::new();
        for _ in 0..config.layers {
            caches.push(Cache { keys: stream.zeroed(len)?, values: stream.zeroed(len)? });
        }
        Ok(Self { token: stream.zeroed(1)?, position: stream.zeroed(1)?, caches })
    }
}

pub struct Model<'a> {
    pub config: &'a Config,
    weights: &'a Weights,
    kernels: Kernels,
}

impl<'a> Model<'a> {
    pub fn new(context: &Context, config: &'a Config, weights: &'a Weights) -> Result<Self> {
        Ok(Self { config, weights, kernels: Kernels::new(context)? })
    }

    /// Takes the state's token, and returns the logits: a score for each token that could follow.
    pub fn forward(&self, stream: &Stream, state: &mut State) -> Result<Buffer<f32>> {
        let mut x = self.embed(stream, &state.token, &state.position)?;
        for (layer, cache) in self.weights.layers.iter().zip(&mut state.caches) {
            let change = self.attention(stream, &x, layer, cache, &state.position)?;
            self.add(stream, &mut x, &change)?;
            let change = self.feed_forward(stream, &x, layer)?;
            self.add(stream, &mut x, &change)?;
        }
        let x = self.layer_norm(stream, &x, &self.weights.final_norm)?;
        self.unembed(stream, &x)
    }

    fn attention(
        &self,
        stream: &Stream,
        x: &Buffer<f32>,
        layer: &Layer,
        cache: &mut Cache,
        position: &Buffer<u32>,
    ) -> Result<Buffer<f32>> {
        let Config { width, heads, positions, .. } = *self.config;
        let len = x.len();

        // One product gives three vectors. A kernel that gets a slice can reach only that slice.
        let x = self.layer_norm(stream, x, &layer.attention_norm)?;
        let all = self.linear(stream, &x, &layer.query_key_value)?;
        let query = all.slice(..len)?;
        let key = all.slice(len..2 * len)?;
        let value = all.slice(2 * len..)?;

        let Cache { keys, values } = cache;
        let launch = Launch::linear(len);
        self.kernels.remember.run(stream, launch, key, position, &mut *keys, width)?;
        self.kernels.remember.run(stream, launch, value, position, &mut *values, width)?;

        // The launch has room for the longest text, so it is the same at every position.
        let launch = Launch::new(heads, BLOCK).shared_memory(positions * size_of::<f32>() as u32);
        let head_width = width / heads;
        let mut out = stream.zeroed(len)?;
        let attend = &self.kernels.attend;
        attend.run(stream, launch, query, &*keys, &*values, position, &mut out, head_width)?;
        self.linear(stream, &out, &layer.attention_out)
    }

    fn feed_forward(&self, stream: &Stream, x: &Buffer<f32>, layer: &Layer) -> Result<Buffer<f32>> {
        let x = self.layer_norm(stream, x, &layer.feed_forward_norm)?;
        let mut inner = self.linear(stream, &x, &layer.expand)?;
        let len = inner.len();
        self.kernels.gelu.run(stream, Launch::linear(len), &mut inner, len.try_into()?)?;
        self.linear(stream, &inner, &layer.contract)
    }

    fn embed(
        &self,
        stream: &Stream,
        token: &Buffer<u32>,
        position: &Buffer<u32>,
    ) -> Result<Buffer<f32>> {
        let Weights { token_table, position_table, .. } = self.weights;
        let width = self.config.width;
        let mut out = stream.zeroed(width as usize)?;
        let launch = Launch::linear(out.len());
        let embed = &self.kernels.embed;
        embed.run(stream, launch, token, position, token_table, position_table, &mut out, width)?;
        Ok(out)
    }

    fn layer_norm(&self, stream: &Stream, x: &Buffer<f32>, norm: &Affine) -> Result<Buffer<f32>> {
        let Affine { weight, bias } = norm;
        let Config { width, epsilon, .. } = *self.config;
        let mut out = stream.zeroed(x.len())?;
        let launch = Launch::new(1, WARP);
        self.kernels.layer_norm.run(stream, launch, x, weight, bias, &mut out, width, epsilon)?;
        Ok(out)
    }

    fn linear(&self, stream: &Stream, x: &Buffer<f32>, layer: &Affine) -> Result<Buffer<f32>> {
        let Affine { weight, bias } = layer;
        let inputs = u32::try_from(x.len())?;
        let outputs = u32::try_from(bias.len())?;
        let mut out = stream.zeroed(bias.len())?;
        let launch = Launch::new(outputs.div_ceil(WARP), BLOCK);
        self.kernels.linear.run(stream, launch, x, weight, bias, &mut out, inputs, outputs)?;
        Ok(out)
    }

    fn add(&self, stream: &Stream, x: &mut Buffer<f32>, change: &Buffer<f32>) -> Result<()> {
        let len = x.len();
        self.kernels.add.run(stream, Launch::linear(len), x, change, len.try_into()?)
    }

    fn unembed(&self, stream: &Stream, x: &Buffer<f32>) -> Result<Buffer<f32>> {
        let Config { width, vocabulary, .. } = *self.config;
        let table = &self.weights.token_table;
        let mut logits = stream.zeroed(vocabulary as usize)?;
        let launch = Launch::new(vocabulary.div_ceil(WARPS), BLOCK);
        self.kernels.unembed.run(stream, launch, x, table, &mut logits, width, vocabulary)?;
        Ok(logits)
    }
}
