//! Launching a checked kernel.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::Enqueue;
use super::grants::declare_checked;
use super::launch::{admit_arguments, enqueue_any, explain};
use super::shape::Shape;
use crate::args::sealed::Bound;
use crate::checked::{Arguments, CheckedCore, Classes, Lists, USUAL_WORDS, write_bounds};
use crate::contract::Declared;
use crate::memory::Span;
use crate::memory::allocation::Access;
use crate::ptx::internal::check::Plan;
use crate::sys::CUstream;
use crate::violation::{Launched, Mailbox};
use crate::{Buffer, Error, Launch, Result};

/// Somewhere to queue a checked kernel.
pub(crate) trait Supervise: Enqueue {
    /// Gives the launch a record, and queues it. Its arguments have the sizes of the parameters.
    fn submit_checked(&self, run: &Run<'_>) -> Result<()>;

    /// Puts what is too long for a kernel's parameters on the GPU.
    fn upload_words(&self, words: &[u64]) -> Result<Buffer<u64>>;

    /// The address of a graph's [cell](Plan), or 0.
    fn cell(&self) -> Result<u64>;
}

/// A checked launch that lacks only its record.
pub(crate) struct Run<'a> {
    pub checked: &'a CheckedCore,
    /// With the shared memory that the checks add.
    pub launch: Launch,
    /// Without.
    shared_bytes: u32,
    bound: &'a Bound<'a>,
    /// Those of the arguments, and of `own`.
    pub accesses: &'a [Option<Access<'a>>],
    /// What a report is read by.
    pub views: &'a [Span],
    /// The memory that only the checks read.
    own: &'a [Span],
    /// One for each parameter of the compiled function.
    pub pointers: &'a [*const c_void],
    /// The word among those that takes the record's address.
    record: &'a Cell<MaybeUninit<u64>>,
}

