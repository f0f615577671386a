//! A kernel for each part of the language and of `cuvise-device`. Where a function has the work, the CPU runs it too.

use core::sync::atomic::{AtomicU32, Ordering};

use bytemuck::{NoUninit, Pod, Zeroable};
use cuvise_device::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Window {
    pub start: u32,
    pub len: u32,
    pub gain: f32,
}

#[derive(Clone, Copy, NoUninit)]
#[repr(u8)]
pub enum Sign {
    Keep,
    Flip,
}

#[kernel]
pub fn cut(x: &[f32], window: Window, sign: Sign, y: Output<f32>) {
    let gain = match sign {
        Sign::Keep => window.gain,
        Sign::Flip => -window.gain,
    };
    for i in grid_stride(window.len as usize) {
        y.set(i, gain * x[window.start as usize + i]);
    }
}

/// Its docs have "quotes", a backslash \, {braces}, 100%, größe, */ and an example:
///
/// ```
/// this is no Rust
/// ```
#[kernel]
#[allow(clippy::too_many_arguments)]
pub fn r#loop(
    stream: u8,
    launch: i16,
    r#type: bool,
    größe: f64,
    [first, _, last]: [i8; 3],
    half: f16,
    wide: u128,
    out: Output<f64>,
) {
    let narrow = [stream.into(), launch.into(), u8::from(r#type).into(), first.into(), last.into()];
    let all = narrow.into_iter().chain([größe, f64::from_f16(half), (wide >> 100) as f64]);
    all.enumerate().for_each(|(i, value)| out.set(i, value));
}

#[kernel]
pub fn nothing() {}

/// More scalars than a tuple of arguments holds.
#[kernel]
#[allow(clippy::too_many_arguments)]
#[rustfmt::skip]
pub fn lengths(
    a: &[u8], b: &[u8], c: &[u8], d: &[u8], e: &[u8], f: &[u8], g: &[u8], h: &[u8], i: &[u8], j: &[u8],
    k: &[u8], l: &[u8], out: Output<usize>,
) {
    let whole = [a, b, c, d, e, f, g, h, i, j, k, l].map(|it| core::hint::black_box(it.get(..)));
    whole.iter().enumerate().for_each(|(i, it)| out.set(i, it.map_or(usize::MAX, <[u8]>::len)));
}

#[kernel]
pub fn positions(out: Output<[u32; 12]>) {
    let Dim3 { x, y, z } = global_index();
    let size = global_size();
    let all = [thread_index(), block_index(), block_size(), grid_size()];
    let all = all.map(|it| [it.x, it.y, it.z].map(|it| it as u32));
    out.set((z * size.y + y) * size.x + x, bytemuck::cast(all));
}

#[kernel]
pub fn sort_rows(mut matrix: Output<u32>, width: usize) {
    if let Some((_, row)) = matrix.own_row(width) {
        row.sort_unstable();
    }
}

#[kernel]
pub fn number_pixels(mut image: Output<[u16; 2]>, width: usize) {
    if let Some((at, pixel)) = image.own_2d(width) {
        *pixel = at.map(|it| it as u16);
    }
}

trait Shape {
    fn area(&self) -> u32;
}

impl Shape for u32 {
    fn area(&self) -> u32 {
        self.wrapping_mul(*self)
    }
}

impl Shape for [u32; 2] {
    fn area(&self) -> u32 {
        self[0].wrapping_mul(self[1])
    }
}

const WORDS: [&str; 3] = ["one", "three", "eleven"];
static PRIMES: [u32; 5] = [2, 3, 5, 7, 11];

#[inline(never)]
fn fibonacci(n: u32) -> u32 {
    if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) }
}

pub fn language(i: usize, text: &[u8]) -> [u32; 8] {
    let n = i as u32;
    let pair = [n, 3];
    let shape: &dyn Shape = core::hint::black_box(if i.is_multiple_of(2) { &n } else { &pair });
    let word = WORDS[i % 3].as_bytes();
    [
        shape.area(),
        word.iter().map(|&it| u32::from(it)).sum(),
        PRIMES[i % 5],
        fibonacci(n % 8),
        text.windows(word.len()).position(|it| it == word).map_or(u32::MAX, |at| at as u32),
        text[i % text.len()..].cmp(word) as u32,
        ((u128::MAX / (i as u128 + 3)) >> 50) as u32,
        text.split(|&it| it == b' ').filter(|it| it.len() > i % 4).count() as u32,
    ]
}

#[kernel]
pub fn run_language(text: &[u8], mut out: Output<[u32; 8]>) {
    if let Some((i, out)) = out.own() {
        *out = language(i, text);
    }
}

static TICKETS: AtomicU32 = AtomicU32::new(0);

#[kernel]
pub fn take_ticket(out: Output<u32>) {
    out.set(0, TICKETS.fetch_add(1, Ordering::Relaxed));
}

pub fn maths<T: Float + core::ops::Rem<Output = T>>(x: T, y: T) -> [T; 16] {
    [
        x.mul_add(y, x),
        x.sqrt(),
        x.floor(),
        x.ceil(),
        x.trunc(),
        x.round(),
        x.round_ties_even(),
        x.rem_euclid(y),
        x % y,
        x.powi(-3),
        x.powf(y),
        x.exp(),
        x.ln(),
        x.sin(),
        x.atan2(y),
        T::from_f16(x.to_f16()),
    ]
}

pub fn remainders(x: f32) -> [f32; 4] {
    [x % 0.1, x % 1.0, x % -2.0, 7.0 % -x]
}

