//! Embeds the PTX of `kernels/`, and writes a typed launcher for each kernel.

fn main() -> cuvise_toolkit::Result<()> {
    cuvise_toolkit::Embed::new("kernels").build()
}
