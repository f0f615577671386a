//! Seeded launches of each family's kernel, in which one thread makes one mistake.
//!
//! Each must be reported and must end, with nothing outside its views changed. The simulator also fails the test
//! for any access or operand that would fault a GPU, and for a wait that does not end.
//! `CUVISE_LAUNCHES` says how many launches there are for each place.

use std::ops::Range;

use cuvise::internal::with_all_tests;
use cuvise::tensor_map::{Layout, TensorMap};
use cuvise::{ArgList, ByValue, CheckedKernel, ErrorKind, Launch, Result, Stream};
use fastrand::Rng;

use super::trials::{Need, Test, tests_of};
use super::{CALLS, FAMILIES, assert_error, host};

pub const TESTS: &[Test] = tests_of![
    #[needs(Need::ExactArch(90))]
    seeded_faults_around_bulk_copies_are_reported,
    #[needs(Need::ExactArch(90))]
    seeded_faults_around_tensor_copies_are_reported,
    #[needs(Need::ExactArch(90))]
    seeded_faults_around_products_are_reported,
    #[needs(Need::ExactArch(90))]
    seeded_faults_in_a_cluster_are_reported,
    seeded_faults_before_the_grids_barrier_are_reported,
    seeded_faults_in_recursion_are_reported,
];

const BLOCKS: u32 = 4;
const ROUNDS: u32 = 6;
const WIDTH: usize = 64;

/// The words on each side of a view, which must stay as they are.
const MARGIN: usize = 256;
const UNTOUCHED: u32 = 0x5555_5555;

/// Offsets of bytes, and indices, that lead out of any of these kernels' memory.
const FAR: &[i32] = &[1 << 14, -(1 << 14), 1 << 20, i32::MIN];
const NOT_COUNTS: &[i32] = &[1 << 20, -1, i32::MIN];
const NOT_RANKS: &[i32] = &[2, 3, 15];

/// As in `kernels/fault.cuh`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Fault {
    pub place: u32,
    pub block: u32,
    pub thread: u32,
    pub round: u32,
    pub value: i32,
}

/// Its number, the threads and the rounds that come to it, values that are wrong there, and words of their report.
type Place = (u32, Range<u32>, Range<u32>, &'static [i32], &'static str);

/// Each block adds up its rows of the input, for one row of the output.
pub struct Family {
    ptx: &'static str,
    name: &'static str,
    threads: u32,
    places: &'static [Place],
}

const PIPELINE: Family = Family {
    ptx: FAMILIES,
    name: "pipeline",
    threads: 96,
    places: &[
        (1, 0..1, 0..2, FAR, "`full`"),
        (1, 0..1, 0..1, &[4], "is not aligned to 8"),
        (2, 0..1, 0..2, &[0, 1 << 20, -1], "is not a count of arrivals"),
        (3, 64..65, 2..6, FAR, "`empty`"),
        (4, 64..65, 0..6, NOT_COUNTS, "is not a count of bytes"),
        (5, 64..65, 0..6, FAR, "the length of argument 1"),
        (5, 64..65, 0..5, &[4, 8], "is not aligned to 16"),
        (6, 64..65, 0..6, &[272, 496, -272, 1 << 20], "`stages`"),
        (7, 64..65, 0..5, &[4, 248], "is not the size of a bulk copy"),
        (7, 64..65, 0..6, &[528, 1 << 16], "out of bounds"),
        (8, 64..65, 0..6, FAR, "`full`"),
        (9, 0..64, 0..6, FAR, "`full`"),
        (10, 0..64, 0..6, &[128, -65, 1 << 20], "`stages`"),
        (11, 0..64, 0..6, &[0], "it ran `trap`"),
        (12, 0..64, 0..6, &[0, 1 << 20], "is not a count of arrivals"),
        (13, 0..1, 0..1, &[784, -784, 1 << 20], "the length of argument 2"),
        (14, 0..1, 0..1, &[16, -16], "`sums`"),
        (15, 0..1, 0..1, &[272, 1 << 16], "out of bounds"),
    ],
};

