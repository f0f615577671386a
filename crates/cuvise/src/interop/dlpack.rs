//! Exchanging buffers with PyTorch, JAX, CuPy and others through DLPack 1.x, without a copy.
//!
//! [`export`] gives a buffer away, and [`import`] takes one over. Tensors are dense and row-major.
//! Either way, the memory is freed after both libraries have finished with it. Wrapping the pointer
//! in a Python capsule is left to the caller.
//!
//! ```
//! use cuvise::dlpack;
//!
//! # let stream = cuvise_sim::Machine::default().context()?.stream()?;
//! let matrix = stream.to_device(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
//! let tensor = dlpack::export(matrix, &[2, 3], &stream)?;
//!
//! // SAFETY: the tensor was just exported on this stream, and nothing else has it.
//! let (matrix, shape) = unsafe { dlpack::import::<f32>(tensor, &stream)? };
//! assert_eq!(shape, [2, 3]);
//! assert_eq!(stream.to_host(matrix.slice(3..)?)?, [4.0, 5.0, 6.0]);
//! # Ok::<(), cuvise::Error>(())
//! ```

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::Arc;

#[cfg(doc)]
use crate::ErrorKind::*;
use crate::driver::handle::{RawContext, Shared};
use crate::driver::release::DropPolicy;
use crate::order::{Timeline, synchronize_context};
use crate::sys::CUresult;
use crate::{ArgList, Buffer, Error, Pod, Result, Stream};

const DEVICE_CUDA: i32 = 2;
const READ_ONLY: u64 = 1;

/// DLPack's codes for kinds of element.
const SIGNED: u8 = 0;
const UNSIGNED: u8 = 1;
const FLOAT: u8 = 2;
#[cfg(feature = "half")]
const BFLOAT: u8 = 4;

/// DLPack's `DLManagedTensorVersioned`. It is only ever handled by pointer.
///
/// ```
/// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
/// let tensor = cuvise::dlpack::export(stream.zeroed::<u8>(4)?, &[4], &stream)?;
/// // This is the pointer of a Python capsule named `dltensor_versioned`.
/// let pointer: *mut std::ffi::c_void = tensor.as_ptr().cast();
/// # unsafe { cuvise::dlpack::import::<u8>(tensor, &stream)? };
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Debug)]
#[repr(C)]
pub struct ManagedTensor {
    version: [u32; 2],
    manager: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut ManagedTensor)>,
    flags: u64,
    data: *mut c_void,
    device_type: i32,
    device: i32,
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// An element type that DLPack has a code for: the integers of 8 to 64 bits, and the floats.
///
/// ```
/// use cuvise::dlpack::Element;
///
/// fn bits<T: Element>() -> usize {
///     8 * size_of::<T>()
/// }
///
/// assert_eq!(bits::<i16>(), 16);
/// ```
pub trait Element: Pod + Send + Sync + private::Sealed {}

mod private {
    pub trait Sealed {
        const CODE: u8;
    }
}

macro_rules! elements {
    ($code:ident: $($ty:ty)*) => {$(
        impl Element for $ty {}
        impl private::Sealed for $ty {
            const CODE: u8 = $code;
        }
    )*};
}

elements!(SIGNED: i8 i16 i32 i64);
elements!(UNSIGNED: u8 u16 u32 u64);
elements!(FLOAT: f32 f64);
#[cfg(feature = "half")]
elements!(FLOAT: half::f16);
#[cfg(feature = "half")]
elements!(BFLOAT: half::bf16);

/// What an exported tensor points into.
struct Export<T> {
    buffer: Buffer<T>,
    consumer: Consumer,
    shape_and_strides: Vec<i64>,
}

/// Not a `Stream`: one that had to keep the tensor for its work could then never close.
struct Consumer {
    timeline: Arc<Timeline>,
    /// The context of a borrowed stream, which can go on working after its last handle has gone.
    outlives_in: Option<Arc<RawContext>>,
}

