//! Finding the objects that the loader has mapped.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::mem::transmute;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::slice;

use libc::{Elf64_Ehdr, Elf64_Phdr, dl_phdr_info};

use super::elf::Object;

/// More program headers than any linker writes.
const MAX_HEADERS: usize = 64;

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
        // SAFETY: the name is a C string.
        let path = unsafe { CStr::from_ptr(self.name) };
        let file = File::open(OsStr::from_bytes(path.to_bytes())).ok()?;
        let mut start = [0; size_of::<Elf64_Ehdr>()];
        file.read_exact_at(&mut start, 0).ok()?;
        // SAFETY: any bytes are valid for a struct of integers.
        let start: Elf64_Ehdr = unsafe { transmute(start) };
        let count = usize::from(start.e_phnum);

        let mut table = [0; size_of::<[Elf64_Phdr; MAX_HEADERS]>()];
        file.read_exact_at(table.get_mut(..count * size_of::<Elf64_Phdr>())?, start.e_phoff)
            .ok()?;
        // SAFETY: as above.
        let table: [Elf64_Phdr; MAX_HEADERS] = unsafe { transmute(table) };
        let headers = &table[..count];

        let dynamic = headers.iter().find(|header| header.p_type == libc::PT_DYNAMIC)?;
        let is_its_file = self.base.wrapping_add(dynamic.p_vaddr as usize) == self.dynamic_section;
        // SAFETY: these are the headers of what is mapped at that base.
        is_its_file.then(|| visit(&unsafe { Object::new(self.base, path, headers) }))
    }
}

/// Shows `visit` each object of the caller's namespace. No thread adds or removes one meanwhile, and no other
/// is inside this function.
pub fn each_object(mut visit: impl FnMut(&Object<'_>)) {
    iterate(&mut |info| {
        // SAFETY: the loader describes an object that stays mapped during the call.
        visit(&unsafe {
            let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            Object::new(info.dlpi_addr as usize, CStr::from_ptr(info.dlpi_name), headers)
        });
        true
    });
}

/// How many objects the process has loaded so far, with those that are gone.
pub(super) fn loads() -> u64 {
    let mut loads = 0;
    iterate(&mut |info| {
        loads = info.dlpi_adds;
        false
    });
    loads
}

/// Says whether to go on.
type Visitor<'a> = &'a mut dyn FnMut(&dl_phdr_info) -> bool;

fn iterate(mut visit: Visitor<'_>) {
    unsafe extern "C" fn step(info: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader gives a valid record, and the pointer that `iterate` gave it.
        c_int::from(!unsafe { (*visit.cast::<Visitor<'_>>())(&*info) })
    }
    // SAFETY: `step` takes the pointer for what it is.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
}
