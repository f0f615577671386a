//! The variants of one checked kernel. Each is compiled when a launch first needs it.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Compiled;
use crate::ptx::internal::check::Variant;
use crate::{Error, Result};

pub(crate) type Compile = Arc<dyn Fn(Variant) -> Result<Compiled> + Send + Sync>;

pub(crate) struct Variants {
    /// By variant.
    all: [OnceLock<Result<Compiled>>; 4],
    first: Variant,
    pub(super) compile: Compile,
    /// The dynamic shared memory that has been allowed. The lock is held while a variant is compiled.
    shared_bytes: Mutex<u32>,
}

impl Variants {
    pub(super) fn new(first: Compiled, compile: Compile) -> Self {
        let variant = first.plan().variant;
        let mut all = <[OnceLock<_>; 4]>::default();
        all[variant as usize] = OnceLock::from(Ok(first));
        Self { all, first: variant, compile, shared_bytes: Mutex::new(0) }
    }

    /// The one that was compiled when the kernel was asked for.
    pub fn first(&self) -> &Compiled {
        self.ready(self.first).expect("it is there from the start")
    }

    #[inline(always)]
    pub fn ready(&self, variant: Variant) -> Option<&Compiled> {
        self.all[variant as usize].get()?.as_ref().ok()
    }

    pub fn get(&self, variant: Variant) -> Result<&Compiled> {
        let slot = &self.all[variant as usize];
        if slot.get().is_none() {
            crate::driver::process::check()?;
            let shared_bytes = self.shared_bytes.lock();
            if slot.get().is_none() {
                let outcome = match (self.compile)(variant) {
                    Err(error) if !error.is_lasting() => return Err(error),
                    outcome => outcome,
                };
                outcome.iter().for_each(|it| it.allow_what_fits(*shared_bytes));
                slot.get_or_init(|| outcome);
            }
        }
        slot.wait().as_ref().map_err(Error::clone)
    }

    pub(super) fn allow_shared_memory(&self, bytes: u32) -> Result<()> {
        crate::driver::process::check()?;
        let mut allowed = self.shared_bytes.lock();
        self.first().allow_shared_memory(bytes)?;
        *allowed = bytes.max(*allowed);
        for compiled in self.all.iter().filter_map(OnceLock::get).flatten() {
            compiled.allow_what_fits(bytes);
        }
        Ok(())
    }
}
