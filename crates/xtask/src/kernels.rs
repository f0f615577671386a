//! Compiling `kernels/` with the newest NVRTC, so that tests load PTX newer than any driver.

use std::ffi::CString;
use std::{fs, ptr};

use anyhow::{Context, Result, ensure};
use cuvise_sys::Library;
use cuvise_sys::nvrtc::{NvrtcApi, nvrtcResult};

use crate::{parts, shell};

/// Compiles each source whose PTX is checked in beside it, or with `check` compares them.
pub fn compile(check: bool) -> Result<()> {
    let wheels = parts::HEADERS
        .iter()
        .chain(&[parts::CCCL])
        .map(|wheel| Ok(parts::wheel(wheel)?.join("nvidia/cu13")));
    let wheels = wheels.collect::<Result<Vec<_>>>()?;
    // SAFETY: these are NVIDIA's libraries. NVRTC finds its builtins once they are loaded.
    let nvrtc = unsafe {
        Library::open(wheels[2].join("lib/libnvrtc-builtins.so.13.5"))?;
        let library = Library::open(wheels[2].join("lib/libnvrtc.so.13"))?;
        NvrtcApi::from_lookup(|name| library.symbol(name))
    };
    let includes = wheels.iter().flat_map(|wheel| {
        ["include", "include/cccl"].map(|folder| format!("-I{}", wheel.join(folder).display()))
    });
    let includes: Vec<_> = includes.collect();

    for entry in fs::read_dir(shell::workspace().join("kernels"))? {
        let path = entry?.path();
        let Some(name) =
            path.file_name().and_then(|name| name.to_str()).filter(|name| name.ends_with(".cu"))
        else {
            continue;
        };
        let source = fs::read_to_string(&path)?;
        let own = source
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("// options:"))
            .unwrap_or_default();
        let options = includes.iter().map(String::as_str).chain(own.split_whitespace());
        let ptx = to_ptx(&nvrtc, name, &source, options)?;
        // Line information names files by their absolute paths.
        let strip = |line: &str| match line
            .split_once('"')
            .filter(|_| line.trim_start().starts_with(".file"))
        {
            Some((head, path)) => format!("{head}\"{}\n", path.rsplit('/').next().unwrap_or(path)),
            None => format!("{line}\n"),
        };
        let ptx: String = ptx.lines().map(strip).collect();

        let example = (name == "saxpy.cu")
            .then(|| shell::workspace().join("crates/cuvise-sim/src/saxpy.ptx"));
        for output in example.into_iter().chain([path.with_extension("ptx")]) {
            if check {
                ensure!(
                    fs::read_to_string(&output)? == ptx,
                    "{} is stale: run `cargo xtask kernels`",
                    output.display()
                );
            } else {
                fs::write(output, &ptx)?;
            }
        }
    }
    println!("kernels {}", if check { "match their sources" } else { "compiled" });
    Ok(())
}

fn to_ptx<'a>(
    nvrtc: &NvrtcApi,
    name: &str,
    source: &str,
    options: impl Iterator<Item = &'a str>,
) -> Result<String> {
    let (source, c_name) = (CString::new(source)?, CString::new(name)?);
    let options = options.map(CString::new).collect::<Result<Vec<_>, _>>()?;
    let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
    let run = || {
        let (mut program, mut size) = (ptr::null_mut(), 0);
        // SAFETY: the strings outlive the calls, and the buffer has the size that NVRTC asked for.
        unsafe {
            nvrtc.nvrtcCreateProgram?(
                &mut program,
                source.as_ptr(),
                c_name.as_ptr(),
                0,
                ptr::null(),
                ptr::null(),
            );
            let is_ok =
                nvrtc.nvrtcCompileProgram?(program, pointers.len() as i32, pointers.as_ptr())
                    == nvrtcResult::NVRTC_SUCCESS;
            (if is_ok { nvrtc.nvrtcGetPTXSize } else { nvrtc.nvrtcGetProgramLogSize })?(
                program, &mut size,
            );
            let mut text = vec![0_u8; size];
            (if is_ok { nvrtc.nvrtcGetPTX } else { nvrtc.nvrtcGetProgramLog })?(
                program,
                text.as_mut_ptr().cast(),
            );
            nvrtc.nvrtcDestroyProgram?(&mut program);
            Some((is_ok, String::from_utf8_lossy(&text).trim_end_matches('\0').to_owned()))
        }
    };
    let (is_ok, text) = run().context("NVRTC lacks a function")?;
    ensure!(is_ok, "{name} does not compile:\n{text}");
    Ok(text)
}
