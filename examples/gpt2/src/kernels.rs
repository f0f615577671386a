//! Step 3: name the kernels. `build.rs` embeds the PTX of `kernels/gpt2.cu` as `GPT2`, and writes a
//! launcher for each kernel from its C++ signature.
//!
//! A launcher's `run` takes `&Buffer<f32>` for a `const float*` and `&mut Buffer<f32>` for a
//! `float*`, so the compiler catches a wrong argument. It needs no `unsafe`, because cuvise proves
//! the launch safe or puts bounds checks into the kernel: a wrong index is an error at the next
//! download.

use cuvise::{Context, Result};

include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
include!(concat!(env!("OUT_DIR"), "/kernels.launchers.rs"));

pub struct Kernels {
    pub embed: gpt2::Embed,
    pub layer_norm: gpt2::LayerNorm,
    pub linear: gpt2::Linear,
    pub remember: gpt2::Remember,
    pub attend: gpt2::Attend,
    pub gelu: gpt2::Gelu,
    pub add: gpt2::Add,
    pub unembed: gpt2::Unembed,
}

impl Kernels {
    /// Each kernel is fitted to the driver and compiled when it first runs, so this PTX from CUDA 13
    /// also works on a driver for CUDA 11.
    pub fn new(context: &Context) -> Result<Self> {
        let library = context.library(GPT2)?;
        Ok(Self {
            embed: gpt2::Embed::new(&library),
            layer_norm: gpt2::LayerNorm::new(&library),
            linear: gpt2::Linear::new(&library),
            remember: gpt2::Remember::new(&library),
            attend: gpt2::Attend::new(&library),
            gelu: gpt2::Gelu::new(&library),
            add: gpt2::Add::new(&library),
            unembed: gpt2::Unembed::new(&library),
        })
    }
}
