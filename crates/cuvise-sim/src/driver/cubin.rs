//! The PTX that a cubin carries if it was built with line information.

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};

/// A linked cubin has several, with a number after this.
const SECTION: &str = ".nv_debug_ptx_txt";

/// Each module in it. Lines end in a NUL there, and modules may follow each other in one section.
pub(super) fn carried_ptx(cubin: &[u8]) -> Vec<String> {
    let Ok(elf) = ElfFile64::<LittleEndian>::parse(cubin) else { return Vec::new() };
    let mut modules = Vec::new();
    for section in elf.sections().filter(|it| it.name().is_ok_and(|name| name.starts_with(SECTION)))
    {
        let mut module = String::new();
        let mut has_header = false;
        for line in String::from_utf8_lossy(section.data().unwrap_or_default()).split('\0') {
            if line.trim_start().starts_with(".version") && std::mem::replace(&mut has_header, true)
            {
                modules.push(std::mem::take(&mut module));
            }
            module.extend([line, "\n"]);
        }
        modules.extend(has_header.then_some(module));
    }
    modules
}
