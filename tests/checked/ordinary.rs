//! Right launches of the kernels of `kernels/ordinary.cu` and of the GPT-2 example.
//!
//! Each has the shape that the kernel's author meant, and no view is longer than it has to be.

use std::sync::Arc;

use cuvise::f16;
use fastrand::Rng;

use crate::case::{Argument, Case, Memory};
use crate::real::{Make, Real, assert_right, below, floats, halves};

/// None of these loads an index or an address.
pub fn all() -> Vec<Real> {
    let groups = [guards(), rows(), matrices(), stencils(), divisions(), reductions(), choices()];
    groups.into_iter().flatten().collect()
}

fn kernel(name: &str, make: Make) -> Real {
    Real::new(kernels::ORDINARY, name, make)
}

fn block_size(random: &mut Rng) -> usize {
    random.choice([32, 64, 128, 256]).unwrap()
}

/// A thread for each of `n` elements.
fn each(ptx: &Arc<str>, name: &str, n: usize, random: &mut Rng) -> Case {
    Case::covering(ptx, name, [n, 1], [block_size(random), 1])
}

/// A grid whose size has nothing to do with that of the work.
fn striding(ptx: &Arc<str>, name: &str, random: &mut Rng) -> Case {
    Case::new(ptx, name, random.u32(1..4), random.choice([32, 64, 96]).unwrap())
}

/// A size of a few blocks, from one of under 80.
fn longer(n: usize, random: &mut Rng) -> usize {
    8 * n - random.usize(..8)
}

/// For a kernel that takes an input, an output of the same length, and that length.
fn map(ptx: &Arc<str>, name: &str, n: usize, random: &mut Rng) -> Case {
    let n = longer(n, random);
    each(ptx, name, n, random).reads(n, random).writes(n, random).int(n)
}

fn guards() -> Vec<Real> {
    vec![
        kernel("add_int", |ptx, name, n, random| {
            let n = longer(n, random);
            each(ptx, name, n, random).reads(n, random).reads(n, random).writes(n, random).int(n)
        }),
        kernel("scale_unsigned", |ptx, name, n, random| {
            let n = longer(n, random);
            let factor = Argument::Short(f16::from_f32(0.5).to_bits());
            each(ptx, name, n, random).output(&halves(n, random)).with(factor).int(n)
        }),
        kernel("relu_size_t", |ptx, name, n, random| {
            let n = longer(n, random);
            each(ptx, name, n, random).reads(n, random).writes(n, random).long(n)
        }),
        kernel("axpy_grid_stride", |ptx, name, n, random| {
            let n = longer(n, random);
            striding(ptx, name, random).int(n).float(2.0).reads(n, random).writes(n, random)
        }),
        kernel("fill_grid_stride", |ptx, name, n, random| {
            let n = longer(n, random);
            striding(ptx, name, random).writes(n, random).float(1.0).long(n)
        }),
        kernel("square_grid_unrolled", |ptx, name, n, random| {
            let n = longer(3 * n, random);
            striding(ptx, name, random).reads(n, random).writes(n, random).int(n)
        }),
        kernel("double_float4", |ptx, name, n, random| {
            let n = longer(n, random);
            each(ptx, name, n.div_ceil(4), random).reads(n, random).writes(n, random).int(n)
        }),
        kernel("copy_float4_grid_stride", |ptx, name, n, random| {
            let n = longer(3 * n, random);
            striding(ptx, name, random).reads(n, random).writes(n, random).int(n)
        }),
    ]
}

