//! Putting the stand-ins in place, on Windows.
//!
//! It may use `hooks`.
//!
//! They go into the DLL's own table of exports, which `GetProcAddress` and the loader both read, and into the
//! imports that are bound already.

mod jumps;
mod loader;
mod pe;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};

use self::jumps::Jumps;
use self::loader::{Event, Locked};
use self::pe::Module;
use crate::hooks::{self, Exports};

struct Redirected {
    base: usize,
    /// The address of each function that has a stand-in, and that of the stand-in.
    swaps: Vec<(usize, usize)>,
    _jumps: Jumps,
}

fn redirected(_: &Locked) -> MutexGuard<'static, Vec<Redirected>> {
    static ALL: Mutex<Vec<Redirected>> = Mutex::new(Vec::new());
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn install() -> io::Result<()> {
    static IS_LISTENING: AtomicBool = AtomicBool::new(false);
    loader::locked(|lock| {
        if !IS_LISTENING.load(SeqCst) {
            lock.listen(on_event)?;
            IS_LISTENING.store(true, SeqCst);
        }
        lock.modules().into_iter().try_for_each(|(module, name)| redirect(lock, module, &name))
    })
}

fn on_event(lock: &Locked, event: Event) {
    match event {
        // Its imports may have been bound to a driver that came in with it.
        Event::Loaded { module, name } => {
            if let Err(error) = redirect(lock, module, &name).and_then(|()| rebind(lock, module)) {
                hooks::say(&error.to_string());
            }
        }
        Event::Unloaded { base } => {
            hooks::detach(|known| known == base);
            redirected(lock).retain(|library| library.base != base);
        }
    }
}

/// If the module is a driver or an nvJitLink, puts our stand-ins in place of its functions.
fn redirect(lock: &Locked, module: Module, name: &str) -> io::Result<()> {
    let is_new = redirected(lock).iter().all(|library| library.base != module.base());
    let Some(product) = hooks::product_of(name.as_bytes()).filter(|_| is_new) else {
        return Ok(());
    };
    let work = || {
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
        redirected(lock).push(Redirected {
            base: module.base(),
            swaps: swaps.collect(),
            _jumps: jumps,
        });
        for (export, offset) in exports.iter().zip(offsets) {
            // SAFETY: a stand-in does what its function does, and the jump lasts as long as the module.
            unsafe { module.replace(export, offset)? };
        }
        lock.modules().into_iter().try_for_each(|(importer, _)| rebind(lock, importer))
    };
    work().map_err(|error| {
        io::Error::new(error.kind(), format!("cannot redirect the calls of {name}: {error}"))
    })
}

fn rebind(lock: &Locked, module: Module) -> io::Result<()> {
    let redirected = redirected(lock);
    let swaps = || redirected.iter().flat_map(|library| &library.swaps);
    // SAFETY: a stand-in does what its function does.
    unsafe { module.rebind(|bound| swaps().find(|(own, _)| *own == bound).map(|&(_, ours)| ours)) }
}