const TILES: Family = Family {
    ptx: FAMILIES,
    name: "tiles",
    threads: 64,
    places: &[
        (1, 0..1, 0..6, &[128, -128, 16, 1 << 20], "`tile`"),
        (2, 0..1, 0..6, &[1, 2, -3], "is not a coordinate at a multiple of 16 bytes"),
        (3, 0..1, 0..6, FAR, "`full`"),
        (4, 0..64, 0..6, &[64, -1, 1 << 20], "`tile`"),
        (5, 0..1, 0..1, &[-4, 3], "is not a coordinate"),
        (6, 0..1, 0..1, &[-1, i32::MIN], "is not a coordinate that a tile is stored at"),
        (7, 0..1, 0..1, &[128, -128], "`sums`"),
    ],
};

const PRODUCTS: Family = Family {
    ptx: FAMILIES,
    name: "products",
    threads: 256,
    places: &[
        (1, 0..256, 0..1, &[0], "it ran `trap`"),
        (2, 0..256, 0..1, &[0], "needs a whole warpgroup"),
        (3, 0..1, 0..1, &[0], "56 is not a count of registers"),
        (4, 0..64, 0..6, FAR, "the length of argument 1"),
        (5, 0..1, 0..6, &[16, 1 << 14, 1 << 16], "shared"),
        (6, 0..1, 0..6, &[16, 1 << 14], "shared"),
        (7, 0..1, 0..6, &[16, 1 << 14], "shared"),
        (8, 0..1, 0..6, &[1 << 14, 1 << 17], "shared"),
        (9, 0..1, 0..6, &[16, 1 << 14], "shared"),
        (10, 128..256, 0..6, &[0], "it ran `trap`"),
        (11, 128..256, 0..6, FAR, "`empty`"),
        (12, 128..129, 0..1, FAR, "the length of argument 2"),
    ],
};

const PAIRS: Family = Family {
    ptx: FAMILIES,
    name: "pairs",
    threads: 64,
    places: &[
        (1, 0..64, 1..6, FAR, "the length of argument 1"),
        (2, 0..1, 0..1, FAR, "`full`"),
        (3, 0..1, 0..2, &[7, 4, 0x8003], "is not a mask of blocks that the cluster has"),
        (4, 0..64, 0..1, NOT_RANKS, "`stored`"),
        (5, 0..64, 0..1, &[64, -1], "`stored`"),
        (6, 0..64, 0..1, NOT_RANKS, "`sent`"),
        (7, 0..64, 0..1, &[256, -256, 2], "`sent`"),
        (8, 0..64, 0..1, &[256, -256], "`added`"),
        (9, 0..64, 0..1, &[8, -8], "`full`"),
        (10, 0..64, 0..1, &[0], "it ran `trap`"),
        (11, 0..64, 0..1, NOT_RANKS, "`kept`"),
        (12, 0..64, 0..1, &[64, -1], "`kept`"),
        (13, 0..64, 0..1, FAR, "the length of argument 2"),
    ],
};

pub const RELAY: Family = Family {
    ptx: CALLS,
    name: "relay",
    threads: 64,
    places: &[
        (1, 0..64, 0..6, FAR, "the length of argument 1"),
        (2, 0..64, 0..6, &[0], "it ran `trap`"),
    ],
};

const HALVING: Family = Family {
    ptx: CALLS,
    name: "halving",
    threads: 64,
    places: &[
        (1, 0..64, 0..6, FAR, "a read of 4 bytes"),
        (2, 0..64, 0..1, &[0, 6], "stack overflow"),
        (3, 0..64, 0..1, &[1 << 20, -(1 << 20)], "a write of 4 bytes"),
    ],
};

fn input() -> Vec<u32> {
    let mut random = Rng::with_seed(1);
    (0..(BLOCKS * ROUNDS) as usize * WIDTH).map(|_| random.u8(..).into()).collect()
}

pub fn expected() -> Vec<u32> {
    let input = input();
    let rows: Vec<_> = input.chunks(WIDTH).collect();
    let sums = |rows: &[&[u32]]| {
        Vec::from_iter((0..WIDTH).map(|at| rows.iter().map(|it| it[at]).sum::<u32>()))
    };
    rows.chunks(ROUNDS as usize).flat_map(sums).collect()
}

