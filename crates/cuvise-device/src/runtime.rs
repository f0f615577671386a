//! What a program gets from `std` and the C library, and a GPU lacks.

use core::panic::{PanicInfo, PanicMessage};

unsafe extern "C" {
    #[allow(improper_ctypes)]
    safe fn cuvise_panic(
        file: *const u8,
        file_len: usize,
        line: u32,
        column: u32,
        message: &PanicMessage<'_>,
    ) -> !;
}

/// No GPU runs this. `Embed` follows each panic here when it builds, and keeps what it finds.
#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    let (file, line, column) =
        info.location().map_or(("", 0, 0), |it| (it.file(), it.line(), it.column()));
    cuvise_panic(file.as_ptr(), file.len(), line, column, &info.message())
}

/// `==` and `cmp` on slices of bytes call this.
#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, len: usize) -> i32 {
    // SAFETY: the caller has that many bytes at each.
    let [left, right] = [left, right].map(|it| unsafe { core::slice::from_raw_parts(it, len) });
    let difference = left.iter().zip(right).find(|(left, right)| left != right);
    difference.map_or(0, |(&left, &right)| i32::from(left) - i32::from(right))
}

/// What `Embed` calls for `%`, as the compiler's own code for it is not exact.
#[unsafe(no_mangle)]
extern "C" fn cuvise_remainder_f32(x: f32, y: f32) -> f32 {
    libm::fmodf(x, y)
}

#[unsafe(no_mangle)]
extern "C" fn cuvise_remainder_f64(x: f64, y: f64) -> f64 {
    libm::fmod(x, y)
}
