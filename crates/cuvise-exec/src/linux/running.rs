//! Redirecting from inside a running program.
//!
//! Imports may be bound already, so those are changed too. And the loader tells a program nothing of the
//! libraries that it loads later. So each `dlsym` first asks whether its handle leads to a new driver or
//! nvJitLink. Only a library's constructor can use one before that.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_void};
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock, PoisonError};

use super::{Object, Swap, each_object, own_path, redirect, swap};
use crate::hooks;

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

static REAL_DLSYM: OnceLock<Dlsym> = OnceLock::new();

/// Each driver and each nvJitLink has one of these, and it is among the functions that we replace.
const SIGNS: [&CStr; 3] = [c"cuModuleLoadData", c"nvJitLinkCreate", c"__nvJitLinkCreate_12_0"];

pub(crate) fn install() -> io::Result<()> {
    // This code may be part of a plugin, and the loader is about to point into it.
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
    // SAFETY: the path is a C string, and with these flags nothing is loaded.
    unsafe { libc::dlopen(own_path().as_ptr(), flags) };
    swap_everywhere(|object| match object.soname() {
        Some(b"libc.so.6" | b"libdl.so.2") if REAL_DLSYM.get().is_none() => watch_dlsym(object),
        _ => redirect(object),
    })
}

fn watch_dlsym(library: &Object<'_>) -> io::Result<Vec<Swap>> {
    let exports = library.exports();
    // It has a symbol for each of its versions.
    let symbols = exports.iter().filter(|export| export.name == "dlsym");
    // SAFETY: that is the function's type, and ours ends in a jump to it.
    let swaps = symbols.map(|symbol| unsafe {
        let _ = REAL_DLSYM.set(std::mem::transmute::<*const c_void, Dlsym>(symbol.address));
        swap(library, symbol, watchful_dlsym as *const c_void)
    });
    swaps.collect()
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

/// Redirects what is new behind `handle`, and gives the real `dlsym`.
///
/// Listing the loaded objects takes a lock that a forked child may find held for ever, and asking for a symbol
/// does not. So they are listed only when a sign is found at a new address.
unsafe extern "C" fn before_dlsym(handle: *mut c_void) -> Dlsym {
    static KNOWN: [AtomicUsize; SIGNS.len()] = [const { AtomicUsize::new(0) }; _];
    let dlsym = *REAL_DLSYM.wait();
    let handle = if handle == libc::RTLD_NEXT { libc::RTLD_DEFAULT } else { handle };
    for (sign, known) in SIGNS.iter().zip(&KNOWN) {
        // SAFETY: the caller owes `dlsym` a valid handle. Its own call then sets `dlerror` anew.
        let find = || unsafe { dlsym(handle, sign.as_ptr()) }.addr();
        if ![0, known.load(SeqCst)].contains(&find()) {
            redirect_new_libraries();
            known.store(find(), SeqCst);
        }
    }
    dlsym
}

fn redirect_new_libraries() {
    hooks::detach(|base| {
        let mut is_gone = true;
        each_object(|object| is_gone &= object.base() != base);
        is_gone
    });
    if let Err(error) = swap_everywhere(redirect) {
        hooks::say(&error.to_string());
    }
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
