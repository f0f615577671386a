//! Right launches of candle's kernels, whose PTX is in the folder that `CANDLE_PTX` names.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cuvise::ptx::internal::cut::Builds;
use fastrand::Rng;

use crate::case::{Argument, Case};
use crate::real::{Make, Real, assert_right, below, floats, halves};

fn path(module: &str) -> PathBuf {
    let folder = std::env::var_os("CANDLE_PTX").expect("run this test with `cargo xtask checked`");
    Path::new(&folder).join(format!("{module}.sm_89.ptx"))
}

fn builds(module: &str) -> Builds {
    Builds::new([std::fs::read_to_string(path(module)).unwrap()]).unwrap()
}

/// A few kernels of different kinds, most of which load their strides or indices.
pub fn candle() -> Vec<Real> {
    let kernel = |module, name, make| Real::cut(&builds(module), name, make);
    vec![
        kernel("affine", "affine_f32", |ptx, name, n, random| {
            let case =
                Case::linear(ptx, name, 3 * n).long(3 * n).long(2).input(&[3, n as u64, 1, 3]);
            let case = case.input(&floats(3 * n, random)).output(&floats(3 * n, random));
            case.with(Argument::Float(2.0)).with(Argument::Float(0.5))
        }),
        kernel("binary", "bmul_f16", |ptx, name, n, random| {
            let case = Case::linear(ptx, name, n).long(n).long(1).input(&[n as u64, 1, 0]);
            case.input(&halves(n, random)).input(&halves(1, random)).output(&halves(n, random))
        }),
        kernel("unary", "usin_f64", |ptx, name, n, random| {
            let x: Vec<_> =
                floats(n, random).into_iter().map(|it| f64::from(it).powi(41)).collect();
            Case::linear(ptx, name, n).long(n).long(1).with(Argument::Null).input(&x).output(&x)
        }),
        kernel("indexing", "is_u32_f32", |ptx, name, n, random| {
            let case = Case::linear(ptx, name, 2 * n).long(2 * n).long(2).input(&[5u64, 2, 2, 1]);
            let case = case
                .input(&below(5, n, random))
                .input(&floats(10, random))
                .output(&floats(2 * n, random));
            case.long(1).long(5).long(n).long(2)
        }),
        kernel("reduce", "fast_sum_f32", |ptx, name, n, random| {
            let case = Case::new(ptx, name, 3, 32)
                .long(3 * n)
                .long(n)
                .long(2)
                .input(&[3, n as u64, n as u64, 1]);
            case.input(&floats(3 * n, random)).output(&[0f32; 3])
        }),
        kernel("reduce", "softmax_f32", |ptx, name, n, random| {
            let case = Case { block: [1, 32, 1], ..Case::new(ptx, name, 2, 1) };
            case.input(&floats(2 * n, random)).output(&floats(2 * n, random)).int(n)
        }),
    ]
}

/// Launches by how a kernel's name starts. The first that matches is taken.
type Starts = &'static [(&'static str, Make)];

/// In each of candle's launches, a kernel that is not matched here loads its strides or its indices.
const MODULES: [(&str, Starts); 8] = [
    ("affine", &[("affine_", affine)]),
    ("binary", &[("b", arithmetic), ("", comparison)]),
    ("cast", &[("cast_", unary)]),
    ("conv", &[("col2im1d_", col2im)]),
    ("fill", &[("fill_", fill), ("copy2d_", copy2d), ("const_set_", const_set)]),
    (
        "quantized",
        &[
            ("dequantize_block_", dequantize),
            ("dequantize_mul_mat_vec_", dequantizing_product),
            ("quantize_q8_1", quantize),
            ("mul_mat_vec_", vector_product),
            ("mul_mat_q", matrix_product),
        ],
    ),
    ("reduce", &[("softmax_", softmax), ("rmsnorm_", norm), ("layernorm_", norm), ("rope_", rope)]),
    ("unary", &[("uelu_", unary_with_scalar), ("upowf_", unary_with_scalar), ("u", unary)]),
];

/// Each kernel that has a launch in which it loads no index or stride, with the shape and lengths
/// that candle-core and candle-nn give it. A module that has not been built is left out.
pub fn all_with_no_loaded_index() -> Vec<Real> {
    let mut kernels = Vec::new();
    let mut absent = Vec::new();
    for (module, starts) in MODULES {
        if !path(module).exists() {
            absent.push(module);
            continue;
        }
        let builds = builds(module);
        for name in builds.all()[0].kernel_names() {
            if let Some(&(_, make)) = starts.iter().find(|(start, _)| name.starts_with(start)) {
                kernels.push(Real::cut(&builds, name, make));
            }
        }
    }
    let count = kernels.len();
    assert!(count > 0, "none of candle's modules is built");
    println!("{count} of candle's kernels; {} modules are not built: {absent:?}", absent.len());
    kernels
}

