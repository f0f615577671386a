//! Launching a checked kernel.

use std::mem::MaybeUninit;

use smallvec::{SmallVec, smallvec};

use super::Enqueue;
use super::grants::judged;
use super::launch::{admit_arguments, enqueue_any, explain};
use crate::args::sealed::Bound;
use crate::checked::{CheckedCore, Destination, USUAL_WORDS, spans_of, table_of};
use crate::contract::{Grant, Right};
use crate::memory::allocation::Access;
use crate::ptx::internal::check::{Plan, mailbox};
use crate::sys::CUstream;
use crate::{Buffer, Launch, Result};

/// Somewhere to queue a checked kernel.
pub(crate) trait Supervise: Enqueue {
    /// Like [`submit`](Enqueue::submit), and says where the kernel must report to.
    fn submit_checked(
        &self,
        plan: &Plan,
        accesses: &[Option<Access<'_>>],
        enqueue: impl FnOnce(CUstream, Destination) -> Result<()>,
    ) -> Result<()>;

    /// Puts a table that is too long for a kernel's parameters on the GPU.
    fn upload_table(&self, words: &[u64]) -> Result<Buffer<u64>>;
}

#[inline(never)]
pub(crate) fn submit(
    target: &impl Supervise,
    checked: &CheckedCore,
    launch: Launch,
    bound: &Bound<'_>,
) -> Result<()> {
    let CheckedCore { kernel, plan, .. } = checked;
    admit_arguments(target, kernel, bound.sizes)?;
    let spans = spans_of(checked, bound)
        .map_err(|error| error.during(format!("cannot run `{}`", kernel.name())))?;
    // A kernel that started early could read memory that earlier work still writes.
    let launch = launch.independent();
    let shape = launch.resolve(kernel);
    if shape.is_empty() {
        return Ok(());
    }

    let mut block: SmallVec<[_; USUAL_WORDS]> = smallvec![MaybeUninit::new(0); plan.words()];
    // SAFETY: the block has the plan's length, and there is a span for each parameter.
    unsafe { checked.write_block(&spans[..], launch.shared_bytes(), block.as_mut_ptr()) };
    let table = write_table(target, plan, bound, &mut block)?;
    let mut accesses: SmallVec<[_; 32]> = bound.accesses.iter().cloned().collect();
    accesses.extend(table.iter().map(|table| table.region().access(false)));

    let enqueue = |stream, destination: Destination| {
        block[Plan::CELL..=Plan::NUMBER].write_copy_of_slice(&destination.words());
        let mut pointers: SmallVec<[_; 32]> = SmallVec::from_slice(bound.pointers);
        pointers.push(block.as_ptr().cast());
        // SAFETY: the arguments have the parameters' sizes, and the block holds the kernel to the
        // views among them, whose uses are being recorded.
        let enqueue = || unsafe { enqueue_any(kernel, &launch, stream, &pointers) };
        match kernel.0.context.api.judge {
            Some(judge) => {
                judged(judge, bound, Some(&own_grants(destination, table.as_ref())), enqueue)
            }
            None => enqueue(),
        }
    };
    let result = target.submit_checked(plan, &accesses, enqueue);
    result.map_err(|error| explain(error, kernel, shape))
}

/// Gives the buffer that holds the table, if the block has no room for it.
fn write_table(
    target: &impl Supervise,
    plan: &Plan,
    bound: &Bound<'_>,
    block: &mut [MaybeUninit<u64>],
) -> Result<Option<Buffer<u64>>> {
    let Some(room) = plan.table else { return Ok(None) };
    let entries = table_of(bound.spans, bound.declared);
    let words = entries.as_flattened();
    let (head, inline) = block[plan.table_word()..].split_at_mut(2);
    head[0].write(entries.len() as u64);
    if entries.len() <= room.capacity {
        inline[..words.len()].write_copy_of_slice(words);
        return Ok(None);
    }
    let buffer = target.upload_table(words)?;
    head[1].write(buffer.address());
    Ok(Some(buffer))
}

/// What the checks themselves touch.
fn own_grants(destination: Destination, table: Option<&Buffer<u64>>) -> [Grant; 2] {
    let (address, right) = match destination {
        Destination::Mailbox { address, number } => (mailbox::slot(address, number), Right::Report),
        Destination::Cell(address) => (address, Right::ReportThrough),
    };
    let report = Grant { address, bytes: mailbox::SLOT_BYTES as u64, argument: 0, right };
    let table = table.map(|table| table.region().span::<u64>(false));
    [report, table.unwrap_or_default().grant(0)]
}
