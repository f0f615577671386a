//! Paths as NVRTC takes them. On Windows that is in the system's code page, although its listing
//! has them in UTF-8.

use std::path::Path;

/// Whether NVRTC can open a file by this path.
pub(crate) fn can_spell(path: &Path) -> bool {
    path.to_str().and_then(exactly).is_some()
}

/// `text` with a number in place of each character that NVRTC cannot take in a path.
pub(crate) fn spellable(text: &str) -> String {
    let letter = |letter: char| match letter.is_ascii() || exactly(&letter.to_string()).is_some() {
        true => letter.to_string(),
        false => format!("%{:x}", u32::from(letter)),
    };
    text.chars().map(letter).collect()
}

/// The bytes for a text that has a path in it.
pub(crate) fn encode(text: &str) -> Vec<u8> {
    exactly(&spellable(text)).unwrap_or_else(|| text.into())
}

#[cfg(not(windows))]
fn exactly(text: &str) -> Option<Vec<u8>> {
    Some(text.into())
}

#[cfg(windows)]
fn exactly(text: &str) -> Option<Vec<u8>> {
    use windows_sys::Win32::Globalization::{
        CP_UTF8, GetACP, WC_NO_BEST_FIT_CHARS, WideCharToMultiByte,
    };

    // SAFETY: `GetACP` has no precondition.
    let code_page = unsafe { GetACP() };
    if text.is_ascii() || code_page == CP_UTF8 {
        return Some(text.into());
    }
    let wide = Vec::from_iter(text.encode_utf16());
    let mut bytes = vec![0; 4 * wide.len()];
    let mut has_used_default = 0;
    // SAFETY: each buffer is as long as it is said to be.
    let length = unsafe {
        WideCharToMultiByte(
            code_page,
            WC_NO_BEST_FIT_CHARS,
            wide.as_ptr(),
            wide.len().try_into().ok()?,
            bytes.as_mut_ptr(),
            bytes.len().try_into().ok()?,
            std::ptr::null(),
            &mut has_used_default,
        )
    };
    bytes.truncate(length.try_into().ok()?);
    (length > 0 && has_used_default == 0).then_some(bytes)
}