/// Gives `queue` the launch if it is a usual one: with a view for each pointer, and a block that holds
/// only bounds. No reference to `bound` leaves the inlined code, so most of that stays in registers.
#[inline(always)]
pub(crate) fn with_usual<T>(
    checked: &CheckedCore,
    launch: Launch,
    bound: &Bound<'_>,
    queue: impl FnOnce(&Run<'_>) -> Option<T>,
) -> Option<T> {
    if !checked.is_usual_with(bound) {
        return None;
    }
    let mut block = [MaybeUninit::uninit(); USUAL_WORDS];
    write_bounds(checked.plan(), launch.shared_bytes(), |it| bound.spans[it].reach(), &mut block);
    let block = Cell::from_mut(&mut block[..]).as_slice_of_cells();
    let count = bound.pointers.len();
    let mut pointers = [MaybeUninit::uninit(); Classes::MAX_ARGUMENTS + 1];
    pointers[..count].write_copy_of_slice(bound.pointers);
    pointers[count].write(block.as_ptr().cast());
    queue(&Run {
        checked,
        launch: checked.launch_for(launch),
        shared_bytes: launch.shared_bytes(),
        bound,
        accesses: bound.accesses,
        views: bound.spans,
        own: &[],
        // SAFETY: those were just written.
        pointers: unsafe { pointers[..=count].assume_init_ref() },
        record: &block[Plan::RECORD],
    })
}

/// Queues any launch.
pub(crate) fn submit(
    target: &impl Supervise,
    checked: &CheckedCore,
    launch: Launch,
    bound: &Bound<'_>,
) -> Result<()> {
    let CheckedCore { kernel, .. } = checked;
    let plan = checked.plan();
    admit_arguments(target, kernel, bound.sizes)?;
    let arguments = Arguments::of(plan, bound)
        .map_err(|error| error.during(format!("cannot run `{}`", kernel.name())))?;
    if launch.resolve(kernel).is_empty() {
        return Ok(());
    }

    let views = &arguments.views[..];
    let lists = Lists::of(views);
    let reach_of = |number: usize| match views[number] {
        view if view.is_view() => view.reach(),
        raw => lists.reach_of(raw.address),
    };
    if checked.has_overlap(reach_of) {
        return submit(target, checked.for_overlap(launch)?, launch, bound);
    }
    let mut block: SmallVec<[_; USUAL_WORDS]> = smallvec![MaybeUninit::new(0); plan.words()];
    write_bounds(plan, launch.shared_bytes(), reach_of, &mut block);
    let mut uploads = SmallVec::<[Buffer<u64>; 2]>::new();
    let mut own = SmallVec::<[Span; 3]>::new();
    if plan.has_table {
        let cell = target.cell()?;
        own.push(Span { address: cell, bytes: 8 * Plan::CELL_WORDS as u64, ..Span::default() });
        uploads.extend(write_table(target, &lists, cell, &mut block[plan.table_word()..])?);
    }

    let mut memory = 0;
    if plan.takes_memory() {
        // SAFETY: the block started as zeros.
        let words = [arguments.words(), unsafe { block.assume_init_ref() }].concat();
        let buffer = target.upload_words(&words)?;
        memory = buffer.address();
        uploads.push(buffer);
    }
    let block = Cell::from_mut(&mut block[..]).as_slice_of_cells();
    let record = &block[Plan::RECORD];
    let pointers: SmallVec<[*const c_void; 32]> = match plan.takes_memory() {
        true => smallvec![record.as_ptr().cast_const().cast(), (&raw const memory).cast()],
        false => arguments.pointers(plan).chain([block.as_ptr().cast()]).collect(),
    };
    own.extend(uploads.iter().map(|buffer| buffer.region().span::<u64>(false)));
    let mut accesses: SmallVec<[_; 32]> = bound.accesses.iter().cloned().collect();
    accesses.extend(uploads.iter().map(|buffer| buffer.region().access(false)));
    target.submit_checked(&Run {
        checked,
        launch: checked.launch_for(launch),
        shared_bytes: launch.shared_bytes(),
        bound,
        accesses: &accesses,
        views,
        own: &own,
        pointers: &pointers,
        record,
    })
}

/// Gives the buffer that holds the entries, if the block has no room for them.
fn write_table(
    target: &impl Supervise,
    lists: &Lists,
    cell: u64,
    block: &mut [MaybeUninit<u64>],
) -> Result<Option<Buffer<u64>>> {
    let table = lists.table();
    let words = table.entries.as_flattened();
    let (head, inline) = block.split_at_mut(Plan::TABLE_HEAD);
    let buffer = (words.len() > inline.len()).then(|| target.upload_words(words)).transpose()?;
    if buffer.is_none() {
        inline[..words.len()].write_copy_of_slice(words);
    }
    let [readable, writable] = table.lengths;
    head.write_copy_of_slice(&[
        readable,
        writable,
        buffer.as_ref().map_or(0, Buffer::address),
        cell,
    ]);
    Ok(buffer)
}

impl Run<'_> {
    /// What it takes to read its report, given where its `views` have been put.
    #[inline(always)]
    pub fn launched<V>(&self, Shape { grid, block, .. }: Shape, views: V) -> Launched<V> {
        Launched {
            kernel: Arc::clone(&self.checked.description),
            grid,
            block,
            shared_bytes: self.shared_bytes,
            views,
            declared: self.bound.declared.len() as u32,
        }
    }

    /// Gives the address of its record, unless there is no room.
    #[inline(always)]
    pub fn post(&self, mailbox: &Mailbox, number: u64, shape: Shape) -> Option<u64> {
        mailbox.post_launch(
            number,
            self.views,
            #[inline(always)]
            |views| self.launched(shape, views),
        )
    }

    pub fn shape(&self) -> Shape {
        self.launch.resolve(&self.checked.kernel)
    }

    /// Has it report to `record`. The result must be kept until it has been launched.
    #[inline(always)]
    pub fn report_to(&self, record: u64) -> Option<Declared> {
        self.record.set(MaybeUninit::new(record));
        let judge = self.checked.kernel.0.context.api.judge?;
        Some(declare_checked(judge, &self.bound.views(), self.own, record))
    }

    /// Queues it in the general way: `queue` orders it by its accesses, and calls what it is given
    /// with a stream and the address of a zeroed record.
    pub fn submit_by(
        &self,
        target: &impl Enqueue,
        queue: impl FnOnce(&dyn Fn(CUstream, u64) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let kernel = &self.checked.kernel;
        admit_arguments(target, kernel, self.bound.sizes)?;
        let shape = self.shape();
        if shape.is_empty() {
            return Ok(());
        }
        let enqueue = |stream, record| {
            let _declared = self.report_to(record);
            // SAFETY: the arguments have the parameters' sizes, and the block holds the kernel to the
            // views among them, whose uses are being recorded.
            unsafe { enqueue_any(kernel, &self.launch, stream, self.pointers) }
        };
        queue(&enqueue).map_err(|error| self.explain(explain(error, kernel, shape)))
    }

    /// Adds to the driver's refusal, if the counters of barriers may be its cause.
    #[inline(always)]
    pub fn explain(&self, error: Error) -> Error {
        self.checked.blame_counters(error, self.shared_bytes)
    }
}
