//! What checked kernels report, from the GPU's record to the error.
//!
//! This knows nothing of streams. Which wait is told of a violation is up to `order`.

mod launched;
mod mailbox;
mod memory;
mod message;
mod page;

pub(crate) use self::launched::{Description, Launched, Recorded};
pub(crate) use self::mailbox::{Mailbox, Room, Violation};
pub(crate) use self::memory::Records;
