//! A private stream that is capturing, and all that the work on it uses.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::arena::{Arena, Output};
use super::needs::{Checks, Needs};
use super::supplier::{NewSupplier, Supplier};
use crate::api::Api;
use crate::args::sealed::Bound;
use crate::enqueue::run::{Run, Supervise};
use crate::enqueue::{Enqueue, copy};
use crate::handle::{Owned, RawContext};
use crate::journal::{self, Bytes, Clash, Conflict, Effect, Journal, Style};
use crate::memory::Region;
use crate::memory::allocation::{Access, Allocation, admit};
use crate::order::create_stream;
use crate::ptx::internal::check::{Plan, Record};
use crate::sys::{CUgraph, CUstream, CUstreamCaptureMode};
use crate::{ArgList, Buffer, Context, Error, ErrorKind, Kernel, Launch, Pod, Result, process};

pub(crate) struct Recorder {
    id: u64,
    stream: Owned<CUstream>,
    journal: Arc<Journal>,
    /// `None` once the closure has ended.
    draft: Mutex<Option<Draft>>,
    new_supplier: NewSupplier,
    context: Context,
}

/// A graph so far.
#[derive(Default)]
struct Draft {
    needs: Needs,
    arena: Arena,
    /// Whether any work has been recorded.
    has_work: bool,
    /// `None` until the graph needs memory of its own.
    supplier: Option<Arc<dyn Supplier>>,
}

/// A graph that is ready to be instantiated.
pub(crate) struct Recording {
    pub(super) graph: Owned<CUgraph>,
    pub(super) needs: Needs,
}

/// Ends a capture that an error or a panic has cut short.
struct Unwind<'a>(&'a Recorder);

impl Drop for Unwind<'_> {
    fn drop(&mut self) {
        if let Ok(draft) = self.0.take_draft() {
            self.0.abandon();
            drop(draft);
        }
    }
}

impl Recorder {
    /// Records what `closure` queues on the recorder that it is given.
    pub fn run<T, E: From<Error>>(
        context: &Context,
        style: Style,
        new_supplier: NewSupplier,
        closure: impl FnOnce(&Arc<Self>) -> Result<T, E>,
    ) -> Result<(Recording, T), E> {
        let recorder = Self::begin(context, style, new_supplier)?;
        let _unwind = Unwind(&recorder);
        let output = recorder.journal.watch(|| closure(&recorder))?;
        Ok((recorder.finish()?, output))
    }

