//! Redirecting from inside a running program.
//!
//! Imports may be bound already, so those are changed too. And the loader tells a program nothing of the
//! libraries that it loads later, so each `dlsym` first looks for new ones: no use of one can come before that.

use std::arch::naked_asm;
use std::ffi::{CString, c_void};
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, PoisonError};

use super::{Object, Swap, each_object, loaded, redirect, swap};
use crate::hooks;

static REAL_DLSYM: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn install() -> io::Result<()> {
    stay_loaded();
    swap_everywhere(|object| {
        if !matches!(object.soname(), Some(b"libc.so.6" | b"libdl.so.2"))
            || REAL_DLSYM.load(SeqCst) != 0
        {
            return redirect(object);
        }
        // It has a symbol for each of its versions.
        let exports = object.exports();
        let exports = exports.iter().filter(|export| export.name == "dlsym");
        let swaps = exports.map(|export| {
            REAL_DLSYM.store(export.address.addr(), SeqCst);
            // SAFETY: ours ends in a jump to that function.
            unsafe { swap(object, export, watchful_dlsym as *const c_void) }
        });
        swaps.collect()
    })
}

/// This code may be part of a plugin, and the loader is about to point into it.
fn stay_loaded() {
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
    let mut path = CString::default();
    each_object(|object| {
        if object.contains(stay_loaded as *const c_void) {
            path = object.path().into();
        }
    });
    // SAFETY: the path is a C string, and with these flags nothing is loaded.
    unsafe { libc::dlopen(path.as_ptr(), flags) };
}

/// Has `swap_in` change the exports of each object, and then changes the imports to match.
fn swap_everywhere(swap_in: impl Fn(&Object<'_>) -> io::Result<Vec<Swap>>) -> io::Result<()> {
    /// The swaps that may not have reached every import, as the thread that made them is still at work.
    static UNFINISHED: Mutex<Vec<Swap>> = Mutex::new(Vec::new());
    let unfinished = || UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner);

    let mut outcome = Ok(());
    each_object(|object| match swap_in(object) {
        Ok(swaps) => unfinished().extend(swaps),
        Err(error) => outcome = Err(error),
    });
    let swaps = unfinished().clone();
    if swaps.is_empty() {
        return outcome;
    }
    wait_for_loads();
    let replacement = |bound| swaps.iter().find(|(own, _)| *own == bound).map(|&(_, ours)| ours);
    each_object(|object| {
        // SAFETY: a load that began before the swaps has ended, and a later one binds to the stand-ins.
        if let Err(error) = unsafe { object.rebind(replacement) } {
            outcome = Err(error);
        }
    });
    unfinished().retain(|swap| !swaps.contains(swap));
    outcome
}

/// Waits for any `dlopen` of another thread, by a call that takes the same lock.
fn wait_for_loads() {
    let mut place = std::mem::MaybeUninit::uninit();
    // SAFETY: it takes any address, and the pointer is valid for a write.
    unsafe { libc::dladdr(std::ptr::null(), place.as_mut_ptr()) };
}

/// Redirects what has been loaded since the last call, and gives the address of the real `dlsym`.
extern "C" fn before_dlsym() -> usize {
    static SEEN: AtomicU64 = AtomicU64::new(0);
    let loads = loaded::loads();
    if SEEN.load(SeqCst) != loads {
        hooks::detach(|base| {
            let mut is_gone = true;
            each_object(|object| is_gone &= object.base() != base);
            is_gone
        });
        if let Err(error) = swap_everywhere(redirect) {
            hooks::say(&error.to_string());
        }
        SEEN.fetch_max(loads, SeqCst);
    }
    REAL_DLSYM.load(SeqCst)
}

/// `dlsym` tells its caller by the return address, for `RTLD_NEXT`. So this must jump to it, and not call it.
#[unsafe(naked)]
unsafe extern "C" fn watchful_dlsym() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        "endbr64",
        "push rdi",
        "push rsi",
        "sub rsp, 8",
        "call {before}",
        "add rsp, 8",
        "pop rsi",
        "pop rdi",
        "jmp rax",
        before = sym before_dlsym,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        "hint 34", // `bti c`
        "stp x29, x30, [sp, -32]!",
        "stp x0, x1, [sp, 16]",
        "bl {before}",
        "mov x16, x0",
        "ldp x0, x1, [sp, 16]",
        "ldp x29, x30, [sp], 32",
        "br x16",
        before = sym before_dlsym,
    );
}