/// The bytes of an element, by the word for its type in a kernel's name.
const TYPES: [(&str, usize); 11] = [
    ("u8", 1),
    ("f8", 1),
    ("fp8", 1),
    ("i16", 2),
    ("f16", 2),
    ("bf16", 2),
    ("u32", 4),
    ("i32", 4),
    ("f32", 4),
    ("i64", 8),
    ("f64", 8),
];

/// Elements that are made of these bytes are finite and positive in every type.
const BYTES: Range<u8> = 0x30..0x40;

/// The bytes of an element of each type that the name mentions.
fn sizes(name: &str) -> impl Iterator<Item = usize> {
    name.split('_').filter_map(|word| TYPES.iter().find(|it| it.0 == word)).map(|it| it.1)
}

fn size(name: &str) -> usize {
    sizes(name).next().unwrap()
}

fn bytes(len: usize, random: &mut Rng) -> Vec<u8> {
    (0..len).map(|_| random.u8(BYTES)).collect()
}

fn elements(name: &str, len: usize, random: &mut Rng) -> Vec<u8> {
    bytes(len * size(name), random)
}

fn scalar(name: &str, random: &mut Rng) -> Argument {
    let byte = random.u8(BYTES);
    match size(name) {
        4 if name.ends_with("_f32") => Argument::Float(f32::from_le_bytes([byte; 4])),
        8 if name.ends_with("_f64") => Argument::Double(f64::from_le_bytes([byte; 8])),
        1 => Argument::Byte(byte),
        2 => Argument::Short(u16::from_le_bytes([byte; 2])),
        4 => Argument::Int(u32::from_le_bytes([byte; 4])),
        _ => Argument::Long(u64::from_le_bytes([byte; 8])),
    }
}

/// A length of up to three blocks, from a size of under 80.
fn longer(n: usize, random: &mut Rng) -> usize {
    32 * n - random.usize(..32)
}

/// The shape of cudarc's `LaunchConfig::for_num_elems`.
fn each(ptx: &Arc<str>, name: &str, len: usize) -> Case {
    Case::covering(ptx, name, [len, 1], [1024, 1])
}

/// With the first arguments of an elementwise kernel: the length, the rank and no strides.
fn contiguous(ptx: &Arc<str>, name: &str, len: usize, random: &mut Rng) -> Case {
    each(ptx, name, len).long(len).long(random.usize(1..5)).null()
}

fn affine(ptx: &Arc<str>, name: &str, n: usize, random: &mut Rng) -> Case {
    unary(ptx, name, n, random).with(scalar(name, random)).with(scalar(name, random))
}

/// Also a cast, whose name ends with the type of its output.
fn unary(ptx: &Arc<str>, name: &str, n: usize, random: &mut Rng) -> Case {
    let len = longer(n, random);
    let case = contiguous(ptx, name, len, random).input(&elements(name, len, random));
    case.output(&bytes(len * sizes(name).last().unwrap(), random))
}

fn unary_with_scalar(ptx: &Arc<str>, name: &str, n: usize, random: &mut Rng) -> Case {
    let len = longer(n, random);
    let case = contiguous(ptx, name, len, random).with(scalar(name, random));
    case.input(&elements(name, len, random)).output(&elements(name, len, random))
}

fn arithmetic(ptx: &Arc<str>, name: &str, n: usize, random: &mut Rng) -> Case {
    let len = longer(n, random);
    operands(ptx, name, len, random).output(&elements(name, len, random))
}

fn comparison(ptx: &Arc<str>, name: &str, n: usize, random: &mut Rng) -> Case {
    let len = longer(n, random);
    operands(ptx, name, len, random).output(&bytes(len, random))
}

fn operands(ptx: &Arc<str>, name: &str, len: usize, random: &mut Rng) -> Case {
    let case = contiguous(ptx, name, len, random);
    case.input(&elements(name, len, random)).input(&elements(name, len, random))
}

fn fill(ptx: &Arc<str>, name: &str, n: usize, random: &mut Rng) -> Case {
    let len = longer(n, random);
    each(ptx, name, len).output(&elements(name, len, random)).with(scalar(name, random)).long(len)
}

fn const_set(ptx: &Arc<str>, name: &str, n: usize, random: &mut Rng) -> Case {
    let len = longer(n, random);
    let case = contiguous(ptx, name, len, random).with(scalar(name, random));
    case.output(&elements(name, len, random))
}

