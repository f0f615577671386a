//! Finding the objects that the loader has mapped.

use std::cell::Cell;
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::hint::black_box;
use std::mem::zeroed;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::slice;

use libc::{Elf64_Ehdr, Elf64_Phdr, dl_phdr_info};

use super::elf::Object;

/// More program headers than any linker writes.
const MAX_HEADERS: usize = 32;

/// The start of the loader's `struct link_map`.
#[repr(C)]
#[derive(Debug)]
pub struct LinkMap {
    /// What is added to the addresses in its file.
    pub base: usize,
    /// Its path, which is empty for the program.
    pub name: *const c_char,
    dynamic_section: usize,
}

impl LinkMap {
    /// Shows `visit` the library, unless it is the program or has no file. This allocates nothing.
    ///
    /// An auditor is not told where the program headers are, so they are read from the file.
    ///
    /// # Safety
    ///
    /// The map must be the loader's, and the library must stay mapped during the call.
    pub unsafe fn with_object<T>(&self, visit: impl FnOnce(&Object<'_>) -> T) -> Option<T> {
        let _guard = Uncancellable::new();
        // SAFETY: the name is a C string.
        let path = unsafe { CStr::from_ptr(self.name) };
        let file = File::open(OsStr::from_bytes(path.to_bytes())).ok()?;
        // SAFETY: both are structs of integers.
        let (mut start, mut table) =
            unsafe { (zeroed::<Elf64_Ehdr>(), zeroed::<[Elf64_Phdr; MAX_HEADERS]>()) };
        // SAFETY: as above.
        let headers = unsafe {
            read_into(slice::from_mut(&mut start), &file, 0)?;
            read_into(table.get_mut(..start.e_phnum.into())?, &file, start.e_phoff)?
        };

        let dynamic = headers.iter().find(|header| header.p_type == libc::PT_DYNAMIC)?;
        let is_its_file = self.base.wrapping_add(dynamic.p_vaddr as usize) == self.dynamic_section;
        // SAFETY: these are the headers of what is mapped at that base.
        is_its_file.then(|| visit(&unsafe { Object::new(self.base, path, headers) }))
    }
}

/// # Safety
///
/// Any bytes must be valid for a `T`, and it must have no padding.
unsafe fn read_into<'a, T>(items: &'a mut [T], file: &File, offset: u64) -> Option<&'a [T]> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { slice::from_raw_parts_mut(items.as_mut_ptr().cast(), size_of_val(items)) };
    file.read_exact_at(bytes, offset).ok().map(|()| &*items)
}

/// Reading a file is a point at which a thread can be cancelled. An auditor's would die with the loader's lock.
struct Uncancellable(c_int);

unsafe extern "C" {
    safe fn pthread_setcancelstate(state: c_int, previous: &mut c_int) -> c_int;
}

impl Uncancellable {
    fn new() -> Self {
        const PTHREAD_CANCEL_DISABLE: c_int = 1;
        let mut previous = 0;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut previous);
        Self(previous)
    }
}

impl Drop for Uncancellable {
    fn drop(&mut self) {
        pthread_setcancelstate(self.0, &mut 0);
    }
}

/// Shows `visit` each object of the caller's namespace. No thread adds or removes one meanwhile, and no other
/// is inside this function.
pub fn each_object(mut visit: impl FnMut(&Object<'_>)) {
    type Visitor<'a> = &'a mut dyn FnMut(&Object<'_>);
    unsafe extern "C" fn step(info: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object that stays mapped during the call, and gives our pointer back.
        unsafe {
            let info = &*info;
            let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let object =
                Object::new(info.dlpi_addr as usize, CStr::from_ptr(info.dlpi_name), headers);
            (*visit.cast::<Visitor<'_>>())(&object);
        }
        0
    }
    // A thread's first use of a plugin's variables takes a lock of the loader's, which `dlclose` takes first.
    thread_local!(static FIRST_USE: Cell<bool> = const { Cell::new(false) });
    FIRST_USE.with(|variable| black_box(variable).set(true));

    let mut visit: Visitor<'_> = &mut visit;
    // SAFETY: `step` takes the pointer for what it is.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
}

/// The path of the object that this crate is linked into.
pub fn own_path() -> CString {
    let mut path = CString::default();
    each_object(|object| {
        if object.contains(own_path as *const c_void) {
            path = object.path().into();
        }
    });
    path
}
