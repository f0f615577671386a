//! The memory that an instruction reads and writes.

use super::{
    Address, Cache, Flag, Instruction, Opcode, Operand, Qualifier, Shape, StateSpace, Type,
};

/// The bytes of one row of a matrix that `ldmatrix` or `stmatrix` moves.
const MATRIX_ROW_BYTES: u64 = 16;

/// The bytes of an `mbarrier` object.
const BARRIER_BYTES: u64 = 8;

/// The bytes of the answer to `clusterlaunchcontrol.try_cancel`.
const ANSWER_BYTES: u64 = 16;

/// What an instruction does to memory.
#[derive(Clone, Debug, PartialEq)]
pub enum Memory<'i, 'a> {
    /// It neither reads nor writes any. A prefetch counts as this.
    Untouched,
    /// It makes these accesses and no others, in the order of their operands. A multicast makes those
    /// to shared memory in each block that it names.
    Accesses(Vec<Access<'i, 'a>>),
    /// Its operands do not say: it calls a function, goes through a descriptor, or is not known.
    Opaque,
}

/// One access that a thread makes.
#[derive(Clone, Debug, PartialEq)]
pub struct Access<'i, 'a> {
    /// Where it starts.
    pub address: &'i Address<'a>,
    /// `None` for a generic address.
    pub space: Option<StateSpace>,
    /// How far it goes.
    pub extent: Extent<'i, 'a>,
    /// What it does there.
    pub intent: Intent,
}

/// How much memory an access covers.
#[derive(Clone, Debug, PartialEq)]
pub enum Extent<'i, 'a> {
    /// This many bytes, aligned to as many.
    Bytes(u64),
    /// As many bytes as `size` says, but for those that `edges` leave out.
    #[allow(missing_docs)]
    Given { size: &'i Operand<'a>, edges: Edges<'i, 'a> },
    /// Some of the tensor that the map at the address describes.
    Tensor,
    /// One tile of that tensor, whose size the map gives.
    Tile,
    /// As many bytes as `size` says, up to `most`. A predicate as the size means none where it is
    /// true, and `most` where it is false.
    #[allow(missing_docs)]
    AtMost { most: u64, size: &'i Operand<'a> },
    /// One row of a matrix, in each of the first `lanes` lanes. The others' addresses are unused.
    #[allow(missing_docs)]
    Row { bytes: u64, lanes: u32 },
    /// `rows` runs of `bytes` for the whole warp, `stride` elements apart or else end to end.
    #[allow(missing_docs)]
    Matrix { rows: u64, bytes: u64, stride: Option<&'i Operand<'a>> },
}

/// The bytes that a bulk copy leaves out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edges<'i, 'a> {
    /// There are none.
    Whole,
    /// So many at its start, and so many at its end.
    Ignored(&'i Operand<'a>, &'i Operand<'a>),
    /// In each 16 bytes, those whose bit is clear in this.
    Masked(&'i Operand<'a>),
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Intent {
    Read,
    Write,
    /// Reads and writes in one step.
    Update,
}

/// What is done at one address operand.
struct Use<'i, 'a>(Intent, Extent<'i, 'a>);

impl<'a> Instruction<'a> {
    /// What it does to memory.
    pub fn memory(&self) -> Memory<'_, 'a> {
        match self.uses().filter(|_| self.mnemonic.is_known()) {
            Some(uses) if uses.is_empty() => Memory::Untouched,
            Some(uses) => self.accesses(uses).map_or(Memory::Opaque, Memory::Accesses),
            None => Memory::Opaque,
        }
    }