fn copy2d(ptx: &Arc<str>, name: &str, width: usize, random: &mut Rng) -> Case {
    let rows = random.usize(1..30);
    let strides = [width + random.usize(..4), width + random.usize(..40)];
    let [from, to] = strides.map(|stride| elements(name, (rows - 1) * stride + width, random));
    each(ptx, name, rows * width).input(&from).output(&to).ints([rows, width]).ints(strides)
}

fn col2im(ptx: &Arc<str>, name: &str, length: usize, random: &mut Rng) -> Case {
    let batch = random.usize(1..3);
    let channels = random.usize(1..6);
    let window = random.usize(1..6);
    let stride = random.usize(1..4);
    let out_length = (length - 1) * stride + window;
    let len = batch * channels * out_length;
    let scalars = [len, out_length, length, channels, window, stride];
    let case = scalars.into_iter().fold(each(ptx, name, len), Case::long);
    let case = case.input(&elements(name, batch * length * channels * window, random));
    case.output(&elements(name, len, random))
}

/// A block for each row, with the input and the output as the first arguments.
fn by_rows(ptx: &Arc<str>, name: &str, columns: usize, block: [u32; 3], random: &mut Rng) -> Case {
    let rows = random.u32(1..4);
    let len = rows as usize * columns;
    let case = Case { block, ..Case::new(ptx, name, rows, 1) };
    case.input(&elements(name, len, random)).output(&elements(name, len, random))
}

fn softmax(ptx: &Arc<str>, name: &str, n: usize, random: &mut Rng) -> Case {
    let columns = longer(n.div_ceil(8), random);
    by_rows(ptx, name, columns, [1, 32, 1], random).int(columns)
}

fn norm(ptx: &Arc<str>, name: &str, n: usize, random: &mut Rng) -> Case {
    let columns = longer(n, random);
    let threads = if columns < 1024 { 32 } else { 1024 };
    let mut case = by_rows(ptx, name, columns, [threads, 1, 1], random);
    case = case.input(&elements(name, columns, random));
    if name.starts_with("layernorm_") {
        case = case.input(&elements(name, columns, random));
    }
    case.ints([columns, threads as usize]).float(1e-5)
}

fn rope(ptx: &Arc<str>, name: &str, n: usize, random: &mut Rng) -> Case {
    let batch = random.usize(1..4);
    let heads = random.usize(1..5);
    let tokens = random.usize(1..8);
    let width = n.next_multiple_of(2);
    let len = batch * heads * tokens * width;
    // Either the batch shares one table of angles, or each of its members has its own.
    let (tables, table_stride) = if random.bool() { (1, 0) } else { (batch, len / batch) };
    let angles = elements(name, tables * tokens * width / 2, random);
    let case = each(ptx, name, len / 2).input(&elements(name, len, random));
    let case = case.input(&angles).input(&angles).output(&elements(name, len, random));
    let case = match name.split('_').nth(1) {
        Some("i") => case.ints([batch * heads, tokens * width]),
        Some("thd") => case.ints([batch, tokens, heads, width]),
        _ => case.ints([batch * heads, tokens * width, width]),
    };
    case.int(table_stride)
}

/// A format of quantized weights, which come in groups that share their scales.
struct Format {
    name: &'static str,
    group_len: usize,
    group_bytes: usize,
    /// The threads of a block of `dequantize_block_*`, and how many weights the block takes.
    dequantizing: [usize; 2],
    /// The rows and columns of the result that a block of `mul_mat_*` makes.
    tile: [usize; 2],
}

const fn format(
    name: &'static str,
    group_len: usize,
    group_bytes: usize,
    dequantizing: [usize; 2],
    tile: [usize; 2],
) -> Format {
    Format { name, group_len, group_bytes, dequantizing, tile }
}

const FORMATS: [Format; 11] = [
    format("q4_0", 32, 18, [32, 256], [128, 64]),
    format("q4_1", 32, 20, [32, 256], [128, 64]),
    format("q5_0", 32, 22, [256, 512], [64, 128]),
    format("q5_1", 32, 24, [256, 512], [64, 128]),
    format("q8_0", 32, 34, [32, 256], [64, 128]),
    format("q2_k", 256, 84, [64, 256], [128, 64]),
    format("q3_k", 256, 110, [64, 256], [128, 128]),
    format("q4_k", 256, 144, [32, 256], [128, 64]),
    format("q5_k", 256, 176, [64, 256], [128, 64]),
    format("q6_k", 256, 210, [64, 256], [64, 64]),
    // It has no product.
    format("q8_k", 256, 292, [32, 256], [0, 0]),
];

