//! What `cuvise-sim-driver` needs of this crate. It is not API, and may change in any release.

pub use crate::driver::{DropIn, drop_in, played_release};
