//! The auditor's allocator.
//!
//! An auditor has a C library of its own, which hears of no thread's end and of no `fork`. Its `malloc` would
//! leak a cache for each thread that loads a module, and could leave a forked child with a lock that is held.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::{c_int, c_void};
use std::ptr;

use dlmalloc::GlobalDlmalloc;

#[global_allocator]
static HEAP: Heap = Heap;

/// It is taken and released by separate calls around a `fork`, which a guard could not span.
static mut LOCK: libc::pthread_mutex_t = libc::PTHREAD_MUTEX_INITIALIZER;

struct Heap;

unsafe extern "C" fn lock() {
    // SAFETY: the mutex is initialised, and only these two functions touch it.
    unsafe { libc::pthread_mutex_lock(&raw mut LOCK) };
}

unsafe extern "C" fn unlock() {
    // SAFETY: as above.
    unsafe { libc::pthread_mutex_unlock(&raw mut LOCK) };
}

fn locked<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: `work` is one call of dlmalloc, which neither comes back here nor unwinds.
    unsafe {
        lock();
        let output = work();
        unlock();
        output
    }
}

// SAFETY: each method is dlmalloc's.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        locked(|| unsafe { GlobalDlmalloc.alloc(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        locked(|| unsafe { GlobalDlmalloc.dealloc(block, layout) });
    }
}

/// Has the program's C library hold our lock while it forks.
///
/// # Safety
///
/// `program` must be its handle, and that library must have started.
pub unsafe fn lock_across_forks(program: *mut c_void) {
    type Handler = unsafe extern "C" fn();
    type Register = unsafe extern "C" fn(Handler, Handler, Handler, *mut c_void) -> c_int;
    // SAFETY: that is the type of the function behind `pthread_atfork`. The handlers are never unloaded.
    unsafe {
        let found = libc::dlsym(program, c"__register_atfork".as_ptr());
        if let Some(register) = std::mem::transmute::<*mut c_void, Option<Register>>(found) {
            register(lock, unlock, unlock, ptr::null_mut());
        }
    }
}
