//! Finding out that another library has reset a primary context.
//!
//! The context's handle stays the same, and asking about a dead stream or event can crash. So the
//! question goes to something whose identity the driver never gives out twice.

use std::ffi::c_void;
use std::sync::Arc;

use crate::handle::{Owned, RawContext, Tenure};
use crate::release::{Deferred, Manner};
use crate::sys::{CUpointer_attribute, CUresult};
use crate::{CudaVersion, Result, staging};

pub(super) enum Witness {
    /// The context is not a primary one, or the driver gave no id.
    None,
    ContextId(u64),
    /// Before CUDA 12.0 contexts have no id, but allocations have.
    Block {
        memory: Deferred<Owned<*mut c_void>>,
        id: u64,
    },
}

impl Witness {
    pub fn new(context: &Arc<RawContext>) -> Self {
        let block = || -> Result<Self> {
            let memory = staging::pin(context, 1)?.deferred(Manner::Slow);
            Ok(Self::Block { id: block_id(&memory)?, memory })
        };
        let witness = match context.tenure {
            Tenure::Created => return Self::None,
            _ if context.api.version < CudaVersion::new(12, 0) => block(),
            _ => context_id(context).map(Self::ContextId),
        };
        // Without a witness the context works as well, and only a reset may go unnoticed.
        witness.unwrap_or(Self::None)
    }

    /// Whether the context has been reset. If the driver cannot tell, as after a fault, the answer is no.
    pub fn saw_reset(&self, context: &RawContext) -> bool {
        let is_other = |then: u64, now: Result<u64>| match now {
            Ok(now) => now != then,
            Err(error) => error.is(CUresult::CUDA_ERROR_INVALID_VALUE),
        };
        match self {
            _ if is_inactive(context) => true,
            Self::None => false,
            Self::ContextId(id) => is_other(*id, context_id(context)),
            Self::Block { memory, id } => is_other(*id, block_id(memory)),
        }
    }
}

/// Whether a primary context is inactive. We hold a retain, so that can only be from a reset.
fn is_inactive(context: &RawContext) -> bool {
    let Tenure::Primary(device) = context.tenure else { return false };
    let mut flags = 0;
    let mut active = 1;
    // SAFETY: both pointers are valid for a write. A failure leaves the context counted as active.
    let _ =
        unsafe { call!(&context.api, cuDevicePrimaryCtxGetState(device, &mut flags, &mut active)) };
    active == 0
}

fn context_id(context: &RawContext) -> Result<u64> {
    let mut id = 0;
    // SAFETY: the context is active, and the pointer is valid for a write.
    unsafe { call!(&context.api, cuCtxGetId(context.raw.get(), &mut id)) }.map(|()| id)
}

fn block_id(memory: &Owned<*mut c_void>) -> Result<u64> {
    let attribute = CUpointer_attribute::CU_POINTER_ATTRIBUTE_BUFFER_ID;
    let address = memory.get().addr() as u64;
    let mut id = 0_u64;
    // SAFETY: this attribute is a `u64`, and the driver only looks the address up.
    memory.context.with(|api| unsafe {
        call!(api, cuPointerGetAttribute((&raw mut id).cast(), attribute, address))
    })?;
    Ok(id)
}