#[kernel]
pub fn run_maths(
    pairs: &[[f64; 2]],
    single: Output<[f32; 16]>,
    double: Output<[f64; 16]>,
    rests: Output<[f32; 4]>,
) {
    for i in grid_stride(pairs.len()) {
        let [x, y] = pairs[i];
        single.set(i, maths(x as f32, y as f32));
        double.set(i, maths(x, y));
        rests.set(i, remainders(x as f32));
    }
}

pub fn approximations(x: f32) -> [f32; 12] {
    let unary =
        [fast::recip, fast::sqrt, fast::rsqrt, fast::exp2, fast::log2, fast::sin, fast::cos];
    let [a, b, c, d, e, f, g] = unary.map(|function| function(x));
    [
        a,
        b,
        c,
        d,
        e,
        f,
        g,
        fast::exp(x),
        fast::ln(x),
        fast::tanh(x),
        fast::div(3.0, x),
        fast::powf(x, 1.5),
    ]
}

#[kernel]
pub fn run_approximations(x: &[f32], mut out: Output<[f32; 12]>) {
    if let Some((i, out)) = out.own() {
        *out = approximations(x[i]);
    }
}

#[kernel]
pub fn double_halves(x: &[f16], mut y: Output<[f16; 2]>) {
    if let Some((i, y)) = y.own() {
        *y = [x[i] + x[i], (2.0 * f32::from_f16(x[i])).to_f16()];
    }
}

#[kernel]
pub fn atomics(
    unsigned: Output<u32>,
    signed: Output<i64>,
    single: Output<f32>,
    double: Output<f64>,
) {
    let i = global_index().x;
    unsigned.fetch_add(0, 2);
    unsigned.fetch_max(1, i as u32);
    unsigned.fetch_or(2, 1 << (i % 8));
    unsigned.fetch_xor(3, i as u32 + 1);
    unsigned.fetch_and(4, !(1 << (i % 4)));
    unsigned.fetch_add(6, unsigned.compare_exchange(5, 0, 7).is_ok().into());
    unsigned.fetch_add(8, unsigned.swap(7, 1));
    unsigned.fetch_update(9, |old| old + 3);
    signed.fetch_min(0, -(i as i64));
    signed.fetch_add(1, -(1 << 33));
    single.fetch_add(0, 0.5);
    single.fetch_min(1, 10.0 - i as f32);
    double.fetch_add(0, 0.25);
    double.fetch_max(1, i as f64);
}

/// The last block to finish adds up what all have written.
#[kernel]
pub fn hand_over(parts: Output<u32>, done: Output<u32>) {
    parts.set(block_index().x, block_index().x as u32);
    fence();
    if done.fetch_add(0, 1) as usize == grid_size().x - 1 {
        fence();
        done.store(1, parts.iter().sum::<u32>() + done.load(0));
    }
}

#[kernel]
pub fn lanes(mut out: Output<[u64; 9]>) {
    let lane = warp::lane();
    let wide = (lane as u64) << 40 | 7;
    let values = [
        warp::shuffle(wide, 5),
        warp::shuffle_up(lane as u8, 2).into(),
        warp::shuffle_down([lane as u16; 3], 3)[2].into(),
        warp::shuffle_xor(lane as f32, 1) as u64,
        warp::ballot(lane.is_multiple_of(3)).into(),
        warp::any(lane == 9).into(),
        warp::all(lane > 0).into(),
        warp::reduce(wide, u64::max),
        barrier_count(lane < 5) as u64,
    ];
    warp::barrier();
    if let Some((_, out)) = out.own() {
        *out = values;
    }
}

fn reversed<T: Pod>(value: T) -> T {
    let all = shared![T; 64];
    all.set(thread_index().x, value);
    barrier();
    all.get(63 - thread_index().x)
}

/// Two types of one size have an array each, with no barrier between their uses.
#[kernel]
pub fn reverse(out: Output<[u32; 4]>) {
    let own = thread_index().x;
    let dynamic = dynamic_shared::<u64>();
    dynamic.set(own, own as u64 + 200);
    let whole = reversed(own as u32);
    let float = reversed(own as f32 + 100.0);
    out.set(own, [whole, float as u32, dynamic.get(63 - own) as u32, dynamic.len() as u32]);
}

#[kernel]
pub fn show(x: &[f32], wide: i64) {
    for (i, value) in x.iter().enumerate() {
        println!("x[{i:02}] = {value} or {:+8.2}, 100% {:<6}|{:>4}", x[i], *value > 1.0, "né");
    }
    if wide < 0 {
        print!("{wide} {:#06x} {:?} ", wide as u8, wide as i8);
    } else {
        print!("{wide:X} ");
    }
    println!();
}

#[inline(never)]
fn bump(number: &mut usize, by: usize) {
    *number += by;
}

/// Each variable is changed through an address that is not known when this is built.
#[kernel]
pub fn show_changed(at: usize, zero: f32) {
    let mut counts = [0_u32; 2];
    counts[at % 2] += 5;
    println!("{} {}", counts[0], counts[1]);
    let mut number = 1;
    bump(&mut number, at);
    println!("{number} {number:+} {number:02X?} {number:<#5x}|{:*^5} {zero}", "ab");
}

#[inline(never)]
fn rest<T: Pod>(all: &Cells<T>, from: usize) -> &Cells<T> {
    all.slice(from..)
}

/// Each distance is from a pointer that a call has returned, to one whose space is known.
#[kernel]
pub fn distances(from: usize, out: Output<u64>) {
    let start = |cells: &Cells<u64>| core::ptr::from_ref(cells).addr();
    let tile = shared![u64; 4];
    let mut table: [u8; 40] = core::array::from_fn(|it| it as u8);
    let table = rest(Cells::from_mut(&mut table), from);
    out.set(0, (start(tile.slice(4..)) - start(rest(tile, from))) as u64);
    out.set(1, table.get(start(out.slice(2..)) - start(rest(&out, from))).into());
}
