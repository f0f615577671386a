//! Saying what an input is, when it is not PTX.

use memchr::memmem;

use crate::{Refusal, RefusalKind};

const AS_IMAGE: &str = "load it with `load_image`, or look at it with `cuvise inspect`";
const WITH_NVVM: &str = "compile it to PTX with NVVM or with `llc -march=nvptx64`";
const UNPACK: &str = "unpack it first";
const CHECK: &str = "check that this is the file that the compiler wrote";

/// Something in a file that shows what the file is.
struct Sign<T: 'static> {
    mark: &'static [T],
    what: &'static str,
    fix: &'static str,
}

const fn sign<T>(mark: &'static [T], what: &'static str, fix: &'static str) -> Sign<T> {
    Sign { mark, what, fix }
}

/// The first bytes of binary formats.
const MAGIC: &[Sign<u8>] = &[
    sign(b"\x50\xed\x55\xba", "a fatbin", AS_IMAGE),
    sign(b"!<arch>\n", "a static library", "give it to the linker as a library"),
    sign(b"BC\xc0\xde", "LLVM bitcode", WITH_NVVM),
    sign(b"\xde\xc0\x17\x0b", "LLVM bitcode", WITH_NVVM),
    sign(b"\xed\x43\x4e\x7f", "LTO-IR", "link it with nvJitLink"),
    sign(b"\x03\x02\x23\x07", "SPIR-V", CHECK),
    sign(b"MZ\x90", "a Windows program or DLL", CHECK),
    sign(b"\x1f\x8b", "a gzip archive", UNPACK),
    sign(b"\x28\xb5\x2f\xfd", "a zstd archive", UNPACK),
    sign(b"PK\x03\x04", "a zip archive", UNPACK),
    sign(b"\xff\xfe\0\0", "UTF-32 text", "save it as UTF-8"),
    sign(b"\0\0\xfe\xff", "UTF-32 text", "save it as UTF-8"),
];

/// Words that give a kind of text away.
const WORDS: &[Sign<&str>] = &[
    sign(&["version https://git-lfs"], "a Git LFS pointer", "run `git lfs pull`"),
    sign(&["<!DOCTYPE", "<!doctype", "<html"], "a web page", "download the raw file"),
    sign(
        &["; ModuleID", "target triple", "target datalayout", "define void @"],
        "LLVM IR",
        WITH_NVVM,
    ),
    sign(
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
    MAGIC.iter().find(|row| input.starts_with(row.mark)).map(|row| not_ptx(row.what, row.fix))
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
    if let Some(row) = WORDS.iter().find(|row| row.mark.iter().any(has)) {
        return not_ptx(row.what, row.fix);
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
