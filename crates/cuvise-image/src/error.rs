//! The error type.

use std::{error, fmt};

/// An image that is damaged, cut short or beyond a limit.
///
/// ```
/// let error = cuvise_image::Fatbin::parse(b"\x50\xed\x55\xba").unwrap_err();
/// assert!(error.to_string().contains("truncated or damaged fatbin"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageError(pub(crate) String);

impl ImageError {
    pub(crate) fn damaged(what: &str, why: impl fmt::Display) -> Self {
        Self(format!("the input seems to be a truncated or damaged {what}: {why}"))
    }

    pub(crate) fn within(self, member: &str) -> Self {
        Self(format!("in {member}: {}", self.0))
    }
}

impl fmt::Display for ImageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl error::Error for ImageError {}
