//! The order of work on streams: who waits for whom, what is kept until work has finished, and where the poison
//! of a failed launch goes.
//!
//! It may use `ranges` and `driver`.
//!
//! Only this module takes a stream's lock. It knows nothing of `Stream`, `Context` or buffers.
//!
//! | Word | Meaning |
//! |---|---|
//! | operation | One thing queued on a stream, by its number there |
//! | [`Timeline`] | A stream's numbered operations. Buffers refer to it, so it outlives the stream |
//! | [`Position`] | An operation together with its timeline |
//! | [`Mark`] | An event, and the last operation before it |
//! | [`Ledger`] | The operations that used one buffer |
//! | holdings | What a timeline keeps alive until an operation has finished |
//! | log | The steps that poison may yet take through its operations |
//! | visitor | A thread that reaches a timeline without holding a `Stream` of it |
//!
//! A visitor uses the driver's stream only under the lock, and closing takes the stream out under
//! that lock. So nothing uses a stream once its last handle has been dropped, and a closed timeline
//! keeps no context alive.

mod backend;
mod event;
pub(crate) mod future;
mod holdings;
mod logging;
mod progress;
pub(crate) mod stamps;
mod timelines;
pub(crate) mod tracker;
pub(crate) mod violation;
mod visit;

mod sync {
    pub use std::sync::atomic::AtomicU64;

    pub use parking_lot::{Mutex, MutexGuard};
}

pub(crate) use self::backend::{
    DriverStream, Ledger, State, Timeline, Tracked, Use, create_stream, synchronize_context,
};
pub(crate) use self::event::{Mark, RawEvent};
pub(crate) use self::holdings::{Held, HeldKind, Retained};
pub(crate) use self::logging::Position;
pub(crate) use self::timelines::Timelines;
