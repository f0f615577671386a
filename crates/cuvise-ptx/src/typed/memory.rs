//! The memory that an instruction reads and writes.

use super::{
    Address, Cache, Flag, Instruction, Opcode, Operand, Qualifier, Shape, StateSpace, Suffix, Type,
};

/// The bytes of one row of a matrix that `ldmatrix` or `stmatrix` moves.
const MATRIX_ROW_BYTES: u64 = 16;

/// The bytes of an `mbarrier` object.
const BARRIER_BYTES: u64 = 8;

/// What an instruction does to memory.
#[derive(Clone, Debug, PartialEq)]
pub enum Memory<'i, 'a> {
    /// It neither reads nor writes any. A prefetch counts as this.
    Untouched,
    /// It makes these accesses and no others, in the order of their operands.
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
    /// As many bytes as this operand says.
    Given(&'i Operand<'a>),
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
        let given = |index| self.operands.get(index).map(Extent::Given);
        let mut uses = match self.mnemonic.opcode {
            Ld | Ldu => vec![Use(Read, self.values()?)],
            St | StAsync => vec![Use(Write, self.values()?)],
            Atom | Red | RedAsync => vec![Use(Update, self.values()?)],
            StBulk | Discard => vec![Use(Write, given(1)?)],
            CpAsync => self.small_copy()?,
            CpAsyncBulk => vec![Use(Write, given(2)?), Use(Read, given(2)?)],
            CpReduceAsyncBulk => vec![Use(Update, given(2)?), Use(Read, given(2)?)],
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
            Call | Multimem | Fabric | Clusterlaunchcontrol | Tcgen05 | WgmmaMmaAsync => {
                return None;
            }
            Tensormap | CpAsyncBulkTensor | CpReduceAsyncBulkTensor => return None,
            Tex | Tld4 | Txq | Suld | Suq | Sured | Sust => return None,
            _ => Vec::new(),
        };
        for suffix in &self.mnemonic.suffixes {
            match suffix {
                Suffix::Qualified(Qualifier::Mbarrier, _) => uses.push(barrier(Update)),
                // The same access is also made in other blocks.
                Suffix::Qualified(Qualifier::Multicast, _) => return None,
                _ => {}
            }
        }
        Some(uses)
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
