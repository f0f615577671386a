//! Stands in for `src/kernels.rs`: the same names and arguments, but `run` launches with no checks.
//!
//! These `run` methods are sound only for `model.rs`, and only once the checked model has made the
//! same launches without a violation. `main.rs` sees to that.

use cuvise::{ArgMut, ArgRef, Context, Launch, Result, Stream};
use gpt2::kernels::{GPT2, gpt2 as launchers};

/// Declares `Kernels`, with a field and a type for each kernel.
macro_rules! unchecked {
    ($($field:ident: $name:ident($($argument:ident: $type:ty),*);)*) => {
        pub struct Kernels {
            $(pub $field: $name,)*
        }

        impl Kernels {
            pub fn new(context: &Context) -> Result<Self> {
                let library = context.library(GPT2)?;
                Ok(Self { $($field: $name(launchers::$name::new(&library)),)* })
            }
        }

        $(
            pub struct $name(launchers::$name);

            impl $name {
                #[allow(clippy::too_many_arguments)]
                pub fn run(&self, stream: &Stream, launch: Launch, $($argument: $type),*) -> Result<()> {
                    // SAFETY: the checked kernel has stayed in bounds with the same arguments.
                    unsafe { self.0.launch(stream, launch, $($argument),*) }
                }
            }
        )*
    };
}

unchecked! {
    embed: Embed(
        token: impl ArgRef<u32>, position: impl ArgRef<u32>, token_table: impl ArgRef<f32>,
        position_table: impl ArgRef<f32>, out: impl ArgMut<f32>, width: u32
    );
    layer_norm: LayerNorm(
        x: impl ArgRef<f32>, weight: impl ArgRef<f32>, bias: impl ArgRef<f32>,
        out: impl ArgMut<f32>, width: u32, epsilon: f32
    );
    linear: Linear(
        x: impl ArgRef<f32>, weight: impl ArgRef<f32>, bias: impl ArgRef<f32>,
        out: impl ArgMut<f32>, inputs: u32, outputs: u32
    );
    remember: Remember(
        x: impl ArgRef<f32>, position: impl ArgRef<u32>, cache: impl ArgMut<f32>, width: u32
    );
    attend: Attend(
        query: impl ArgRef<f32>, keys: impl ArgRef<f32>, values: impl ArgRef<f32>,
        position: impl ArgRef<u32>, out: impl ArgMut<f32>, head_width: u32
    );
    gelu: Gelu(x: impl ArgMut<f32>, len: u32);
    add: Add(x: impl ArgMut<f32>, change: impl ArgRef<f32>, len: u32);
    unembed: Unembed(
        x: impl ArgRef<f32>, token_table: impl ArgRef<f32>, logits: impl ArgMut<f32>, width: u32,
        tokens: u32
    );
}
