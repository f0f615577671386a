//! Embeds the PTX of `kernels/`, the way a user's build script would.

fn main() -> cuvise_toolkit::Result<()> {
    cuvise_toolkit::Embed::new("kernels").build()
}
