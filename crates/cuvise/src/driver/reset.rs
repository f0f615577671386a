//! Finding out that another library has reset a primary context.
//!
//! The context's handle stays the same, and asking about a dead stream or event can crash. So the
//! question goes to something whose identity the driver never gives out twice.

use std::sync::{Arc, Weak};

use super::api::Api;
use crate::Result;
use crate::sys::{CUdevice, CUpointer_attribute, CUresult};

/// The identity that a context had when it was retained.
pub(crate) enum Identity {
    /// From CUDA 12.0 on.
    Context(u64),
    /// Before that contexts have no id, but allocations have.
    Block {
        address: u64,
        id: u64,
        /// It is dropped before cuvise itself frees the block.
        token: Weak<()>,
    },
}

/// The id of the current context, if there is one and it works.
#[inline(always)]
pub(crate) fn current_id(api: &Api) -> Option<u64> {
    let mut id = 0;
    // SAFETY: null stands for the current context, and the pointer is valid for a write.
    let code = unsafe { api.table.cuCtxGetId?(std::ptr::null_mut(), &mut id) };
    (code == CUresult::CUDA_SUCCESS).then_some(id)
}

fn block_id(api: &Api, address: u64) -> Result<u64> {
    let attribute = CUpointer_attribute::CU_POINTER_ATTRIBUTE_BUFFER_ID;
    let mut id = 0_u64;
    // SAFETY: this attribute is a `u64`, and the driver only looks the address up.
    unsafe { call!(api, cuPointerGetAttribute((&raw mut id).cast(), attribute, address)) }?;
    Ok(id)
}

impl Identity {
    /// That of a pinned block of the current context, which is kept for as long as `token`.
    pub fn of_block(api: &Api, address: u64, token: &Arc<()>) -> Result<Self> {
        Ok(Self::Block { address, id: block_id(api, address)?, token: Arc::downgrade(token) })
    }

    /// Whether the current context has another. `None` if the driver does not say, as after a fault.
    pub fn has_changed(&self, api: &Api) -> Option<bool> {
        match self {
            Self::Context(id) => current_id(api).map(|now| now != *id),
            Self::Block { address, id, token } => {
                let has_changed = match block_id(api, *address) {
                    Ok(now) => now != *id,
                    Err(error) => error.is(CUresult::CUDA_ERROR_INVALID_VALUE).then_some(true)?,
                };
                Some(has_changed && token.strong_count() > 0)
            }
        }
    }
}

/// Whether the primary context of `device` is inactive. To one who holds a retain, that means a reset.
pub(crate) fn is_inactive(api: &Api, device: CUdevice) -> bool {
    let mut flags = 0;
    let mut active = 1;
    // SAFETY: both pointers are valid for a write. A failure leaves the context counted as active.
    let _ = unsafe { call!(api, cuDevicePrimaryCtxGetState(device, &mut flags, &mut active)) };
    active == 0
}
