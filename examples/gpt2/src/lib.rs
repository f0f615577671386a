//! GPT-2 on cuvise. The modules are best read in this order:
//!
//! 1. [`machine`] finds a GPU, or starts the simulator.
//! 2. [`weights`] copies a safetensors file to the GPU.
//! 3. [`kernels`] gives a Rust type to each kernel of `kernels/gpt2.cu`.
//! 4. [`model`] is the forward pass, with its cache of keys and values.
//! 5. [`decoder`] records that pass once, and replays it for each token.
//!
//! [`source`], [`config`] and [`text`] read a model's other files, and know nothing of GPUs.

#![deny(unsafe_code)]

pub mod config;
pub mod decoder;
#[cfg(feature = "hub")]
mod hub;
pub mod kernels;
pub mod machine;
pub mod model;
pub mod source;
pub mod text;
pub mod weights;