    /// Pairs each use with its address operand and its state space.
    fn accesses<'i>(&'i self, uses: Vec<Use<'i, 'a>>) -> Option<Vec<Access<'i, 'a>>> {
        let addresses = self.operands.iter().filter_map(|operand| match operand {
            Operand::Address(address) => Some(address),
            _ => None,
        });
        if addresses.clone().count() != uses.len() {
            return None;
        }
        let spaces: Vec<StateSpace> = self.mnemonic.all().collect();
        let access = |(index, (address, Use(intent, extent)))| {
            // The barrier that a copy signals lies in the space of its destination.
            let space = spaces.get(index).or(spaces.first()).copied();
            Access { address, space, extent, intent }
        };
        Some(addresses.zip(uses).enumerate().map(access).collect())
    }

    /// One for each address operand that is accessed, or `None` if the operands do not say.
    fn uses(&self) -> Option<Vec<Use<'_, 'a>>> {
        use Intent::{Read, Update, Write};
        use Opcode::*;
        let barrier = |intent| Use(intent, Extent::Bytes(BARRIER_BYTES));
        let mut uses = match self.mnemonic.opcode {
            Ld | Ldu => vec![Use(Read, self.values()?)],
            St | StAsync => vec![Use(Write, self.values()?)],
            Atom | Red | RedAsync => vec![Use(Update, self.values()?)],
            StBulk | Discard => vec![Use(Write, self.given(1, Edges::Whole)?)],
            CpAsync => self.small_copy()?,
            CpAsyncBulk => self.bulk_copy(Write)?,
            CpReduceAsyncBulk => self.bulk_copy(Update)?,
            CpAsyncBulkTensor => self.tensor_copy(Write),
            CpReduceAsyncBulkTensor => self.tensor_copy(Update),
            Clusterlaunchcontrol if self.mnemonic.has(Flag::TryCancel) => {
                vec![Use(Write, Extent::Bytes(ANSWER_BYTES))]
            }
            Ldmatrix => vec![Use(Read, self.row()?)],
            Stmatrix => vec![Use(Write, self.row()?)],
            WmmaLoadA | WmmaLoadB | WmmaLoadC => vec![Use(Read, self.matrix()?)],
            WmmaStoreD => vec![Use(Write, self.matrix()?)],
            MbarrierInit | MbarrierInval => vec![barrier(Write)],
            MbarrierTestWait | MbarrierTryWait | MbarrierCheckLayout => vec![barrier(Read)],
            MbarrierArrive
            | MbarrierArriveDrop
            | MbarrierExpectTx
            | MbarrierCompleteTx
            | CpAsyncMbarrierArrive => vec![barrier(Update)],
            Call | Multimem | Fabric | Tcgen05 | WgmmaMmaAsync | Tensormap => return None,
            Tex | Tld4 | Txq | Suld | Suq | Sured | Sust => return None,
            _ => Vec::new(),
        };
        uses.extend(self.mnemonic.is_qualified(Qualifier::Mbarrier).then(|| barrier(Update)));
        Some(uses)
    }

    /// As many bytes as the operand at `index` says.
    fn given<'i>(&'i self, index: usize, edges: Edges<'i, 'a>) -> Option<Extent<'i, 'a>> {
        Some(Extent::Given { size: self.operands.get(index)?, edges })
    }

    fn bulk_copy(&self, intent: Intent) -> Option<Vec<Use<'_, 'a>>> {
        let written = match self.mnemonic.has(Flag::CpMask) {
            true => Edges::Masked(self.operands.last()?),
            false => Edges::Whole,
        };
        let read = match self.mnemonic.has(Flag::IgnoreOob) {
            true => Edges::Ignored(self.operands.get(3)?, self.operands.get(4)?),
            false => Edges::Whole,
        };
        Some(vec![Use(intent, self.given(2, written)?), Use(Intent::Read, self.given(2, read)?)])
    }

    fn tensor_copy(&self, intent: Intent) -> Vec<Use<'_, 'a>> {
        let [to, from] = match self.mnemonic.get() {
            Some(StateSpace::Global) => [Extent::Tensor, Extent::Tile],
            _ => [Extent::Tile, Extent::Tensor],
        };
        vec![Use(intent, to), Use(Intent::Read, from)]
    }

    /// One value of the instruction's type, or a vector of them.
    fn values(&self) -> Option<Extent<'_, 'a>> {
        let bytes = self.mnemonic.get::<Type>()?.bits() / 8;
        Some(Extent::Bytes(u64::from(bytes) * u64::from(self.mnemonic.count())))
    }

    /// `cp.async` fills all of its destination, and may read less than that.
    fn small_copy(&self) -> Option<Vec<Use<'_, 'a>>> {
        let [_, _, Operand::Integer(most), rest @ ..] = &self.operands[..] else { return None };
        let policies = usize::from(self.mnemonic.has(Cache::L2CacheHint));
        let source = match rest.first().filter(|_| rest.len() > policies) {
            Some(size) => Extent::AtMost { most: *most, size },
            None => Extent::Bytes(*most),
        };
        Some(vec![Use(Intent::Write, Extent::Bytes(*most)), Use(Intent::Read, source)])
    }

    fn row(&self) -> Option<Extent<'_, 'a>> {
        let Shape { m, n, .. } = self.mnemonic.get()?;
        let lanes = u32::from(m.min(n)) * u32::from(self.mnemonic.count());
        Some(Extent::Row { bytes: MATRIX_ROW_BYTES, lanes })
    }

    fn matrix(&self) -> Option<Extent<'_, 'a>> {
        let Shape { m, n, k } = self.mnemonic.get()?;
        let (height, width) = match self.mnemonic.opcode {
            Opcode::WmmaLoadA => (m, k?),
            Opcode::WmmaLoadB => (k?, n),
            _ => (m, n),
        };
        let (rows, length) =
            if self.mnemonic.has(Flag::Col) { (width, height) } else { (height, width) };
        let bytes = u64::from(length) * u64::from(self.mnemonic.get::<Type>()?.bits()) / 8;
        Some(Extent::Matrix { rows: rows.into(), bytes, stride: self.operands.get(2) })
    }
}