impl<T: Element> Export<T> {
    /// Frees the buffer after the work that the consumer has queued.
    fn release(self) {
        let Some(allocation) = &self.buffer.allocation else { return };
        let releaser = Arc::clone(&allocation.context.0.raw.releaser);
        let Self { buffer, consumer: Consumer { timeline, outlives_in }, .. } = self;
        Arc::clone(&releaser).run(DropPolicy::Quick, move || {
            let is_ordered = timeline.attribute(&[buffer.region().access(true)], |_| {}).is_ok();
            let Some(context) = outlives_in.filter(|_| !is_ordered) else { return };
            releaser.run(DropPolicy::Slow, move || match synchronize_context(&context) {
                Err(error) if error.is(CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) => {
                    std::mem::forget(buffer);
                }
                _ => drop(buffer),
            });
        });
    }
}

/// Calls an imported tensor's deleter.
struct Import(Shared<NonNull<ManagedTensor>>);

impl Drop for Import {
    fn drop(&mut self) {
        let tensor = self.0.get().as_ptr();
        // SAFETY: `import` took the tensor over, and this runs once.
        unsafe { (*tensor).deleter.inspect(|deleter| deleter(tensor)) };
    }
}

/// The strides of a dense row-major tensor, and its number of elements.
fn dense(shape: &[i64]) -> Option<(Vec<i64>, usize)> {
    let mut strides = vec![0; shape.len()];
    let mut len = 1_i64;
    for (stride, &extent) in strides.iter_mut().zip(shape).rev() {
        *stride = len;
        len = len.checked_mul(extent).filter(|_| extent >= 0)?;
    }
    Some((strides, usize::try_from(len).ok()?))
}

/// Hands `buffer` over as a dense row-major tensor of `shape`.
///
/// `stream` is the one that the consumer will use, usually a
/// [borrowed](crate::Context::borrow_stream) one. It is ordered after the buffer's earlier uses,
/// and the deleter frees the memory after the work that is queued on it by then. If a borrowed
/// `stream` has been dropped, that takes a wait for the whole context, on another thread, which spoils
/// a graph capture in it.
///
/// # Errors
///
/// [`InvalidArgument`] if the shape does not have the buffer's length. [`WrongContext`] if `stream`
/// cannot reach the buffer, and [`InvalidState`] inside [`record`](crate::Context::record).
/// [`Violation`] if it is [poisoned](Buffer::clear_poison): to find that out, this waits for the checked
/// launches that it may come from. The error [gives the buffer back](Error::take_back).
pub fn export<T: Element>(
    mut buffer: Buffer<T>,
    shape: &[usize],
    stream: &Stream,
) -> Result<NonNull<ManagedTensor>> {
    unsafe extern "C" fn delete<T: Element>(tensor: *mut ManagedTensor) {
        // SAFETY: both boxes were made below, and the consumer calls the deleter once.
        let export = unsafe { Box::from_raw(Box::from_raw(tensor).manager.cast::<Export<T>>()) };
        export.release();
    }

    let (consumer, shape_and_strides) = match hand_over(&mut buffer, shape, stream) {
        Ok(both) => both,
        Err(error) => return Err(error.giving_back(buffer)),
    };
    let data = ptr::without_provenance_mut(buffer.address() as usize);
    let export = Export { buffer, consumer, shape_and_strides };
    let start = export.shape_and_strides.as_ptr();
    Ok(NonNull::from(Box::leak(Box::new(ManagedTensor {
        version: [1, 0],
        manager: Box::into_raw(Box::new(export)).cast(),
        deleter: Some(delete::<T>),
        flags: 0,
        data,
        device_type: DEVICE_CUDA,
        device: stream.context().device().ordinal() as i32,
        rank: shape.len() as i32,
        code: T::CODE,
        bits: 8 * size_of::<T>() as u8,
        lanes: 1,
        shape: start,
        strides: start.wrapping_add(shape.len()),
        byte_offset: 0,
    }))))
}

