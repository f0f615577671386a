//! Saying what an input is, when it is not PTX.

use memchr::memmem;

use crate::{Refusal, RefusalKind};

const AS_IMAGE: &str = "load it with `load_image`, or look at it with `cuvise inspect`";
const WITH_NVVM: &str = "compile it to PTX with NVVM or with `llc -march=nvptx64`";
const UNPACK: &str = "unpack it first";
const CHECK: &str = "check that this is the file that the compiler wrote";

/// The first bytes of binary formats, what each is, and what to do with it.
const MAGIC: &[(&[u8], &str, &str)] = &[
    (b"\x50\xed\x55\xba", "a fatbin", AS_IMAGE),
    (b"!<arch>\n", "a static library", "give it to the linker as a library"),
    (b"BC\xc0\xde", "LLVM bitcode", WITH_NVVM),
    (b"\xde\xc0\x17\x0b", "LLVM bitcode", WITH_NVVM),
    (b"\xed\x43\x4e\x7f", "LTO-IR", "link it with nvJitLink"),
    (b"\x03\x02\x23\x07", "SPIR-V", CHECK),
    (b"MZ\x90", "a Windows program or DLL", CHECK),
    (b"\x1f\x8b", "a gzip archive", UNPACK),
    (b"\x28\xb5\x2f\xfd", "a zstd archive", UNPACK),
    (b"PK\x03\x04", "a zip archive", UNPACK),
    (b"\xff\xfe\0\0", "UTF-32 text", "save it as UTF-8"),
    (b"\0\0\xfe\xff", "UTF-32 text", "save it as UTF-8"),
];

/// The same for words that give a kind of text away.
const WORDS: &[(&[&str], &str, &str)] = &[
    (&["version https://git-lfs"], "a Git LFS pointer", "run `git lfs pull`"),
    (&["<!DOCTYPE", "<!doctype", "<html"], "a web page", "download the raw file"),
    (&["; ModuleID", "target triple", "target datalayout", "define void @"], "LLVM IR", WITH_NVVM),
    (
        &["__global__", "__device__", "#include"],
        "CUDA C++ source",
        "compile it first, with `Context::compile`, `cuvise compile` or `nvcc -ptx`",
    ),
];

/// A refusal, if the first bytes belong to a binary format.
pub(crate) fn binary(input: &[u8]) -> Option<Refusal> {
    if input.starts_with(b"\x7fELF") {
        const EM_CUDA: &[u8] = &[190, 0];
        return Some(match input.get(18..20) {
            Some(EM_CUDA) => not_ptx("a cubin (machine code)", AS_IMAGE),
            _ => not_ptx("an ELF object or program", "give it to the linker as an object"),
        });
    }
    MAGIC.iter().find(|(mark, ..)| input.starts_with(mark)).map(|(_, what, fix)| not_ptx(what, fix))
}

/// The refusal for input that does not open with `.version`.
pub(crate) fn headerless(input: &[u8]) -> Refusal {
    let head = &input[..input.len().min(1 << 16)];
    let has = |word: &&str| memmem::find(head, word.as_bytes()).is_some();
    if head.trim_ascii().is_empty() {
        return Refusal::new(RefusalKind::NotPtx, "the input is empty", CHECK);
    }
    if [".entry", ".func", ".target", ".version"].iter().any(has) && !has(&"__global__") {
        let fix = "open the file with `.version` and `.target`; only comments may come first";
        return Refusal::new(RefusalKind::Malformed, "the PTX does not start with `.version`", fix);
    }
    if let Some((_, what, fix)) = WORDS.iter().find(|(words, ..)| words.iter().any(has)) {
        return not_ptx(what, fix);
    }
    let name = head.trim_ascii();
    if name.len() < 4096 && name.ends_with(b".ptx") && !name.contains(&b'\n') {
        return not_ptx("a file name", "pass the contents of the file");
    }
    if has(&".\0v\0e\0r\0s\0i\0o\0n") {
        return not_ptx("UTF-16 text with no byte-order mark", "save it as UTF-8");
    }
    let is_binary = head.iter().any(|&byte| byte < 9);
    not_ptx(if is_binary { "binary data" } else { "text with no `.version` directive" }, CHECK)
}

fn not_ptx(what: &str, fix: &str) -> Refusal {
    Refusal::new(RefusalKind::NotPtx, format!("the input seems to be {what}, not PTX"), fix)
}