fn rows() -> Vec<Real> {
    vec![
        kernel("row_sums", |ptx, name, rows, random| {
            let columns = random.usize(1..40);
            let case = each(ptx, name, rows, random).reads(rows * columns, random);
            case.writes(rows, random).ints([rows, columns])
        }),
        kernel("gemv_warp", |ptx, name, n, random| {
            let rows = random.usize(1..12);
            let columns = longer(n, random);
            let case = each(ptx, name, 32 * rows, random).reads(rows * columns, random);
            case.reads(columns, random).writes(rows, random).ints([rows, columns])
        }),
        kernel("bias_rows", |ptx, name, n, random| {
            let columns = longer(n, random);
            let case = striding(ptx, name, random);
            let rows = case.grid[0] as usize;
            case.writes(rows * columns, random).reads(columns, random).int(columns)
        }),
        kernel("suffix_sums", |ptx, name, rows, random| {
            let columns = random.usize(1..40);
            let case = each(ptx, name, rows, random).reads(rows * columns, random);
            case.writes(rows * columns, random).ints([rows, columns])
        }),
        kernel("reverse_in_place", |ptx, name, n, random| {
            let n = longer(n, random) + 1;
            each(ptx, name, n / 2, random).writes(n, random).int(n)
        }),
        kernel("lower_triangular_product", |ptx, name, n, random| {
            let case = each(ptx, name, n, random).reads(n * n, random);
            case.reads(n, random).writes(n, random).int(n)
        }),
        kernel("mirror_upper_triangle", |ptx, name, n, random| {
            each(ptx, name, n, random).writes(n * n, random).int(n)
        }),
        kernel("copy_pitched", |ptx, name, width, random| {
            let height = random.usize(1..20);
            let from = width.next_multiple_of(32);
            let to = width + random.usize(..5);
            // The last row has no padding.
            let case = Case::covering(ptx, name, [width, height], [32, 8]);
            let case = case.reads((height - 1) * from + width, random).long(4 * from);
            case.writes((height - 1) * to + width, random).long(4 * to).ints([width, height])
        }),
    ]
}

fn matrices() -> Vec<Real> {
    let product: Make = |ptx, name, n, random| {
        let n = n.div_ceil(2);
        let m = random.usize(1..36);
        let k = random.usize(1..40);
        let case = Case::covering(ptx, name, [n, m], [16, 16]).reads(m * k, random);
        case.reads(k * n, random).writes(m * n, random).ints([m, n, k])
    };
    vec![
        kernel("matmul_naive", product),
        kernel("matmul_tiled", product),
        kernel("matmul_wmma", |ptx, name, n, random| {
            let k = n.next_multiple_of(16);
            let m = 16 * random.usize(1..4);
            let n = 16 * random.usize(1..4);
            let case = Case::covering(ptx, name, [m / 16 * 32, n / 16], [64, 2]);
            let case = case.input(&halves(m * k, random)).input(&halves(k * n, random));
            case.writes(m * n, random).ints([m, n, k])
        }),
        kernel("transpose_padded", |ptx, name, width, random| {
            let height = random.usize(1..70);
            let tiles = Case::covering(ptx, name, [width, height], [32, 32]);
            let case = Case { block: [32, 8, 1], ..tiles }.reads(width * height, random);
            case.writes(width * height, random).ints([width, height])
        }),
    ]
}

fn stencils() -> Vec<Real> {
    let image: Make = |ptx, name, width, random| {
        let height = random.usize(1..36);
        let case = Case::covering(ptx, name, [width, height], [16, 16]);
        case.reads(width * height, random).writes(width * height, random).ints([width, height])
    };
    vec![
        kernel("smooth_clamped", map),
        kernel("smooth_guarded", map),
        kernel("smooth_periodic", map),
        kernel("smooth_halo", |ptx, name, n, random| {
            let n = longer(n, random);
            Case::covering(ptx, name, [n, 1], [64, 1]).reads(n, random).writes(n, random).int(n)
        }),
        kernel("jacobi_interior", image),
        kernel("blur_clamped", |ptx, name, width, random| {
            let height = random.usize(1..12);
            let pixels: Vec<_> = (0..width * height).map(|_| random.u8(..)).collect();
            let case = Case::covering(ptx, name, [width, height], [16, 8]);
            case.input(&pixels).output(&pixels).ints([width, height, random.usize(1..4)])
        }),
        kernel("laplace_halo", image),
    ]
}

