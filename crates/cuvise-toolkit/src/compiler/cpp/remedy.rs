//! What to change after an attempt. This is a pure function of what the attempt showed.

use crate::error::Symptom;
use crate::source::{optional, standard};

/// One change to the next attempt. There are finitely many, as each name is from a table of ours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Remedy {
    StandardHeaders,
    /// Our C headers include their part of libcu++ first.
    Libcudacxx,
    /// The CUDA headers that NVRTC carries inside it.
    BundledHeaders,
    /// A standard header, for a source that counts on nvcc to include it.
    Include(&'static str),
    /// The target for this GPU alone.
    ExactTarget,
    /// Does without an option that this release lacks.
    LeaveOut(&'static str),
}

/// How an attempt ended.
#[derive(Clone, Copy)]
pub(super) enum Ending<'a> {
    Compiled { wants_exact_target: bool },
    BadCode(&'a [Symptom]),
    Refused(&'a [Symptom]),
}

/// What the files that an attempt read tell about the source's needs.
#[derive(Clone, Copy, Default)]
pub(super) struct Hints {
    /// It names one of our standard headers.
    pub seeks_standard: bool,
    /// It has a line, perhaps not yet reached, that leads to libcu++.
    pub may_use_libcudacxx: bool,
    pub uses_libcudacxx: bool,
    /// Its own text asks whether the target is one such as `sm_90a`.
    pub tests_target: bool,
}

/// The changes for the next attempt, or none if this one is the last. None of them is among `spent`.
pub(super) fn next(ending: Ending<'_>, hints: Hints, spent: &[Remedy]) -> Vec<Remedy> {
    let lacks_name = matches!(ending, Ending::BadCode(symptoms)
        if symptoms.contains(&Symptom::MissingStandardName));
    let can_add_libcudacxx =
        spent.contains(&Remedy::StandardHeaders) && !spent.contains(&Remedy::Libcudacxx);
    let mut remedies = match ending {
        _ if can_add_libcudacxx && (hints.uses_libcudacxx || lacks_name) => {
            vec![Remedy::Libcudacxx]
        }
        Ending::Compiled { wants_exact_target: true } => vec![Remedy::ExactTarget],
        Ending::Compiled { wants_exact_target: false } => Vec::new(),
        Ending::BadCode(symptoms) => for_bad_code(symptoms, hints, spent),
        Ending::Refused(symptoms) => Vec::from_iter(symptoms.iter().filter_map(|it| match it {
            Symptom::UnknownOption(name) => optional(name).map(Remedy::LeaveOut),
            _ => None,
        })),
    };
    remedies.retain(|remedy| !spent.contains(remedy));
    remedies
}

fn for_bad_code(symptoms: &[Symptom], hints: Hints, spent: &[Remedy]) -> Vec<Remedy> {
    let mut remedies = Vec::new();
    if !spent.contains(&Remedy::StandardHeaders) {
        remedies.push(Remedy::StandardHeaders);
        // A good guess at whether libcu++ is used saves an attempt.
        if hints.may_use_libcudacxx || hints.uses_libcudacxx {
            remedies.push(Remedy::Libcudacxx);
        }
        if hints.seeks_standard {
            return remedies;
        }
    }
    let mut includes = Vec::new();
    for symptom in symptoms {
        match symptom {
            Symptom::MissingHeader { name, .. } if standard::is_of_host(name) => return Vec::new(),
            Symptom::MissingHeader { .. } => return vec![Remedy::BundledHeaders],
            Symptom::UndefinedName(name) => {
                let include = standard::implied_by(name).map(Remedy::Include);
                includes.extend(include.filter(|it| !spent.contains(it) && !includes.contains(it)));
            }
            _ => {}
        }
    }
    if !includes.is_empty() {
        return [remedies, includes].concat();
    }
    let may_need_exact = hints.tests_target || symptoms.contains(&Symptom::Assembler);
    Vec::from_iter(may_need_exact.then_some(Remedy::ExactTarget))
}

#[cfg(test)]
mod tests {
    use super::Remedy::*;
    use super::*;

    /// All that is tried for a source which ends in the same way each time.
    fn tried(ending: Ending<'_>, hints: Hints) -> Vec<Remedy> {
        let mut spent = Vec::new();
        loop {
            match next(ending, hints, &spent) {
                remedies if remedies.is_empty() => return spent,
                remedies => spent.extend(remedies),
            }
        }
    }

    #[test]
    fn each_failure_gets_its_remedies_once_and_in_order() {
        let missing =
            |name: &str| Symptom::MissingHeader { name: name.into(), includer: "".into() };
        let undefined = |name: &str| Symptom::UndefinedName(name.into());
        let seeking = Hints { seeks_standard: true, ..Hints::default() };
        let cases: [(&[Symptom], Hints, &[Remedy]); 6] = [
            (&[undefined("typo")], Hints::default(), &[]),
            (&[missing("vector")], Hints::default(), &[]),
            (&[missing("mma.h")], seeking, &[StandardHeaders, BundledHeaders]),
            (&[Symptom::MissingStandardName], seeking, &[StandardHeaders, Libcudacxx]),
            (&[Symptom::Assembler], Hints::default(), &[ExactTarget]),
            (
                &["NAN", "INFINITY", "INT_MAX"].map(undefined),
                Hints::default(),
                &[StandardHeaders, Include("math.h"), Include("limits.h")],
            ),
        ];
        for (symptoms, hints, expected) in cases {
            assert_eq!(tried(Ending::BadCode(symptoms), hints), expected, "{symptoms:?}");
        }
        let options = ["Wreorder", "ftz"].map(|name| Symptom::UnknownOption(name.into()));
        assert_eq!(tried(Ending::Refused(&options), seeking), [LeaveOut("Wreorder")]);
        assert_eq!(tried(Ending::Compiled { wants_exact_target: false }, seeking), []);
    }
}
