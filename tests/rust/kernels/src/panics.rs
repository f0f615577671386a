//! Each way to panic. The CPU runs the same function, so Rust itself says what the message must be.

use cuvise_device::prelude::*;

/// How many ways there are.
pub const WAYS: u32 = 29;

#[track_caller]
#[inline(never)]
fn at_most(value: usize, limit: usize) -> usize {
    assert!(value <= limit, "{value} is over {limit}");
    value
}

#[track_caller]
#[inline(never)]
fn small(value: usize) -> usize {
    at_most(value, 2) + 1
}

#[inline(never)]
fn last_of(x: &[f32], count: usize) -> f32 {
    x[count]
}

/// With `x` of `[1.5, -2.0, 3.0]` and `n` of 7, each way panics.
pub fn fail(way: u32, x: &[f32], n: usize) -> f32 {
    match way {
        0 => x[n],
        1 => x[n << 40],
        2 => x[0usize.wrapping_sub(n)],
        3 => x[1..n].iter().sum(),
        4 => x[n..].iter().sum(),
        5 => x[n - 5..n - 6].iter().sum(),
        6 => *x.get(n).unwrap(),
        7 => *x.get(n).expect("there is a last {one}, 100%"),
        8 => panic!("plain, größe"),
        9 => panic!("{n} and {:?}, {:.2}", x[2], x[0]),
        10 => {
            panic!("{:#x} {} {:?} {}", n as u8 + 10, -(n as i16), char::from(90 + n as u8), n > 3)
        }
        11 => unreachable!(),
        12 => todo!("{} of {}", "one", 2),
        13 => (100 / (n - 7)) as f32,
        14 => (100 % (n as i32 - 7)) as f32,
        15 => x[0].clamp(x[2], x[1]),
        16 => x.chunks(n - 7).count() as f32,
        17 => x.split_at(n).0.len() as f32,
        18 => [1.0, 2.0, 4.0, 8.0][n],
        19 => at_most(n, 4) as f32,
        20 => small(n) as f32,
        21 => (small(n - 6) + at_most(n, 6)) as f32,
        22 => last_of(x, n) + last_of(x, n + 1),
        23 => {
            assert!(x.iter().all(|it| *it > 0.0));
            0.0
        }
        24 => {
            assert_eq!(x.len(), n);
            0.0
        }
        25 => {
            assert_ne!(x[1], -2.0, "at {}", n as u32);
            0.0
        }
        26 => {
            let mut four = [0.0; 4];
            four.copy_from_slice(x);
            four[n % 4]
        }
        27 => x.iter().fold(0.0, |sum, it| sum + x[*it as usize]),
        28 => (n as u8).checked_mul(100).unwrap_or_else(|| panic!("{n:?} is too much")).into(),
        _ => 0.0,
    }
}

#[kernel]
pub fn run_fail(way: u32, x: &[f32], n: usize, out: Output<f32>) {
    out.set(0, fail(way, x, n));
}

/// Messages that a thread cannot report whole.
#[kernel]
pub fn fail_in_part(way: u32, n: usize, out: Output<u8>) {
    match way {
        0 => out.set(0, u8::try_from(n).unwrap()),
        1 => panic!("{n} {} {} {}", n + 1, n + 2, n as u32),
        _ => panic!("it is {}", if n > 1000 { "large" } else { "small" }),
    }
}

#[kernel]
pub fn write_then_panic(out: Output<u32>) {
    out.set(0, 9);
    println!("about to");
    panic!("done");
}

#[kernel]
pub fn always_panic() {
    panic!("at once");
}
