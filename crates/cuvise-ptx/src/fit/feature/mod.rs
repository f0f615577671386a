//! What each construct needs of the PTX version and the target: `features.tsv`, and matching it.

mod operands;

use std::collections::HashMap;
use std::sync::LazyLock;

use self::operands::OperandTest;
use crate::syntax::words_of;
use crate::target::Specificity;
use crate::typed::Instruction;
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

/// A language level: what a file's header promises, and which compiler reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Level {
    pub version: PtxVersion,
    pub target: Target,
    /// The newest version that the compiler takes, which tells its release.
    pub compiler: PtxVersion,
}

/// One row of the table.
#[derive(Clone, Debug)]
pub(crate) struct Feature {
    /// The terms that test the mnemonic.
    modifiers: Vec<&'static str>,
    operands: Option<OperandTest>,
    /// Any one of these is enough.
    levels: Vec<Level>,
}

impl Feature {
    fn parse(row: &'static str) -> Option<(&'static str, Self)> {
        let [opcodes, pattern, versions, targets] = row.split('\t').collect::<Vec<_>>()[..] else {
            return None;
        };
        let level = |entry: &str| {
            let (target, versions) = entry.split_once(':').unwrap_or((entry, versions));
            let (version, compiler) = versions.split_once('/').unwrap_or((versions, versions));
            Some(Level {
                version: version.parse().ok()?,
                target: target.parse().ok()?,
                compiler: compiler.parse().ok()?,
            })
        };
        let mut modifiers: Vec<_> = pattern.split(' ').filter(|&term| term != "-").collect();
        let operands = modifiers.last().copied().and_then(OperandTest::parse);
        modifiers.truncate(modifiers.len() - usize::from(operands.is_some()));
        let levels = targets.split(' ').map(level).collect::<Option<_>>()?;
        Some((opcodes, Self { modifiers, operands, levels }))
    }

    /// The rows that `mnemonic` may match, depending on its operands, and that `level` lacks.
    pub fn missing(mnemonic: &str, level: Level) -> Vec<&'static Self> {
        let words = words_of(mnemonic);
        let Some((first, modifiers)) = words.split_first() else { return Vec::new() };
        let dot = if mnemonic.starts_with('.') { "." } else { "" };
        let rows = BY_OPCODE.get(&*format!("{dot}{first}")).into_iter().flatten();
        let dotted = format!(".{}.", modifiers.join("."));
        rows.filter(|row| !row.is_met(level) && row.matches_modifiers(&dotted)).collect()
    }

    /// The rows that `instruction` matches, and that `level` lacks.
    pub fn missing_for(instruction: &Instruction<'_>, level: Level) -> Vec<&'static Self> {
        let mut rows = Self::missing(&instruction.mnemonic.to_string(), level);
        rows.retain(|row| row.operands.as_ref().is_none_or(|test| test.matches(instruction)));
        rows
    }

    fn is_met(&self, level: Level) -> bool {
        let target = level.target;
        let mut old_enough = self
            .levels
            .iter()
            .filter(|needed| needed.version <= level.version && needed.compiler <= level.compiler)
            .map(|needed| needed.target);
        old_enough.any(|needed| match (needed.suffix, target.suffix) {
            (Specificity::None, _) => needed.arch <= target.arch,
            (_, Specificity::None) => false,
            // What a GPU newer than the table can do is the driver's to say.
            _ if target.min_ptx().is_none() => true,
            (Specificity::Family, _) => needed.arch.runs_on(target.arch),
            (Specificity::Exact, suffix) => {
                suffix == Specificity::Exact && needed.arch.chip() == target.arch.chip()
            }
        })
    }

    /// The oldest version whose compiler has this feature on some target for `gpu`.
    pub fn version_on(&self, gpu: Arch) -> Option<PtxVersion> {
        let usable = self.levels.iter().filter(|needed| needed.target.builds_for(gpu));
        let version = |needed: &Level| {
            let target = match needed.target.suffix {
                Specificity::None => needed.target,
                _ => Target { arch: gpu, suffix: Specificity::Exact },
            };
            target.min_ptx().map_or(needed.compiler, |first| first.max(needed.compiler))
        };
        usable.map(version).min()
    }

    /// Whether `gpu` has it with no target of its own, such as `sm_90a`.
    pub fn is_in_plain_target(&self, gpu: Arch) -> bool {
        let mut targets = self.levels.iter().map(|level| level.target);
        targets.any(|target| target.suffix == Specificity::None && target.builds_for(gpu))
    }

    /// The GPUs that have this feature, in words.
    pub fn gpus(&self) -> String {
        let targets = self.levels.iter().map(|level| level.target);
        let plain = targets.clone().filter(|target| target.suffix == Specificity::None);
        match plain.map(Target::arch).min() {
            Some(oldest) => format!("{oldest} or later"),
            None => targets.map(|target| target.to_string()).collect::<Vec<_>>().join(" or "),
        }
    }

    /// `dotted` has a dot before and after each modifier.
    fn matches_modifiers(&self, dotted: &str) -> bool {
        let has = |name: &str| match name.strip_suffix('*') {
            Some(prefix) => dotted.contains(&format!(".{prefix}")),
            None => dotted.contains(&format!(".{name}.")),
        };
        self.modifiers.iter().all(|term| match term.strip_prefix('!') {
            Some(absent) => !absent.split('|').any(has),
            None => term.split('|').any(has),
        })
    }

    /// Whether it applies to any operands at all.
    pub fn ignores_operands(&self) -> bool {
        self.operands.is_none()
    }

    /// What it looks for in a directive, if that is more than the directive's name.
    pub fn word(&self) -> Option<&'static str> {
        match &self.operands {
            Some(OperandTest::Text(words)) => words.first().copied(),
            _ => None,
        }
    }

    /// A quick test on operands as text. It is exact for a directive. For an instruction it is
    /// never false where the decoded operands match.
    pub fn may_match_operands(&self, text: &str) -> bool {
        self.operands.as_ref().is_none_or(|test| test.may_match(text))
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
