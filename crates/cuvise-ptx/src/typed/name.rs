//! What a name stands for.

use std::fmt;

use super::Type;
use crate::syntax::Space;

/// A name as it is written, and what it stands for there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Name<'a> {
    /// The spelling, with any part such as `.x`.
    pub text: &'a str,
    /// What the nearest declaration makes of it.
    pub meaning: Meaning,
}

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    /// A register of this function.
    Register(Register),
    /// A register that the machine sets, with its axis (`x` is 0) or its number.
    Special(Special, Option<u8>),
    /// One of this function's own inputs or results in the parameter space.
    Parameter(VariableId),
    /// A variable that this function declares, such as the argument of a call.
    Variable(VariableId, Space),
    /// A variable at the top level of the module.
    ModuleVariable(ItemId, Space),
    /// A kernel or a device function.
    Function(ItemId),
    /// A place to branch to, a table of targets, or a call's prototype.
    Label(LabelId),
    /// Nothing in scope declares it.
    Undeclared,
}

/// A register, or a part of one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Register {
    /// Tells it from the other registers of its function, even those with its name.
    pub id: RegisterId,
    /// The type that it is declared with.
    pub ty: Type,
    /// 1, or the N of `.vN`.
    pub lanes: u8,
    /// `None` for all of it.
    pub part: Option<RegisterPart>,
}

/// The part of a register that a suffix picks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RegisterPart {
    /// An element of a vector; `.x` is 0.
    Element(u8),
    /// Bytes or halves for a video instruction, such as `.b0`.
    Selector,
}

/// A number below [`Body::registers`](super::Body::registers).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegisterId(pub usize);

/// An index into [`Body::variables`](super::Body::variables).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VariableId(pub usize);

/// An index into the module's items. For a function that has a body, it is that of the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ItemId(pub usize);

/// Tells a label from the others of its function, even those with its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LabelId(pub usize);

keywords! {
    /// A register that the machine sets.
    pub enum Special {
        // With three axes
        Tid = "%tid",
        Ntid = "%ntid",
        Ctaid = "%ctaid",
        Nctaid = "%nctaid",
        Clusterid = "%clusterid",
        Nclusterid = "%nclusterid",
        ClusterCtaid = "%cluster_ctaid",
        ClusterNctaid = "%cluster_nctaid",

        // Where a thread runs
        Laneid = "%laneid",
        Warpid = "%warpid",
        Nwarpid = "%nwarpid",
        Smid = "%smid",
        Nsmid = "%nsmid",
        Gridid = "%gridid",
        ClusterCtarank = "%cluster_ctarank",
        ClusterNctarank = "%cluster_nctarank",
        IsExplicitCluster = "%is_explicit_cluster",
        LanemaskEq = "%lanemask_eq",
        LanemaskLt = "%lanemask_lt",
        LanemaskLe = "%lanemask_le",
        LanemaskGt = "%lanemask_gt",
        LanemaskGe = "%lanemask_ge",
        CurrentGraphExec = "%current_graph_exec",
        LocalityDomainId = "%locality_domain_id",
        LocalityDomainSupplementalSm = "%locality_domain_supplemental_sm",

        // Time
        Clock = "%clock",
        ClockHi = "%clock_hi",
        Clock64 = "%clock64",
        Globaltimer = "%globaltimer",
        GlobaltimerLo = "%globaltimer_lo",
        GlobaltimerHi = "%globaltimer_hi",

        // Memory
        DynamicSmemSize = "%dynamic_smem_size",
        TotalSmemSize = "%total_smem_size",
        AggrSmemSize = "%aggr_smem_size",
        ReservedSmemOffsetBegin = "%reserved_smem_offset_begin",
        ReservedSmemOffsetEnd = "%reserved_smem_offset_end",
        ReservedSmemOffsetCap = "%reserved_smem_offset_cap",

        // Numbered, with the number left out
        Envreg = "%envreg",
        Pm = "%pm",
        Pm64 = "%pm_64",
        ReservedSmemOffset = "%reserved_smem_offset_",
    }
}

impl Special {
    /// What `name` means if it is that of a special register: `%tid.x`, `%laneid` or `%envreg3`.
    pub(super) fn resolve(name: &str) -> Option<Meaning> {
        if let Some((name, axis)) = name.split_once('.') {
            return Some(Meaning::Special(Self::parse(name)?, Some(element_index(axis)?)));
        }
        if let Some(special) = Self::parse(name) {
            return Some(Meaning::Special(special, None));
        }
        let (stem, rest) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
        let ending = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = rest[..rest.len() - ending.len()].parse().ok()?;
        let special = Self::parse(&format!("{stem}{ending}"))?;
        let is_numbered =
            matches!(special, Self::Envreg | Self::Pm | Self::Pm64 | Self::ReservedSmemOffset);
        is_numbered.then_some(Meaning::Special(special, Some(number)))
    }
}

impl RegisterPart {
    /// The part that `suffix` picks from a register of `lanes` elements.
    pub(super) fn parse(suffix: &str, lanes: u8) -> Option<Self> {
        if lanes > 1 {
            return element_index(suffix).filter(|&index| index < lanes).map(Self::Element);
        }
        let digits = suffix.strip_prefix(['b', 'h'])?;
        digits.parse::<u16>().is_ok().then_some(Self::Selector)
    }
}

fn element_index(letter: &str) -> Option<u8> {
    match letter {
        "x" | "r" => Some(0),
        "y" | "g" => Some(1),
        "z" | "b" => Some(2),
        "w" | "a" => Some(3),
        _ => None,
    }
}

impl Name<'_> {
    /// The register, if it is one.
    pub fn register(self) -> Option<Register> {
        match self.meaning {
            Meaning::Register(register) => Some(register),
            _ => None,
        }
    }

    /// Where it lives, if it is a variable or a parameter.
    pub fn space(self) -> Option<Space> {
        match self.meaning {
            Meaning::Parameter(_) => Some(Space::Param),
            Meaning::Variable(_, space) | Meaning::ModuleVariable(_, space) => Some(space),
            _ => None,
        }
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text)
    }
}
