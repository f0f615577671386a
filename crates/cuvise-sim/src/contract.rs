//! Holding a launch from cuvise to the views that it was given.
//!
//! This judges each access as it is made, by its address alone. It shares nothing with the pass that
//! puts checks into kernels, and so can find that pass's mistakes.

use std::cell::RefCell;
use std::ops::Range;

use cuvise::contract::{Grant, Right};
use cuvise_ptx::Signature;
use cuvise_ptx::check::Plan;

use crate::heap::{Heap, Intent, Kind, Violation};
use crate::report::Kind as Problem;

thread_local! {
    /// What holds for the launches that this thread makes now.
    static DECLARED: RefCell<Option<Contract>> = const { RefCell::new(None) };
}

/// What a launch was said to touch.
#[derive(Clone)]
pub(crate) struct Contract {
    grants: Vec<Grant>,
    is_checked: bool,
}

/// The memory that a running launch may touch, apart from variables and its own heap.
pub(crate) struct Territory {
    grants: Vec<Grant>,
    /// The bytes around a 16-bit atomic that a GPU with none has to rewrite as they are.
    has_wide_atomics: bool,
}

/// # Safety
///
/// `grants` must be null, or point to `count` of them.
pub(crate) unsafe extern "C" fn declare(grants: *const Grant, count: usize, is_checked: bool) {
    // SAFETY: the caller's promise.
    let read = || unsafe { std::slice::from_raw_parts(grants, count) }.to_vec();
    let contract = (!grants.is_null()).then(|| Contract { grants: read(), is_checked });
    // A thread that is exiting has its launches go unjudged.
    let _ = DECLARED.try_with(|declared| declared.replace(contract));
}

fn range(grant: &Grant) -> Range<u64> {
    grant.address..grant.address.saturating_add(grant.bytes)
}

impl Contract {
    /// That of the launch which this thread is making. `None` if it does not come from cuvise.
    pub fn current() -> Option<Self> {
        DECLARED.try_with(|declared| declared.borrow().clone()).ok().flatten()
    }

    /// The same, with the grants of a graph's launch too.
    pub fn widened(&self, further: &Self) -> Self {
        Self { grants: [&self.grants[..], &further.grants].concat(), ..*self }
    }

    pub fn territory(
        &self,
        signature: &Signature,
        arguments: &[u8],
        heap: &mut Heap,
        has_wide_atomics: bool,
    ) -> Territory {
        let mut grants = self.grants.clone();
        for cell in self.grants.iter().filter(|grant| grant.right == Right::ReportThrough) {
            grants.retain(|grant| grant.right != Right::ReportThrough);
            grants.push(Grant { bytes: 8 * Plan::CELL_WORDS as u64, right: Right::Read, ..*cell });
            let address = heap.word_at(cell.address);
            grants.extend(address.map(|address| Grant { address, right: Right::Report, ..*cell }));
        }
        if !self.is_checked {
            grants.extend(self.raw_pointers(signature, arguments).filter_map(|address| {
                // A pointer to the end of an array is a pointer too.
                let inside =
                    if heap.find(address).is_some() { address } else { address.checked_sub(1)? };
                let Range { start, end } = heap.run_around(inside)?;
                Some(Grant { address: start, bytes: end - start, argument: 0, right: Right::Write })
            }));
        }
        Territory { grants, has_wide_atomics }
    }

    /// The words of the arguments that are no view, and do not point into a declared one.
    fn raw_pointers(&self, signature: &Signature, arguments: &[u8]) -> impl Iterator<Item = u64> {
        let parameters = signature.parameters().unwrap_or_default().iter().zip(1..);
        let plain =
            parameters.filter(|(_, number)| self.grants.iter().all(|it| it.argument != *number));
        let words = plain.flat_map(|(parameter, _)| {
            let bytes = &arguments[parameter.offset() as usize..][..parameter.size() as usize];
            bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
        });
        words.filter(|word| {
            !self
                .grants
                .iter()
                .any(|it| it.argument == 0 && (it.address..=range(it).end).contains(word))
        })
    }
}

impl Territory {
    /// Fails if the access breaks the contract. Otherwise says whether it reports a failed check.
    #[inline]
    pub fn admit(
        &self,
        heap: &mut Heap,
        address: u64,
        len: usize,
        intent: Intent,
    ) -> Result<bool, Violation> {
        let end = address.saturating_add(len as u64);
        let allows = |grant: &&Grant| intent.only_reads() || grant.right != Right::Read;
        let mut covered = address;
        while let Some(grant) =
            self.grants.iter().filter(allows).find(|it| range(it).contains(&covered))
        {
            covered = range(grant).end;
            if covered >= end {
                return Ok(grant.right == Right::Report && !intent.only_reads());
            }
        }
        let halves = [address, address.wrapping_add(2)];
        let has_half = |grant: &Grant| {
            grant.right == Right::Write && halves.iter().any(|it| range(grant).contains(it))
        };
        let may_be_wide = self.has_wide_atomics && len == 4 && intent != Intent::Write;
        if may_be_wide && self.grants.iter().any(has_half) {
            return Ok(false);
        }
        self.judge_stranger(heap, address, len, intent).map(|()| false)
    }

    #[cold]
    fn judge_stranger(
        &self,
        heap: &mut Heap,
        address: u64,
        len: usize,
        intent: Intent,
    ) -> Result<(), Violation> {
        // What lies in no allocation gets the report that any launch would.
        let Some((start, allocation)) = heap.find(address) else { return Ok(()) };
        let whole = start..start + allocation.len as u64;
        if matches!(allocation.kind, Kind::Variable | Kind::Malloc)
            || whole.end - address < len as u64
        {
            return Ok(());
        }
        let distance = |grant: &&Grant| {
            address
                .abs_diff(address.clamp(grant.address, range(grant).end.max(grant.address + 1) - 1))
        };
        let related =
            self.grants.iter().filter(|it| whole.contains(&it.address) || whole.end == it.address);
        let Some(nearest) = related.min_by_key(distance) else {
            let offset = address - start;
            let name = allocation.name(start);
            let message = format!(
                "{intent} of {len} bytes at offset {offset} of {name}, which the launch was not given; \
                 declare the buffer with `ArgList::reads` or `writes`"
            );
            return Err((Problem::OutOfBounds, message));
        };
        let view = match nearest.argument {
            0 => "a declared view".to_owned(),
            number => format!("argument {number}"),
        };
        let offset = address.wrapping_sub(nearest.address) as i64;
        let is_inside = offset >= 0 && offset as u64 + len as u64 <= nearest.bytes;
        let why = if is_inside {
            "which was passed as `&`, and so is read-only"
        } else {
            "outside that view"
        };
        let message = format!(
            "{intent} of {len} bytes at offset {offset} of the {} bytes of {view}, {why}",
            nearest.bytes
        );
        Err((Problem::OutOfBounds, message))
    }
}
