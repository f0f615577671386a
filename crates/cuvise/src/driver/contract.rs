//! Telling a simulated driver what a real one never learns: what a launch may touch, and which blocks
//! lie in a cache. It tells in turn which bug is behind an error.
//!
//! The simulator offers two tables through `cuGetExportTable`. A real driver does not know their ids,
//! and a launch on it then pays one comparison for this.

use std::cell::Cell;
use std::ffi::c_void;

use crate::sys::{CUcontext, CUresult, CUuuid, DriverApi};

/// The id of the table, whose only entry is a [`Declare`].
pub const TABLE_ID: [u8; 16] = *b"cuvise:contract1";

/// Sets the grants of this thread's launches, until it is called with null. A checked kernel may
/// touch nothing else. An unchecked one may also touch the allocations that its other arguments
/// point into. A graph's launch adds the grants to those of each of its kernels.
pub type Declare = unsafe extern "C" fn(grants: *const Grant, count: usize, is_checked: bool);

/// The id of the table that is a [`Witness`].
pub const WITNESS_ID: [u8; 16] = *b"cuvise:witness:1";

/// A longer finding is cut.
const MAX_FINDING: usize = 4096;

/// The functions of a driver that looks for bugs.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Witness {
    /// Says that the allocation at `address` has gone into a cache, or has come out as a new one. That
    /// holds for all work that is queued from now on.
    pub recycle: extern "C" fn(context: CUcontext, address: u64, is_dropped: bool),
    /// Writes the bug behind this thread's latest error, if that had `code`, and gives its length.
    pub finding: unsafe extern "C" fn(code: CUresult, buffer: *mut u8, capacity: usize) -> usize,
}

/// Memory that a launch may touch.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Grant {
    /// Where it starts.
    pub address: u64,
    /// Its size.
    pub bytes: u64,
    /// The argument that gives it, counted from 1, or 0.
    pub argument: u32,
    /// What may be done with it.
    pub right: Right,
}

/// What a launch may do with some memory.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub enum Right {
    /// Read it.
    Read,
    /// Read and write it.
    Write,
    /// The same, and a write means that a check has failed.
    Report,
}

/// A driver that judges launches.
#[derive(Clone, Copy)]
pub(crate) struct Judge(Declare);

/// Grants that hold until this is dropped.
pub(crate) struct Declared(Judge);

/// # Safety
///
/// `table` must be that of a driver that has been initialised, and `id` that of a `T`.
unsafe fn exported<T: Copy>(table: &DriverApi, id: [u8; 16]) -> Option<T> {
    let id = CUuuid { bytes: bytemuck::cast(id) };
    let mut exported: *const c_void = std::ptr::null();
    // SAFETY: both pointers are valid.
    let code = unsafe { table.cuGetExportTable?(&mut exported, &id) };
    let exported = (code == CUresult::CUDA_SUCCESS).then_some(exported.cast::<T>())?;
    // SAFETY: whoever knows the id has a table of this form.
    unsafe { exported.as_ref() }.copied()
}

impl Witness {
    /// # Safety
    ///
    /// `table` must be that of a driver that has been initialised.
    pub(crate) unsafe fn of(table: &DriverApi) -> Option<Self> {
        // SAFETY: the caller's promise, and this id names such a table.
        unsafe { exported(table, WITNESS_ID) }
    }

    /// The bug behind the error that this thread has just been given.
    pub(crate) fn finding_behind(self, code: CUresult) -> Option<String> {
        let mut buffer = [0; MAX_FINDING];
        // SAFETY: the buffer has room for that many bytes.
        let len = unsafe { (self.finding)(code, buffer.as_mut_ptr(), buffer.len()) };
        (len > 0).then(|| String::from_utf8_lossy(&buffer[..len]).into_owned())
    }
}

impl Judge {
    /// # Safety
    ///
    /// `table` must be that of a driver that has been initialised.
    pub unsafe fn of(table: &DriverApi) -> Option<Self> {
        // SAFETY: the caller's promise, and this id names such a table.
        unsafe { exported(table, TABLE_ID) }.map(Self)
    }

    /// Declares `grants` for this thread's launches, of kernels or of graphs, while the result lives.
    pub fn declare(self, grants: &[Grant], is_checked: bool) -> Declared {
        // SAFETY: the pointer is to this many grants, which the driver copies.
        unsafe { self.0(grants.as_ptr(), grants.len(), is_checked) };
        Declared(self)
    }
}

impl Drop for Declared {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: null is allowed.
        unsafe { self.0.0(std::ptr::null(), 0, false) };
    }
}

thread_local!(static GENERAL_LAUNCHES: Cell<u64> = const { Cell::new(0) });

pub(crate) fn count_general_launch() {
    GENERAL_LAUNCHES.set(GENERAL_LAUNCHES.get() + 1);
}

/// How many of this thread's launches on a stream have missed the fast path. Nothing else shows which
/// path a test has tried.
pub fn general_launches() -> u64 {
    GENERAL_LAUNCHES.get()
}