/// candle adds so many weights to a matrix, and rounds a quantized vector up to a multiple of it.
const PADDING: usize = 512;

impl Format {
    fn of(kernel: &str) -> &'static Self {
        FORMATS.iter().find(|it| kernel.to_lowercase().contains(it.name)).unwrap()
    }

    fn weights(&self, len: usize, random: &mut Rng) -> Vec<u8> {
        bytes((len + PADDING) / self.group_len * self.group_bytes, random)
    }
}

/// Vectors in the format `q8_1`, which has 36 bytes for 32 elements.
fn quantized_vectors(count: usize, len: usize, random: &mut Rng) -> Vec<u8> {
    bytes(count * len.next_multiple_of(PADDING) / 32 * 36, random)
}

fn dequantize(ptx: &Arc<str>, name: &str, n: usize, random: &mut Rng) -> Case {
    let format = Format::of(name);
    let len = longer(n, random).next_multiple_of(format.group_len);
    let [threads, of_block] = format.dequantizing;
    let case = Case::new(ptx, name, len.div_ceil(of_block) as u32, threads as u32);
    let case = case.input(&format.weights(len, random)).output(&elements(name, len, random));
    match format.name {
        "q4_0" | "q4_1" | "q8_0" => case.int(len / 32),
        "q5_0" | "q5_1" => case.int(len),
        _ => case,
    }
}

fn quantize(ptx: &Arc<str>, name: &str, n: usize, random: &mut Rng) -> Case {
    let len = longer(n.div_ceil(2), random);
    let padded = len.next_multiple_of(PADDING);
    let count = random.usize(1..4);
    let case = Case::covering(ptx, name, [padded, count], [256, 1]).reads(count * len, random);
    case.output(&quantized_vectors(count, len, random)).ints([len, padded])
}

fn dequantizing_product(ptx: &Arc<str>, name: &str, n: usize, random: &mut Rng) -> Case {
    let format = Format::of(name);
    // The kernel takes 64 columns at a time, and reads past a vector that has an odd 32.
    let columns = (12 * n).next_multiple_of(format.group_len.max(64));
    let rows = random.usize(1..6);
    let case = Case::new(ptx, name, rows as u32, 32).input(&format.weights(rows * columns, random));
    let case = case.reads(columns, random).writes(rows, random).int(columns);
    // candle passes the rows to each, but this one has no parameter for them.
    if format.name == "q5_k" { case } else { case.int(rows) }
}

/// The last digit of the name is the number of vectors.
fn vector_product(ptx: &Arc<str>, name: &str, n: usize, random: &mut Rng) -> Case {
    let format = Format::of(name);
    let vectors: usize = name[name.len() - 1..].parse().unwrap();
    let columns = longer(n, random).next_multiple_of(format.group_len);
    let blocks = random.u32(1..4);
    // A block that has two rows writes both, so an odd number of rows would overrun the result.
    let rows = blocks as usize * vectors.min(2);
    let warps = if vectors <= 4 { 4 } else { 2 };
    let case = Case { block: [32, warps, 1], ..Case::new(ptx, name, blocks, 1) };
    let case = case.input(&format.weights(rows * columns, random));
    let case = case.input(&quantized_vectors(vectors, columns, random));
    case.writes(rows * vectors, random).ints([
        columns,
        rows,
        columns.next_multiple_of(PADDING),
        rows,
    ])
}

fn matrix_product(ptx: &Arc<str>, name: &str, n: usize, random: &mut Rng) -> Case {
    let format = Format::of(name);
    let depth = (4 * n).next_multiple_of(format.group_len);
    // One block or two, as each takes the simulator long.
    let mut extent = format.tile.map(|side| random.usize(9..=side));
    let axis = random.usize(..2);
    extent[axis] += random.usize(..2) * format.tile[axis];
    let [rows, vectors] = extent;
    let case = Case { block: [32, 4, 1], ..Case::covering(ptx, name, extent, format.tile) };
    let case = case.input(&format.weights(rows * depth, random));
    let case =
        case.input(&quantized_vectors(vectors, depth, random)).writes(rows * vectors, random);
    case.ints([depth, rows, vectors, depth.next_multiple_of(PADDING), rows])
}

/// A usual run takes one kernel in twelve, and `CUVISE_LAUNCHES=15000` or more takes all.
#[test]
fn seeded_right_launches_of_candles_kernels_pass_their_checks() {
    let launches = crate::launches(1200);
    let stride = (15_000 / launches).max(1) as usize;
    assert_right(all_with_no_loaded_index().iter().step_by(stride), launches.div_ceil(15_000));
}
