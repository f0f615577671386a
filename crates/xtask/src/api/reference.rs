//! What the reference must have, beyond what the lints ask for.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::shell::{output, workspace};

/// All that may be hidden: each crate's one module for the others, the macros that code in another
/// crate expands, and the names that `#[kernel]` gives to the types of parameters.
const HIDDEN: [&str; 5] = [
    "pub type #alias",
    "pub mod internal;",
    "macro_rules! plain_struct",
    "macro_rules! unchecked_launch",
    "macro_rules! with_driver_functions",
];

/// Fails if a type or trait that has a page in rustdoc's `json` has no example.
pub fn check_examples(json: &Path) -> Result<()> {
    let documentation: Value = serde_json::from_str(&fs::read_to_string(json)?)?;
    let mut pending = vec![&documentation["root"]];
    let mut lacking = Vec::new();
    while let Some(id) = pending.pop() {
        // An item of another crate is not in the index, and reads as null.
        let item = &documentation["index"][id.to_string()];
        let inner = &item["inner"];
        pending.extend(inner["module"]["items"].as_array().into_iter().flatten());
        pending.extend(inner["use"].get("id"));

        let is_type = ["struct", "enum", "trait"].iter().any(|kind| inner.get(kind).is_some());
        let has_example = item["docs"].as_str().is_some_and(|docs| docs.contains("```"));
        if is_type && !has_example {
            lacking.extend(item["name"].as_str());
        }
    }
    ensure!(lacking.is_empty(), "these have no example: {}", lacking.join(", "));
    Ok(())
}

/// Fails if a crate hides anything else from its reference.
pub fn check_hidden() -> Result<()> {
    let files = output(
        Command::new("git").args(["ls-files", "crates/cuvise*.rs"]).current_dir(workspace()),
    )?;
    for file in files.lines() {
        let text = fs::read_to_string(workspace().join(file))?;
        for rest in text.split("#[doc(hidden)]").skip(1) {
            let item = rest.trim_start().trim_start_matches("#[macro_export]").trim_start();
            let is_allowed = HIDDEN.iter().any(|allowed| item.starts_with(allowed));
            ensure!(is_allowed, "{file} hides an item: publish it, or export it from `internal`");
        }
    }
    Ok(())
}
