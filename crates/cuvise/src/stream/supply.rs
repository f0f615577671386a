//! An ordinary stream as the source of a graph's own memory.

use std::sync::Arc;

use super::Stream;
use crate::enqueue::fill;
use crate::graph::Supplier;
use crate::memory::Region;
use crate::memory::allocation::Allocation;
use crate::{Buffer, Context, Result};

impl Stream {
    pub(crate) fn supplier(context: &Context) -> Result<Arc<dyn Supplier>> {
        Ok(Arc::new(context.stream()?))
    }
}

impl Supplier for Stream {
    fn block(&self, bytes: usize) -> Result<Arc<Allocation>> {
        self.allocate(bytes)
    }

    fn constant(&self, data: &[u8]) -> Result<Buffer<u8>> {
        self.to_device(data)
    }

    fn zero(&self, region: Region<'_>) -> Result<()> {
        fill::fill(self, region, &[0])
    }

    fn finish(&self) -> Result<()> {
        self.drain().map(drop)
    }
}
