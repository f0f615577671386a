//! Right launches of kernels that compilers made.

use std::sync::{Arc, LazyLock};

use cuvise::f16;
use cuvise::ptx::internal::cut::Builds;
use fastrand::Rng;

use crate::case::{Argument, Case, Memory};
use crate::trial::Trial;

/// Makes a right launch of the kernel that it is given, with about this many elements.
pub type Make = fn(&Arc<str>, &str, usize, &mut Rng) -> Case;

pub struct Real {
    pub name: String,
    ptx: Arc<str>,
    make: Make,
    /// One that takes long is launched this many times less often.
    pub rarity: u32,
}

impl Real {
    pub fn new(ptx: &str, name: &str, make: Make) -> Self {
        Self::cut(&Builds::new([ptx]).unwrap(), name, make)
    }

    pub fn cut(builds: &Builds, name: &str, make: Make) -> Self {
        Self { name: name.into(), ptx: builds.all()[0].cut(&[name]).into(), make, rarity: 1 }
    }

    pub fn case(&self, random: &mut Rng) -> Case {
        (self.make)(&self.ptx, &self.name, random.usize(1..80), random)
    }
}

/// Fails unless the simulator and the checks find nothing in so many launches of each kernel.
pub fn assert_right<'a>(kernels: impl IntoIterator<Item = &'a Real>, launches: u64) {
    let mut trial = Trial::new();
    for (position, kernel) in kernels.into_iter().enumerate() {
        let random = &mut Rng::with_seed(position as u64);
        for _ in 0..launches {
            let case = kernel.case(random);
            if let Err(why) = trial.compare(&case, true) {
                let shape = (case.grid, case.block, case.shared_bytes);
                panic!("`{}` as {shape:?} with {:?}: {why}", case.kernel, case.arguments);
            }
        }
    }
}

impl Case {
    /// With the fewest blocks that have a thread for each point of `extent`.
    pub fn covering(ptx: &Arc<str>, kernel: &str, extent: [usize; 2], block: [usize; 2]) -> Self {
        let [across, down] = [0, 1].map(|axis| extent[axis].div_ceil(block[axis]) as u32);
        let block = [block[0] as u32, block[1] as u32, 1];
        Self { grid: [across, down, 1], block, ..Self::new(ptx, kernel, 1, 1) }
    }

    pub fn shared(self, bytes: usize) -> Self {
        Self { shared_bytes: bytes as u32, ..self }
    }

    /// Passes an input of so many floats.
    pub fn reads(self, len: usize, random: &mut Rng) -> Self {
        self.input(&floats(len, random))
    }

    /// Passes an output of so many floats.
    pub fn writes(self, len: usize, random: &mut Rng) -> Self {
        self.output(&floats(len, random))
    }

    pub fn ints(self, values: impl IntoIterator<Item = usize>) -> Self {
        values.into_iter().fold(self, Self::int)
    }

    pub fn float(self, value: f32) -> Self {
        self.with(Argument::Float(value))
    }

    pub fn null(self) -> Self {
        self.with(Argument::Null)
    }
}

pub fn floats(len: usize, random: &mut Rng) -> Vec<f32> {
    (0..len).map(|_| f32::from(random.i8(-16..16)) / 4.0).collect()
}

pub fn halves(len: usize, random: &mut Rng) -> Vec<f16> {
    floats(len, random).into_iter().map(f16::from_f32).collect()
}

pub fn below(bound: usize, len: usize, random: &mut Rng) -> Vec<u32> {
    (0..len).map(|_| random.u32(..bound as u32)).collect()
}

pub static OURS: LazyLock<Vec<Real>> =
    LazyLock::new(|| everyday().into_iter().chain(tiled()).collect());

fn everyday() -> Vec<Real> {
    let kernel = |name, make| Real::new(kernels::EVERYDAY, name, make);
    vec![
        Real::new(kernels::SAXPY, "saxpy", |ptx, name, n, random| {
            let case = Case::linear(ptx, name, n).with(Argument::Float(2.0));
            case.input(&floats(n, random)).output(&floats(n, random)).int(n)
        }),
        kernel("gather", |ptx, name, n, random| {
            let case = Case::linear(ptx, name, n).input(&floats(9, random));
            case.input(&below(9, n, random)).output(&floats(n, random)).int(n)
        }),
        kernel("histogram", |ptx, name, n, random| {
            let values: Vec<_> = (0..n).map(|_| random.u8(..10)).collect();
            Case::new(ptx, name, 2, 8).input(&values).output(&[0u32; 10]).long(n)
        }),
        kernel("add_bias", |ptx, name, n, random| {
            Case::linear(ptx, name, n).output(&floats(n, random)).input(&floats(n, random)).int(n)
        }),
        kernel("copy_vectors", |ptx, name, n, random| {
            Case::linear(ptx, name, n)
                .input(&floats(4 * n, random))
                .output(&floats(4 * n, random))
                .int(n)
        }),
        kernel("transpose", |ptx, name, _, random| {
            let case = Case { grid: [2, 2, 1], block: [8, 8, 1], ..Case::new(ptx, name, 1, 1) };
            case.input(&floats(256, random)).output(&[0f32; 256]).int(16)
        }),
        kernel("block_sums", |ptx, name, _, random| {
            let case = Case { shared_bytes: 256, ..Case::new(ptx, name, 2, 64) };
            case.input(&below(99, 128, random)).output(&[0u32; 2])
        }),
        kernel("sort_runs", |ptx, name, n, random| {
            let length = n % 8 + 1;
            Case::new(ptx, name, 1, 3).output(&below(99, 3 * length, random)).int(length)
        }),
        kernel("add_all", |ptx, name, n, random| {
            // Over 31 views do not fit in the kernel's parameters.
            let count = random.choice([1, 2, 5, 40]).unwrap();
            let inputs: Vec<_> =
                (0..count).map(|_| Memory::of(&floats(n, random), false)).collect();
            Case::linear(ptx, name, n)
                .table(inputs)
                .int(count)
                .table([Memory::of(&floats(n, random), true)])
                .int(n)
        }),
        kernel("permute", |ptx, name, _, random| {
            Case::new(ptx, name, 1, 4).input(&below(99, 4, random)).output(&[0u32; 4])
        }),
        kernel("call_step", |ptx, name, n, random| {
            Case::new(ptx, name, 1, n as u32).output(&below(99, 2 * n, random)).int(n % 2)
        }),
        kernel("halve_evens", |ptx, name, n, _| {
            Case::new(ptx, name, 1, n as u32).output(&vec![6u32; n])
        }),
        kernel("count_locked", |ptx, name, _, random| {
            Case::new(ptx, name, 3, 2)
                .output(&[0u32])
                .output(&[0u32; 4])
                .input(&below(4, 3, random))
        }),
        kernel("square_tile", |ptx, name, _, random| {
            Case::new(ptx, name, 1, 32).input(&halves(256, random)).output(&[0f32; 256]).int(16)
        }),
    ]
}