impl Family {
    pub fn load(&self, stream: &Stream) -> Result<CheckedKernel> {
        stream.context().library(self.ptx)?.checked(self.name)
    }

    pub fn launch(&self) -> Launch {
        let launch = Launch::new(BLOCKS, self.threads);
        if self.name == "relay" { launch.cooperative() } else { launch }
    }

    /// Has `queue` launch it, and gives its result.
    pub fn run(
        &self,
        stream: &Stream,
        fault: Fault,
        queue: impl FnOnce(&mut ArgList<'_>) -> Result<()>,
    ) -> Result<Vec<u32>> {
        let padded = |words: &[u32]| [&[UNTOUCHED; MARGIN], words, &[UNTOUCHED; MARGIN]].concat();
        let inner = |len: usize| MARGIN..len - MARGIN;
        let x = stream.to_device(&padded(&input()))?;
        let mut y = stream.to_device(&padded(&[0; BLOCKS as usize * WIDTH]))?;
        let from = x.slice(inner(x.len()))?;
        let range = inner(y.len());
        let to = y.slice_mut(range.clone())?;
        if self.name == "tiles" {
            let layout = |len: usize| Layout::tiled(&[16, len as u64 / 16], &[16, 4]);
            let from = TensorMap::reading(from, &layout(from.len()))?;
            let to = TensorMap::writing(to, &layout(range.len()))?;
            queue(ArgList::new().push(&from).push(&to).push(ByValue(fault)))?;
        } else {
            queue(ArgList::new().push(from).push(to).push(ByValue(fault)))?;
        }
        let outcome = stream.synchronize();
        y.clear_poison();
        let all = stream.to_host(&y)?;
        assert!(all == padded(&all[range.clone()]), "{fault:?} has escaped");
        outcome.map(|()| all[range].to_vec())
    }

    fn try_faults(&self) {
        let launches = std::env::var("CUVISE_LAUNCHES").map_or(8, |it| it.parse().unwrap());
        let host = host(90);
        let stream = host.context.stream().unwrap();
        let usual = self.load(&stream).unwrap();
        let kernels = [with_all_tests(&usual).unwrap(), usual];
        let run =
            |kernel, fault| self.run(&stream, fault, |it| stream.run(kernel, self.launch(), it));
        for (seed, (place, threads, rounds, values, words)) in self.places.iter().enumerate() {
            let random = &mut Rng::with_seed(seed as u64);
            for launch in 0..launches {
                // Only the first block of a pair makes the multicast.
                let spacing = if (self.name, place) == ("pairs", &3) { 2 } else { 1 };
                let fault = Fault {
                    place: *place,
                    block: random.u32(..BLOCKS) / spacing * spacing,
                    thread: random.u32(threads.clone()),
                    round: random.u32(rounds.clone()),
                    value: values[launch / 2 % values.len()],
                };
                println!("{fault:?}");
                assert_error(run(&kernels[launch % 2], fault), ErrorKind::Violation, words);
            }
        }
        // A block that ends early is kept until its partner has ended, so with that it is right too.
        let harmless = if self.name == "pairs" { 14 } else { 0 };
        for (kernel, place) in kernels.iter().flat_map(|it| [(it, 0), (it, harmless)]) {
            assert_eq!(run(kernel, Fault { place, ..Fault::default() }).unwrap(), expected());
        }
        drop((kernels, stream));
        host.finish();
    }
}

fn seeded_faults_around_bulk_copies_are_reported() {
    PIPELINE.try_faults();
}

fn seeded_faults_around_tensor_copies_are_reported() {
    TILES.try_faults();
}

fn seeded_faults_around_products_are_reported() {
    PRODUCTS.try_faults();
}

fn seeded_faults_in_a_cluster_are_reported() {
    PAIRS.try_faults();
}

fn seeded_faults_before_the_grids_barrier_are_reported() {
    RELAY.try_faults();
}

fn seeded_faults_in_recursion_are_reported() {
    HALVING.try_faults();
}
