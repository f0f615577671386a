//! Functions, kernels and linked programs.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use cuvise_ptx::Signature;
use cuvise_ptx::internal::typed::Special;

use super::action::{Passed, Step};
use super::shared::SharedLayout;
use crate::gpu::lanes::Slot;

/// Linked, decoded modules.
pub(crate) struct Program {
    pub kernels: Vec<Arc<Kernel>>,
    /// The addresses of each `.global` and `.const` variable.
    pub globals: HashMap<String, Range<u64>>,
}

/// What the kernels of a program share.
pub(crate) struct Code {
    pub functions: Vec<Callee>,
    /// Each instruction, by its number.
    pub places: Vec<Place>,
    pub constant_bytes: usize,
}

pub(crate) struct Kernel {
    pub signature: Signature,
    pub required_cluster: Option<[u32; 3]>,
    /// The most registers that it allows itself.
    pub max_registers: Option<u32>,
    pub code: Arc<Code>,
    /// Its number among the functions.
    pub entry: usize,
    pub shared: SharedLayout,
}

/// Where an instruction stands.
pub(crate) struct Place {
    pub line: u32,
    pub mnemonic: Arc<str>,
    /// The source file and line from `.loc`, and then those of the calls that it was inlined for.
    pub sources: Arc<[String]>,
}

pub(crate) enum Callee {
    Defined(Function),
    Builtin(Builtin),
}

/// A function that the driver or its device runtime gives a module.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Builtin {
    Printf,
    Malloc,
    Free,
    AssertFail,
    GridHandle,
    GridSynchronise,
}

#[derive(Default)]
pub(crate) struct Function {
    pub is_kernel: bool,
    pub steps: Vec<Step>,
    pub slots: usize,
    /// The registers that are set on entry. Any other is written before it is read.
    pub presets: Vec<(Slot, Preset)>,
    pub frame_bytes: u64,
    pub parameters: Vec<Passed>,
    pub results: Vec<Passed>,
    /// The functions that it calls or takes the address of.
    pub uses: Vec<usize>,
    pub calls_indirectly: bool,
}

/// What a register holds when its function is entered.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Preset {
    /// Nothing writes the register.
    Constant(u64),
    /// An ordinary register, which some path may read first.
    Zero,
    /// With its axis or its number.
    Special(Special, u8),
    /// An offset in the function's frame of local memory.
    Local(u64),
    /// An offset in one of the program's shared variables.
    Shared { variable: usize, offset: u64 },
}

impl Kernel {
    pub fn static_shared(&self) -> usize {
        self.shared.declared as usize
    }

    pub fn function(&self) -> &Function {
        match &self.code.functions[self.entry] {
            Callee::Defined(function) => function,
            Callee::Builtin(_) => unreachable!("a kernel has a body"),
        }
    }

    pub fn place(&self, place: u32) -> &Place {
        &self.code.places[place as usize]
    }
}
