//! What a kernel takes.

use std::ops::Range;

/// The size and place of one kernel parameter, in bytes.
///
/// ```
/// let ptx = ".version 8.0 .target sm_80 .entry scale(.param .f32 factor, .param .u64 x) { ret; }";
/// let outline = cuvise_ptx::Outline::parse(ptx)?;
/// let pointer = outline.kernels()[0].parameters().unwrap()[1];
/// assert_eq!(pointer.offset(), 8);
/// assert_eq!(pointer.size(), 8);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    offset: u32,
    size: u32,
}

impl Parameter {
    /// Its offset among the kernel's arguments.
    ///
    /// For PTX this is the text's own layout: each parameter at the next multiple of its alignment,
    /// counted from 0. A compiler aligns addresses instead, and arguments start at an address that
    /// depends on the GPU. So machine code may place a parameter aligned to over 16 bytes elsewhere.
    /// The offset from a cubin is the real one. Launches use neither.
    pub fn offset(self) -> u32 {
        self.offset
    }

    /// Its size.
    pub fn size(self) -> u32 {
        self.size
    }
}

/// A kernel's name, parameters and launch bounds.
///
/// ```
/// let ptx = ".version 8.0 .target sm_80 .entry tile(.param .u64 x) .reqntid 16, 16 { ret; }";
/// let outline = cuvise_ptx::Outline::parse(ptx)?;
/// let kernel = &outline.kernels()[0];
/// assert_eq!(kernel.name(), "tile");
/// assert_eq!(kernel.required_block(), Some([16, 16, 1]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    name: String,
    parameters: Option<Vec<Parameter>>,
    max_threads: Option<u32>,
    required_block: Option<[u32; 3]>,
}

impl Signature {
    /// The name to load the kernel by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its parameters, unless one has a type whose size is unknown.
    pub fn parameters(&self) -> Option<&[Parameter]> {
        self.parameters.as_deref()
    }

    /// The most threads a block may have, from `.maxntid` (`__launch_bounds__`).
    pub fn max_threads(&self) -> Option<u32> {
        self.max_threads
    }

    /// The only block shape it can be launched with, from `.reqntid`.
    pub fn required_block(&self) -> Option<[u32; 3]> {
        self.required_block
    }

    /// The size of the packed argument buffer, or 0 if that is unknown.
    pub fn argument_bytes(&self) -> u32 {
        let last = self.parameters().and_then(<[_]>::last);
        last.map_or(0, |last| last.offset.saturating_add(last.size))
    }
}

/// What a reader of PTX or of a cubin has learnt about a kernel.
#[derive(Debug, Default)]
pub struct SignatureParts {
    /// The bytes that each parameter takes among the arguments. `None` if they are not all known.
    pub parameters: Option<Vec<Range<u32>>>,
    /// From `.maxntid`.
    pub max_block: Option<[u32; 3]>,
    /// From `.reqntid`.
    pub required_block: Option<[u32; 3]>,
}

impl SignatureParts {
    /// The signature of the kernel `name`.
    pub fn named(self, name: &str) -> Signature {
        let parameter =
            |bytes: Range<u32>| Parameter { offset: bytes.start, size: bytes.end - bytes.start };
        Signature {
            name: name.to_owned(),
            parameters: self.parameters.map(|all| all.into_iter().map(parameter).collect()),
            max_threads: self.max_block.map(|block| block.into_iter().fold(1, u32::saturating_mul)),
            required_block: self.required_block,
        }
    }
}
