//! The tables of a mapped ELF object: the functions that it exports, and the words that hold its imports.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::{io, ptr, slice};

use libc::{Elf64_Phdr, Elf64_Sym};

/// Tags of the dynamic section.
const DT_NULL: usize = 0;
const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_SONAME: usize = 14;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;

const STT_FUNC: u8 = 2;

#[repr(C)]
struct Relocation {
    offset: usize,
    /// The symbol's number is in the upper half.
    info: u64,
    _addend: isize,
}

/// A program or a library that is mapped into this process.
#[derive(Debug)]
pub struct Object<'a> {
    base: usize,
    path: &'a CStr,
    headers: &'a [Elf64_Phdr],
}

/// A function that an object exports.
#[derive(Debug)]
pub struct Export<'a> {
    /// Its symbol.
    pub name: &'a str,
    /// What the loader gives to whoever asks for it.
    pub address: *const c_void,
    /// Where the symbol table has that, less the object's base.
    value: *mut usize,
}

impl<'a> Object<'a> {
    /// # Safety
    ///
    /// The object must be mapped at `base`, as `headers` describe it, for all of `'a`.
    pub(super) unsafe fn new(base: usize, path: &'a CStr, headers: &'a [Elf64_Phdr]) -> Self {
        Self { base, path, headers }
    }

    pub(super) fn base(&self) -> usize {
        self.base
    }

