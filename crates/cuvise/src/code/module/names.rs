//! The names that kernels and variables are asked for by, and what to say when one is unknown.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::ptx::{Signature, Target};
use crate::{Arch, Error, ErrorKind};

/// The name expressions that a source was compiled with, such as `scale<float>`, by their text
/// without a leading `&`. Clones share them, as a library makes one for each module.
#[derive(Clone, Default)]
pub(crate) struct Aliases(Arc<BTreeMap<String, Alias>>);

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
        let aliases = Arc::make_mut(&mut self.0);
        for (expression, mangled) in names {
            let alias = Alias { expression: expression.into(), mangled: mangled.into() };
            aliases.entry(bare(expression).into()).or_insert(alias);
        }
    }

    /// The mangled name if `name` is a name expression, with or without its `&`, or else `name`.
    pub fn resolve<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.get(bare(name)).map_or(name, |alias| &alias.mangled)
    }

    /// The expressions that name one of `kernels`.
    pub fn expressions_in(&self, kernels: &[Signature]) -> impl Iterator<Item = &str> {
        let kernels: HashSet<_> = kernels.iter().map(Signature::name).collect();
        let aliases = self.0.values().filter(move |alias| kernels.contains(&*alias.mangled));
        aliases.map(|alias| alias.expression.as_str())
    }
}

/// The error for a `what` that `holder` lacks, with the nearest names that it has.
pub(crate) fn unknown<'a>(
    holder: &str,
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a str>,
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
    let cause = format!("the {holder} has no {what} `{}`", name.escape_debug());
    Error::new(ErrorKind::NotFound, cause, fix)
}

/// Adds the other reason why a kernel may be missing from code that was built for an older GPU.
pub(crate) fn with_target_hint(error: Error, built_for: Option<Target>, gpu: Arch) -> Error {
    let Some(target) = built_for.filter(|target| target.arch() < gpu) else { return error };
    let fix = format!(
        "{}. If it stands behind `__CUDA_ARCH__`, build for {gpu} as well as for {target}, as \
         `Embed::archs` does",
        error.fix()
    );
    error.with_fix(fix)
}
