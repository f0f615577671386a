//! Holding a launch from cuvise to the views that it was given.
//!
//! This judges each access as it is made, by its address alone. It shares nothing with the pass that
//! puts checks into kernels, and so can find that pass's mistakes.

use std::cell::RefCell;
use std::ops::Range;

use cuvise::internal::{Grant, Right};
use cuvise_ptx::Signature;

use crate::gpu::access::AccessMode;
use crate::heap::{Allocation, Heap, MemoryKind};
use crate::memory::Permit;
use crate::report::{Kind, Violation};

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
    /// Otherwise the grants only say where a checked kernel reports.
    is_enforced: bool,
    is_checked: bool,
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
        is_enforced: bool,
    ) -> Territory {
        let mut grants = self.grants.clone();
        if !self.is_checked {
            grants.extend(self.raw_pointers(signature, arguments).filter_map(|address| {
                // A pointer to the end of an array is a pointer too.
                let inside =
                    if heap.find(address).is_some() { address } else { address.checked_sub(1)? };
                let Range { start, end } = heap.run_around(inside)?;
                Some(Grant { address: start, bytes: end - start, argument: 0, right: Right::Write })
            }));
        }
        Territory { grants, is_enforced, is_checked: self.is_checked }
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
    /// Cuts a permit for a whole allocation down to the views around an access, or fails if the
    /// access breaks the contract.
    pub fn narrow(
        &self,
        permit: &mut Permit,
        allocation: &Allocation,
        address: u64,
        len: usize,
        mode: AccessMode,
    ) -> Result<(), Violation> {
        let is_record = |it: &Grant| it.right == Right::Report && range(it).contains(&address);
        permit.reports_failure = mode.writes() && self.grants.iter().any(is_record);
        let is_its_own = match allocation.kind {
            MemoryKind::Variable | MemoryKind::Malloc => true,
            // A checked launch is given a barrier, among its grants.
            MemoryKind::Workspace => !self.is_checked,
            _ => false,
        };
        if !self.is_enforced || is_its_own {
            return Ok(());
        }
        let whole = permit.addresses.clone();
        let end = address + len as u64;
        let holding = |address: u64| {
            let allows = |grant: &&Grant| !mode.writes() || grant.right != Right::Read;
            self.grants.iter().filter(allows).find(|it| range(it).contains(&address))
        };
        let mut covered = holding(address).map_or(address..address, range);
        while covered.end < end
            && let Some(next) = holding(covered.end)
        {
            covered.end = range(next).end;
        }
        if covered.end < end {
            return Err(self.breach(allocation, whole, address, len, mode));
        }
        permit.addresses = covered.start.max(whole.start)..covered.end.min(whole.end);
        let may_write = |it: &Grant| {
            it.right != Right::Read && it.address < covered.end && covered.start < range(it).end
        };
        permit.is_constant = !self.grants.iter().any(may_write);
        Ok(())
    }

    fn breach(
        &self,
        allocation: &Allocation,
        whole: Range<u64>,
        address: u64,
        len: usize,
        mode: AccessMode,
    ) -> Violation {
        let start = whole.start;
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
                "{mode} of {len} bytes at offset {offset} of {name}, which the launch was not given; \
                 declare the buffer with `ArgList::reads` or `writes`"
            );
            return Violation { kind: Kind::OutOfBounds, message };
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
            "{mode} of {len} bytes at offset {offset} of the {} bytes of {view}, {why}",
            nearest.bytes
        );
        Violation { kind: Kind::OutOfBounds, message }
    }
}
