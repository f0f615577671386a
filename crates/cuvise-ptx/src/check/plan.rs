//! What the host must pass to a checked kernel.
//!
//! The kernel has one more parameter than its original, a block of 64-bit words:
//!
//! | Words | Meaning |
//! |---|---|
//! | 3 | The address of a cell, the launch's number, and a tag to tell the kernel by |
//! | 1 | The bytes of dynamic shared memory |
//! | 2 for each set of [`Limit`]s | The least value, and its [`Extent`], whose index says which it is |
//! | 2, with a [`Table`] | How many entries it has, and its address if they are not in the block |
//! | 2 for each entry | A view's address and its [`Extent`] |
//!
//! A cell has two words: the address of a mailbox's slot, and the number if the block has 0. A graph's
//! parameters are fixed, so it has a cell of its own, which each replay writes. That one has two more
//! words: how many entries a second table has, which may be 0, and its address.

use super::{Kind, Region, Site};
use crate::syntax::Function;
use crate::{PtxVersion, Signature};

/// The most entries of a table that a kernel's parameters hold.
pub(super) const INLINE_ENTRIES: usize = 32;

/// How to launch one checked kernel, and how to read its reports.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The kernel as it was written.
    pub signature: Signature,
    /// The name that the checked kernel has in the module.
    pub entry: String,
    /// What each parameter is used as.
    pub kinds: Vec<Kind>,
    /// The bounds that its tests compare with. Each is the least of some limits.
    pub limits: Vec<Vec<Limit>>,
    /// `None` if every address was traced to an argument or a variable.
    pub table: Option<Table>,
    /// Whether an address depends on a `__constant__` variable. A compiler may load such a value
    /// again after it was tested, so nothing may write the variable while the kernel runs.
    pub trusts_constants: bool,
    /// The same for the views of these arguments, which no other argument may therefore write.
    pub trusts_arguments: Vec<usize>,
    /// Each place that can fail.
    pub sites: Vec<Site>,
}

/// A bound that some accesses are tested against: they are right if their index is below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limit {
    /// What is accessed.
    pub region: Region,
    /// How many bytes the region must have for index 0 to be right.
    pub reach: u64,
    /// An index counts units of two to this power of bytes.
    pub shift: u32,
    /// The bits that must be zero in the region's address.
    pub misalignment: u64,
    /// Whether the region must be mutable.
    pub writes: bool,
    /// The greatest value that the test can take.
    pub most: u64,
}

/// The views of a launch, sorted by address, for the accesses that were not traced. They must not
/// overlap, and the first must be an empty one at address 0.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    /// How many entries the block has room for. A longer table must be in global memory.
    pub capacity: usize,
}

/// A view's size and rights in one word, with what a report says of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent(pub u64);

impl Plan {
    /// The index of the word that holds the cell's address.
    pub const CELL: usize = 0;
    /// The index of the word that holds the launch's number.
    pub const NUMBER: usize = 1;
    /// The index of the word that holds the tag.
    pub const TAG: usize = 2;
    /// The index of the word that holds the size of dynamic shared memory.
    pub const DYNAMIC_SHARED: usize = 3;
    /// The index of the first limit's word.
    pub const LIMITS: usize = 4;

    /// The length of a graph's cell.
    pub const CELL_WORDS: usize = 4;

    /// Shrinks the block to the room that the kernel's own parameters leave. Says whether it fits.
    pub(super) fn fit_parameters(
        &mut self,
        kernel: &Function<'_>,
        version: Option<PtxVersion>,
    ) -> bool {
        const USUAL_ROOM: usize = 4096;
        const LARGE_ROOM: usize = 32764;
        let own = (kernel.signature().argument_bytes() as usize).next_multiple_of(16);
        if own + 8 * self.words() > USUAL_ROOM {
            self.table = self.table.map(|_| Table { capacity: 1 });
        }
        let has_large_room = version >= Some(PtxVersion::new(8, 1));
        own + 8 * self.words() <= if has_large_room { LARGE_ROOM } else { USUAL_ROOM }
    }

    /// The index of the word that counts the table's entries. Its address and its entries follow.
    #[inline]
    pub fn table_word(&self) -> usize {
        Self::LIMITS + 2 * self.limits.len()
    }

    /// The length of the block.
    #[inline]
    pub fn words(&self) -> usize {
        self.table_word() + self.table.map_or(0, |table| 2 + 2 * table.capacity)
    }
}

impl Limit {
    /// The bound for a region at `address`. It is 0 if no index is right.
    #[inline(always)]
    pub fn value(&self, address: u64, extent: Extent) -> u64 {
        let is_usable = address & self.misalignment == 0 && (extent.is_mutable() || !self.writes);
        match extent.bytes().checked_sub(self.reach) {
            Some(room) if is_usable => ((room >> self.shift) + 1).min(self.most),
            _ => 0,
        }
    }
}

impl Extent {
    pub(super) const BYTES_MASK: u64 = (1 << Self::ELEMENT_SHIFT) - 1;
    const ELEMENT_SHIFT: u32 = 44;
    const ORDINAL_SHIFT: u32 = 52;
    const LAST_ORDINAL: usize = (1 << 11) - 1;
    /// It is the sign bit, so that one comparison tests it.
    const MUTABLE: u64 = 1 << 63;

    /// A view of `bytes`, or of 16 TiB if it is longer, whose elements have `element` bytes.
    #[inline(always)]
    pub fn new(bytes: u64, element: usize, is_mutable: bool) -> Self {
        let element = u64::from(u8::try_from(element).unwrap_or(1).max(1));
        let rights = if is_mutable { Self::MUTABLE } else { 0 };
        Self(bytes.min(Self::BYTES_MASK) | element << Self::ELEMENT_SHIFT | rights)
    }

    /// The same view with another length.
    #[must_use]
    pub fn with_bytes(self, bytes: u64) -> Self {
        Self(self.0 & !Self::BYTES_MASK | bytes.min(Self::BYTES_MASK))
    }

    /// Notes the view's place among the launch's arguments and then its declared views.
    #[must_use]
    pub fn with_index(self, index: usize) -> Self {
        let ordinal = if index < Self::LAST_ORDINAL { index as u64 + 1 } else { 0 };
        Self(self.0 | ordinal << Self::ORDINAL_SHIFT)
    }

    /// Whether it is the default, which stands for a null pointer.
    #[inline]
    pub fn is_null(self) -> bool {
        self.element() == 0
    }

    /// Its size.
    #[inline(always)]
    pub fn bytes(self) -> u64 {
        self.0 & Self::BYTES_MASK
    }

    /// The size of its elements, or 1 for elements of over 255 bytes.
    #[inline]
    pub fn element(self) -> u64 {
        self.0 >> Self::ELEMENT_SHIFT & 0xff
    }

    /// What [`with_index`](Self::with_index) noted, unless that was too large.
    pub fn index(self) -> Option<usize> {
        ((self.0 >> Self::ORDINAL_SHIFT) as usize & Self::LAST_ORDINAL).checked_sub(1)
    }

    /// Whether it may be written.
    #[inline(always)]
    pub fn is_mutable(self) -> bool {
        self.0 & Self::MUTABLE != 0
    }
}
