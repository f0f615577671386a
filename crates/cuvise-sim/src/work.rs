//! What a stream can be asked to do, and doing it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use cuvise_sys::driver::CUresult;

use crate::contract::Contract;
use crate::hazard::Point;
use crate::heap::{self, FIRST_ADDRESS, Intent, Violation};
use crate::ptx::{self, Environment, Grid};
use crate::queue::Operation;
use crate::report::{Kind, Report};
use crate::state::Call;

/// How much of a host buffer is watched for changes while a copy is pending.
const WATCHED: usize = 64 << 10;

/// For races, a fill of more rows than this counts as writing the gaps between them too.
const MAX_EXACT_ROWS: usize = 4096;

#[derive(Clone)]
pub(crate) enum Work {
    /// A wait, or an event, which may take the time.
    Mark(Option<Arc<OnceLock<Instant>>>),
    Copy {
        to: Rows,
        from: Source,
        /// Settled at the call: pinned memory that is freed meanwhile would look pageable later.
        is_to_pageable: bool,
    },
    Fill {
        to: Rows,
        pattern: Vec<u8>,
    },
    Launch {
        grid: Arc<Grid>,
        module: u64,
    },
    /// Gets the context's fault, if it has one.
    Host(Arc<dyn Fn(Option<CUresult>) + Send + Sync>),
    /// A pool allocation comes into being.
    Allocate(u64),
    Free(u64),
}

/// Equally long, equally spaced rows of bytes.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub address: u64,
    pub width: usize,
    pub height: usize,
    pub pitch: usize,
}

#[derive(Clone)]
pub(crate) enum Source {
    Memory(Rows),
    /// Pageable memory, to be read when the copy runs.
    Pageable(Rows),
    /// Pageable memory as it was at the call.
    Staged(Arc<[u8]>),
}

/// Host memory as it was when a copy was queued, and the counts that would excuse a change.
pub(crate) struct Watch {
    address: u64,
    bytes: Vec<u8>,
    activity: (u64, u64),
}

impl Rows {
    pub fn line(address: u64, width: usize) -> Self {
        Self { address, width, height: 1, pitch: width }
    }

    /// The bytes from the start of the first row to the end of the last.
    pub fn span(self) -> Option<usize> {
        self.height.checked_sub(1)?.checked_mul(self.pitch)?.checked_add(self.width)
    }

    pub fn each(self) -> impl Iterator<Item = u64> {
        (0..self.height)
            .map(move |row| self.address.wrapping_add(row.wrapping_mul(self.pitch) as u64))
    }
}

impl Work {
    pub fn takes_time(&self) -> bool {
        matches!(self, Self::Copy { .. } | Self::Fill { .. } | Self::Launch { .. })
    }

    /// The same as a node of a graph whose launch has grants of its own.
    pub fn widened(mut self, further: Option<&Contract>) -> Self {
        if let (Self::Launch { grid, .. }, Some(further)) = (&mut self, further) {
            let contract = grid.contract.as_ref().map(|own| own.widened(further));
            Arc::make_mut(grid).contract = contract;
        }
        self
    }

    pub fn name(&self) -> String {
        match self {
            Self::Launch { grid, .. } => format!("kernel `{}`", grid.kernel.signature.name()),
            Self::Copy { .. } => "a copy".into(),
            Self::Fill { .. } => "a fill".into(),
            Self::Allocate(_) => "its allocation".into(),
            Self::Free(_) => "its release".into(),
            Self::Host(_) => "a callback".into(),
            Self::Mark(_) => "an event".into(),
        }
    }
}