    fn begin(context: &Context, style: Style, new_supplier: NewSupplier) -> Result<Arc<Self>> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        process::check()?;
        context.0.notice_reset();
        let raw = &context.0.raw;
        let stream = create_stream(raw, 0)?;
        // A relaxed capture forbids nothing on other streams or threads.
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the stream is alive.
        raw.with(|api| unsafe { call!(api, cuStreamBeginCapture_v2(stream.get(), mode)) })?;
        Ok(Arc::new(Self {
            id: NEXT.fetch_add(1, Relaxed),
            stream,
            journal: Journal::new(style, raw),
            draft: Mutex::new(Some(Draft::default())),
            new_supplier,
            context: context.clone(),
        }))
    }

    fn finish(&self) -> Result<Recording> {
        let Draft { mut needs, mut arena, has_work, supplier } = self.take_draft()?;
        let graph = self.end_capture().inspect_err(|_| self.abandon())?;
        let style = self.journal.style();
        if let Some(conflict) = self.journal.conflict() {
            return Err(refusal(&conflict, style));
        }
        if style == Style::Record && !has_work && self.journal.has_had_eager_work() {
            let cause = "the closure recorded nothing, and used an ordinary stream";
            return Err(Error::argument(cause, "queue the work on the closure's argument"));
        }

        for block in arena.blocks() {
            Region::of(block).access(true).inspect(|access| needs.add(access));
        }
        let outputs: Vec<_> = arena.outputs().collect();
        if let Some(supplier) = supplier {
            // Safe code can read an output before the first replay.
            let zero = |output: &Output<'_>| supplier.zero(output.in_block);
            journal::unnoted(|| outputs.iter().try_for_each(zero))?;
            supplier.finish()?;
        }
        for Output { memory, .. } in outputs {
            memory.recording.store(0, SeqCst);
            Region::of(memory).access(true).inspect(|access| needs.add(access));
        }
        Ok(Recording { graph, needs })
    }

    fn end_capture(&self) -> Result<Owned<CUgraph>> {
        let end = |api: &Api| {
            let mut graph = ptr::null_mut();
            // SAFETY: the stream is alive.
            unsafe { call!(api, cuStreamEndCapture(self.stream.get(), &mut graph)) }?;
            Ok(graph)
        };
        // SAFETY: the graph is ours.
        self.stream.context.own(end, |api, raw| unsafe { call!(api, cuGraphDestroy(raw)) })
    }

    /// Ends the capture if it is still going on.
    fn abandon(&self) {
        let _ = self.end_capture();
    }

    /// The graph so far. It fails once the closure has ended.
    fn draft(&self) -> Result<MappedMutexGuard<'_, Draft>> {
        process::check()?;
        MutexGuard::try_map(self.draft.lock(), Option::as_mut).map_err(|_| has_ended())
    }

    fn take_draft(&self) -> Result<Draft> {
        process::check()?;
        self.draft.lock().take().ok_or_else(has_ended)
    }

    /// The error for something that no graph can hold.
    #[cold]
    pub fn refuse(&self, what: &str) -> Error {
        self.draft().map_or_else(|ended| ended, |_| Error::unrecordable(what))
    }

    pub fn as_raw(&self) -> CUstream {
        self.stream.get()
    }

    /// Memory for a buffer that the closure makes.
    pub fn allocate(&self, bytes: usize) -> Result<Arc<Allocation>> {
        let supplier = self.supplier()?;
        let new_block = |bytes| journal::unnoted(|| supplier.block(bytes));
        self.draft()?.arena.allocate(self.id, bytes, new_block)
    }

    /// Records a copy to `to` from a buffer that keeps `data` for as long as the graph lives.
    #[inline(never)]
    pub fn upload(&self, data: &[u8], to: Region<'_>) -> Result<()> {
        copy::copy(self, self.constant(data)?.region(), to)
    }

    /// Records what another library queues on the capturing stream.
    pub fn external<T>(
        &self,
        uses: &ArgList<'_>,
        enqueue: impl FnOnce(CUstream) -> T,
    ) -> Result<T> {
        let _current = self.context.enter()?;
        self.submit(uses.accesses(), |_| Ok(())).map(|()| enqueue(self.as_raw()))
    }

    /// Tells the journal which arguments of the next launch the kernel only overwrites. The closure may
    /// have set those outside the graph, as when it makes a zeroed buffer for a result.
    pub fn expect_outputs(&self, kernel: &Kernel, launch: Launch, bound: &Bound<'_>) {
        if process::is_forked() || launch.resolve(kernel).is_empty() {
            return;
        }
        let views = || {
            bound.spans.iter().chain(bound.declared).chain(bound.fields.iter().map(|it| &it.view))
        };
        for (index, span) in bound.spans.iter().enumerate() {
            let bytes = Bytes::new(&self.stream.context, span.range());
            if span.is_mutable
                && self.journal.has_eager_write(&bytes)
                && views().filter(|view| view.overlaps(*span)).count() == 1
                && kernel.has_pure_output(index)
            {
                self.journal.note_recorded(bytes, Effect::Overwrite);
            }
        }
    }

    fn constant<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        let supplier = self.supplier()?;
        journal::unnoted(|| supplier.constant(bytemuck::cast_slice(data)))?.cast()
    }

    fn supplier(&self) -> Result<Arc<dyn Supplier>> {
        let supplier = &mut self.draft()?.supplier;
        match supplier {
            Some(supplier) => Ok(supplier.clone()),
            None => Ok(supplier.insert((self.new_supplier)(&self.context)?).clone()),
        }
    }

    /// Zeroed memory for the checks, which each replay writes.
    fn memory_for_checks(&self, words: usize) -> Result<Buffer<u64>> {
        let buffer = self.constant(&vec![0; words])?;
        let needs = &mut self.draft()?.needs;
        buffer.region().access(true).inspect(|access| needs.add(access));
        Ok(buffer)
    }

    /// The address of a record for one launch.
    fn record_for(&self, run: &Run<'_>) -> Result<u64> {
        loop {
            if let Some(record) =
                self.draft()?.needs.checks.add(run.launched(run.shape(), run.views.to_vec()))
            {
                return Ok(record);
            }
            let chunk = self.memory_for_checks(Checks::CHUNK_RECORDS * Record::BYTES / 8)?;
            self.draft()?.needs.checks.chunks.push(chunk);
        }
    }
}

