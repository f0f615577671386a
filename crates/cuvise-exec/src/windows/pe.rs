//! The tables of a mapped program or DLL: the functions that it exports, and the words that hold its imports.

use std::ffi::{CStr, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::{io, ptr, slice};

use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::Diagnostics::Debug::{
    IMAGE_DIRECTORY_ENTRY_EXPORT, IMAGE_DIRECTORY_ENTRY_IMPORT, IMAGE_NT_HEADERS64,
    IMAGE_NT_OPTIONAL_HDR64_MAGIC,
};
use windows_sys::Win32::System::Memory::{PAGE_EXECUTE_READWRITE, VirtualProtect};
use windows_sys::Win32::System::SystemServices::{
    IMAGE_DOS_HEADER, IMAGE_EXPORT_DIRECTORY, IMAGE_IMPORT_DESCRIPTOR,
};

#[derive(Clone, Copy)]
pub(super) struct Module {
    base: usize,
}

pub(super) struct Export<'a> {
    pub name: &'a str,
    pub address: *const c_void,
    /// Where the table has that, less the module's base.
    offset: *mut u32,
}

impl Module {
    /// # Safety
    ///
    /// The module must stay loaded while this is used.
    pub unsafe fn new(handle: HMODULE) -> Self {
        Self { base: handle.expose_provenance() }
    }

    pub fn base(self) -> usize {
        self.base
    }

    fn at<T>(self, offset: u32) -> *mut T {
        ptr::with_exposed_provenance_mut(self.base + offset as usize)
    }

    fn headers(&self) -> &IMAGE_NT_HEADERS64 {
        // SAFETY: a loaded module opens with the one header, which gives the place of the other.
        unsafe { &*self.at((*self.at::<IMAGE_DOS_HEADER>(0)).e_lfanew.unsigned_abs()) }
    }

    pub fn size(self) -> usize {
        self.headers().OptionalHeader.SizeOfImage as usize
    }

    /// The offsets of one of its tables. A DLL of 32 bits can be loaded for its data, and has none for us.
    fn directory(self, index: u16) -> Option<std::ops::Range<u32>> {
        let header = &self.headers().OptionalHeader;
        let entry = header.DataDirectory[usize::from(index)];
        let exists = header.Magic == IMAGE_NT_OPTIONAL_HDR64_MAGIC
            && u32::from(index) < header.NumberOfRvaAndSizes
            && entry.VirtualAddress != 0;
        exists.then(|| entry.VirtualAddress..entry.VirtualAddress + entry.Size)
    }

    /// Its named functions, but for those that it forwards to another DLL.
    pub fn exports(&self) -> Vec<Export<'_>> {
        let Some(place) = self.directory(IMAGE_DIRECTORY_ENTRY_EXPORT) else { return Vec::new() };
        // SAFETY: the directory has a name and a number for each export, and an offset for each number.
        unsafe {
            let directory = &*self.at::<IMAGE_EXPORT_DIRECTORY>(place.start);
            let count = directory.NumberOfNames as usize;
            let names = slice::from_raw_parts(self.at::<u32>(directory.AddressOfNames), count);
            let numbers =
                slice::from_raw_parts(self.at::<u16>(directory.AddressOfNameOrdinals), count);
            let export = |(&name, &number): (&u32, &u16)| {
                let name = CStr::from_ptr(self.at(name)).to_str().ok()?;
                let offset = self.at::<u32>(directory.AddressOfFunctions).add(number.into());
                let export = Export { name, address: self.at(offset.read()), offset };
                (!place.contains(&offset.read())).then_some(export)
            };
            names.iter().zip(numbers).filter_map(export).collect()
        }
    }

    /// Has the loader give what is at `offset` from the base to whoever asks for the export from now on.
    ///
    /// # Safety
    ///
    /// The export must be this module's, and that function must do as well as its own.
    pub unsafe fn replace(self, export: &Export<'_>, offset: u32) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { unprotected(export.offset, |it| AtomicU32::from_ptr(it).store(offset, SeqCst)) }
    }

    /// Changes each import that is bound to a function for which `replacement` has another.
    ///
    /// # Safety
    ///
    /// That must do as well.
    pub unsafe fn rebind(self, replacement: impl Fn(usize) -> Option<usize>) -> io::Result<()> {
        let Some(place) = self.directory(IMAGE_DIRECTORY_ENTRY_IMPORT) else { return Ok(()) };
        // SAFETY: there is a descriptor for each DLL and a word for each function, and both lists end in zeros.
        unsafe {
            let first = self.at::<IMAGE_IMPORT_DESCRIPTOR>(place.start);
            let lists = (0..).map(|index| first.add(index).read_unaligned().FirstThunk);
            for list in lists.take_while(|&offset| offset != 0) {
                let words = (0..).map(|index| self.at::<usize>(list).add(index));
                for word in words.take_while(|word| word.is_aligned() && word.read() != 0) {
                    if let Some(function) = replacement(word.read()) {
                        unprotected(word, |it| AtomicUsize::from_ptr(it).store(function, SeqCst))?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// # Safety
///
/// `place` must be in a loaded module, and no other thread may be changing the protection of its page.
unsafe fn unprotected<T>(place: *mut T, write: impl FnOnce(*mut T)) -> io::Result<()> {
    let mut usual = 0;
    // SAFETY: the page keeps each right that it has, as other threads may be reading or running it.
    unsafe {
        if VirtualProtect(place.cast(), size_of::<T>(), PAGE_EXECUTE_READWRITE, &mut usual) == 0 {
            return Err(io::Error::last_os_error());
        }
        write(place);
        VirtualProtect(place.cast(), size_of::<T>(), usual, &mut usual);
    }
    Ok(())
}