    /// The path that it was loaded by.
    pub fn path(&self) -> &'a CStr {
        self.path
    }

    /// The last part of that.
    pub fn file_name(&self) -> &'a [u8] {
        self.path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    pub(super) fn soname(&self) -> Option<&'a [u8]> {
        let strings = self.table::<c_char>(DT_STRTAB)?;
        // SAFETY: the entry is the offset of a C string in that table.
        Some(unsafe { CStr::from_ptr(strings.add(self.entry(DT_SONAME)?)) }.to_bytes())
    }

    /// The room that its thread-local variables may take in each thread.
    pub fn thread_local_bytes(&self) -> u64 {
        let blocks = self.headers.iter().filter(|header| header.p_type == libc::PT_TLS);
        blocks.map(|header| header.p_memsz + header.p_align).sum()
    }

    /// Whether one of its segments has this address.
    pub fn contains(&self, address: *const c_void) -> bool {
        self.segment(libc::PT_LOAD, address.addr()).is_some()
    }

    /// Its functions, but for those that are hidden.
    pub fn exports(&self) -> Vec<Export<'a>> {
        let tables = self.table::<Elf64_Sym>(DT_SYMTAB).zip(self.table::<c_char>(DT_STRTAB));
        let Some((symbols, strings)) = tables else { return Vec::new() };
        // SAFETY: the table has that many symbols, and each has the offset of a C string. Other threads
        // change a value only atomically.
        let export = |index| unsafe {
            let symbol = symbols.add(index);
            let value = (&raw const (*symbol).st_value).cast::<usize>().cast_mut();
            let offset = AtomicUsize::from_ptr(value).load(std::sync::atomic::Ordering::Relaxed);
            if (*symbol).st_info & 0xf != STT_FUNC || (*symbol).st_shndx == 0 || offset == 0 {
                return None;
            }
            let name = CStr::from_ptr(strings.add((*symbol).st_name as usize)).to_str().ok()?;
            let address = ptr::with_exposed_provenance(self.base.wrapping_add(offset));
            Some(Export { name, address, value })
        };
        (0..self.symbol_count()).filter_map(export).collect()
    }

    /// Has the loader give `function` to whoever asks for the export from now on.
    ///
    /// # Errors
    ///
    /// If the system does not let the symbol table be written.
    ///
    /// # Safety
    ///
    /// The export must be this object's, and the function must do as well as its own.
    pub unsafe fn replace(&self, export: &Export<'_>, function: *const c_void) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.write(export.value, function.expose_provenance().wrapping_sub(self.base)) }
    }

    /// Has the loader find no such export from now on, as it skips a symbol whose value is zero.
    ///
    /// # Errors
    ///
    /// If the system does not let the symbol table be written.
    ///
    /// # Safety
    ///
    /// The export must be this object's.
    pub unsafe fn hide(&self, export: &Export<'_>) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.write(export.value, 0) }
    }

    /// Changes each import that is bound to a function for which `replacement` has another.
    ///
    /// # Safety
    ///
    /// That must do as well, and the loader must have finished relocating any object that has such an import.
    pub(super) unsafe fn rebind(
        &self,
        replacement: impl Fn(usize) -> Option<usize>,
    ) -> io::Result<()> {
        for (table, size) in [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)] {
            let Some((first, size)) = self.table::<Relocation>(table).zip(self.entry(size)) else {
                continue;
            };
            // SAFETY: the table has that many bytes.
            let relocations =
                unsafe { slice::from_raw_parts(first, size / size_of::<Relocation>()) };
            for relocation in relocations.iter().filter(|it| it.info >> 32 != 0) {
                let word: *mut usize =
                    ptr::with_exposed_provenance_mut(self.base + relocation.offset);
                // SAFETY: a relocation is for mapped memory, and an aligned word ends on the same page.
                let bound = word.is_aligned().then(|| unsafe { word.read_volatile() });
                if let Some(function) = bound.and_then(&replacement) {
                    // SAFETY: the caller's promise.
                    unsafe { self.write(word, function)? };
                }
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// `word` must be aligned, and one of this object's that may hold `value`. No other thread may be changing
    /// the protection of its page.
    unsafe fn write(&self, word: *mut usize, value: usize) -> io::Result<()> {
        // SAFETY: the call has no precondition.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let page = word.map_addr(|address| address / page_size * page_size);
        // SAFETY: the page keeps each right that it has, as other threads may be reading or running it.
        let protect = |rights| match unsafe { libc::mprotect(page.cast(), page_size, rights) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        };
        let usual = self.rights_at(word.addr(), page.addr() + page_size);
        protect(usual | libc::PROT_WRITE)?;
        // SAFETY: the caller's promise, and the page is writable.
        unsafe { AtomicUsize::from_ptr(word) }.store(value, SeqCst);
        protect(usual)
    }

    /// What the loader allows at an address once it has relocated the object. `page_end` is just past its page.
    fn rights_at(&self, address: usize, page_end: usize) -> c_int {
        // Of the part that becomes read-only, the last page stays as it is unless it is whole.
        let sealed = self.segment(libc::PT_GNU_RELRO, address);
        let sealed_end = sealed.map(|it| self.base + (it.p_vaddr + it.p_memsz) as usize);
        if sealed_end.is_some_and(|end| end >= page_end) {
            return libc::PROT_READ;
        }
        let flags = self.segment(libc::PT_LOAD, address).map_or(0, |header| header.p_flags);
        let right = |flag, right| if flags & flag != 0 { right } else { 0 };
        libc::PROT_READ | right(libc::PF_W, libc::PROT_WRITE) | right(libc::PF_X, libc::PROT_EXEC)
    }

    fn segment(&self, kind: u32, address: usize) -> Option<&'a Elf64_Phdr> {
        let offset = address.wrapping_sub(self.base) as u64;
        let has_it = |it: &&Elf64_Phdr| (it.p_vaddr..it.p_vaddr + it.p_memsz).contains(&offset);
        self.headers.iter().filter(|header| header.p_type == kind).find(has_it)
    }

    /// The value of an entry of the dynamic section.
    fn entry(&self, wanted: usize) -> Option<usize> {
        let section = self.headers.iter().find(|header| header.p_type == libc::PT_DYNAMIC)?;
        let first =
            ptr::with_exposed_provenance::<[usize; 2]>(self.base + section.p_vaddr as usize);
        // SAFETY: the section is mapped, and is read only as far as the entry that ends it.
        let entries = (0..).map(|index| unsafe { first.add(index).read() });
        let mut entries = entries.take_while(|&[tag, _]| tag != DT_NULL);
        entries.find(|&[tag, _]| tag == wanted).map(|[_, value]| value)
    }

    /// The table that an entry points to. The loader has added the base to it, unless the section is read-only.
    fn table<T>(&self, tag: usize) -> Option<*const T> {
        let address = self.entry(tag)?;
        let is_absolute = self.segment(libc::PT_LOAD, address).is_some();
        Some(ptr::with_exposed_provenance(if is_absolute { address } else { self.base + address }))
    }

    /// Only the hash tables tell this.
    fn symbol_count(&self) -> usize {
        if let Some(table) = self.table::<[u32; 2]>(DT_HASH) {
            // SAFETY: the table opens with the numbers of buckets and of symbols.
            return unsafe { table.read()[1] as usize };
        }
        let Some(table) = self.table::<[u32; 4]>(DT_GNU_HASH) else { return 0 };
        // SAFETY: four numbers are followed by a filter, by the first symbol of each bucket, and by a hash for
        // each symbol from `first` on. That of a bucket's last symbol is odd.
        unsafe {
            let [bucket_count, first, filter_words, _] = table.read().map(|it| it as usize);
            let buckets = table.add(1).cast::<usize>().add(filter_words).cast::<u32>();
            let hashes = buckets.add(bucket_count);
            let starts = slice::from_raw_parts(buckets, bucket_count).iter().map(|&it| it as usize);
            let Some(last_start) = starts.max().filter(|&start| start >= first.max(1)) else {
                return 0;
            };
            (last_start..)
                .find(|index| hashes.add(index - first).read() & 1 == 1)
                .map_or(0, |it| it + 1)
        }
    }
}
