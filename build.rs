//! Embeds the checked-in PTX of `kernels/`. `cargo xtask kernels` compiles it.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=kernels");
    let mut sources: Vec<_> =
        fs::read_dir("kernels")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "cu"));
    sources.sort();

    let mut constants = String::new();
    for source in sources {
        let name = source.file_stem().unwrap_or_default().to_string_lossy();
        let ptx = std::path::absolute(source.with_extension("ptx"))?;
        writeln!(constants, "/// The PTX of `kernels/{name}.cu`.")?;
        writeln!(constants, "pub const {}: &str = include_str!({ptx:?});", name.to_uppercase())?;
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("kernels.rs"), constants)?)
}
