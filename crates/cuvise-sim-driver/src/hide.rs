//! Hiding the functions that the played driver lacks, as clients choose an ABI by what `dlsym` finds.
//!
//! The loader skips a symbol whose value is zero, so this clears those in the library's own table.

use std::ffi::{CString, c_void};
use std::mem::MaybeUninit;

use cuvise_sys::driver::DriverApi;
use libc::{Dl_info, Elf64_Sym, PROT_READ, PROT_WRITE};

/// Asks `dladdr1` for the entry in the symbol table.
const RTLD_DL_SYMENT: i32 = 1;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = hide_newer_functions;

extern "C" fn hide_newer_functions() {
    let Some(release) = cuvise_sim::internal::played_release() else { return };
    let Some((own, _)) = look_up(hide_newer_functions as *const c_void) else { return };
    // SAFETY: the name is that of this library, which is loaded.
    let library = unsafe { libc::dlopen(own.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    if library.is_null() {
        return;
    }
    let is_newer =
        |name: &&&str| DriverApi::first_release(name).is_some_and(|first| first > release);
    for name in DriverApi::SYMBOLS.iter().filter(is_newer).filter_map(|&it| CString::new(it).ok()) {
        // SAFETY: the handle and the name are valid.
        let address = unsafe { libc::dlsym(library, name.as_ptr()) };
        if let Some((_, symbol)) = look_up(address).filter(|(_, symbol)| !symbol.is_null()) {
            // SAFETY: it is an entry of our own table, and the loader's lock keeps other loads away.
            unsafe { clear(symbol) };
        }
    }
}

/// The library that an address is in, and its entry in that library's symbol table, or null.
fn look_up(address: *const c_void) -> Option<(Dl_info, *mut Elf64_Sym)> {
    let mut library = MaybeUninit::uninit();
    let mut symbol = std::ptr::null_mut();
    // SAFETY: both pointers are valid for a write.
    let found =
        unsafe { libc::dladdr1(address, library.as_mut_ptr(), &mut symbol, RTLD_DL_SYMENT) };
    // SAFETY: a call that succeeds has filled it in.
    (found != 0).then(|| (unsafe { library.assume_init() }, symbol.cast()))
}

/// # Safety
///
/// `symbol` must be in the symbol table of a loaded library.
unsafe fn clear(symbol: *mut Elf64_Sym) {
    // SAFETY: the caller's promise. The page is one of the library's, and stays readable throughout.
    unsafe {
        let value = &raw mut (*symbol).st_value;
        let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page = value.map_addr(|address| address / size * size).cast();
        // Some linkers put the table on a page with code, which another thread may be running.
        let usual = PROT_READ | libc::PROT_EXEC;
        if libc::mprotect(page, size, usual | PROT_WRITE) == 0 {
            value.write(0);
            libc::mprotect(page, size, usual);
        }
    }
}
