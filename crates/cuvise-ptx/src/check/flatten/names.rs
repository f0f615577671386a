//! The names that a flattened kernel declares.

use std::collections::BTreeMap;
use std::fmt::Write;

use rustc_hash::FxHashMap;

use crate::syntax::Variable;
use crate::typed::{Type, VariableId};

/// How the new name of a variable starts. Its number follows.
const RENAMED: &str = "$ck_v";

#[derive(Default)]
pub(super) struct Names<'a> {
    /// How many registers there are of each type and number of lanes.
    registers: BTreeMap<(&'static str, u8), usize>,
    labels: usize,
    variables: String,
    /// A function that is inlined runs once at a time, so all its copies share its variables.
    known: FxHashMap<(&'a str, VariableId), String>,
    /// For each variable, the name that it had.
    pub old: FxHashMap<String, String>,
}

impl<'a> Names<'a> {
    pub fn register(&mut self, ty: Type) -> String {
        self.vector(ty, 1)
    }

    pub fn vector(&mut self, ty: Type, lanes: u8) -> String {
        let count = self.registers.entry((ty.as_str(), lanes)).or_default();
        *count += 1;
        format!("{}{}", family(ty.as_str(), lanes), *count - 1)
    }

    pub fn label(&mut self) -> String {
        self.labels += 1;
        format!("$ck_L{}", self.labels)
    }

    /// A name for a variable that the caller declares. It ends in `old` if that is a name too, so that
    /// [`source_name`] can find it.
    pub fn rename(&mut self, old: &str) -> String {
        let is_name =
            old.chars().all(|letter| letter.is_ascii_alphanumeric() || "_$".contains(letter));
        let number = self.old.len();
        let name =
            if is_name { format!("{RENAMED}{number}${old}") } else { format!("{RENAMED}{number}") };
        self.old.insert(name.clone(), old.to_owned());
        name
    }

    /// A new variable, whose declaration `declare` makes of its name.
    pub fn variable(&mut self, old: &str, declare: impl FnOnce(&str) -> String) -> String {
        let name = self.rename(old);
        let _ = write!(self.variables, " {};", declare(&name));
        name
    }

    /// Like [`variable`](Self::variable), once for each variable of each function.
    pub fn variable_of(
        &mut self,
        function: &'a str,
        id: VariableId,
        old: &Variable<'_>,
        declare: impl FnOnce(&str) -> String,
    ) -> String {
        if let Some(name) = self.known.get(&(function, id)) {
            return name.clone();
        }
        let name = self.variable(old.name, declare);
        self.known.insert((function, id), name.clone());
        name
    }

    pub fn declarations(&self) -> String {
        let mut text = String::new();
        for (&(ty, lanes), count) in &self.registers {
            let vector = if lanes > 1 { format!(" .v{lanes}") } else { String::new() };
            let _ = write!(text, " .reg{vector} .{ty} {}<{count}>;", family(ty, lanes));
        }
        text + &self.variables
    }
}

/// What the source calls the variable `name`, in a checked kernel or any other. That is `tile` for
/// `_ZZ4blurE4tile`, which is how C++ names a variable of the function `blur`.
pub fn source_name(name: &str) -> &str {
    let renamed = name.strip_prefix(RENAMED).and_then(|rest| rest.split_once('$'));
    let name = renamed.map_or(name, |(_, old)| old);
    let local = name.match_indices('E').find_map(|(at, _)| {
        let counted = &name[at + 1..];
        let local = counted.trim_start_matches(|c: char| c.is_ascii_digit());
        (counted[..counted.len() - local.len()].parse() == Ok(local.len())).then_some(local)
    });
    local.filter(|_| name.starts_with("_ZZ")).unwrap_or(name)
}

fn family(ty: &str, lanes: u8) -> String {
    match lanes {
        1 => format!("%ck_{ty}_"),
        _ => format!("%ck_v{lanes}{ty}_"),
    }
}
