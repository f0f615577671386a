//! The names that kernels and variables are asked for by, and what to say when one is unknown.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use crate::ptx::internal::cut::original_name;
use crate::ptx::{Signature, Target};
use crate::{Arch, Error, ErrorKind};

/// The other names that a program may ask by.
#[derive(Clone, Default)]
pub(crate) struct Aliases {
    /// The name expressions that a source was compiled with, such as `scale<float>`, by their text without
    /// a leading `&`. Clones share them, as a library makes a clone for each module.
    expressions: Arc<BTreeMap<String, Alias>>,
    /// How a linked module spells a variable, by the name that its own input gave it.
    respelled: HashMap<String, String>,
}

#[derive(Clone)]
struct Alias {
    expression: String,
    mangled: String,
}

fn bare(expression: &str) -> &str {
    expression.trim_start_matches('&')
}

impl Aliases {
    #[cfg(feature = "toolkit")]
    pub fn extend<'a>(&mut self, names: impl Iterator<Item = (&'a str, &'a str)>) {
        let aliases = Arc::make_mut(&mut self.expressions);
        for (expression, mangled) in names {
            let alias = Alias { expression: expression.into(), mangled: mangled.into() };
            aliases.entry(bare(expression).into()).or_insert(alias);
        }
    }

    /// Lets each of `variables` go by its name before linking, unless that would mean another too.
    pub fn add_respelled(&mut self, variables: &[String]) {
        let mut meanings = HashMap::<_, Vec<_>>::new();
        for variable in variables {
            original_name(variable)
                .inspect(|&name| meanings.entry(name).or_default().push(variable));
        }
        variables.iter().for_each(|plain| drop(meanings.remove(plain.as_str())));
        let sole = meanings.into_iter().filter(|(_, all)| all.len() == 1);
        self.respelled = sole.map(|(name, all)| (name.to_owned(), all[0].clone())).collect();
    }

    /// What the PTX calls `name`, which may be a name expression, with or without its `&`.
    pub fn resolve<'a>(&'a self, name: &'a str) -> &'a str {
        let mangled = self.expressions.get(bare(name)).map_or(name, |alias| &alias.mangled);
        self.respelled.get(mangled).map_or(mangled, String::as_str)
    }

    /// The expressions that name one of `kernels`.
    pub fn expressions_in(&self, kernels: &[Signature]) -> impl Iterator<Item = &str> {
        let kernels: HashSet<_> = kernels.iter().map(Signature::name).collect();
        let aliases =
            self.expressions.values().filter(move |alias| kernels.contains(&*alias.mangled));
        aliases.map(|alias| alias.expression.as_str())
    }
}

/// The error for a `what` that `holder` lacks, with the nearest names that it has.
pub(crate) fn unknown<'a>(
    holder: &str,
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a str>,
    hint: Option<&str>,
) -> Error {
    // A mangled name holds the plain one, after its length.
    let mangled = format!("{}{name}", name.len());
    let distance =
        |other: &&str| if other.contains(&mangled) { 0 } else { strsim::levenshtein(name, other) };
    let mut known: Vec<_> = known.collect();
    known.sort_by_cached_key(distance);
    let nearest =
        known.iter().take(5).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    let fix = match known.first() {
        Some(first) if first.contains(&mangled) => {
            format!("use the mangled name, or declare it `extern \"C\"`: {nearest}")
        }
        Some(_) => format!("use one that it has; the nearest are {nearest}"),
        None => {
            format!("check that the right file was loaded, and that the {what} is `extern \"C\"`")
        }
    };
    let fix = hint.map_or(fix.clone(), |hint| format!("{fix}. {hint}"));
    let cause = format!("the {holder} has no {what} `{}`", name.escape_debug());
    Error::new(ErrorKind::NotFound, cause, fix)
}

/// The other reason why a kernel may be missing from code that was built for an older GPU.
pub(crate) fn target_hint(built_for: Option<Target>, gpu: Arch) -> Option<String> {
    let target = built_for.filter(|target| target.arch() < gpu)?;
    Some(format!(
        "If it stands behind `__CUDA_ARCH__`, build for {gpu} as well as for {target}, as `Embed::archs` does"
    ))
}
