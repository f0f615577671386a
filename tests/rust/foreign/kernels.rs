//! Kernels as other projects have rustc build them, with the features of a nightly compiler.

#![no_std]
#![feature(abi_ptx, asm_experimental_arch, stdarch_nvptx)]

use core::arch::{asm, nvptx};
use core::slice;

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    // This keeps the constants of each panic's place and message.
    core::hint::black_box(info);
    unsafe { nvptx::trap() }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn swap_neighbours(y: *mut u32, len: usize) {
    let y = unsafe { slice::from_raw_parts_mut(y, len) };
    let i = unsafe { nvptx::_thread_idx_x() } as usize;
    let other: u32;
    unsafe { asm!("shfl.sync.bfly.b32 {}, {}, 1, 31, -1;", out(reg32) other, in(reg32) y[i]) };
    y[i] = other;
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn compare_starts(a: *const u8, b: *const u8, len: usize, same: *mut u32) {
    let (a, b) = unsafe { (slice::from_raw_parts(a, len), slice::from_raw_parts(b, len)) };
    let i = unsafe { nvptx::_thread_idx_x() } as usize;
    unsafe { *same.add(i) = (a[..i] == b[..i]).into() };
}
