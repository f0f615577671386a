//! Room for the thread-local variables of the libraries that a program is linked to.
//!
//! Under any auditor, glibc sizes each thread's block before it has seen those libraries, and one with a few
//! kilobytes of variables does not load. A tunable adds room, but that is taken from every thread's stack, so
//! an ample default would break programs with small stacks. So `cuvise exec` adds only a little, and a program
//! that needs more is started again with just enough. None of its code has run by then.

use std::convert::Infallible;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::{env, fs, io, ptr};

use cuvise_exec::internal::say;

const TUNABLES: &str = "GLIBC_TUNABLES";
const ROOM: &str = "glibc.rtld.optional_static_tls=";
/// This is for libraries that the program opens later.
const DEFAULT_ROOM: u64 = 512;

/// A start asks for this much more than it knows of, since further libraries may have a little too.
const MARGIN: u64 = 1024;

/// A tunable that glibc ignores. What follows it is ours, for this process alone.
const MARK: &str = ":cuvise.restarted=1:";

/// Counts the variables of one more library, and does not return if that takes a new start.
pub fn make_room(bytes: u64) {
    static TOTAL: AtomicU64 = AtomicU64::new(0);
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    if bytes == 0 {
        return;
    }
    let needed = DEFAULT_ROOM + bytes + TOTAL.fetch_add(bytes, SeqCst);
    let tunables = env::var(TUNABLES).unwrap_or_default();
    let given = tunables.rsplit(':').find_map(|it| number(it.strip_prefix(ROOM)?));
    if given.unwrap_or(DEFAULT_ROOM) < needed && !HAS_FAILED.swap(true, SeqCst) {
        let setting = format!("{ROOM}{}", needed + MARGIN);
        let inherited = tunables.split(MARK).next().unwrap_or_default();
        let Err(error) = start_again(&format!("{inherited}{MARK}{setting}"));
        say(&format!(
            "cannot start the program again with room for its thread-local variables: {error}\n  \
             fix: if it does not load, set {TUNABLES}={setting}"
        ));
    }
}

/// Undoes a new start's change to the environment, which is the program's too.
pub fn hide_from_children() {
    if let Some((inherited, _)) = env::var(TUNABLES).unwrap_or_default().split_once(MARK) {
        // SAFETY: no other thread exists yet.
        unsafe { env::set_var(TUNABLES, inherited) };
    }
}

fn number(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or(text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}

/// `Command::exec` would reset `SIGPIPE`.
fn start_again(tunables: &str) -> io::Result<Infallible> {
    if env::var("LD_PRELOAD").is_ok_and(|libraries| libraries.contains("vgpreload")) {
        return Err(io::Error::other("it would leave valgrind"));
    }
    let line = fs::read("/proc/self/cmdline")?;
    let words = line.split_inclusive(|&byte| byte == 0).map(|word| word.as_ptr().cast::<c_char>());
    let words: Vec<_> = words.chain([ptr::null()]).collect();

    // SAFETY: the kernel gives each program the path that it was started by, as a C string.
    let started_as = unsafe { CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as *const c_char) };
    // That path names the process, so it is kept unless it is a script's.
    let program = env::current_exe()?;
    let path = match fs::canonicalize(OsStr::from_bytes(started_as.to_bytes())) {
        Ok(file) if file == program => started_as.to_owned(),
        _ if program.exists() => CString::new(program.into_os_string().into_vec())?,
        _ => c"/proc/self/exe".to_owned(),
    };
    // SAFETY: no other thread exists yet. Each word ends in a NUL, and their list in a null pointer.
    unsafe {
        env::set_var(TUNABLES, tunables);
        libc::execv(path.as_ptr(), words.as_ptr());
    }
    Err(io::Error::last_os_error())
}
