//! Making NVRTC and nvJitLink put line information, and so the PTX, into the cubins that they build.
//!
//! `run` names this library as the loader's auditor (see `rtld-audit(7)`). It is then asked about
//! each symbol that a program binds or looks up in a compiler, wherever that compiler was found. An
//! auditor has a C library of its own, so nothing here allocates.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use libc::Elf64_Sym;

const AUDIT_VERSION: c_uint = 1;
const LA_FLG_BINDTO: c_uint = 1;
const LA_FLG_BINDFROM: c_uint = 2;

const LINE_INFO: &CStr = c"-lineinfo";
/// With one of these, the cubin has its PTX already.
const IMPLYING: [&CStr; 5] = [LINE_INFO, c"--generate-line-info", c"-g", c"-G", c"--device-debug"];
/// A call with more options is passed on as it is.
const MAX_OPTIONS: usize = 1024;

/// `nvrtcCompileProgram` and `nvJitLinkCreate` both have this form.
type TakesOptions = unsafe extern "C" fn(*mut c_void, c_int, *const *const c_char) -> c_int;

/// A process may load several releases of each compiler, and each function needs a wrapper of its
/// own.
const WRAPPERS: [TakesOptions; 8] = [
    wrapper::<0>,
    wrapper::<1>,
    wrapper::<2>,
    wrapper::<3>,
    wrapper::<4>,
    wrapper::<5>,
    wrapper::<6>,
    wrapper::<7>,
];
static WRAPPED: [AtomicUsize; WRAPPERS.len()] = [const { AtomicUsize::new(0) }; _];

/// The start of the loader's `struct link_map`.
#[repr(C)]
struct LinkMap {
    _base: usize,
    name: *const c_char,
}

unsafe extern "C" fn wrapper<const INDEX: usize>(
    handle: *mut c_void,
    count: c_int,
    options: *const *const c_char,
) -> c_int {
    // SAFETY: a wrapper is given out only once its slot holds the address of such a function. The
    // options are as valid as that function needs them to be.
    unsafe {
        let real: TakesOptions = std::mem::transmute(WRAPPED[INDEX].load(SeqCst));
        let given = match count as usize {
            0 => &[],
            len @ ..MAX_OPTIONS if !options.is_null() => std::slice::from_raw_parts(options, len),
            _ => return real(handle, count, options),
        };
        if given.iter().any(|&it| it.is_null() || IMPLYING.contains(&CStr::from_ptr(it))) {
            return real(handle, count, options);
        }
        let mut all = [LINE_INFO.as_ptr(); MAX_OPTIONS];
        all[..given.len()].copy_from_slice(given);
        real(handle, count + 1, all.as_ptr())
    }
}

#[unsafe(no_mangle)]
extern "C" fn la_version(_offered: c_uint) -> c_uint {
    AUDIT_VERSION
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(
    map: *const LinkMap,
    _namespace: isize,
    _cookie: *mut usize,
) -> c_uint {
    // SAFETY: the loader gives a valid map, whose name is a C string.
    let path = unsafe { CStr::from_ptr((*map).name) }.to_bytes();
    let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let is_compiler = file.starts_with(b"libnvrtc") || file.starts_with(b"libnvJitLink");
    LA_FLG_BINDFROM | if is_compiler { LA_FLG_BINDTO } else { 0 }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_symbind64(
    symbol: *const Elf64_Sym,
    _index: c_uint,
    _from: *mut usize,
    _to: *mut usize,
    _flags: *mut c_uint,
    name: *const c_char,
) -> usize {
    // SAFETY: the loader gives a valid symbol, whose value is its address here, and its name.
    let (address, name) = unsafe { ((*symbol).st_value as usize, CStr::from_ptr(name).to_bytes()) };
    let takes_options = matches!(name, b"nvrtcCompileProgram" | b"nvJitLinkCreate")
        || name.starts_with(b"__nvJitLinkCreate_");
    if !takes_options {
        return address;
    }
    let claim = |slot: &AtomicUsize| {
        slot.compare_exchange(0, address, SeqCst, SeqCst)
            .map_or_else(|held| held == address, |_| true)
    };
    WRAPPED.iter().position(claim).map_or(address, |index| WRAPPERS[index] as usize)
}