/// Orders `stream` for the consumer. Gives that, and the shape followed by the strides.
fn hand_over<T: Element>(
    buffer: &mut Buffer<T>,
    shape: &[usize],
    stream: &Stream,
) -> Result<(Consumer, Vec<i64>)> {
    let queue = stream.queue("a DLPack export")?;
    let mut dimensions: Vec<_> =
        shape.iter().map(|&extent| i64::try_from(extent).unwrap_or(-1)).collect();
    let Some((strides, _)) = dense(&dimensions).filter(|&(_, len)| len == buffer.len()) else {
        let cause = format!("the shape {shape:?} does not have {} elements", buffer.len());
        return Err(Error::argument(cause, "give a shape whose product is the buffer's length"));
    };
    dimensions.extend(strides);
    stream.external(ArgList::new().writes(buffer), |_| ())?;
    let outlives_in = queue.is_borrowed.then(|| Arc::clone(&queue.context.0.raw));
    Ok((Consumer { timeline: Arc::clone(&queue.timeline), outlives_in }, dimensions))
}

/// Takes over a dense, row-major, writable tensor, and returns its elements and its shape. Its
/// deleter is called after the buffer's last use, or at once if the tensor is refused.
///
/// # Errors
///
/// [`InvalidArgument`] if the tensor has another version, device or element type, or is read-only,
/// misaligned or not dense.
///
/// # Safety
///
/// `tensor` must be valid and not used by anyone else afterwards, with memory of `stream`'s
/// context. Work on it must be ordered before `stream`'s present end, as passing the stream to
/// `__dlpack__` does. Its deleter must work on any thread.
pub unsafe fn import<T: Element>(
    tensor: NonNull<ManagedTensor>,
    stream: &Stream,
) -> Result<(Buffer<T>, Vec<usize>)> {
    let owner = Import(Shared(tensor));
    let refuse = |cause: &str| {
        Err(Error::argument(
            format!("the DLPack tensor {cause}"),
            "convert or copy it on the producer's side",
        ))
    };
    // SAFETY: the caller vouches for the tensor, and every version starts with these numbers.
    if unsafe { (*tensor.as_ptr()).version[0] } != 1 {
        return refuse("is not of version 1");
    }
    // SAFETY: a version 1 tensor has these fields, and `rank` numbers in each list that it has.
    let (tensor, shape, strides) = unsafe {
        let tensor = tensor.as_ref();
        let list = |start: *const i64| {
            (!start.is_null())
                .then(|| std::slice::from_raw_parts(start, tensor.rank.max(0) as usize))
        };
        (tensor, list(tensor.shape).unwrap_or_default(), list(tensor.strides))
    };
    let address = (tensor.data.addr() as u64).wrapping_add(tensor.byte_offset);
    let is_dense = |dense: &[i64]| {
        strides.is_none_or(|strides| {
            (0..shape.len()).all(|axis| shape[axis] <= 1 || strides[axis] == dense[axis])
        })
    };
    let ordinal = stream.context().device().ordinal() as i32;
    let is_on_our_gpu = tensor.device_type == DEVICE_CUDA && tensor.device == ordinal;
    let has_our_type = tensor.code == T::CODE
        && usize::from(tensor.bits) == 8 * size_of::<T>()
        && tensor.lanes == 1;
    match dense(shape) {
        _ if !is_on_our_gpu => refuse("is on another device"),
        _ if !has_our_type => refuse("has another element type"),
        _ if tensor.flags & READ_ONLY != 0 => refuse("is read-only"),
        _ if !address.is_multiple_of(align_of::<T>() as u64) => refuse("is misaligned"),
        Some((dense, len)) if len == 0 || is_dense(&dense) => {
            let shape = shape.iter().map(|&extent| extent as usize).collect();
            // SAFETY: the memory is what the tensor describes, and `owner` keeps it.
            let buffer = unsafe { stream.adopt(address, len, owner) };
            Ok((buffer.inspect_err(|error| drop(error.take_back::<Import>()))?, shape))
        }
        _ => refuse("is not dense and row-major"),
    }
}