impl Call<'_> {
    pub fn is_pageable(&mut self, address: u64) -> bool {
        address < FIRST_ADDRESS && self.heap.find(address).is_none()
    }

    /// The allocations that hold `len` bytes at `address`: one, or several that are mapped in a row.
    pub fn pieces(
        &mut self,
        mut address: u64,
        len: usize,
        intent: Intent,
    ) -> Result<Vec<(u64, Range<usize>)>, Violation> {
        let (mut pieces, mut left, first) = (Vec::new(), len, address);
        while left > 0 {
            let found = self.heap.find(address).filter(|(start, it)| {
                matches!(it.kind, heap::Kind::Mapped(_))
                    || (address - start) as usize + left <= it.len
            });
            let Some((start, allocation)) = found else {
                return Err(self.heap.stray(first, len, intent));
            };
            if !allocation.allows(intent) {
                let name = allocation.name(start);
                return Err((
                    Kind::OutOfBounds,
                    format!("{intent} of {name}, which are read-only"),
                ));
            }
            let offset = (address - start) as usize;
            let taken = left.min(allocation.len - offset);
            pieces.push((start, offset..offset + taken));
            (address, left) = (address + taken as u64, left - taken);
        }
        Ok(pieces)
    }

    /// Shows `visit` each stretch of `rows`: its bytes, and which are written if that is tracked.
    fn visit(
        &mut self,
        rows: Rows,
        is_pageable: bool,
        intent: Intent,
        mut visit: impl FnMut(&mut [u8], Option<&mut [u8]>),
    ) -> Result<(), Violation> {
        for address in rows.each() {
            if is_pageable {
                // SAFETY: the program gave this memory as a copy's destination, and must keep it
                // until the copy has finished.
                visit(
                    unsafe {
                        std::slice::from_raw_parts_mut(
                            std::ptr::with_exposed_provenance_mut(address as usize),
                            rows.width,
                        )
                    },
                    None,
                );
                continue;
            }
            for (start, range) in self.pieces(address, rows.width, intent)? {
                let heap = &mut self.heap;
                let Some(allocation) = heap.live.get_mut(&start) else { continue };
                if allocation.history.touch(range.clone(), intent) {
                    heap.touched.push(start);
                }
                visit(
                    allocation.bytes.get(range.clone()),
                    allocation.written.as_mut().map(|written| written.get(range)),
                );
            }
        }
        Ok(())
    }

    fn activity(&mut self, address: u64) -> (u64, u64) {
        (
            self.callbacks_run,
            self.heap.find(address).map_or(0, |(_, allocation)| allocation.history.writes),
        )
    }

    fn pinned_bytes(&mut self, address: u64, len: usize) -> Option<Vec<u8>> {
        let (start, allocation) =
            self.heap.find(address).filter(|(_, allocation)| allocation.is_host_visible())?;
        let offset = (address - start) as usize;
        Some(allocation.bytes.get(offset..allocation.len.min(offset + len)).to_vec())
    }

    /// Remembers the start of the pinned memory that a copy will use.
    pub fn watch(&mut self, work: &Work) -> Vec<Watch> {
        let sides = match work {
            Work::Copy { to, from, .. } if self.config.checks.races && !self.has_worker => {
                match from {
                    Source::Memory(from) => vec![to, from],
                    _ => vec![to],
                }
            }
            _ => Vec::new(),
        };
        let mut watch = |&Rows { address, width, .. }| {
            Some(Watch {
                address,
                bytes: self.pinned_bytes(address, width.min(WATCHED))?,
                activity: self.activity(address),
            })
        };
        sides.into_iter().filter_map(&mut watch).collect()
    }

    pub fn execute(&mut self, context: u64, point: Point, operation: Operation) {
        let Operation { work, clock, watch, .. } = operation;
        let is_healthy = self.healthy(context).is_ok();
        let mut outcome = if is_healthy {
            self.check_watches(&watch).and_then(|()| self.perform(context, &work))
        } else {
            Ok(())
        };

        let state = &mut *self.state;
        let what: Arc<str> = if state.heap.touched.is_empty() {
            Arc::default()
        } else {
            format!("{} on stream {:#x}", work.name(), point.0).into()
        };
        for start in std::mem::take(&mut state.heap.touched) {
            let Some(allocation) = state.heap.live.get_mut(&start) else { continue };
            let is_ancient =
                |point: Point| !state.queues.contains_key(&point.0) || state.floor.covers(point);
            if let Some(race) = allocation
                .history
                .commit(point, &clock, &what, is_ancient)
                .filter(|_| self.config.checks.races)
            {
                outcome = outcome.and(Err(Report::new(
                    Kind::StreamRace,
                    format!("{race} of {}", allocation.name(start)),
                )));
            }
        }
        if let Work::Free(address) = work {
            self.heap.remove(address);
        }
        if let Err(report) = outcome {
            self.fail(context, report);
        }
    }

    fn check_watches(&mut self, watches: &[Watch]) -> Result<(), Report> {
        for Watch { address, bytes, activity } in watches {
            let Some(now) = self.pinned_bytes(*address, bytes.len()) else {
                return Err(Report::new(
                    Kind::HostRace,
                    format!(
                        "the host freed the pinned memory at {address:#x} while a copy was pending"
                    ),
                ));
            };
            if now != *bytes && self.activity(*address) == *activity {
                return Err(Report::new(
                    Kind::HostRace,
                    format!(
                        "the host changed {address:#x}{}, while a copy was pending",
                        self.heap.describe(*address)
                    ),
                ));
            }
        }
        Ok(())
    }

    fn perform(&mut self, context: u64, work: &Work) -> Result<(), Report> {
        let outcome = match work {
            Work::Mark(time) => Ok(time.iter().for_each(|time| _ = time.set(Instant::now()))),
            Work::Host(_) => Ok(()),
            Work::Launch { grid, module } => return self.launch(context, grid, *module),
            Work::Allocate(address) | Work::Free(address) => {
                let len = self.heap.at(*address).map_or(1, |allocation| allocation.len);
                self.visit(Rows::line(*address, len), false, Intent::Write, |_, _| ())
            }
            Work::Fill { to, pattern } => self.perform_fill(*to, pattern),
            Work::Copy { to, from, is_to_pageable } => self.copy(*to, from, *is_to_pageable),
        };
        outcome
            .map_err(|(kind, message)| Report::new(kind, format!("{message}, by {}", work.name())))
    }

    fn perform_fill(&mut self, to: Rows, pattern: &[u8]) -> Result<(), Violation> {
        let set = |bytes: &mut [u8], written: Option<&mut [u8]>| {
            for chunk in bytes.chunks_mut(pattern.len()) {
                chunk.copy_from_slice(&pattern[..chunk.len()]);
            }
            written.into_iter().for_each(|written| written.fill(1));
        };
        let is_in_one_piece = |span: &usize| {
            self.pieces(to.address, *span, Intent::Write).is_ok_and(|pieces| pieces.len() == 1)
        };
        let Some(span) = to
            .span()
            .filter(|_| to.height > MAX_EXACT_ROWS && to.width > 0)
            .filter(is_in_one_piece)
        else {
            return self.visit(to, false, Intent::Write, set);
        };
        self.visit(Rows::line(to.address, span), false, Intent::Write, |bytes, mut written| {
            for start in (0..span).step_by(to.pitch) {
                let row = start..start + to.width;
                set(&mut bytes[row.clone()], written.as_mut().map(|written| &mut written[row]));
            }
        })
    }

    /// Reads host memory that the driver does not manage.
    pub fn stage(from: Rows) -> Vec<u8> {
        let mut data = Vec::with_capacity(from.width * from.height);
        from.each().for_each(|row| {
            // SAFETY: the program gave this memory as a copy's source, and must keep it until the copy
            // has finished.
            data.extend(unsafe {
                std::slice::from_raw_parts(
                    std::ptr::with_exposed_provenance::<u8>(row as usize),
                    from.width,
                )
            })
        });
        data
    }

    /// Copying bytes that were never written is no error, but they stay unwritten.
    fn copy(&mut self, to: Rows, from: &Source, is_to_pageable: bool) -> Result<(), Violation> {
        let (mut data, mut marks) = (Vec::new(), Vec::new());
        match from {
            Source::Staged(bytes) => data.extend_from_slice(bytes),
            Source::Pageable(from) => data = Self::stage(*from),
            Source::Memory(from) => self.visit(*from, false, Intent::Read, |bytes, written| {
                data.extend_from_slice(bytes);
                marks.extend_from_slice(written.as_deref().unwrap_or_default());
            })?,
        }
        let mut at = 0;
        self.visit(to, is_to_pageable, Intent::Write, |bytes, written| {
            let range = at..at + bytes.len();
            bytes.copy_from_slice(&data[range.clone()]);
            match (written, marks.get(range)) {
                (Some(written), Some(marks)) => written.copy_from_slice(marks),
                (written, _) => written.into_iter().for_each(|written| written.fill(1)),
            }
            at += bytes.len();
        })
    }

    fn launch(&mut self, context: u64, grid: &Grid, module: u64) -> Result<(), Report> {
        let state = &mut *self.state;
        let (true, Some(context)) =
            (state.modules.contains_key(&module), state.contexts.get_mut(&context))
        else {
            return Err(Report::new(
                Kind::UseAfterFree,
                format!(
                    "the module of `{}` was unloaded before the kernel ran",
                    grid.kernel.signature.name()
                ),
            ));
        };
        let (heap_left, printed) = (context.heap_left, state.unflushed.len());
        let has_wide_atomics = self.config.gpu.number() < 70;
        let territory = grid.contract.as_ref().map(|contract| {
            contract.territory(
                &grid.kernel.signature,
                &grid.arguments,
                &mut state.heap,
                has_wide_atomics,
            )
        });
        let outcome = ptx::run(
            grid,
            &mut Environment {
                territory,
                has_failed_check: false,
                heap: &mut state.heap,
                viewer: &context.viewer,
                arguments: grid.arguments.clone(),
                output: &mut state.unflushed,
                heap_left: &mut context.heap_left,
                checks: self.config.checks,
                multiprocessors: self.config.multiprocessors,
                steps: 0,
            },
        );
        context.has_used_heap |= context.heap_left != heap_left;
        context.has_printed |= state.unflushed.len() != printed;
        outcome
    }
}
