//! Where a graph's own memory comes from.

use std::sync::Arc;

use crate::memory::Region;
use crate::memory::allocation::Allocation;
use crate::{Buffer, Context, Result};

/// An ordinary stream, which allocates and fills memory at once while a graph is being recorded.
pub(crate) trait Supplier: Send + Sync {
    /// Uninitialised memory.
    fn block(&self, bytes: usize) -> Result<Arc<Allocation>>;

    /// A buffer that holds `data`.
    fn constant(&self, data: &[u8]) -> Result<Buffer<u8>>;

    fn zero(&self, region: Region<'_>) -> Result<()>;

    /// Waits for all of the above.
    fn finish(&self) -> Result<()>;
}

/// Makes a supplier. A recording that needs no memory never calls it.
pub(crate) type NewSupplier = fn(&Context) -> Result<Arc<dyn Supplier>>;