fn divisions() -> Vec<Real> {
    vec![
        kernel("nchw_to_nhwc", |ptx, name, n, random| {
            let shape = [random.usize(1..4), random.usize(1..5), random.usize(1..7), n % 11 + 1];
            let len = shape.iter().product();
            each(ptx, name, len, random).reads(len, random).writes(len, random).ints(shape)
        }),
        kernel("im2col", |ptx, name, n, random| {
            let channels = random.usize(1..4);
            let height = random.usize(3..9);
            let width = n % 9 + 3;
            let window = random.usize(1..4);
            let pad = random.usize(..=window / 2);
            let stride = random.usize(1..3);
            let out = [height, width].map(|side| (side + 2 * pad - window) / stride + 1);
            let total = channels * window * window * out[0] * out[1];
            let case = striding(ptx, name, random).reads(channels * height * width, random);
            case.writes(total, random).ints([total, height, width, window, pad, stride]).ints(out)
        }),
        kernel("max_pool", |ptx, name, n, random| {
            let planes = random.usize(1..5);
            let height = random.usize(1..14);
            let width = n.div_ceil(3);
            let window = random.usize(2..6);
            let total = planes * height.div_ceil(window) * width.div_ceil(window);
            let case = each(ptx, name, total, random).reads(planes * height * width, random);
            case.writes(total, random).ints([planes, height, width, window])
        }),
        kernel("conv_valid", |ptx, name, n, random| {
            let channels = random.usize(1..4);
            let filters = random.usize(1..4);
            let window = random.choice([1, 3, 5]).unwrap();
            let height = window + random.usize(..6);
            let width = window + n % 11;
            let total = filters * (height - window + 1) * (width - window + 1);
            let case = each(ptx, name, total, random).reads(channels * height * width, random);
            let case = case.reads(filters * channels * window * window, random);
            case.writes(total, random).ints([channels, filters, height, width, window])
        }),
        kernel("rope", |ptx, name, n, random| {
            let tokens = n % 9 + 1;
            let heads = random.usize(1..5);
            let half = random.usize(1..20);
            let pairs = tokens * heads * half;
            let case = each(ptx, name, pairs, random).writes(2 * pairs, random);
            let case = case.reads(tokens * half, random).reads(tokens * half, random);
            case.ints([tokens, heads, 2 * half])
        }),
    ]
}

fn reductions() -> Vec<Real> {
    vec![
        kernel("sum_tree_static", |ptx, name, n, random| {
            let n = longer(n, random);
            let case = Case::covering(ptx, name, [n, 1], [128, 1]).reads(n, random);
            case.writes(n.div_ceil(128), random).int(n)
        }),
        kernel("sum_tree_dynamic", |ptx, name, n, random| {
            let n = longer(n, random);
            let threads = block_size(random);
            let blocks = n.div_ceil(2 * threads);
            let case = Case::new(ptx, name, blocks as u32, threads as u32).shared(4 * threads);
            case.reads(n, random).writes(blocks, random).int(n)
        }),
        kernel("dot_warps", |ptx, name, n, random| {
            let n = longer(n, random);
            striding(ptx, name, random).reads(n, random).reads(n, random).output(&[0f32]).int(n)
        }),
        kernel("scan_double_buffered", |ptx, name, n, random| {
            let case = map(ptx, name, n, random);
            let threads = case.block[0] as usize;
            case.shared(8 * threads)
        }),
        kernel("scan_tree", |ptx, name, n, random| {
            let n = longer(n, random);
            let case = Case::new(ptx, name, n.div_ceil(128) as u32, 64);
            case.input(&below(99, n, random)).output(&below(99, n, random)).int(n)
        }),
        kernel("softmax_rows", |ptx, name, n, random| {
            let rows = random.usize(1..10);
            let columns = longer(n.div_ceil(2), random);
            let case =
                Case { block: [32, 4, 1], ..Case::new(ptx, name, rows.div_ceil(4) as u32, 1) };
            case.reads(rows * columns, random).writes(rows * columns, random).ints([rows, columns])
        }),
        kernel("layer_norm_rows", |ptx, name, n, random| {
            let columns = longer(n, random);
            let case = striding(ptx, name, random);
            let len = case.grid[0] as usize * columns;
            let warps = case.block[0] as usize / 32;
            let case = case.shared(8 * warps).reads(len, random).reads(columns, random);
            case.reads(columns, random).writes(len, random).int(columns).float(1e-5)
        }),
    ]
}

fn choices() -> Vec<Real> {
    vec![
        kernel("negate_job", |ptx, name, n, random| {
            let n = longer(n, random);
            let views = [false, true].map(|is_mutable| Memory::of(&floats(n, random), is_mutable));
            let case = Case { views: views.into(), ..each(ptx, name, n, random) };
            case.with(Argument::Job([0, 1], n as u32))
        }),
        kernel("activate_optional", |ptx, name, columns, random| {
            let rows = random.usize(1..8);
            let len = rows * columns;
            let case = each(ptx, name, len, random).writes(len, random);
            let case = if random.bool() { case.reads(columns, random) } else { case.null() };
            let case = if random.bool() { case.writes(len, random) } else { case.null() };
            case.ints([rows, columns])
        }),
        kernel("scale_by_mode", |ptx, name, columns, random| {
            let rows = random.usize(1..8);
            let len = rows * columns;
            let mode = random.usize(..4);
            let transposes = Argument::Byte(random.u8(..2));
            let case = Case::covering(ptx, name, [columns, rows], [32, 1]).reads(len, random);
            let case = case.reads([1, rows, columns, len][mode], random).writes(len, random);
            case.ints([rows, columns, mode]).with(transposes)
        }),
        kernel("slice_asserted", |ptx, name, count, random| {
            let start = random.usize(..9);
            let step = random.usize(1..5);
            let len = start + (count - 1) * step + 1;
            let case = each(ptx, name, count, random).reads(len, random).writes(count, random);
            case.ints([len, start, step, count])
        }),
    ]
}

