//! Using freed memory again, since getting it from the driver and giving it back can wait for the GPU.
//!
//! An allocation asks these in turn. Sizes must match exactly in the first and the last, since rounding
//! them up would hide overruns from checking tools.
//!
//! | Store | Has | Until |
//! |---|---|---|
//! | [`BlockCache`] | One stream's small blocks | It is full, or memory runs short |
//! | [`Pool`] | The context's blocks, on drivers that have pools | [`Context::trim`](crate::Context::trim) |
//! | [`spares`] | Pinned blocks, and the GPU's that are in no pool | They are freed, after a rest that `spares` sets |
//!
//! It knows blocks by their address and size, and nothing of buffers.

mod cache;
pub(crate) mod pool;
pub(crate) mod spares;
mod usage;

pub(crate) use self::cache::{BlockCache, Caches};
pub(crate) use self::pool::Pool;
pub use self::usage::Usage;
use crate::driver::handle::RawContext;

/// Tells a simulator that the block at `address` has been dropped, though it is not freed.
#[inline(always)]
pub(crate) fn report_cached(context: &RawContext, address: u64) {
    context.api.witness.inspect(|it| (it.recycle)(context.raw.get(), address, true));
}

/// Tells a simulator that it counts as a new block from now on.
#[inline(always)]
fn report_reused(context: &RawContext, address: u64) {
    context.api.witness.inspect(|it| (it.recycle)(context.raw.get(), address, false));
}
