//! The assemblers of CUDA 11.1 to 11.6, which can be had only inside NVRTC.
//!
//! NVRTC assembles when it compiles for an `sm_` target. It is given a kernel whose inline assembly
//! closes that kernel, holds the module without its header, and opens another kernel.

use std::ffi::CString;
use std::path::Path;
use std::{fs, ptr};

use anyhow::{Result, ensure};
use cuvise::ptx::internal::syntax::Header;
use cuvise::{CudaVersion, PtxVersion};
use cuvise_sys::Library;
use cuvise_sys::nvrtc::NvrtcApi;
use regex::Regex;

/// Acts like `ptxas -c`: the error is the log.
pub fn assemble(libraries: &Path, arch: &str, input: &Path) -> Result<()> {
    let ptx = String::from_utf8_lossy(&fs::read(input)?).into_owned();
    // SAFETY: both are NVIDIA's. NVRTC looks for the first by its soname.
    let library = unsafe {
        Library::open(libraries.join("libnvrtc-builtins.so"))?;
        Library::open(libraries.join("libnvrtc.so"))?
    };
    // SAFETY: the symbols are NVRTC's own.
    let api = unsafe { NvrtcApi::from_lookup(|name| library.symbol(name)) };
    let ruling = match Header::parse(&ptx) {
        Ok(header) => match refuse_header(&header, limit(&api)?) {
            Some(log) => Err(log),
            None => compile(&api, &wrap(&ptx), &header, arch)?,
        },
        Err(refusal) => Err(refusal.cause()),
    };
    ruling.map_err(anyhow::Error::msg)
}

fn limit(api: &NvrtcApi) -> Result<PtxVersion> {
    let mut release = [0; 2];
    let [major, minor] = &mut release;
    // SAFETY: both pointers are valid for a write.
    ensure!(unsafe { api.nvrtcVersion.expect("NVRTC has this")(major, minor) }.0 == 0);
    Ok(CudaVersion::new(release[0] as u16, release[1] as u16).max_ptx())
}

/// NVRTC writes a header of its own, so this stands in for the assembler's check of the text's.
fn refuse_header(header: &Header, limit: PtxVersion) -> Option<String> {
    let Header { version, target, .. } = header;
    let is_readable = *version <= limit && target.is_known_to(*version);
    (!is_readable).then(|| format!("the header ({version}, {target}) is too new for PTX {limit}"))
}

fn wrap(ptx: &str) -> String {
    let header = Regex::new(r"(?m)^[ \t]*\.(version|target|address_size)\b.*$").expect("a pattern");
    let module = header.replace_all(ptx.trim_end_matches('\0'), "");
    let text = format!("}} {module}\n.entry cuvise_judge_end() {{");
    let literal = text.replace('\\', "\\\\").replace('"', "\\\"").replace('?', "\\?");
    let literal = literal.replace('\r', "").replace('\n', "\\n\"\n\"");
    format!("extern \"C\" __global__ void cuvise_judge_start() {{ asm volatile(\"{literal}\"); }}")
}

fn compile(api: &NvrtcApi, source: &str, header: &Header, arch: &str) -> Result<super::Ruling> {
    if !header.target.builds_for(arch.parse()?) {
        return Ok(Err(format!("{} does not build for {arch}", header.target)));
    }
    let Ok(source) = CString::new(source) else { return Ok(Err("an inner NUL".into())) };
    let arch = CString::new(format!("-arch={arch}"))?;
    let options = [arch.as_ptr(), c"-rdc=true".as_ptr()];
    let (Some(create), Some(compile), Some(log_size), Some(read_log)) = (
        api.nvrtcCreateProgram,
        api.nvrtcCompileProgram,
        api.nvrtcGetProgramLogSize,
        api.nvrtcGetProgramLog,
    ) else {
        anyhow::bail!("the library is not NVRTC");
    };
    let mut program = ptr::null_mut();
    let mut size = 0;
    // SAFETY: the strings outlive the program, and the log has the size that was asked for. The
    // program is left for the end of the process.
    unsafe {
        let name = c"judge.cu".as_ptr();
        ensure!(create(&mut program, source.as_ptr(), name, 0, ptr::null(), ptr::null()).0 == 0);
        let code = compile(program, options.len() as i32, options.as_ptr());
        log_size(program, &mut size);
        let mut log = vec![0_u8; size];
        read_log(program, log.as_mut_ptr().cast());
        log.pop();
        Ok(if code.0 == 0 { Ok(()) } else { Err(String::from_utf8_lossy(&log).into()) })
    }
}
