//! The one machine of a process that has loaded the simulator in place of NVIDIA's library.

use std::sync::Arc;

use super::prelude::*;
use super::table::table;
use crate::config::Config;
use crate::state::Shared;

const SLOT: usize = 0;

/// The driver of the machine that `CUVISE_SIM` describes.
#[derive(Debug)]
pub struct DropIn {
    /// Those of its functions that the simulator implements.
    pub implemented: DriverApi,
    /// As `cuDriverGetVersion` numbers it.
    pub release: u32,
}

/// Starts that machine, which then lives as long as the process. `None` if it has been started before.
pub fn drop_in() -> Option<DropIn> {
    let shared = Shared::register(config(), SLOT..SLOT + 1)?;
    // SAFETY: the function may be called at any time.
    unsafe { libc::atexit(summarise) };
    std::mem::forget(Arc::clone(&shared));
    Some(DropIn { implemented: table(&shared), release: shared.config.driver.to_raw() })
}

/// The release of that driver, as `cuDriverGetVersion` numbers it. Asking does not start the machine.
///
/// # Errors
///
/// If `settings`, which are as in `CUVISE_SIM`, describe no machine.
pub fn played_release(settings: &str) -> cuvise::Result<u32> {
    Ok(Config::default().with(settings)?.driver.to_raw())
}

fn config() -> Config {
    // Programs that know nothing of us rely on what real drivers do with pageable memory.
    let defaults = Config { late_pageable: false, ..Config::default() };
    let config = defaults.clone().with(&std::env::var("CUVISE_SIM").unwrap_or_default());
    config.unwrap_or_else(|error| {
        eprintln!("cuvise-sim: CUVISE_SIM: {error}");
        Config { init_error: INVALID_VALUE.0, ..defaults }
    })
}

extern "C" fn summarise() {
    // A forked child has its parent's warnings, and perhaps a lock that no thread will release.
    let shared = Shared::at(SLOT).filter(|shared| shared.process == std::process::id());
    if let Some(state) =
        shared.as_ref().and_then(|it| it.state.try_lock_for(std::time::Duration::from_secs(1)))
    {
        eprint!("{}", state.findings.summary());
    }
}
