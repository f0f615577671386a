//! What each construct needs of the PTX version and the target: `features.tsv`, and matching it.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::target::Suffix;
use crate::{Arch, PtxVersion, Target};

static BY_OPCODE: LazyLock<HashMap<&str, Vec<Feature>>> = LazyLock::new(|| {
    let mut table = HashMap::<_, Vec<_>>::new();
    for (opcodes, feature) in rows().filter_map(Feature::parse) {
        for opcode in opcodes.split(' ') {
            table.entry(opcode).or_default().push(feature.clone());
        }
    }
    table
});

fn rows() -> impl Iterator<Item = &'static str> {
    include_str!("features.tsv").lines().filter(|row| !row.is_empty() && !row.starts_with('#'))
}

/// A language level: what a file's header promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Level {
    pub version: PtxVersion,
    pub target: Target,
}

/// One row of the table.
#[derive(Clone, Debug)]
pub(crate) struct Feature {
    pattern: &'static str,
    /// Any one of these is enough.
    levels: Vec<Level>,
}

impl Feature {
    fn parse(row: &'static str) -> Option<(&'static str, Self)> {
        let [opcodes, pattern, version, targets, _sample] = row.split('\t').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let level = |entry: &str| {
            let (target, version) = entry.split_once(':').unwrap_or((entry, version));
            Some(Level { version: version.parse().ok()?, target: target.parse().ok()? })
        };
        Some((
            opcodes,
            Self { pattern, levels: targets.split(' ').map(level).collect::<Option<_>>()? },
        ))
    }

    /// The rows that `mnemonic` may match, depending on its operands, and that `level` lacks.
    pub fn missing(mnemonic: &str, level: Level) -> Vec<&'static Self> {
        let (opcode, modifiers) = match mnemonic.get(1..).and_then(|rest| rest.find('.')) {
            Some(dot) => (mnemonic[..=dot].trim_end(), &mnemonic[dot + 1..]),
            None => (mnemonic, ""),
        };
        let rows = BY_OPCODE.get(opcode).into_iter().flatten();
        rows.filter(|row| !row.is_met(level) && row.matches_modifiers(modifiers)).collect()
    }

    pub fn is_met(&self, level: Level) -> bool {
        let target = level.target;
        let mut old_enough = self
            .levels
            .iter()
            .filter(|needed| needed.version <= level.version)
            .map(|needed| needed.target);
        old_enough.any(|needed| match (needed.suffix, target.suffix) {
            (Suffix::None, _) => needed.arch <= target.arch,
            (_, Suffix::None) => false,
            // What a GPU newer than the table can do is the driver's to say.
            _ if target.min_ptx().is_none() => true,
            (Suffix::Family, _) => needed.arch.runs_on(target.arch),
            (Suffix::Exact, suffix) => {
                suffix == Suffix::Exact && needed.arch.chip() == target.arch.chip()
            }
        })
    }

    /// The oldest version at which some target for `gpu` has this feature.
    pub fn version_on(&self, gpu: Arch) -> Option<PtxVersion> {
        let &Level { version, target: needed } =
            self.levels.iter().rfind(|needed| needed.target.builds_for(gpu))?;
        let target = if needed.suffix == Suffix::None {
            needed
        } else {
            Target { arch: gpu, suffix: Suffix::Exact }
        };
        Some(target.min_ptx().map_or(version, |first| first.max(version)))
    }

    /// The GPUs that have this feature, in words.
    pub fn gpus(&self) -> String {
        match self.levels.first().map(|first| first.target) {
            Some(oldest) if oldest.suffix == Suffix::None => format!("{oldest} or later"),
            _ => self
                .levels
                .iter()
                .map(|level| level.target.to_string())
                .collect::<Vec<_>>()
                .join(" or "),
        }
    }

    fn terms(&self) -> impl Iterator<Item = &'static str> {
        self.pattern.split(' ').filter(|&term| term != "-")
    }

    fn matches_modifiers(&self, modifiers: &str) -> bool {
        let mut dotted: String = modifiers.split_whitespace().collect();
        dotted.push('.');
        let has = |name: &str| match name.strip_suffix('*') {
            Some(prefix) => dotted.contains(&format!(".{prefix}")),
            None => dotted.contains(&format!(".{name}.")),
        };
        self.terms().filter(|term| !term.starts_with(['#', '~'])).all(|term| {
            match term.strip_prefix('!') {
                Some(absent) => !absent.split('|').any(has),
                None => term.split('|').any(has),
            }
        })
    }

    pub fn matches_operands(&self, operands: &str) -> bool {
        let Some(start) = self.pattern.find(['#', '~']) else { return true };
        match self.pattern[start..].split_at(1) {
            ("#", count) => count.parse() == Ok(count_operands(operands)),
            (_, names) => names.split('|').any(|name| operands.contains(name)),
        }
    }
}

fn count_operands(operands: &str) -> usize {
    let span = 0..operands.len();
    match memchr::memchr3(b'{', b'/', b'(', operands.as_bytes()) {
        None => 1 + operands.bytes().filter(|&byte| byte == b',').count(),
        Some(_) => crate::syntax::Operand::parse_list(operands, span).map_or(0, |all| all.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_of_the_table_parses() {
        for row in rows() {
            assert!(Feature::parse(row).is_some(), "{row}");
        }
    }
}
