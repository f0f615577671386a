//! Inputs that are CUDA C++, or a compiler's output.

use std::borrow::Cow;

use super::input::Contents;
use super::{Form, Linker, Recipe};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::toolkit::{Compiled, Compiler, Emit, Program};
use crate::{Context, Module, Result};

/// # Compiling CUDA C++
impl Context {
    /// Compiles CUDA C++ with the install that suits this driver and GPU, and loads it whole. Its
    /// kernels have no checks: for those that have, use [`Linker::source`].
    ///
    /// ```no_run
    /// # let context = cuvise::Driver::load()?.device(0)?.primary_context()?;
    /// use cuvise::toolkit::Program;
    ///
    /// let module = context.compile(r#"extern "C" __global__ void nothing() {}"#)?;
    ///
    /// let source = "template <class T> __global__ void zero(T* p) { p[threadIdx.x] = 0; }";
    /// let module = context.compile(Program::new(source).name_expression("zero<float>"))?;
    /// let zero = module.kernel("zero<float>")?;
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`NoToolkit`], with the command that installs one, if no toolkit suits this driver and GPU.
    /// [`InvalidCode`], with the compiler's [log](crate::Error::log), if the source does not compile.
    /// [`InvalidArgument`] for a wrong option, [`Io`] for a file that cannot be read, and those of
    /// [`load_ptx`](Self::load_ptx).
    #[doc(alias = "nvrtcCompileProgram", alias = "compile_ptx")]
    pub fn compile(&self, program: impl Into<Program>) -> Result<Module> {
        self.linker().source(program).load()
    }

    /// A compiler for this driver and GPU, which also takes NVVM IR and links with link-time optimisation.
    /// [`Linker::compiled`] takes its output.
    pub fn compiler(&self) -> Compiler {
        Compiler::new(self.device().driver().version(), self.device().arch())
    }
}

impl<'a> Linker<'a> {
    /// Adds CUDA C++, to be compiled with the install that suits this driver and GPU. The result is cached
    /// on disk, so the next run does not even load the compiler.
    ///
    /// If there are other inputs, it is compiled with `-rdc=true`, so that they can use each other's
    /// functions and variables. The errors are those of [`Context::compile`], and come from the last call.
    ///
    /// ```no_run
    /// # let context = cuvise::Driver::load()?.device(0)?.primary_context()?;
    /// let source = r#"extern "C" __global__ void clear(float* x) { x[threadIdx.x] = 0; }"#;
    /// let clear = context.linker().source(source).library()?.checked("clear")?;
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    pub fn source(mut self, program: impl Into<Program>) -> Self {
        let mut program = program.into();
        // Errors must tell apart the sources that have no name of their own.
        if !self.sources.is_empty() && program.name() == Program::new("").name() {
            program = program.named(format!("program{}.cu", self.sources.len() + 1));
        }
        let name = program.name().to_owned();
        self.sources.push((self.inputs.len(), program));
        self.ptx("").named(name)
    }

    /// Adds a compiler's output: its machine code if that loads, or else its PTX. Kernels and variables
    /// are then known by their name expressions too.
    pub fn compiled(mut self, compiled: &'a Compiled) -> Self {
        self.recipe.note(compiled);
        self.add(Contents::Compiled(Cow::Borrowed(compiled)), compiled.ptx().is_none())
    }

    /// Sets what compiles [sources](Self::source), and whose assembler or linker is tried if the driver's
    /// own refuses. The default is [`Context::compiler`].
    pub fn compiler(mut self, compiler: Compiler) -> Self {
        self.recipe.compiler = Some(compiler);
        self
    }

    pub(super) fn own_compiler(&self) -> Compiler {
        self.recipe.compiler.clone().unwrap_or_else(|| self.recipe.context.compiler())
    }

    /// Puts the output for each source in its place among the inputs.
    pub(super) fn compile_sources(&mut self, form: Form) -> Result<()> {
        for (position, mut program) in std::mem::take(&mut self.sources) {
            if form == Form::Ptx {
                program = program.emit(Emit::Ptx);
            }
            if self.inputs.len() > 1 {
                program = program.option("-rdc=true");
            }
            let own = || self.recipe.context.compiler();
            let compiled = self.recipe.compiler.get_or_insert_with(own).compile(&program)?;
            self.recipe.note(&compiled);
            self.inputs[position].may_be_image = compiled.ptx().is_none();
            self.inputs[position].contents = Contents::Compiled(Cow::Owned(compiled));
        }
        Ok(())
    }
}

impl Recipe {
    fn note(&mut self, compiled: &Compiled) {
        self.aliases.extend(compiled.lowered_names());
        self.log.extend(compiled.log().lines().flat_map(|line| [line, "\n"]));
        self.compiled_by = Some(compiled.release());
    }
}
