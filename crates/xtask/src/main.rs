//! x
#![allow(dead_code)]
mod bindings;
mod parts;
mod shell;
fn main() -> anyhow::Result<()> {
    bindings::generate(false)
}
