//! Doing a job with the best install that can, through the cache.

mod link;

use std::path::Path;
use std::sync::OnceLock;

use crate::cache::Key;
use crate::choose::{self, Machine};
use crate::source::Source;
use crate::tool::{nvrtc, nvvm};
use crate::{
    Arch, Cache, Choice, Compiled, Component, CudaVersion, Error, ErrorKind, Ir, Program, Result,
    Toolkits,
};

/// Compiles for one driver and one GPU, which need not be this machine's.
///
/// Each job goes to the install that suits it best. If that one does not load, or cannot give what
/// was asked for, the next is tried. Threads can share a compiler, and then work in parallel.
#[derive(Clone, Debug)]
pub struct Compiler {
    machine: Machine,
    toolkits: OnceLock<Toolkits>,
    cache: Cache,
}

impl Compiler {
    /// A compiler that searches this machine when first used, and has the default [`Cache`].
    pub fn new(driver: CudaVersion, gpu: Arch) -> Self {
        Self {
            machine: Machine { driver, gpu },
            toolkits: OnceLock::new(),
            cache: Cache::default(),
        }
    }

    /// Chooses among these installs only.
    #[must_use]
    pub fn toolkits(self, toolkits: Toolkits) -> Self {
        Self { toolkits: toolkits.into(), ..self }
    }

    /// Uses this cache.
    #[must_use]
    pub fn cache(self, cache: Cache) -> Self {
        Self { cache, ..self }
    }

    /// The install that [`compile`](Self::compile) tries first. Nothing is loaded to tell.
    pub fn choice(&self) -> Result<Choice<'_>> {
        self.first_able(Component::Nvrtc, self.rank(Component::Nvrtc), |_, choice| {
            Ok(choice.clone())
        })
    }

    /// The shell command that installs the best release of `components` for this driver and GPU.
    pub fn install_command(&self, components: &[Component]) -> String {
        self.machine.install_command(components)
    }

    /// Compiles CUDA C++ with NVRTC. The toolkit's headers are on the include path.
    #[doc(alias = "nvrtcCompileProgram")]
    pub fn compile(&self, program: &Program) -> Result<Compiled> {
        let source = Source::read(program)?;
        let key = self
            .key("nvrtc")
            .with_all([&source.name, &source.text, &format!("{:?}", program.emit)])
            .with_all(source.headers.iter().flat_map(|(name, text)| [name, text]))
            .with_all(&source.options)
            .with_all(&program.name_expressions);
        self.first_able(
            Component::Nvrtc,
            self.rank(Component::Nvrtc),
            |path, Choice { toolkit, .. }| {
                let compile = || nvrtc::compile(path, toolkit, self.machine, program, &source);
                if !source.is_complete {
                    return compile();
                }
                let key = toolkit
                    .header_marks()
                    .fold(key.clone().with_file(path), |key, mark| key.with_file(&mark));
                self.cache.get_or(&key, compile)
            },
        )
    }

    /// Compiles NVVM IR to PTX, with what it calls of libdevice.
    #[doc(alias = "nvvmCompileProgram")]
    pub fn compile_ir(&self, ir: &Ir) -> Result<Compiled> {
        let key = self.key("nvvm").with(&ir.bytes).with_all(&ir.options);
        self.first_able(Component::Nvvm, self.rank(Component::Nvvm), |path, choice| {
            let libdevice = choice.toolkit.path(Component::Libdevice).unwrap_or(path);
            let key = key.clone().with_file(path).with_file(libdevice);
            self.cache.get_or(&key, || nvvm::compile(path, choice, ir))
        })
    }

    fn key(&self, job: &str) -> Key {
        let Machine { driver, gpu } = self.machine;
        // Our own release decides the options that are added, and how PTX is fitted.
        Key::new(job).with_all([env!("CARGO_PKG_VERSION"), &driver.to_string(), &gpu.to_string()])
    }

    fn installs(&self) -> &Toolkits {
        self.toolkits.get_or_init(Toolkits::find)
    }

    fn rank(&self, tool: Component) -> Vec<Choice<'_>> {
        choose::rank(self.installs(), tool, self.machine)
    }

    /// What `job` gives with the first install that is able to try. `wanted` is what to install if
    /// none is.
    fn first_able<'a, T>(
        &self,
        wanted: Component,
        choices: Vec<Choice<'a>>,
        mut job: impl FnMut(&'a Path, &Choice<'a>) -> Result<T>,
    ) -> Result<T> {
        let Machine { driver, gpu } = self.machine;
        let mut lines = vec![format!("found no {wanted} that suits {gpu} on driver {driver}")];
        for choice in &choices {
            match job(choice.path, choice) {
                Err(error) if error.kind() == ErrorKind::NoToolkit => {
                    lines.push(error.cause().into())
                }
                outcome => return outcome,
            }
        }
        lines.extend(self.installs().places().iter().filter_map(|place| place.problem()));
        let headers = (wanted == Component::Nvrtc).then_some(Component::Headers);
        let install =
            self.machine.install_command(&Vec::from_iter([wanted].into_iter().chain(headers)));
        let fix = match self.installs().is_pinned() {
            true => format!("correct or unset CUVISE_TOOLKIT; to get a toolkit, {install}"),
            false => format!(
                "{install}, or set CUVISE_TOOLKIT; `cuvise doctor --verbose` lists each place tried"
            ),
        };
        Err(Error::new(ErrorKind::NoToolkit, lines.join("\n  "), fix))
    }
}
