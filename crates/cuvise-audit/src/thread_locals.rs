//! Room for the thread-local variables of the libraries that a program is linked to.
//!
//! Under any auditor, glibc sizes each thread's block before it has seen those libraries, and one with a few
//! kilobytes of variables does not load. A tunable adds room, but that is taken from every thread's stack, so
//! an ample default would break programs with small stacks. So `cuvise exec` adds only a little, and a program
//! that needs more is started again with just enough. None of its code has run by then.

use std::convert::Infallible;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::{env, fs, io, ptr};

use cuvise_exec::internal::say;

const TUNABLES: &str = "GLIBC_TUNABLES";
const ROOM: &str = "glibc.rtld.optional_static_tls=";
/// This is for libraries that the program opens later.
const DEFAULT_ROOM: u64 = 512;

/// A start asks for this much more than it knows of, since further libraries may have a little too.
const MARGIN: u64 = 1024;

/// Counts the variables of one more library, and does not return if that takes a new start.
pub fn make_room(bytes: u64) {
    static TOTAL: AtomicU64 = AtomicU64::new(0);
    let total = TOTAL.fetch_add(bytes, SeqCst) + bytes;
    if bytes == 0 {
        return;
    }
    let tunables = env::var(TUNABLES).unwrap_or_default();
    let given = tunables.rsplit(':').find_map(|it| it.strip_prefix(ROOM)?.parse().ok());
    let needed = DEFAULT_ROOM + total;
    if given.unwrap_or(DEFAULT_ROOM) < needed {
        let setting = format!("{ROOM}{}", needed + MARGIN);
        let others = tunables.split(':').filter(|it| !it.is_empty() && !it.starts_with(ROOM));
        let all: Vec<_> = others.chain([&setting[..]]).collect();
        let Err(error) = start_again(&all.join(":"));
        say(&format!("cannot start the program again: {error}\n  fix: set {TUNABLES}={setting}"));
    }
}

/// `Command::exec` would reset `SIGPIPE`.
fn start_again(tunables: &str) -> io::Result<Infallible> {
    let line = fs::read("/proc/self/cmdline")?;
    let words = line.split_inclusive(|&byte| byte == 0).map(|word| word.as_ptr().cast::<c_char>());
    let words: Vec<_> = words.chain([ptr::null()]).collect();

    // SAFETY: the kernel gives each program the path that it was started by, as a C string.
    let started_as = unsafe { CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as *const c_char) };
    // That path names the process, so it is kept unless it is a script's.
    let program = env::current_exe()?;
    let path = match fs::canonicalize(OsStr::from_bytes(started_as.to_bytes())) {
        Ok(file) if file == program => started_as.to_owned(),
        _ => CString::new(program.into_os_string().into_vec())?,
    };
    // SAFETY: no other thread exists yet. Each word ends in a NUL, and their list in a null pointer.
    unsafe {
        env::set_var(TUNABLES, tunables);
        libc::execv(path.as_ptr(), words.as_ptr());
    }
    Err(io::Error::last_os_error())
}