fn gpt2_kernel(name: &str, make: Make) -> Real {
    Real::new(include_str!("../../examples/gpt2/kernels/gpt2.ptx"), name, make)
}

/// The block that `Launch::linear` chooses.
const LINEAR: [usize; 2] = [256, 1];

/// With the block of the GPT-2 kernels that share out rows among 16 warps.
fn in_warps(ptx: &Arc<str>, name: &str, blocks: usize) -> Case {
    Case { block: [32, 16, 1], ..Case::new(ptx, name, blocks as u32, 1) }
}

/// The GPT-2 kernels that load no index, in the shapes of `examples/gpt2/src/model.rs`.
pub fn gpt2() -> Vec<Real> {
    vec![
        gpt2_kernel("layer_norm", |ptx, name, n, random| {
            let width = longer(n, random);
            let case = Case::new(ptx, name, 1, 32).reads(width, random).reads(width, random);
            case.reads(width, random).writes(width, random).int(width).float(1e-5)
        }),
        gpt2_kernel("linear", |ptx, name, outputs, random| {
            let inputs = random.usize(1..150);
            let case = in_warps(ptx, name, outputs.div_ceil(32)).reads(inputs, random);
            let case = case.reads(inputs * outputs, random).reads(outputs, random);
            case.writes(outputs, random).ints([inputs, outputs])
        }),
        gpt2_kernel("gelu", |ptx, name, n, random| {
            let len = longer(n, random);
            Case::covering(ptx, name, [len, 1], LINEAR).writes(len, random).int(len)
        }),
        gpt2_kernel("add", |ptx, name, n, random| {
            let len = longer(n, random);
            let case = Case::covering(ptx, name, [len, 1], LINEAR);
            case.writes(len, random).reads(len, random).int(len)
        }),
        gpt2_kernel("unembed", |ptx, name, n, random| {
            let tokens = n.div_ceil(2);
            let width = random.usize(1..200);
            let case = in_warps(ptx, name, tokens.div_ceil(16)).reads(width, random);
            case.reads(tokens * width, random).writes(tokens, random).ints([width, tokens])
        }),
    ]
}

/// The other GPT-2 kernels, which load the token or its position.
pub fn gpt2_with_loaded_index() -> Vec<Real> {
    vec![
        gpt2_kernel("embed", |ptx, name, n, random| {
            let width = longer(n, random);
            let tokens = random.usize(1..9);
            let positions = random.usize(1..9);
            let case = Case::covering(ptx, name, [width, 1], LINEAR);
            let case = case.input(&below(tokens, 1, random)).input(&below(positions, 1, random));
            let case = case.reads(tokens * width, random).reads(positions * width, random);
            case.writes(width, random).int(width)
        }),
        gpt2_kernel("remember", |ptx, name, n, random| {
            let width = longer(n, random);
            let positions = random.usize(1..9);
            let case = Case::covering(ptx, name, [width, 1], LINEAR).reads(width, random);
            case.input(&below(positions, 1, random)).writes(positions * width, random).int(width)
        }),
        gpt2_kernel("attend", |ptx, name, head_width, random| {
            let heads = random.usize(1..4);
            let positions = random.usize(1..40);
            let width = heads * head_width;
            let case = in_warps(ptx, name, heads).shared(4 * positions).reads(width, random);
            let case = case.reads(positions * width, random).reads(positions * width, random);
            case.input(&below(positions, 1, random)).writes(width, random).int(head_width)
        }),
    ]
}

#[test]
fn right_launches_of_ordinary_kernels_pass_their_checks() {
    for kernels in [all(), gpt2(), gpt2_with_loaded_index()] {
        assert_right(&kernels, crate::launches(1200) / 200);
    }
}
