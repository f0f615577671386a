//! Triton 3.9's matrix products and attention, each with the launch that Triton would give it. The benchmark of
//! checks has this module too.

#![allow(dead_code, reason = "the tests and the benchmark each use a part")]

use cuvise::tensor_map::{Layout, Swizzle, TensorMap};
use cuvise::{ArgList, Buffer, CheckedKernel, Context, Kernel, Launch, Result, Stream, f16};

/// Triton cuts a block into tiles whose rows have at most this many halves.
const TILE_ROW: u32 = 64;

#[derive(Clone, Copy)]
pub struct Program {
    pub name: &'static str,
    pub ptx: &'static str,
    pub arch: u16,
    /// The rows, the columns and the depth of a block.
    pub block: [u32; 3],
    /// How many blocks share those columns.
    cluster: u32,
}

macro_rules! programs {
    ($($name:literal: $arch:literal, $block:expr, $cluster:literal;)*) => {
        &[$(Program {
            name: $name,
            ptx: include_str!(concat!("../data/triton/hopper/", $name, ".ptx")),
            arch: $arch,
            block: $block,
            cluster: $cluster,
        }),*]
    };
}

pub const PROGRAMS: &[Program] = programs! {
    "matmul": 90, [128, 128, 64], 1;
    "matmul_by_maps": 90, [128, 128, 64], 1;
    "matmul_specialised": 90, [64, 128, 64], 1;
    "matmul_in_clusters": 90, [128, 128, 64], 2;
    "matmul_sm_120": 120, [64, 64, 32], 1;
    "attention": 90, [64, 64, 64], 1;
    "attention_by_maps": 90, [64, 64, 64], 1;
    "attention_specialised": 90, [64, 64, 64], 1;
};

/// A matrix, and how the kernel is to cut it.
#[derive(Clone)]
pub struct Tensor {
    pub rows: u32,
    pub columns: u32,
    /// The rows and the columns of a tile.
    pub tile: [u32; 2],
    /// How many of its elements the kernel is given.
    pub len: usize,
}

/// One launch. The last tensor is its result.
#[derive(Clone)]
pub struct Job {
    pub program: Program,
    pub tensors: Vec<Tensor>,
    pub grid: (u32, u32),
    pub shared_bytes: u32,
    /// The integers after the tensors.
    pub sizes: Vec<u32>,
}

impl Program {
    pub fn has_maps(&self) -> bool {
        self.ptx.contains("cp.async.bulk.tensor")
    }

    pub fn is_attention(&self) -> bool {
        self.name.starts_with("attention")
    }

    fn shared_bytes(&self) -> u32 {
        self.ptx.split("shared ").nth(1).unwrap().split(',').next().unwrap().parse().unwrap()
    }

    pub fn load(&self, context: &Context) -> Result<(Kernel, CheckedKernel)> {
        let library = context.library(self.ptx)?;
        let name = self.ptx.split(".entry ").nth(1).unwrap().split('(').next().unwrap();
        let kernels = (library.kernel(name)?, library.checked(name)?);
        kernels.0.allow_shared_memory(self.shared_bytes())?;
        kernels.1.allow_shared_memory(self.shared_bytes())?;
        Ok(kernels)
    }

    /// A product of `m` by `k` and `k` by `n`, or attention with `m` heads over a length of `k`.
    pub fn job(self, [m, n, k]: [u32; 3]) -> Job {
        let [rows, columns, depth] = self.block;
        let own_columns = columns / self.cluster;
        let tensor = |[rows, columns]: [u32; 2], [high, wide]: [u32; 2]| Tensor {
            rows,
            columns,
            tile: [high, wide.min(TILE_ROW)],
            len: rows as usize * columns as usize,
        };
        let shared_bytes = self.shared_bytes();
        if self.is_attention() {
            let tensors =
                [rows, columns, columns, rows].map(|it| tensor([m * k, depth], [it, depth]));
            let grid = (k / rows, m);
            return Job {
                program: self,
                tensors: tensors.into(),
                grid,
                shared_bytes,
                sizes: vec![k],
            };
        }
        let tensors = vec![
            tensor([m, k], [rows, depth]),
            tensor([k, n], [depth, own_columns]),
            tensor([m, n], [rows, own_columns]),
        ];
        let grid = (m.div_ceil(rows) * self.cluster, n.div_ceil(columns));
        let sizes = if self.has_maps() { vec![k] } else { vec![m, n, k] };
        Job { program: self, tensors, grid, shared_bytes, sizes }
    }
}

impl Tensor {
    pub fn layout(&self) -> Layout {
        let [high, wide] = self.tile;
        let swizzle = if wide == TILE_ROW { Swizzle::Bytes128 } else { Swizzle::Bytes64 };
        Layout::tiled(&[self.columns.into(), self.rows.into()], &[wide, high]).swizzle(swizzle)
    }

    /// Quarters from -1 to 1, whose products and sums are exact.
    pub fn values(&self, seed: usize) -> Vec<f16> {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        (0..self.len).map(|_| f16::from_f32(f32::from(random.i8(-4..=4)) / 4.0)).collect()
    }
}

impl Job {
    pub fn upload(&self, stream: &Stream) -> Result<Vec<Buffer<f16>>> {
        self.tensors
            .iter()
            .enumerate()
            .map(|(seed, it)| stream.to_device(&it.values(seed)))
            .collect()
    }

    pub fn launch(&self) -> Launch {
        Launch::grid(self.grid).shared_memory(self.shared_bytes)
    }

    /// Gives `work` the arguments, which are views of `buffers`.
    pub fn with_args<T>(
        &self,
        buffers: &mut [Buffer<f16>],
        work: impl FnOnce(&mut ArgList<'_>) -> Result<T>,
    ) -> Result<T> {
        let (output, inputs) = buffers.split_last_mut().unwrap();
        let result = self.tensors.last().unwrap();
        let output = output.slice_mut(..result.len)?;
        let inputs = inputs.iter().zip(&self.tensors);
        let mut maps = Vec::new();
        let mut args = ArgList::new();
        if self.program.has_maps() {
            for (input, tensor) in inputs {
                maps.push(TensorMap::reading(input.slice(..tensor.len)?, &tensor.layout())?);
            }
            maps.push(TensorMap::writing(output, &result.layout())?);
            for (map, tensor) in maps.iter().zip(&self.tensors) {
                tensor.describe(args.push(map));
            }
        } else {
            for (input, tensor) in inputs {
                args.push(input.slice(..tensor.len)?);
            }
            args.push(output);
        }
        self.finish(&mut args);
        work(&mut args)
    }

    /// Adds what follows the tensors. Triton ends each list with two pointers that these kernels do not use.
    pub fn finish(&self, args: &mut ArgList<'_>) {
        if self.program.is_attention() {
            args.push(0.25f32);
        }
        self.sizes.iter().fold(args, |args, &size| args.push(size)).push(0u64).push(0u64);
    }
}

impl Tensor {
    /// Adds the shape and the strides, which Triton passes after a map.
    pub fn describe(&self, args: &mut ArgList<'_>) {
        args.push(self.rows).push(self.columns).push(u64::from(self.columns)).push(1u64);
    }
}
