//! The one place that reads what a tool's log says about a failure.

use crate::error::Symptom;
use crate::source::split_option;
use crate::{Error, ErrorKind};

/// Each symptom that a phrase is enough to tell.
const PHRASES: [(Symptom, &[&str]); 7] = [
    (Symptom::MissingStandardName, &["namespace \"std\" has no member"]),
    (
        Symptom::HostCode,
        &["considered a host function", "considered a host variable", "as a __host__ function"],
    ),
    (
        Symptom::KernelLaunch,
        &["device-side kernel launch could not be processed", "requires separate compilation mode"],
    ),
    (Symptom::DeviceRuntime, &DEVICE_RUNTIME),
    (Symptom::ListingRefused, &["raw listing file", "option -Xcudafe"]),
    (Symptom::Assembler, &["ptxas"]),
    (Symptom::ExactInstruction, &["'wgmma", "'setmaxnreg"]),
];

/// How the functions start that a launch from a kernel calls, and that cudadevrt defines.
pub(crate) const DEVICE_RUNTIME: [&str; 3] =
    ["__cudaCDP", "cudaLaunchDevice", "cudaGetParameterBuffer"];

/// The error for a tool that refused its options or its input.
pub(crate) fn refused(cause: String, is_option: bool, log: &str) -> Error {
    let (kind, fix) = match is_option {
        true => (ErrorKind::InvalidArgument, "correct the option that the log names"),
        false => (ErrorKind::InvalidCode, "correct what the log shows"),
    };
    symptoms(log).into_iter().fold(Error::new(kind, cause, fix).with_log(log), Error::with_symptom)
}

fn symptoms(log: &str) -> Vec<Symptom> {
    let told = PHRASES.into_iter().filter(|(_, phrases)| phrases.iter().any(|it| log.contains(it)));
    let mut symptoms = Vec::from_iter(told.map(|(symptom, _)| symptom));
    for line in log.lines().filter(|line| line.contains("error")) {
        let quoted_after = |lead| Some(line.split_once(lead)?.1.split_once('"')?.0.to_owned());
        if let Some(name) = quoted_after("not open source file \"") {
            let place = line.split_once("): ").and_then(|(place, _)| place.rsplit_once('('));
            let includer = place.unwrap_or_default().0.into();
            symptoms.push(Symptom::MissingHeader { name, includer });
        }
        symptoms.extend(quoted_after(": identifier \"").map(Symptom::UndefinedName));
        if let Some((_, rest)) = line.split_once("unrecognized") {
            let options = rest.split([' ', '\'', '"']).filter(|word| word.starts_with('-'));
            symptoms.extend(options.map(|it| Symptom::UnknownOption(split_option(it).0.into())));
        }
    }
    symptoms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log_gives_each_symptom_with_the_names_in_it() {
        let log = "k.cu(1): warning: identifier \"unused\" is odd\n\
                   k.cu(2): error: identifier \"INFINITY\" is undefined\n\
                   /a (1)/b.h(3): catastrophic error: cannot open source file \"c/d.h\"\n\
                   nvrtc: error: unrecognized option --split-compile=2 found\n\
                   ptxas fatal";
        let expected = [
            Symptom::Assembler,
            Symptom::UndefinedName("INFINITY".into()),
            Symptom::MissingHeader { name: "c/d.h".into(), includer: "/a (1)/b.h".into() },
            Symptom::UnknownOption("split-compile".into()),
        ];
        assert_eq!(symptoms(log), expected);
    }
}
