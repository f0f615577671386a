//! The macros of `cuvise-device`. Use them through that crate.

mod kernel;
mod parameter;

use proc_macro::TokenStream;
use quote::quote;
use syn::LitStr;
use syn::parse::{ParseStream, Parser};

#[allow(missing_docs, reason = "`cuvise-device` documents it")]
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    kernel::expand(options.into(), item.into()).into()
}

/// The name of the import that `Embed` replaces by some PTX, which is given as string literals. Stable
/// Rust has no assembly for this target, so the name carries the text, in hexadecimal.
#[proc_macro]
pub fn import_of(pieces: TokenStream) -> TokenStream {
    let name = |input: ParseStream<'_>| {
        let mut name = String::from("cuvise_ptx_");
        while !input.is_empty() {
            name.extend(input.parse::<LitStr>()?.value().bytes().map(|it| format!("{it:02x}")));
        }
        Ok(quote!(#name))
    };
    name.parse(pieces).unwrap_or_else(syn::Error::into_compile_error).into()
}
