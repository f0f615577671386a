//! Linking modules that use each other's functions and variables into one text.
//!
//! It may use `target` and `syntax`.
//!
//! The driver's linker joins machine code, where no check can follow a call. Joined as text, the modules
//! can be cut, proved and checked like any single one. Names are bound as that linker binds them, but a name
//! that cannot be bound stops only the kernels that reach it.

mod spelling;
mod symbols;
mod write;

use self::symbols::Symbols;
use crate::{PtxVersion, Refusal, Target};

/// A module to link: what errors call it, and its clean text.
pub type Named<'a> = (&'a str, &'a str);

/// Several modules as one.
pub(crate) struct Linked {
    pub text: String,
    pub origins: Origins,
}

/// What a linked text does not show of its inputs.
pub(crate) struct Origins {
    /// One for each input.
    pub dialects: Vec<Dialect>,
    /// The names that could not be bound, as the text spells them.
    pub conflicts: Vec<(String, Refusal)>,
}

/// What an input's header asks for.
#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    version: PtxVersion,
    target: Target,
    has_samplers: bool,
}

/// The header for code from all of `dialects`, of which there is at least one.
pub(crate) fn header(dialects: impl Iterator<Item = Dialect>) -> String {
    let both = |one: Dialect, other: Dialect| Dialect {
        version: one.version.max(other.version),
        target: std::cmp::max_by_key(one.target, other.target, |it| (it.arch, it.suffix as u8)),
        has_samplers: one.has_samplers || other.has_samplers,
    };
    dialects.reduce(both).map_or_else(String::new, |Dialect { version, target, has_samplers }| {
        let option = if has_samplers { ", texmode_independent" } else { "" };
        format!(".version {version}\n.target {target}{option}")
    })
}

/// The positions of the modules that must be linked, in groups. One that neither uses another nor is used is
/// in no group, and so stays as it is. Those at `tied` are in one group in any case.
///
/// # Errors
///
/// If a text is damaged.
pub fn groups(modules: &[Named<'_>], tied: &[usize]) -> Result<Vec<Vec<usize>>, Refusal> {
    let symbols = Symbols::of(modules)?;
    let mut neighbours = vec![Vec::new(); modules.len()];
    let mut pairs: Vec<_> = tied.windows(2).map(|pair| (pair[0], pair[1])).collect();
    for (user, unit) in symbols.units.iter().enumerate() {
        let needed = unit.names().flat_map(|name| symbols.needed_for(user, name));
        pairs.extend(needed.map(|other| (user, other)));
    }
    for (one, other) in pairs {
        neighbours[one].push(other);
        neighbours[other].push(one);
    }
    let mut groups = Vec::new();
    for first in 0..modules.len() {
        let mut group = Vec::new();
        let mut pending = vec![first];
        while let Some(member) = pending.pop() {
            group.extend((!neighbours[member].is_empty()).then_some(member));
            pending.append(&mut neighbours[member]);
        }
        group.sort_unstable();
        groups.extend((group.len() > 1).then_some(group));
    }
    Ok(groups)
}

pub(crate) fn link(modules: &[Named<'_>]) -> Result<Linked, Refusal> {
    Ok(write::write(&Symbols::of(modules)?))
}

/// How a linked text spells a `name` of the input at `position`, if others have that name too.
fn respelled(name: &str, position: usize) -> String {
    let (sigil, rest) = name.split_at(usize::from(name.starts_with('%')));
    format!("{sigil}input{}${rest}", position + 1)
}

/// What its own input calls a name that linking has respelled.
pub fn original_name(spelled: &str) -> Option<&str> {
    let (number, name) = spelled.strip_prefix("input")?.split_once('$')?;
    number.parse::<usize>().ok().map(|_| name)
}
