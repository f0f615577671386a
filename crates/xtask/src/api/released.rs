//! Which differences between two listings of a crate break a program.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// A path up to its first capitalised name: the crate, the modules, and that name.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b([a-z_][a-z_0-9]*)::((?:[a-z_][a-z_0-9]*::)*)([A-Za-z_]\w*)").unwrap()
});

/// One line for each released item that is gone or changed, and for each addition that breaks.
pub fn breaks(released: &str, current: &str) -> Vec<String> {
    let old = items(released);
    let new = items(current);
    let lost = old.difference(&new).map(|item| format!("gone or changed: {item}"));
    let closed: Vec<_> = old.iter().filter_map(|item| closed_set(item, &old)).collect();
    let grown = new
        .difference(&old)
        .filter(|item| closed.iter().any(|members| item.starts_with(members)))
        .map(|item| format!("added to a type that programs may match or build whole: {item}"));
    lost.chain(grown).collect()
}

/// The lines of a listing, without private modules. A method carries the bounds of its `impl`.
fn items(listing: &str) -> BTreeSet<String> {
    let modules: Vec<_> = listing.lines().filter_map(|it| it.strip_prefix("pub mod ")).collect();
    let mut items = BTreeSet::new();
    let mut block = None;
    for line in listing.lines().map(|line| without_private_modules(line, &modules)) {
        if line.starts_with("impl") && !line.contains(" for ") {
            block = Some(line);
            continue;
        }
        let owner = block.as_deref().filter(|block| is_member(&line, block));
        items.insert(owner.map_or_else(|| line.clone(), |block| format!("{line}, in {block}")));
    }
    items
}

fn is_member(line: &str, block: &str) -> bool {
    let subject = PATH.find(line).map(|path| path.as_str());
    !line.starts_with("impl") && subject.is_some_and(|subject| block.contains(subject))
}

/// A listing names its own public items as users do, and all others by where they are defined.
fn without_private_modules(line: &str, public_modules: &[&str]) -> String {
    let shorten = |path: &Captures<'_>| {
        let module = format!("{}::{}", &path[1], &path[2]);
        if public_modules.contains(&module.trim_end_matches("::")) {
            path[0].to_owned()
        } else {
            format!("{}::{}", &path[1], &path[3])
        }
    };
    PATH.replace_all(line, shorten).into_owned()
}

/// How the members of `item` start, if it is an exhaustive enum or a struct with public fields.
fn closed_set(item: &str, all: &BTreeSet<String>) -> Option<String> {
    let is_type = item.contains("pub enum ") || item.contains("pub struct ");
    if !is_type || item.contains("#[non_exhaustive]") {
        return None;
    }
    let members = format!("pub {}::", PATH.find(item)?.as_str());
    all.iter().any(|other| other.starts_with(&members)).then_some(members)
}

#[cfg(test)]
mod tests {
    use super::breaks;

    const RELEASED: &str = "\
pub mod a
pub mod a::memory
pub enum a::Side
pub a::Side::Left
#[non_exhaustive] pub enum a::Kind
pub a::Kind::One
pub struct a::memory::Buffer<T>
impl<T> a::memory::Buffer<T>
pub fn a::memory::Buffer<T>::arch(&self) -> b::target::Arch
impl<T: b::Pod> a::memory::Buffer<T>
pub fn a::memory::Buffer<T>::fill(&self, T)
impl<T> core::marker::Send for a::memory::Buffer<T>
pub trait a::Arg: a::args::private::Sealed
";

    #[test]
    fn additions_and_moves_between_private_modules_pass() {
        for (old, new) in [
            ("b::target::Arch", "b::gpu::names::Arch"),
            ("a::args::private::Sealed", "a::sealed::Sealed"),
            ("pub a::Kind::One", "pub a::Kind::One\npub a::Kind::Two"),
            ("(&self, T)", "(&self, T)\npub fn a::memory::Buffer<T>::len(&self) -> usize"),
        ] {
            assert_eq!(breaks(RELEASED, &RELEASED.replace(old, new)), [""; 0], "{new}");
        }
    }

    #[test]
    fn removals_and_changes_are_breaks() {
        for (old, new) in [
            ("pub a::Kind::One\n", ""),
            ("(&self, T)", "(&mut self, T)"),
            ("b::target::Arch", "c::target::Arch"),
            ("a::memory::Buffer", "a::Buffer"),
            ("impl<T> a::memory", "impl<T: b::Pod> a::memory"),
            ("core::marker::Send", "!core::marker::Send"),
            ("pub a::Side::Left", "pub a::Side::Left\npub a::Side::Right"),
        ] {
            assert!(!breaks(RELEASED, &RELEASED.replace(old, new)).is_empty(), "{new}");
        }
    }
}
