//! The program's side of NVTX 3.
//!
//! NVTX is no library. A tool names one of its own in a variable, and the program calls that library's
//! initialiser with a way to find tables of empty slots. The tool puts its functions into the slots.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Acquire;
use std::sync::{LazyLock, OnceLock};
use std::{env, mem, ptr};

use cuvise_sys::Library;

use crate::driver::process;
use crate::sys::{CUcontext, CUstream};

const VERSION: u32 = 3;

/// One more than the number of each group's last function. Groups and functions count from 1.
const GROUP_SIZES: [usize; 7] = [0, 16, 9, 15, 7, 16, 7];
const LARGEST_GROUP: usize = 16;

/// A function of a tool, by its group and its number there.
#[derive(Clone, Copy)]
struct Hook {
    group: usize,
    number: usize,
}

const START_RANGE: Hook = Hook { group: 1, number: 5 };
const END_RANGE: Hook = Hook { group: 1, number: 7 };
const NAME_CONTEXT: Hook = Hook { group: 2, number: 3 };
const NAME_STREAM: Hook = Hook { group: 2, number: 5 };

type Slot = AtomicPtr<c_void>;

/// A tool may fill any slot, so there is one for each function, whether or not we call it.
static SLOTS: [[Slot; LARGEST_GROUP]; GROUP_SIZES.len()] =
    [const { [const { Slot::new(ptr::null_mut()) }; LARGEST_GROUP] }; GROUP_SIZES.len()];

/// A tool that has filled its slots.
#[derive(Clone, Copy)]
pub(super) struct Tool(());

impl Tool {
    /// The first call looks for one.
    pub fn attached() -> Option<Self> {
        static TOOL: OnceLock<Option<Tool>> = OnceLock::new();
        if process::is_forked() { None } else { *TOOL.get_or_init(Self::attach) }
    }

    fn attach() -> Option<Self> {
        type Initialise =
            unsafe extern "system" fn(extern "system" fn(u32) -> *const c_void) -> c_int;

        let path = env::var_os("NVTX_INJECTION64_PATH").filter(|path| !path.is_empty())?;
        // SAFETY: whoever set the variable vouches for the library, and NVTX gives the symbol's type.
        let has_attached = unsafe {
            let symbol = Library::open(path).ok()?.symbol("InitializeInjectionNvtx2");
            mem::transmute::<*const c_void, Option<Initialise>>(symbol)?(export_table) != 0
        };
        has_attached.then_some(Self(()))
    }

    /// # Safety
    ///
    /// `F` must be the function's type.
    unsafe fn get<F>(self, Hook { group, number }: Hook) -> Option<F> {
        let address = SLOTS[group][number].load(Acquire);
        // SAFETY: the caller's promise.
        (!address.is_null()).then(|| unsafe { mem::transmute_copy(&address) })
    }

    pub fn start_range(self, name: &str) -> Option<u64> {
        type Start = unsafe extern "system" fn(*const c_char) -> u64;
        // SAFETY: that is its type, and the name is a C string.
        unsafe { self.get::<Start>(START_RANGE).map(|start| start(c_string(name).as_ptr())) }
    }

    pub fn end_range(self, id: u64) {
        type End = unsafe extern "system" fn(u64);
        // SAFETY: that is its type.
        unsafe { self.get::<End>(END_RANGE).inspect(|end| end(id)) };
    }

    /// # Safety
    ///
    /// `context` must be alive.
    pub unsafe fn name_context(self, context: CUcontext, name: &str) {
        // SAFETY: the caller's promise.
        unsafe { self.name(NAME_CONTEXT, context.cast(), name) }
    }

    /// # Safety
    ///
    /// `stream` must be alive.
    pub unsafe fn name_stream(self, stream: CUstream, name: &str) {
        // SAFETY: the caller's promise.
        unsafe { self.name(NAME_STREAM, stream.cast(), name) }
    }

    /// # Safety
    ///
    /// `function` must be one that names a handle of this kind.
    unsafe fn name(self, function: Hook, handle: *mut c_void, name: &str) {
        type Name = unsafe extern "system" fn(*mut c_void, *const c_char);
        // SAFETY: that is its type, and the name is a C string.
        unsafe { self.get::<Name>(function).inspect(|set| set(handle, c_string(name).as_ptr())) };
    }
}

fn c_string(name: &str) -> CString {
    CString::new(name.replace('\0', " ")).unwrap_or_default()
}

#[repr(C)]
struct SlotFinder {
    size: usize,
    find:
        unsafe extern "system" fn(c_uint, *mut *const Option<&'static Slot>, *mut c_uint) -> c_int,
}

#[repr(C)]
struct Versions {
    size: usize,
    ours: u32,
    reserved: u32,
    tell_theirs: extern "system" fn(u32),
}

extern "system" fn export_table(id: u32) -> *const c_void {
    const SLOT_FINDER_ID: u32 = 1;
    const VERSIONS_ID: u32 = 3;

    extern "system" fn ignore(_version: u32) {}
    static SLOT_FINDER: SlotFinder = SlotFinder { size: size_of::<SlotFinder>(), find: find_slots };
    static VERSIONS: Versions =
        Versions { size: size_of::<Versions>(), ours: VERSION, reserved: 0, tell_theirs: ignore };

    match id {
        SLOT_FINDER_ID => (&raw const SLOT_FINDER).cast(),
        VERSIONS_ID => (&raw const VERSIONS).cast(),
        _ => ptr::null(),
    }
}

/// Gives a tool the addresses of a group's slots, with null before and after them.
///
/// # Safety
///
/// Each pointer must be null, or valid for a write.
unsafe extern "system" fn find_slots(
    group: c_uint,
    table: *mut *const Option<&'static Slot>,
    size: *mut c_uint,
) -> c_int {
    type Table = [Option<&'static Slot>; LARGEST_GROUP + 1];
    static TABLES: LazyLock<[Table; GROUP_SIZES.len()]> = LazyLock::new(|| {
        let slot = |group: usize, number| {
            (1..GROUP_SIZES[group]).contains(&number).then(|| &SLOTS[group][number])
        };
        std::array::from_fn(|group| std::array::from_fn(|number| slot(group, number)))
    });

    let group = group as usize;
    let Some(&functions) = GROUP_SIZES.get(group).filter(|_| group != 0) else { return 0 };
    // SAFETY: the caller's promise.
    unsafe {
        if !table.is_null() {
            table.write(TABLES[group].as_ptr());
        }
        if !size.is_null() {
            size.write(functions as c_uint);
        }
    }
    1
}
