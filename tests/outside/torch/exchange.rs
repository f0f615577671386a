//! The Rust half of `exchange.py`, which passes tensors between cuvise and PyTorch.

#![allow(clippy::undocumented_unsafe_blocks)]

use std::ptr::NonNull;
use std::sync::{LazyLock, Mutex};

use cuvise::dlpack::{self, ManagedTensor};
use cuvise::sys::CUstream;
use cuvise::{Context, Driver, Launch, Stream};

static CONTEXT: LazyLock<Context> =
    LazyLock::new(|| Driver::load().unwrap().device(0).unwrap().primary_context().unwrap());
static OURS: LazyLock<Stream> = LazyLock::new(|| CONTEXT.stream().unwrap());

/// PyTorch's streams, kept for as long as it may queue work on a tensor of ours.
static THEIRS: Mutex<Vec<Stream>> = Mutex::new(Vec::new());

/// Exports the numbers `[[7, 1, 2], [3, 4, 5]]`. The first is written only 50 ms from now.
///
/// # Safety
///
/// `consumer` must be a stream of the first GPU's primary context that is never destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn export_late_numbers(consumer: CUstream) -> NonNull<ManagedTensor> {
    let late_copy = CONTEXT.load_ptx(kernels::LATE).unwrap().kernel("late_copy").unwrap();
    let seven = OURS.to_device(&[7i32]).unwrap();
    let mut numbers = OURS.to_device(&[0i32, 1, 2, 3, 4, 5]).unwrap();
    unsafe { OURS.launch(&late_copy, Launch::new(1, 1), (&seven, &mut numbers, 50u32)) }.unwrap();
    let consumer = unsafe { CONTEXT.borrow_stream(consumer) }.unwrap();
    let tensor = dlpack::export(numbers, &[2, 3], &consumer).unwrap();
    THEIRS.lock().unwrap().push(consumer);
    tensor
}

/// The stream that [`import_and_sum`] will use.
#[unsafe(no_mangle)]
pub extern "C" fn our_stream() -> CUstream {
    OURS.as_raw()
}

/// Takes a tensor of 32-bit integers over, adds them up, and calls its deleter.
///
/// # Safety
///
/// As for [`dlpack::import`], with [`our_stream`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn import_and_sum(tensor: NonNull<ManagedTensor>) -> i32 {
    let (buffer, _) = unsafe { dlpack::import::<i32>(tensor, &OURS) }.unwrap();
    OURS.to_host(&buffer).unwrap().into_iter().sum()
}
