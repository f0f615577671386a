//! What cuvise's other crates need of this one. It is not API, and may change in any release.

pub use crate::hooks::{MODE, NO_FIT, VERBOSE, detach, say};
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub use crate::linux::{LinkMap, Object, each_object, own_path, redirect};
