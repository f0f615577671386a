//! A tool's output.

use std::fmt;

use crate::{CudaVersion, Target};

/// What a compiler or linker made. `cuvise::Linker::compiled` loads it.
///
/// ```no_run
/// use cuvise_toolkit::{Compiler, Emit, Program};
///
/// let compiler = Compiler::new("12.2".parse()?, "sm_86".parse()?);
/// let program = Program::new(r#"extern "C" __global__ void nothing() {}"#).emit(Emit::Ptx);
/// let compiled = compiler.compile(&program)?;
/// assert!(compiled.ptx().unwrap().contains(".entry nothing"));
/// assert!(compiler.compile(&program)?.is_cached());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Compiled {
    pub(crate) release: CudaVersion,
    pub(crate) ptx: String,
    pub(crate) cubin: Vec<u8>,
    pub(crate) lto_ir: Vec<u8>,
    pub(crate) log: String,
    /// Each name expression, and its mangled name.
    pub(crate) names: Vec<(String, String)>,
    pub(crate) is_cached: bool,
    /// What `-arch` asked for. LTO-IR does not tell that to the linker.
    pub(crate) asked_target: Option<Target>,
}

impl Compiled {
    pub(crate) fn new(release: CudaVersion, log: &str) -> Self {
        Self {
            release,
            ptx: String::new(),
            cubin: Vec::new(),
            lto_ir: Vec::new(),
            log: log.trim().to_owned(),
            names: Vec::new(),
            is_cached: false,
            asked_target: None,
        }
    }

    /// The release of the tool that made it.
    pub fn release(&self) -> CudaVersion {
        self.release
    }

    /// The PTX, as the tool wrote it.
    pub fn ptx(&self) -> Option<&str> {
        Some(self.ptx.as_str()).filter(|ptx| !ptx.is_empty())
    }

    /// The machine code.
    pub fn cubin(&self) -> Option<&[u8]> {
        Some(self.cubin.as_slice()).filter(|cubin| !cubin.is_empty())
    }

    /// The intermediate code for link-time optimisation.
    pub fn lto_ir(&self) -> Option<&[u8]> {
        Some(self.lto_ir.as_slice()).filter(|ir| !ir.is_empty())
    }

    /// The tool's warnings and remarks. The cache keeps them too.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// The mangled name of a [name expression](crate::Program::name_expression).
    #[doc(alias = "nvrtcGetLoweredName")]
    pub fn lowered_name(&self, expression: &str) -> Option<&str> {
        self.lowered_names().find(|(known, _)| *known == expression).map(|(_, lowered)| lowered)
    }

    /// Each name expression, and its mangled name.
    pub fn lowered_names(&self) -> impl Iterator<Item = (&str, &str)> {
        self.names.iter().map(|(expression, lowered)| (expression.as_str(), lowered.as_str()))
    }

    /// Whether it came from the cache.
    pub fn is_cached(&self) -> bool {
        self.is_cached
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled")
            .field("release", &self.release)
            .field("ptx_bytes", &self.ptx.len())
            .field("cubin_bytes", &self.cubin.len())
            .field("lto_ir_bytes", &self.lto_ir.len())
            .field("is_cached", &self.is_cached)
            .finish_non_exhaustive()
    }
}
