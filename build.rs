//! Embeds the PTX of the kernels, the way a user's build script would.

use cuvise_toolkit::Embed;

fn main() -> cuvise_toolkit::Result<()> {
    Embed::new("kernels").build()?;
    Embed::new("tests/rust/kernels").named("rust").build()
}