/// Triton passes two scratch pointers that these kernels do not use.
fn triton(case: Case) -> Case {
    case.null().null()
}

/// Triton's kernels and `sgemm`, with exact lengths. None loads an index.
pub fn tiled() -> Vec<Real> {
    let add =
        Real::new(include_str!("../data/triton/add_fp32.ptx"), "add", |ptx, name, n, random| {
            let n = 40 * n - random.usize(..40);
            let case = Case::new(ptx, name, n.div_ceil(1024) as u32, 128).reads(n, random);
            triton(case.reads(n, random).writes(n, random).int(n))
        });
    // One row of up to 1,024. The second pointer is not used.
    let softmax = Real::new(
        include_str!("../data/triton/softmax_fp16.ptx"),
        "softmax",
        |ptx, name, n, random| {
            let n = 12 * n - random.usize(..12);
            let case = Case::new(ptx, name, 1, 128).shared(16).input(&halves(n, random));
            triton(case.null().output(&halves(n, random)).int(n))
        },
    );
    // The first tile of 64 by 64 of a product of square matrices, with no masks.
    let product =
        Real::new(include_str!("../data/triton/mm_fp16.ptx"), "mm", |ptx, name, n, random| {
            let side = n.next_multiple_of(64);
            let case = Case::new(ptx, name, 1, 128).shared(16 << 10);
            let case = case.input(&halves(64 * side, random));
            let case = case.input(&halves((side - 1) * side + 64, random));
            triton(case.output(&halves(63 * side + 64, random)).int(side))
        });
    let sgemm = Real::new(kernels::SGEMM, "sgemm", |ptx, name, n, random| {
        let k = 8 * (n % 3 + 1);
        let grid = random.choice([[1, 1, 1], [2, 1, 1], [1, 2, 1]]).unwrap();
        let [n, m, _] = grid.map(|tiles| 128 * tiles as usize);
        let case = Case { grid, ..Case::new(ptx, name, 1, 256) }.reads(m * k, random);
        case.reads(k * n, random).output(&vec![0f32; m * n]).ints([n, k])
    });
    let slow = [(product, 8), (grouped_matmul(), 8), (sgemm, 16)];
    let slow = slow.map(|(kernel, rarity)| Real { rarity, ..kernel });
    [add, softmax, layer_norm()].into_iter().chain(slow).collect()
}

/// Masked tiles of 64 by 64, numbered down bands of two, with three stages of `cp.async`. Triton
/// was told that the pointers, `n`, `k` and the strides are multiples of 16.
fn grouped_matmul() -> Real {
    let ptx = include_str!("../data/triton/grouped_matmul_fp16.ptx");
    Real::new(ptx, "grouped_matmul", |ptx, name, n, random| {
        let k = (2 * n).next_multiple_of(16);
        let m = random.usize(1..160);
        let n = 16 * random.usize(1..7);
        let strides = [k, n, n].map(|width| width + 16 * random.usize(..2));
        let case = Case::new(ptx, name, (m.div_ceil(64) * n.div_ceil(64)) as u32, 128);
        let case = case.shared(16 << 10).input(&halves((m - 1) * strides[0] + k, random));
        let case = case.input(&halves((k - 1) * strides[1] + n, random));
        triton(case.output(&halves((m - 1) * strides[2] + n, random)).ints([m, n, k]).ints(strides))
    })
}

/// A block for each row, which it goes over twice, 256 columns at a time.
fn layer_norm() -> Real {
    let ptx = include_str!("../data/triton/layer_norm_fp32.ptx");
    Real::new(ptx, "layer_norm", |ptx, name, n, random| {
        let width = 10 * n - random.usize(..10);
        let stride = width + random.usize(..4);
        let rows = random.usize(1..4);
        let len = (rows - 1) * stride + width;
        let case = Case::new(ptx, name, rows as u32, 128).shared(1024).reads(len, random);
        let case = case.reads(width, random).reads(width, random).writes(len, random);
        triton(case.ints([stride, width]).float(1e-5))
    })
}

#[test]
fn right_launches_of_tiled_kernels_pass_their_checks() {
    assert_right(&tiled(), crate::launches(1200) / 300);
}
