//! Which install suits a driver and a GPU, and what to install if none does. These are pure
//! functions of the installs that were found. It may use `find`.

pub(crate) mod machine;
pub(crate) mod wheels;

use std::cmp::Reverse;
use std::fmt;
use std::path::Path;

use self::machine::{Machine, Way, compiled_by};
use self::wheels::Wheels;
use crate::find::{Headers, Version};
use crate::{Arch, Component, CudaVersion, Toolkit, Toolkits};

/// An install that was chosen for a job. It displays as the install and the reason.
///
/// ```
/// use cuvise_toolkit::{Compiler, Toolkits};
///
/// # let install = tempfile::tempdir()?;
/// # std::fs::create_dir(install.path().join("lib64"))?;
/// # std::fs::write(install.path().join("lib64/libnvrtc.so.12.9.86"), "")?;
/// # let folder = install.path();
/// let toolkits = Toolkits::at(folder); // CUDA 12.9
/// let compiler = Compiler::new("12.2".parse()?, "sm_86".parse()?).toolkits(toolkits);
/// let choice = compiler.choice()?;
/// assert_eq!(choice.reason(), "it makes sm_86 machine code that driver 12.2 loads");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Choice<'a> {
    pub(crate) toolkit: &'a Toolkit,
    pub(crate) tool: Component,
    pub(crate) path: &'a Path,
    pub(crate) release: CudaVersion,
    pub(crate) way: Way,
    arch: Arch,
    wheels: Wheels<'a>,
}

impl<'a> Choice<'a> {
    /// The install.
    pub fn toolkit(&self) -> &'a Toolkit {
        self.toolkit
    }

    /// The architecture that it compiles for: the GPU's, or the nearest that it supports.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// Why it suits, or how its output is made to.
    pub fn reason(&self) -> String {
        let arch = self.arch;
        let Machine { driver, gpu } = self.wheels.machine;
        match self.way {
            Way::MachineCode => format!("it makes {arch} machine code that driver {driver} loads"),
            Way::OlderTarget => {
                format!("it is older than {gpu}, so the driver compiles its {arch} PTX")
            }
            Way::Fitted => format!("it is newer than driver {driver}, so its {arch} PTX is fitted"),
            Way::NewerTarget => {
                format!("it has dropped {gpu}, so its {arch} PTX is fitted to that")
            }
        }
    }

    /// A command that installs something better, unless this gives machine code and has headers.
    pub fn advice(&self) -> Option<String> {
        let has_better = self.way != Way::MachineCode
            && CudaVersion::known().any(|release| self.wheels.machine.takes_code_of(release));
        (has_better || !self.toolkit.has_headers(Headers::Runtime))
            .then(|| self.wheels.for_tool(Component::Nvrtc, CudaVersion::OLDEST))
            .map(|command| self.wheels.where_it_is_found(command))
    }
}

impl fmt::Display for Choice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.toolkit, self.reason())
    }
}

/// Every install that has `tool`, the best first: by [`Way`], then with what the tool needs beside
/// it, then the latest major release, then in the order of the search.
pub(crate) fn rank(toolkits: &Toolkits, tool: Component, machine: Machine) -> Vec<Choice<'_>> {
    let wheels = Wheels { machine, toolkits };
    let choice = |toolkit| {
        let path = Toolkit::path(toolkit, tool)?;
        let release = Toolkit::version(toolkit, tool).map_or(machine.driver, Version::at_most);
        let (way, arch) = machine.way(release, &compiled_by(release));
        Some(Choice { toolkit, tool, path, release, way, arch, wheels })
    };
    let mut choices: Vec<_> = toolkits.iter().filter_map(choice).collect();
    choices.sort_by_key(|choice| {
        let has = |headers: &&Headers| choice.toolkit.has_headers(**headers);
        let wholeness = match tool {
            Component::Nvrtc => Headers::OF_COMPILER.iter().filter(has).count(),
            Component::Nvvm => choice.toolkit.path(Component::Libdevice).into_iter().count(),
            _ => 0,
        };
        // Of releases that are too new, the nearest to the driver needs the least fitting.
        let distance = choice.release.major().abs_diff(machine.driver.major());
        (choice.way, Reverse(wholeness), distance)
    });
    choices
}
