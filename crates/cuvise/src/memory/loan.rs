//! Uses by the host or by another library, which the ledger does not know of while they last.
//!
//! Rust's borrow keeps other work away, with two exceptions that must look for loans: a graph, which
//! borrows nothing, and a view from [`alias_mut`](crate::Buffer::alias_mut).

use std::ops::Range;

use parking_lot::Mutex;

use crate::order::tracker::Access;
use crate::{Error, ErrorKind, Result};

/// The loans of one allocation. No other lock is taken under this one.
#[derive(Debug, Default)]
pub(crate) struct Loans(Mutex<Vec<Terms>>);

#[derive(Clone, Debug, PartialEq)]
struct Terms {
    borrower: Borrower,
    range: Range<u64>,
    write: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Borrower {
    Host,
    /// Another library, which queues its work on the timeline of this id.
    Stream(u64),
}

/// One loan, which lasts until this is dropped.
#[derive(Debug)]
pub(crate) struct Loan<'a> {
    loans: &'a Loans,
    terms: Terms,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let mut loans = self.loans.0.lock();
        if let Some(index) = loans.iter().position(|terms| *terms == self.terms) {
            loans.swap_remove(index);
        }
    }
}

impl Loans {
    /// Starts a loan. Do so before ordering the use, so that any work which has not seen the loan is
    /// already in the ledger.
    pub fn lend<R>(&self, access: &Access<'_, R>, borrower: Borrower) -> Loan<'_> {
        let terms = Terms { borrower, range: access.range.clone(), write: access.write };
        self.0.lock().push(terms.clone());
        Loan { loans: self, terms }
    }

    /// Whether a use of any part would conflict with one of them.
    pub fn are_against(&self, write: bool) -> bool {
        self.0.lock().iter().any(|loan| write || loan.write)
    }

    /// Fails if `access` on the timeline `id` would race with another library's work on another one.
    /// Else says whether the timeline may own the buffer, after which it would not ask again.
    pub fn admit<R>(&self, id: u64, access: &Access<'_, R>) -> Result<bool> {
        let mut may_own = true;
        for loan in self.0.lock().iter() {
            if loan.borrower == Borrower::Host || loan.borrower == Borrower::Stream(id) {
                continue;
            }
            let overlaps =
                loan.range.start < access.range.end && access.range.start < loan.range.end;
            if overlaps && (loan.write || access.write) {
                return Err(lent_elsewhere());
            }
            may_own = false;
        }
        Ok(may_own)
    }
}

#[cold]
fn lent_elsewhere() -> Error {
    let cause =
        "another library has borrowed the buffer on another stream, so the two uses have no order";
    let fix = "use that stream, or wait until its `external` or `lend` has returned";
    Error::new(ErrorKind::InvalidState, cause, fix)
}