impl Enqueue for Recorder {
    fn raw_context(&self) -> &Arc<RawContext> {
        &self.stream.context
    }

    fn submit(
        &self,
        accesses: &[Option<Access<'_>>],
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<()> {
        let _current = self.stream.context.enter()?;
        let mut draft = self.draft()?;
        // The arena keeps its own pieces, and must be able to tell when they are dropped.
        let is_foreign = |access: &&Access<'_>| access.resource.recording.load(SeqCst) != self.id;
        let foreign = accesses.iter().flatten().filter(is_foreign);
        foreign.clone().try_for_each(|access| admit(&self.context, access).map(drop))?;
        for access in foreign {
            draft.needs.add(access);
            self.journal
                .note_recorded(access.resource.bytes_in(&access.range), Effect::of(access.write));
        }
        draft.has_work = true;
        enqueue(self.as_raw())
    }

    fn expect_launch(&self, kernel: &Kernel) -> Result<()> {
        let kernels = &mut self.draft()?.needs.kernels;
        kernels.entry(kernel.as_raw().addr()).or_insert_with(|| kernel.clone());
        Ok(())
    }

    fn expect_overwrite(&self, region: Region<'_>) {
        let is_foreign = region.allocation.is_some_and(|it| it.recording.load(SeqCst) == 0);
        if is_foreign && !process::is_forked() {
            let bytes = Bytes::new(&self.stream.context, region.range());
            self.journal.note_recorded(bytes, Effect::Overwrite);
        }
    }
}

impl Supervise for Recorder {
    fn submit_checked(&self, run: &Run<'_>) -> Result<()> {
        run.submit_by(self, |enqueue| {
            let record = self.record_for(run)?;
            self.submit(run.accesses, |stream| enqueue(stream, record))
        })
    }

    fn upload_words(&self, words: &[u64]) -> Result<Buffer<u64>> {
        self.constant(words)
    }

    fn cell(&self) -> Result<u64> {
        if let Some(cell) = &self.draft()?.needs.checks.cell {
            return Ok(cell.address());
        }
        let new = self.memory_for_checks(Plan::CELL_WORDS)?;
        Ok(self.draft()?.needs.checks.cell.get_or_insert(new).address())
    }
}

#[cold]
fn has_ended() -> Error {
    let cause = "this stream was given to the closure of `record`, and that has ended";
    let fix =
        "keep no clone of it: run the graph, and other work, on a stream from `Context::stream`";
    Error::new(ErrorKind::InvalidState, cause, fix)
}

fn refusal(conflict: &Conflict, style: Style) -> Error {
    let Conflict { range, clash } = conflict;
    let bytes = format!("the {} bytes at {:#x}", range.end - range.start, range.start);
    let cause = match clash {
        Clash::WrittenByGraph => {
            format!("the closure used {bytes} outside the graph, and the graph writes them")
        }
        Clash::AlreadyRead => {
            format!("the closure changed {bytes} outside the graph, after a use in the graph")
        }
        Clash::Computed => {
            format!("the closure computed {bytes} outside the graph, and the graph uses them")
        }
    };
    let fix = match style {
        Style::Capture => {
            "use `Context::record`, whose stream records allocations and uploads too; or do that work \
             before the capture, if it is meant to happen once"
        }
        Style::Record => {
            "use the stream that `record` gives its closure; or do that work before `record`, if it is \
             meant to happen once"
        }
    };
    Error::new(ErrorKind::InvalidState, cause, fix)
        .because("work on an ordinary stream runs once, at once, and no replay repeats it")
}
