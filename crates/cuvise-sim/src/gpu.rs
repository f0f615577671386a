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

/// The name and the architecture of each preset, and then its multiprocessors, GiB of memory, MHz of
/// its cores and of its memory, bits of bus, and KiB of L2 cache.
const PRESETS: [(&str, u16, [u32; 6]); 9] = [
    ("gtx1080", 61, [20, 8, 1733, 5005, 256, 2048]),
    ("v100", 70, [80, 16, 1530, 877, 4096, 6144]),
    ("t4", 75, [40, 16, 1590, 5001, 256, 4096]),
    ("a100", 80, [108, 80, 1410, 1593, 5120, 40_960]),
    ("rtx3090", 86, RTX_3090),
    ("rtx4090", 89, [128, 24, 2520, 10_501, 384, 73_728]),
    ("h100", 90, [132, 80, 1980, 2619, 5120, 51_200]),
    ("b200", 100, [148, 180, 1965, 3996, 7680, 129_536]),
    ("rtx5090", 120, [170, 32, 2407, 14_001, 512, 98_304]),
];
const RTX_3090: [u32; 6] = [82, 24, 1695, 9751, 384, 6144];

impl Board {
    pub const DEFAULT: Self = Self::new(RTX_3090);

    const fn new([multiprocessors, gib, mhz, memory_mhz, bus_bits, l2_kib]: [u32; 6]) -> Self {
        Self {
            multiprocessors,
            memory: (gib as usize) << 30,
            clock_khz: mhz * 1000,
            memory_clock_khz: memory_mhz * 1000,
            bus_bits,
            l2_bytes: l2_kib << 10,
        }
    }

    pub fn named(name: &str) -> Option<(Arch, Self)> {
        let &(_, arch, figures) = PRESETS.iter().find(|(it, ..)| it.eq_ignore_ascii_case(name))?;
        Some((Arch::new(arch), Self::new(figures)))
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
