//! What can be asked of a [`Compiler`](crate::Compiler), and what it gives. These are plain values:
//! they touch no file or tool. It uses no other folder.

mod compiled;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use cuvise_ptx::Policy;

pub use self::compiled::Compiled;

/// What to compile to.
///
/// ```
/// use cuvise_toolkit::{Emit, Program};
///
/// let portable = Program::file("kernels/scan.cu").emit(Emit::Ptx);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Emit {
    /// Machine code if the driver would load it, and PTX wherever the tool gives that.
    #[default]
    Best,
    /// PTX alone, as the tool wrote it. Loading fits it to the driver.
    Ptx,
    /// Machine code that the driver loads, or an error.
    Cubin,
    /// Intermediate code for a [`Link`] that optimises across its inputs. It needs CUDA 12.
    LtoIr,
}

/// CUDA C++, and how to compile it. A string converts into one.
///
/// ```
/// let program = cuvise_toolkit::Program::new(r#"#include "size.h""#)
///     .header("size.h", "constexpr int size = 256;")
///     .options(["--use_fast_math", "-DNDEBUG"]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "nvrtcProgram")]
pub struct Program {
    pub(crate) text: Text,
    pub(crate) name: String,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) options: Vec<String>,
    pub(crate) name_expressions: Vec<String>,
    pub(crate) emit: Emit,
    /// Whether the output is to ship. `__FILE__` then leaves out the folder, so that the output is
    /// the same on every machine, and a target such as `sm_90a` is used only if it is asked for.
    pub(crate) is_portable: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Text {
    Memory(Vec<u8>),
    File(PathBuf),
}

impl Program {
    /// Source in memory: UTF-8, UTF-16 with a byte-order mark, or Latin-1.
    pub fn new(source: impl AsRef<[u8]>) -> Self {
        Self::of(Text::Memory(source.as_ref().into()), "program.cu".into())
    }

    /// A source file, which is read at each compile. `#include "…"` looks beside it.
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self::of(Text::File(path.as_ref().into()), path.as_ref().display().to_string())
    }

    fn of(text: Text, name: String) -> Self {
        Self {
            text,
            name,
            headers: BTreeMap::new(),
            options: Vec::new(),
            name_expressions: Vec::new(),
            emit: Emit::Best,
            is_portable: false,
        }
    }

    /// Names it, for logs and errors.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Adds one of NVRTC's options, such as `-DN=4` or `-Iinclude`. With `-arch`, the architecture
    /// is yours to get right. nvcc's everyday options, such as `-O3` and `--expt-relaxed-constexpr`,
    /// are translated or ignored, with a note in the [log](Compiled::log).
    pub fn option(self, option: impl Into<String>) -> Self {
        self.options([option])
    }

    /// Adds several options.
    pub fn options(mut self, options: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.extend(options.into_iter().map(Into::into));
        self
    }

    /// Adds a header in memory. It hides any file, and any earlier header, of that name. Headers
    /// in memory find each other as files would, also through `./` and `../`.
    pub fn header(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.headers.insert(name.into(), text.into());
        self
    }

    /// Instantiates a kernel or a variable, such as `sum<float>`, and records its mangled name.
    #[doc(alias = "nvrtcAddNameExpression")]
    pub fn name_expression(mut self, expression: impl Into<String>) -> Self {
        self.name_expressions.push(expression.into());
        self
    }

    /// Sets what to compile to.
    pub fn emit(self, emit: Emit) -> Self {
        Self { emit, ..self }
    }
}

impl From<&str> for Program {
    fn from(source: &str) -> Self {
        Self::new(source)
    }
}

impl From<String> for Program {
    fn from(source: String) -> Self {
        Self::new(source)
    }
}

impl From<&String> for Program {
    fn from(source: &String) -> Self {
        Self::new(source)
    }
}

impl From<&Program> for Program {
    fn from(program: &Program) -> Self {
        program.clone()
    }
}

