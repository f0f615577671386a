//! The tables through which cuvise tells the simulator what a driver never learns, and asks it what a
//! driver cannot say.

use std::sync::Once;

use cuvise::internal::{Declare, TABLE_ID, WITNESS_ID, Witness};

use super::prelude::*;
use crate::config::{Config, Effort};
use crate::heap::Turn;
use crate::state::{CAUSE, Shared};

pub(super) fn register(table: &mut DriverApi, config: &Config) {
    table.cuGetExportTable = Some(match config.effort {
        Effort::Full => export_table::<true>,
        _ => export_table::<false>,
    });
}

unsafe extern "C" fn export_table<const HAS_CHECKS: bool>(
    out: *mut *const c_void,
    id: *const CUuuid,
) -> CUresult {
    static DECLARE: Declare = crate::state::contract::declare;
    static WITNESS: Witness = Witness { recycle, finding };
    let table = match id.as_ref().map(|id| id.bytes.map(|byte| byte as u8)) {
        Some(TABLE_ID) => HAS_CHECKS.then_some((&raw const DECLARE).cast()),
        Some(WITNESS_ID) => HAS_CHECKS.then_some((&raw const WITNESS).cast()),
        _ => {
            // NVIDIA's compilers ask for one on every run, and do without.
            static TOLD: Once = Once::new();
            TOLD.call_once(|| {
                eprintln!(
                    "cuvise-sim: cuGetExportTable has none of NVIDIA's own tables. Its compilers do \
                     without them, but the CUDA runtime does not run"
                )
            });
            None
        }
    };
    table.ok_or(NOT_SUPPORTED).and_then(|table| put(out, table)).err().unwrap_or(SUCCESS)
}

extern "C" fn recycle(context: CUcontext, address: u64, is_dropped: bool) {
    let shared = Shared::at(context.slot())
        .filter(|it| it.config.checks.recycling && it.process == std::process::id());
    let Some(shared) = shared else { return };
    let mut call = shared.lock();
    let turn = Turn { sequence: call.operations, is_dropped };
    if let Some(allocation) = call.heap.at(address) {
        allocation.add_turn(turn);
    }
}

unsafe extern "C" fn finding(code: CUresult, buffer: *mut u8, capacity: usize) -> usize {
    let cause = CAUSE.try_with(|cause| cause.borrow().clone()).ok().flatten();
    let text =
        cause.filter(|it| it.kind().code() == code).map(|it| it.to_string()).unwrap_or_default();
    let len = text.floor_char_boundary(capacity);
    buffer.copy_from_nonoverlapping(text.as_ptr(), len);
    len
}
