//! Puts a dependency's shared library into a program, as `cargo install` installs nothing but programs.
//!
//! Cargo builds each crate type of a dependency before it builds the program. Stable Cargo tells no build
//! script where the files are, but it tells rustc where the `rlib` is, and the `cdylib` lies beside that.

use std::path::Path;

use proc_macro::TokenStream;

/// `include_cdylib!(name)` gives the bytes of that dependency's `.so`, as an `Option<&[u8]>`.
///
/// It is `None` where no such file was built: in `cargo check`, and for a target that is linked statically.
#[proc_macro]
pub fn include_cdylib(name: TokenStream) -> TokenStream {
    let prefix = format!("{name}=");
    // A macro runs inside rustc, so these have its `--extern NAME=PATH`.
    let arguments = std::env::args_os().filter_map(|argument| argument.into_string().ok());
    let library = arguments
        .filter_map(|it| {
            Path::new(it.strip_prefix(&prefix)?).with_extension("so").canonicalize().ok()
        })
        .next();
    let code = match library {
        Some(path) => format!("Some(include_bytes!({path:?}).as_slice())"),
        None => "None".to_owned(),
    };
    code.parse().expect("a path prints as a string literal")
}