/// A module of NVVM IR, to be compiled to PTX together with libdevice.
///
/// ```
/// let ir = cuvise_toolkit::Ir::text(r#"target triple = "nvptx64-nvidia-cuda""#).option("-ftz=1");
/// ```
#[derive(Clone)]
#[must_use]
#[doc(alias = "nvvmProgram")]
pub struct Ir {
    pub(crate) bytes: Vec<u8>,
    pub(crate) options: Vec<String>,
}

impl Ir {
    /// IR as text.
    pub fn text(text: &str) -> Self {
        Self { bytes: text.trim_start_matches('\u{feff}').into(), options: Vec::new() }
    }

    /// IR as bitcode.
    ///
    /// # Safety
    ///
    /// It must be a compiler's output: LLVM's reader trusts it.
    pub unsafe fn bitcode(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), options: Vec::new() }
    }

    /// Adds one of NVVM's options, such as `-ftz=1`.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }
}

impl fmt::Debug for Ir {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ir").field("options", &self.options).finish_non_exhaustive()
    }
}

/// Inputs for the toolkit's linker or assembler, which can be newer than the driver's.
///
/// ```
/// use cuvise_toolkit::{Emit, Link};
///
/// # let caller = "";
/// # let callee = "";
/// let link = Link::new().ptx(caller).named("caller.ptx").ptx(callee).emit(Emit::Cubin);
/// ```
#[derive(Clone, Default)]
#[must_use]
#[doc(alias = "nvJitLink")]
pub struct Link<'a> {
    pub(crate) inputs: Vec<Input<'a>>,
    /// What is known of the inputs that a compiler gave: their release and their names.
    pub(crate) compiled: Vec<&'a Compiled>,
    pub(crate) options: Vec<String>,
    pub(crate) policy: Policy,
    pub(crate) emit: Emit,
}

#[derive(Clone)]
pub(crate) struct Input<'a> {
    pub name: String,
    pub form: Form,
    pub bytes: Cow<'a, [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    Ptx,
    LtoIr,
    Image,
}

impl<'a> Link<'a> {
    /// A link with no input yet.
    pub fn new() -> Self {
        Self::default()
    }

    fn add(mut self, form: Form, bytes: &'a [u8]) -> Self {
        let name = format!("input {}", self.inputs.len() + 1);
        self.inputs.push(Input { name, form, bytes: bytes.into() });
        self
    }

    /// Adds PTX, which is fitted to the tool.
    pub fn ptx(self, ptx: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.add(Form::Ptx, ptx.as_ref())
    }

    /// Adds a compiler's output: its LTO-IR, else its PTX, else its machine code.
    pub fn compiled(mut self, compiled: &'a Compiled) -> Self {
        self.compiled.push(compiled);
        match (compiled.lto_ir(), compiled.ptx()) {
            (Some(ir), _) => self.add(Form::LtoIr, ir),
            (None, Some(ptx)) => self.ptx(ptx),
            (None, None) => self.add(Form::Image, compiled.cubin().unwrap_or_default()),
        }
    }

    /// Adds a relocatable cubin, a fatbin, a host object or a static library.
    ///
    /// # Safety
    ///
    /// It must be a compiler's output: the linker trusts it.
    pub unsafe fn image(self, image: &'a [u8]) -> Self {
        self.add(Form::Image, image)
    }

    /// Names the input added last, for logs and errors.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        if let Some(input) = self.inputs.last_mut() {
            input.name = name.into();
        }
        self
    }

    /// Adds one of nvJitLink's options, such as `-maxrregcount=64`.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    /// Sets how far the `.target` of PTX may be lowered.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Sets what to link to. Only LTO-IR links to PTX, and nothing links to LTO-IR.
    pub fn emit(self, emit: Emit) -> Self {
        Self { emit, ..self }
    }
}

impl fmt::Debug for Link<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inputs: Vec<_> = self.inputs.iter().map(|input| &input.name).collect();
        f.debug_struct("Link")
            .field("inputs", &inputs)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
