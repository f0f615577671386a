//! Taking back a block that is still waiting to be freed.
//!
//! Each such free can take as long as the GPU's whole queue, so a busy program would otherwise drop
//! blocks faster than they go.

use std::ffi::c_void;
use std::time::Duration;

use super::{pool, report_reused};
use crate::driver::handle::Owned;
use crate::driver::release::{Deferred, DropPolicy};
use crate::{Context, Result};

/// How long a pinned block waits to be used again, as pinning a new one can wait for the GPU too.
const PINNED_REST: Duration = Duration::from_millis(500);

/// How many pinned blocks may rest while allocations ask for other sizes.
const MAX_UNWANTED: usize = 8;

fn policy(bytes: usize, rest: Duration, reuses: bool) -> DropPolicy {
    if reuses { DropPolicy::Withdrawable { key: bytes, rest } } else { DropPolicy::Slow }
}

/// A block of `cuMemAlloc`. Others may need the GPU's memory, so it gets no rest before it is freed.
pub(crate) fn device(
    context: &Context,
    bytes: usize,
    reuses: bool,
) -> Result<Deferred<Owned<u64>>> {
    let raw = &context.0.raw;
    let spare: Option<Owned<u64>> = reuses.then(|| raw.releaser.withdraw(bytes)).flatten();
    let block = match spare.inspect(|block| report_reused(raw, block.get())) {
        Some(block) => block,
        // SAFETY: the driver checks the size.
        None => raw.own(|api| unsafe { fetch!(api, cuMemAlloc_v2(bytes)) }, pool::free)?,
    };
    Ok(block.deferred(policy(bytes, Duration::ZERO, reuses)))
}

/// A block of pinned memory, with whatever it last held.
pub(crate) fn pinned(context: &Context, bytes: usize) -> Result<Deferred<Owned<*mut c_void>>> {
    let raw = &context.0.raw;
    raw.check_alive()?;
    let spare = raw.releaser.withdraw(bytes).or_else(|| {
        context.0.timelines.collect();
        raw.releaser.withdraw(bytes)
    });
    let block = match spare {
        Some(block) => block,
        None => {
            raw.releaser.limit_resting(MAX_UNWANTED);
            context.trimming(|| raw.pin(bytes))?
        }
    };
    Ok(block.deferred(policy(bytes, PINNED_REST, context.0.settings().block_cache)))
}
