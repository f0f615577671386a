//! Turning what rustc emits into PTX with kernels in it.
//!
//! Stable Rust can declare no kernel and name no special instruction, so `cuvise-device` exports plain
//! functions and imports the rest. Here those become what they stand for.
//!
//! | Part | Job |
//! |---|---|
//! | `unit`, `edit` | The decoded module, and the changes to one function |
//! | `trace`, `format` | Running code as far as its values are constant, and reading a `format_args!` from that |
//! | `entry` | Makes the exports kernels |
//! | `import`, `print`, `remainder` | Put instructions in place of calls, and the other way round |
//! | `panic` | Replaces each way into a panic by its place, its message and its values |
//! | `sweep` | Removes what is then unused |
//! | `space` | Makes generic accesses global or shared ones |

mod edit;
mod entry;
mod fold;
mod format;
mod import;
mod panic;
mod print;
mod remainder;
mod space;
mod sweep;
mod trace;
mod unit;

use std::fmt::Write;

use cuvise_ptx::internal::syntax::{self, Item};
use cuvise_ptx::{Arch, PtxVersion, Refusal};

use self::edit::{Edits, Preamble};
use self::panic::Panics;
use self::unit::{Code, Unit};
use crate::{Error, Result};

/// From here on, threads meet at a barrier or a shuffle whichever copy of it each has come to. The compiler
/// makes such copies, so nothing older will do.
const OLDEST_GPU: Arch = Arch::new(70);
const OLDEST_VERSION: PtxVersion = PtxVersion::new(7, 0);

/// The module that drivers take, with its kernels' declarations as comments.
pub(super) fn lower(emitted: &str) -> Result<String> {
    let text = without_debug_information(emitted);
    let parsed = syntax::Module::parse(&text).map_err(unreadable)?;
    let unit = Unit::new(&text, &parsed.items).map_err(unreadable)?;
    let kernels = entry::declared(&unit)?;

    let mut preamble = Preamble::default();
    let mut all = Vec::new();
    let remainders = Vec::from_iter(unit.functions.iter().map(remainder::find));
    let panics = Panics::find(&unit, &remainders);
    for (position, code) in unit.functions.iter().enumerate() {
        let mut edits = Edits::new(code, 'v');
        entry::convert(code, &kernels, &mut edits);
        remainder::replace(&unit, code, &remainders[position], &mut edits, &mut preamble);
        import::replace(&unit, code, &mut edits, &mut preamble)?;
        print::replace(&unit, code, &mut edits, &mut preamble)?;
        panics.replace(position, &mut edits, &mut preamble);
        all.extend(edits.finish());
    }

    let version = parsed.header.version.max(OLDEST_VERSION);
    let target = parsed.header.target.arch().max(OLDEST_GPU);
    let start = text.find(ADDRESS_SIZE).map_or(0, |at| at + ADDRESS_SIZE.len());
    let head = format!(".version {version}\n.target {target}\n{ADDRESS_SIZE}\n{}", preamble.text);
    all.push((0..start, head));
    let text = edit::apply(&text, all).replace(".visible .func", ".func").replace(unit::KERNEL, "");

    let text = each_function(&text, sweep::sweep)?;
    let text = sweep::keep_what_kernels_name(&text).map_err(unreadable)?;
    let mut text =
        sweep::tidy(&each_function(&text, |code, _, edits| space::specialise(code, edits))?);
    refuse_imports(&text)?;
    kernels.iter().for_each(|kernel| _ = write!(text, "{kernel}"));
    Ok(text)
}

/// The module, once `change` has edited each function. It is given the module's text too.
fn each_function(text: &str, change: impl Fn(&Code<'_, '_>, &str, &mut Edits)) -> Result<String> {
    let parsed = syntax::Module::parse(text).map_err(unreadable)?;
    let mut all = Vec::new();
    for code in &Unit::new(text, &parsed.items).map_err(unreadable)?.functions {
        let mut edits = Edits::new(code, 'w');
        change(code, text, &mut edits);
        all.extend(edits.finish());
    }
    Ok(edit::apply(text, all))
}

const ADDRESS_SIZE: &str = ".address_size 64";

/// rustup's `core` has some, whatever the crate is built with.
fn without_debug_information(text: &str) -> String {
    let mut is_in_section = false;
    let keeps = |line: &&str| {
        let line = line.trim();
        let is_dropped = is_in_section
            || [".loc\t", ".loc ", ".file", ".section", "$L__tmp", "$L__func_"]
                .iter()
                .any(|start| line.starts_with(start));
        is_in_section = (is_in_section || line.starts_with(".section")) && !line.ends_with('}');
        !is_dropped
    };
    text.lines().filter(keeps).flat_map(|line| [line, "\n"]).collect()
}

fn refuse_imports(text: &str) -> Result<()> {
    let items = syntax::Module::parse(text).map_err(unreadable)?.items;
    let missing = items.iter().find_map(|item| match item {
        Item::Function(it) if it.linkage == syntax::Linkage::Extern => {
            Some(it.name).filter(|name| *name != print::DRIVERS)
        }
        _ => None,
    });
    let Some(name) = missing else { return Ok(()) };
    let cause = format!("a kernel calls `{}`, and no crate defines it", unit::demangle(name));
    let fix = "a GPU has no C library, so use crates that are all in Rust, such as `libm`";
    Err(Error::invalid_code(cause, fix))
}

fn unreadable(refusal: Refusal) -> Error {
    let cause = format!("cuvise cannot read what rustc has emitted: {}", refusal.cause());
    Error::invalid_code(cause, "update cuvise, or build with an older Rust").with_source(refusal)
}
