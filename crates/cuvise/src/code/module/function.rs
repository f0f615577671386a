//! What launches need to know of a kernel, asked of the driver once.

use std::num::NonZero;
use std::sync::Arc;

use super::variables::KernelVariables;
use crate::args::shape::DefaultBlock;
use crate::driver::handle::{RawContext, Shared};
use crate::ptx::Signature;
use crate::sys::{CUfunction, CUfunction_attribute, CUresult};
use crate::{CudaVersion, Result};

/// The block size for a kernel that does not say, and that allows it.
const DEFAULT_THREADS: u32 = 256;

/// Valid for as long as its module is loaded.
#[derive(Clone)]
pub(crate) struct Function {
    pub raw: Shared<CUfunction>,
    pub sizes: Option<Arc<[u32]>>,
    /// `sizes` as one number, for the fast path of a launch to compare with its arguments. `None` keeps
    /// launches off that path: they cannot be packed, or launches must declare its variables.
    pub fast_path_sizes: Option<NonZero<u128>>,
    pub block: DefaultBlock,
    pub required_block: Option<[u32; 3]>,
    pub max_threads: u32,
    pub variables: Arc<KernelVariables>,
}

impl Function {
    pub fn new(
        context: &RawContext,
        raw: CUfunction,
        signature: Option<&Signature>,
        variables: Arc<KernelVariables>,
    ) -> Result<Self> {
        let sizes = match signature.and_then(Signature::parameters) {
            Some(parameters) => Some(parameters.iter().map(|parameter| parameter.size()).collect()),
            None => sizes_from_driver(context, raw)?,
        };
        let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
        let max_threads = attribute(context, raw, limit)?.unsigned_abs();
        let required_block = signature.and_then(Signature::required_block);
        let block = required_block.unwrap_or([max_threads.min(DEFAULT_THREADS), 1, 1]);
        Ok(Self {
            raw: Shared(raw),
            fast_path_sizes: sizes.as_deref().and_then(pack).filter(|_| !variables.can_change),
            sizes,
            block: DefaultBlock::new(block),
            required_block,
            max_threads,
            variables,
        })
    }
}

pub(crate) fn attribute(
    context: &RawContext,
    function: CUfunction,
    attribute: CUfunction_attribute,
) -> Result<i32> {
    // SAFETY: the callers hold the function's module.
    context.with(|api| unsafe { fetch!(api, cuFuncGetAttribute(attribute, function)) })
}

fn sizes_from_driver(context: &RawContext, function: CUfunction) -> Result<Option<Arc<[u32]>>> {
    if context.api.version < CudaVersion::new(12, 4) {
        return Ok(None);
    }
    let mut sizes = Vec::new();
    let mut offset = 0;
    let mut size = 0;
    loop {
        // SAFETY: the caller holds the function's module, and both pointers are valid for a write.
        match context.with(|api| unsafe {
            call!(api, cuFuncGetParamInfo(function, sizes.len(), &mut offset, &mut size))
        }) {
            Ok(()) => sizes.push(size as u32),
            Err(error) if error.is(CUresult::CUDA_ERROR_INVALID_VALUE) => {
                return Ok(Some(sizes.into()));
            }
            Err(error) => return Err(error),
        }
    }
}

/// A list of sizes as one number, which for a tuple is a constant. Long lists, and sizes that are
/// not powers of two, have none.
#[inline(always)]
pub(crate) fn pack(sizes: &[u32]) -> Option<NonZero<u128>> {
    let mut packed = 1;
    for &size in sizes {
        if sizes.len() > 31 || !size.is_power_of_two() || size > 1 << 15 {
            return None;
        }
        packed = packed << 4 | u128::from(size.trailing_zeros());
    }
    NonZero::new(packed)
}
