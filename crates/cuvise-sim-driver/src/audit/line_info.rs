//! Making NVRTC and nvJitLink put line information, and so the PTX, into the cubins that they build.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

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

/// What to bind in place of a compiler's function.
pub fn wrap(name: &[u8], address: usize) -> Option<usize> {
    let takes_options = matches!(name, b"nvrtcCompileProgram" | b"nvJitLinkCreate")
        || name.starts_with(b"__nvJitLinkCreate_");
    let claim = |slot: &AtomicUsize| {
        slot.compare_exchange(0, address, SeqCst, SeqCst)
            .map_or_else(|held| held == address, |_| true)
    };
    takes_options.then(|| WRAPPED.iter().position(claim))?.map(|index| WRAPPERS[index] as usize)
}
