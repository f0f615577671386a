//! The error type.

use std::error::Error;
use std::sync::Arc;

/// An image that is damaged, cut short or beyond a limit. What a reader of its format said is its `source`.
///
/// ```
/// let error = cuvise_image::Fatbin::parse(b"\x50\xed\x55\xba").unwrap_err();
/// assert!(error.to_string().contains("truncated or damaged fatbin"));
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct ImageError(pub(crate) Flaw);

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("the input is not {0}")]
    IsNot(&'static str),
    #[error("the input seems to be a truncated or damaged {what}: {source}")]
    Damaged { what: &'static str, source: Arc<dyn Error + Send + Sync> },
    #[error("in {member}: {source}")]
    InMember { member: String, source: Box<ImageError> },
    #[error(
        "the input seems to be a decompression bomb: a fatbin entry of {stored} bytes claims to hold {claimed}"
    )]
    Bomb { stored: u64, claimed: u64 },
    #[cfg(not(feature = "compression"))]
    #[error("the fatbin is compressed, and the `compression` feature is off")]
    Compressed,
    #[error("the input is a thin archive, which only names its members: give those")]
    ThinArchive,
    #[error("the input is host code, with no section of CUDA device code in it")]
    NoDeviceCode,
}

impl ImageError {
    pub(crate) fn damaged(
        what: &'static str,
        why: impl Into<Box<dyn Error + Send + Sync>>,
    ) -> Self {
        Self(Flaw::Damaged { what, source: why.into().into() })
    }

    pub(crate) fn within(self, member: &str) -> Self {
        Self(Flaw::InMember { member: member.to_owned(), source: Box::new(self) })
    }
}
