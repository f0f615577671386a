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

struct Model {
    name: &'static str,
    arch: Arch,
    board: Board,
}

const PRESETS: [Model; 9] = [
    Model {
        name: "gtx1080",
        arch: Arch::new(61),
        board: Board {
            multiprocessors: 20,
            memory: 8 << 30,
            clock_khz: 1_733_000,
            memory_clock_khz: 5_005_000,
            bus_bits: 256,
            l2_bytes: 2_048 << 10,
        },
    },
    Model {
        name: "v100",
        arch: Arch::new(70),
        board: Board {
            multiprocessors: 80,
            memory: 16 << 30,
            clock_khz: 1_530_000,
            memory_clock_khz: 877_000,
            bus_bits: 4096,
            l2_bytes: 6_144 << 10,
        },
    },
    Model {
        name: "t4",
        arch: Arch::new(75),
        board: Board {
            multiprocessors: 40,
            memory: 16 << 30,
            clock_khz: 1_590_000,
            memory_clock_khz: 5_001_000,
            bus_bits: 256,
            l2_bytes: 4_096 << 10,
        },
    },
    Model {
        name: "a100",
        arch: Arch::new(80),
        board: Board {
            multiprocessors: 108,
            memory: 80 << 30,
            clock_khz: 1_410_000,
            memory_clock_khz: 1_593_000,
            bus_bits: 5120,
            l2_bytes: 40_960 << 10,
        },
    },
    Model { name: "rtx3090", arch: Arch::new(86), board: Board::DEFAULT },
    Model {
        name: "rtx4090",
        arch: Arch::new(89),
        board: Board {
            multiprocessors: 128,
            memory: 24 << 30,
            clock_khz: 2_520_000,
            memory_clock_khz: 10_501_000,
            bus_bits: 384,
            l2_bytes: 73_728 << 10,
        },
    },
    Model {
        name: "h100",
        arch: Arch::new(90),
        board: Board {
            multiprocessors: 132,
            memory: 80 << 30,
            clock_khz: 1_980_000,
            memory_clock_khz: 2_619_000,
            bus_bits: 5120,
            l2_bytes: 51_200 << 10,
        },
    },
    Model {
        name: "b200",
        arch: Arch::new(100),
        board: Board {
            multiprocessors: 148,
            memory: 180 << 30,
            clock_khz: 1_965_000,
            memory_clock_khz: 3_996_000,
            bus_bits: 7680,
            l2_bytes: 129_536 << 10,
        },
    },
    Model {
        name: "rtx5090",
        arch: Arch::new(120),
        board: Board {
            multiprocessors: 170,
            memory: 32 << 30,
            clock_khz: 2_407_000,
            memory_clock_khz: 14_001_000,
            bus_bits: 512,
            l2_bytes: 98_304 << 10,
        },
    },
];

impl Board {
    /// That of an RTX 3090.
    pub const DEFAULT: Self = Self {
        multiprocessors: 82,
        memory: 24 << 30,
        clock_khz: 1_695_000,
        memory_clock_khz: 9_751_000,
        bus_bits: 384,
        l2_bytes: 6_144 << 10,
    };

    pub fn named(name: &str) -> Option<(Arch, Self)> {
        let preset = PRESETS.iter().find(|preset| preset.name.eq_ignore_ascii_case(name))?;
        Some((preset.arch, preset.board))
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
