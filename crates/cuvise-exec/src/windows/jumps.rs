//! Jumps to our stand-ins from near a DLL, as an export is an offset of 32 bits from its base.

use std::ffi::c_void;
use std::{io, ptr};

use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_EXECUTE_READ, PAGE_READWRITE, VirtualAlloc,
    VirtualFree, VirtualProtect,
};

use super::pe::Module;

/// An allocation starts at a multiple of this.
const GRANULE: usize = 1 << 16;
/// The bytes of `mov rax, TARGET` and `jmp rax`.
const JUMP: usize = 12;

pub(super) struct Jumps {
    address: usize,
    module_base: usize,
}

impl Jumps {
    pub fn near(module: Module, targets: &[*const c_void]) -> io::Result<Self> {
        let jump = |target: &*const c_void| {
            [&[0x48, 0xb8][..], &target.expose_provenance().to_le_bytes(), &[0xff, 0xe0]].concat()
        };
        let code: Vec<_> = targets.iter().flat_map(jump).collect();
        let first = (module.base() + module.size()).next_multiple_of(GRANULE);
        let places = (first..module.base() + u32::MAX as usize - code.len()).step_by(GRANULE);
        // SAFETY: this fails where any memory is in use.
        let mut attempts = places.map(|place| unsafe {
            VirtualAlloc(
                ptr::without_provenance(place),
                code.len(),
                MEM_RESERVE | MEM_COMMIT,
                PAGE_READWRITE,
            )
        });
        let memory =
            attempts.find(|memory| !memory.is_null()).ok_or_else(io::Error::last_os_error)?;
        let jumps = Self { address: memory.expose_provenance(), module_base: module.base() };
        // SAFETY: the memory is ours, and has that length.
        let may_run = unsafe {
            memory.copy_from_nonoverlapping(code.as_ptr().cast(), code.len());
            VirtualProtect(memory, code.len(), PAGE_EXECUTE_READ, &mut 0) != 0
        };
        if may_run { Ok(jumps) } else { Err(io::Error::last_os_error()) }
    }

    /// Where the jump to one of the targets is, from the module's base.
    pub fn offset(&self, index: usize) -> u32 {
        (self.address + index * JUMP - self.module_base) as u32
    }
}

impl Drop for Jumps {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and no export leads there any more.
        unsafe { VirtualFree(ptr::with_exposed_provenance_mut(self.address), 0, MEM_RELEASE) };
    }
}
