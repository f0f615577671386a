//! Putting the stand-ins in place, on Windows.
//!
//! It may use `fit` and `hooks`.
//!
//! They go into the DLL's own table of exports, which `GetProcAddress` and the loader both read, and into the
//! imports that are bound already.

mod jumps;
mod loader;
mod pe;

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use self::jumps::Jumps;
use self::loader::Event;
use self::pe::Module;
use crate::fit::Product;
use crate::hooks::{self, Exports};

/// Its holder calls nothing of the loader's, as that may hold its own locks when it tells us of a DLL.
static PROCESS: Mutex<Process> = Mutex::new(Process {
    modules: BTreeMap::new(),
    redirected: BTreeMap::new(),
    outcome_of_install: None,
});

/// Modules are known by their bases.
struct Process {
    modules: BTreeMap<usize, Module>,
    redirected: BTreeMap<usize, Redirected>,
    /// What `install` is to return. It is `None` once that has.
    outcome_of_install: Option<io::Result<()>>,
}

struct Redirected {
    /// The address of each function that has a stand-in, and that of the stand-in.
    swaps: Vec<(usize, usize)>,
    _jumps: Jumps,
}

fn process() -> MutexGuard<'static, Process> {
    PROCESS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn install() -> io::Result<()> {
    static IS_LISTENING: Mutex<bool> = Mutex::new(false);
    let mut is_listening = IS_LISTENING.lock().unwrap_or_else(PoisonError::into_inner);
    if *is_listening {
        return Ok(());
    }
    process().outcome_of_install = Some(Ok(()));
    loader::listen(on_event)?;
    *is_listening = true;
    process().outcome_of_install.take().unwrap_or(Ok(()))
}

fn on_event(event: Event) {
    let mut process = process();
    match event {
        Event::Loaded { module, name } => {
            match (process.add(module, &name), &mut process.outcome_of_install) {
                (Ok(()), _) => {}
                (Err(error), Some(outcome)) => *outcome = Err(error),
                (Err(error), None) => hooks::say(&error.to_string()),
            }
        }
        Event::Unloading { base } => {
            hooks::detach(|known| known == base);
            process.modules.remove(&base);
            process.redirected.remove(&base);
        }
    }
}

impl Process {
    fn add(&mut self, module: Module, name: &str) -> io::Result<()> {
        let is_new = self.modules.insert(module.base(), module).is_none();
        let outcome = match hooks::product_of(name.as_bytes()) {
            Some(product) if is_new => self.redirect(module, product),
            // Its imports may have been bound to a driver that came in with it.
            _ => self.rebind(module),
        };
        outcome.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot redirect the calls of {name}: {error}"))
        })
    }

    fn redirect(&mut self, module: Module, product: Product) -> io::Result<()> {
        let mut exports = module.exports();
        let own: Exports<'_> = exports.iter().map(|export| (export.name, export.address)).collect();
        // SAFETY: a DLL of this name is NVIDIA's, or stands for it.
        let stand_ins = unsafe { hooks::attach(product, module.base(), &own)? };
        exports.retain(|export| stand_ins.contains_key(export.name));
        if exports.is_empty() {
            return Ok(());
        }
        let targets: Vec<_> = exports.iter().map(|export| stand_ins[export.name]).collect();
        let jumps = Jumps::near(module, &targets)?;
        let offsets: Vec<_> = (0..targets.len()).map(|index| jumps.offset(index)).collect();
        let swaps = exports.iter().zip(targets).map(|(it, ours)| (it.address.addr(), ours.addr()));
        self.redirected.insert(module.base(), Redirected { swaps: swaps.collect(), _jumps: jumps });
        for (export, offset) in exports.iter().zip(offsets) {
            // SAFETY: a stand-in does what its function does, and the jump lasts as long as the module.
            unsafe { module.replace(export, offset)? };
        }
        self.modules.values().try_for_each(|&importer| self.rebind(importer))
    }

    fn rebind(&self, module: Module) -> io::Result<()> {
        let swaps = || self.redirected.values().flat_map(|library| &library.swaps);
        let replacement = |bound| swaps().find(|(own, _)| *own == bound).map(|&(_, ours)| ours);
        // SAFETY: a stand-in does what its function does.
        unsafe { module.rebind(replacement) }
    }
}
