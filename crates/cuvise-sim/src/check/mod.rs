//! The checks on a running kernel. They keep their own records, and know nothing of instructions.
//!
//! It may use `gpu`, `heap` and `code`.
//!
//! Races are found at two levels. Within a team, [`stamps`] remembers who last used each word, and
//! [`order`] says by vector clocks whether that came before. Between teams, which run one after
//! another, [`footprint`] keeps only a mask of the bytes that were used, and the release that
//! covers them.
//!
//! Wherever a record is coarser than the truth, it errs toward silence.

pub(crate) mod finding;
mod footprint;
mod knowledge;
mod order;
mod page;
mod stamps;
mod undefined;

pub(crate) use self::footprint::{Footprint, Ledger, Rival};
pub(crate) use self::order::{Gathering, Orders, Signals};
pub(crate) use self::page::{Mask, PAGE, PageId, pages};
pub(crate) use self::stamps::{Stamp, Stamps, Touch};
pub(crate) use self::undefined::{Cause, Doubt, Doubts, Origin, Origins};
