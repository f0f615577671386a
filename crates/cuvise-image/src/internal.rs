//! What cuvise's other crates need of this one. It is not API, and may change in any release.

pub use crate::fatbin::{WRAPPER, Wrapper, assemble};
pub use crate::search::{Code, Found, find, is_binary};
