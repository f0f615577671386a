//! The GPUs that a machine can play.

use cuvise_ptx::Arch;

/// What differs between GPUs of one architecture.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Board {
    pub multiprocessors: u32,
    pub memory: usize,
    pub clock_khz: u32,
    pub memory_clock_khz: u32,
    pub bus_bits: u32,
    pub l2_bytes: u32,
}

/// What one multiprocessor of an architecture has room for.
pub(crate) struct Multiprocessor {
    pub threads: u32,
    pub blocks: u32,
    pub shared: usize,
    /// What the driver keeps of that for each block.
    pub reserved_shared: usize,
    /// The most that one block can opt in to.
    pub shared_per_block: usize,
    /// How many times faster `f32` is than `f64`.
    pub double_ratio: u32,
}

const PRESETS: [(&str, Arch, Board); 9] = [
    // Multiprocessors, GiB of memory, MHz of the cores and of the memory, bits of the bus, KiB of L2.
    ("gtx1080", Arch::new(61), Board::new(20, 8, [1_733, 5_005], 256, 2_048)),
    ("v100", Arch::new(70), Board::new(80, 16, [1_530, 877], 4096, 6_144)),
    ("t4", Arch::new(75), Board::new(40, 16, [1_590, 5_001], 256, 4_096)),
    ("a100", Arch::new(80), Board::new(108, 80, [1_410, 1_593], 5120, 40_960)),
    ("rtx3090", Arch::new(86), Board::DEFAULT),
    ("rtx4090", Arch::new(89), Board::new(128, 24, [2_520, 10_501], 384, 73_728)),
    ("h100", Arch::new(90), Board::new(132, 80, [1_980, 2_619], 5120, 51_200)),
    ("b200", Arch::new(100), Board::new(148, 180, [1_965, 3_996], 7680, 129_536)),
    ("rtx5090", Arch::new(120), Board::new(170, 32, [2_407, 14_001], 512, 98_304)),
];

impl Board {
    /// That of an RTX 3090.
    pub const DEFAULT: Self = Self::new(82, 24, [1_695, 9_751], 384, 6_144);

    const fn new(
        multiprocessors: u32,
        gib: usize,
        mhz: [u32; 2],
        bus_bits: u32,
        l2_kib: u32,
    ) -> Self {
        Self {
            multiprocessors,
            memory: gib << 30,
            clock_khz: mhz[0] * 1000,
            memory_clock_khz: mhz[1] * 1000,
            bus_bits,
            l2_bytes: l2_kib << 10,
        }
    }

    pub fn named(name: &str) -> Option<(Arch, Self)> {
        let &(_, arch, board) =
            PRESETS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name))?;
        Some((arch, board))
    }
}

impl Multiprocessor {
    pub fn of(arch: Arch) -> Self {
        let number = arch.number();
        let (threads, blocks, shared_kib) = match number {
            ..50 => (2048, 16, 48),
            52 | 61 | 70..75 => (2048, 32, 96),
            50..70 => (2048, 32, 64),
            75..80 => (1024, 16, 64),
            80 => (2048, 32, 164),
            87 => (1536, 16, 164),
            81..89 => (1536, 16, 100),
            101 | 110..120 => (1536, 24, 228),
            90..110 => (2048, 32, 228),
            89 | 120.. => (1536, 24, 100),
        };
        let reserved_kib = usize::from(number >= 80);
        Self {
            threads,
            blocks,
            shared: shared_kib << 10,
            reserved_shared: reserved_kib << 10,
            shared_per_block: if number < 70 { 48 } else { shared_kib - reserved_kib } << 10,
            double_ratio: match number {
                60 | 70 | 80 | 90 | 100 => 2,
                ..80 => 32,
                _ => 64,
            },
        }
    }
}
