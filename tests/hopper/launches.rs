//! What the host does for these kernels: the grid's barrier, dependent launches, the stack and typed launchers.

use cuvise::ErrorKind::Violation;
use cuvise::tensor_map::{Layout, TensorMap};
use cuvise::{ByValue, Launch};
use cuvise_sim::Machine;

use super::faults::{Fault, RELAY, expected};
use super::trials::{Need, Test, tests_of};
use super::{CALLS, FAMILIES, Host, assert_error, host};

#[forbid(unsafe_code)]
#[allow(dead_code)]
mod launchers {
    include!(concat!(env!("OUT_DIR"), "/kernels.launchers.rs"));
}

pub const TESTS: &[Test] = tests_of![
    grids_barrier_works_on_the_oldest_driver,
    grids_barrier_in_an_ordinary_launch_is_reported,
    each_replay_starts_with_a_clear_barrier,
    cooperative_launch_fits_as_many_blocks_as_it_is_told,
    only_a_kernel_that_waits_first_is_launched_as_dependent,
    #[needs(Need::ExactArch(90))]
    dependent_launches_see_each_others_results,
    recursion_goes_as_deep_as_the_stack_size_allows,
    #[needs(Need::ExactArch(90))]
    block_with_a_part_of_a_warpgroup_is_reported,
    #[needs(Need::ArchFrom(90))]
    typed_launcher_takes_a_tensor_map,
];

fn grids_barrier_works_on_the_oldest_driver() {
    let host = Host::new("driver=11.0,gpu=sm_75");
    let stream = host.context.stream().unwrap();
    let relay = RELAY.load(&stream).unwrap();
    let sums = RELAY.run(&stream, Fault::default(), |it| stream.run(&relay, RELAY.launch(), it));
    assert_eq!(sums.unwrap(), expected());
}

fn grids_barrier_in_an_ordinary_launch_is_reported() {
    let stream = host(90).context.stream().unwrap();
    let relay = RELAY.load(&stream).unwrap();
    let sums =
        RELAY.run(&stream, Fault::default(), |it| stream.run(&relay, Launch::new(4, 64), it));
    assert_error(sums, Violation, "launch it with `Launch::cooperative`");
}

/// The first replay fails between two rounds, with some blocks at the barrier.
fn each_replay_starts_with_a_clear_barrier() {
    let host = host(90);
    let stream = host.context.stream().unwrap();
    let steered = host.context.library(CALLS).unwrap().checked("steered_relay").unwrap();
    let x = stream.filled(4 * 6 * 64, 1u32).unwrap();
    let mut y = stream.zeroed::<u32>(4 * 64).unwrap();
    let mut fault = stream.to_device(&[2u32, 3, 0, 1, 0]).unwrap();
    let graph =
        host.context.capture(|graph| graph.run(&steered, RELAY.launch(), (&x, &mut y, &fault)));
    let graph = graph.unwrap();
    stream.replay(&graph).unwrap();
    assert_error(stream.synchronize(), Violation, "it ran `trap`");

    stream.fill(&mut fault, 0).unwrap();
    stream.fill(&mut y, 0).unwrap();
    (0..2).for_each(|_| stream.replay(&graph).unwrap());
    assert_eq!(stream.to_host(&y).unwrap(), [12; 4 * 64]);
}

fn cooperative_launch_fits_as_many_blocks_as_it_is_told() {
    let host = Host::new("driver=12.2,gpu=sm_75");
    let stream = host.context.stream().unwrap();
    let relay = RELAY.load(&stream).unwrap();
    let multiprocessors =
        host.context.device().attribute(cuvise::Attribute::MULTIPROCESSORS).unwrap();
    let blocks = relay.blocks_per_multiprocessor(64, 0).unwrap() * multiprocessors as u32;
    let x = stream.filled(blocks as usize * 6 * 64, 1u32).unwrap();
    let mut y = stream.zeroed::<u32>(blocks as usize * 64).unwrap();
    let launch = Launch::new(blocks, 64).cooperative();
    stream.run(&relay, launch, (&x, &mut y, ByValue(Fault::default()))).unwrap();
    assert!(stream.to_host(&y).unwrap().iter().all(|&it| it == 6));
}

/// Only the newer call can ask for that.
fn only_a_kernel_that_waits_first_is_launched_as_dependent() {
    let machine = Machine::new("13.5", "h100").unwrap();
    let context = machine.context().unwrap();
    let stream = context.stream().unwrap();
    let mut x = stream.zeroed::<u32>(32).unwrap();
    for (name, call) in [("waits_first", "cuLaunchKernelEx"), ("waits_late", "cuLaunchKernel")] {
        let kernel = context.library(FAMILIES).unwrap().checked(name).unwrap();
        let launch = Launch::new(1, 32).dependent();
        let (outcome, calls) = machine.calls(|| stream.run(&kernel, launch, (&mut x,)));
        outcome.unwrap();
        assert!(calls.contains(&call), "{calls:?}");
    }
}

fn dependent_launches_see_each_others_results() {
    let stream = host(90).context.stream().unwrap();
    let library = stream.context().library(FAMILIES).unwrap();
    let kernels =
        ["waits_first", "waits_first", "waits_late"].map(|it| library.checked(it).unwrap());
    let mut x = stream.zeroed::<u32>(32).unwrap();
    for kernel in kernels.iter().cycle().take(300) {
        stream.run(kernel, Launch::new(1, 32).dependent(), (&mut x,)).unwrap();
    }
    assert_eq!(stream.to_host(&x).unwrap(), [300; 32]);
    stream.run(&kernels[0], Launch::new(1, 33).dependent(), (&mut x,)).unwrap();
    assert_error(stream.to_host(&x), Violation, "the index is 32");
}

fn recursion_goes_as_deep_as_the_stack_size_allows() {
    fn up(depth: u32) -> f64 {
        match depth {
            0 => 1.0,
            1 => 0.0,
            _ => f64::from(depth) - (up(depth - 2) / 4.0 + f64::from(depth - 1)) / 2.0,
        }
    }

    let host = Host::new("driver=11.0,gpu=sm_75");
    let stream = host.context.stream().unwrap();
    let seesaw = host.context.library(CALLS).unwrap().checked("seesaw").unwrap();
    let run = |depth: u32| {
        let mut result = stream.zeroed::<f64>(1)?;
        stream.run(&seesaw, Launch::new(1, 1), (depth, &mut result))?;
        Ok(stream.to_host(&result)?[0])
    };
    for depth in [0, 1, 2, 7, 64] {
        assert_eq!(run(depth).unwrap(), up(depth));
    }
    assert_error(run(500), Violation, "too deep for a stack size of 1024 bytes");
    host.context.set_stack_size(16 << 10).unwrap();
    assert_eq!(run(500).unwrap(), up(500));
    assert_error(run(u32::MAX), Violation, "too deep for a stack size of 16384 bytes");
}

fn block_with_a_part_of_a_warpgroup_is_reported() {
    let host = host(90);
    let stream = host.context.stream().unwrap();
    let products = host.context.library(FAMILIES).unwrap().checked("products").unwrap();
    let x = stream.zeroed::<u32>(6 * 64).unwrap();
    for threads in [96, 192, 255] {
        let mut y = stream.zeroed::<u32>(64).unwrap();
        stream
            .run(&products, Launch::new(1, threads), (&x, &mut y, ByValue(Fault::default())))
            .unwrap();
        assert_error(stream.synchronize(), Violation, "needs a whole warpgroup");
    }
}

fn typed_launcher_takes_a_tensor_map() {
    let stream = host(90).context.stream().unwrap();
    let fetch = launchers::tile::FetchTile::new(&stream.context().library(kernels::TILE).unwrap());
    let words = Vec::from_iter(0..16 * 16_u32);
    let tensor = stream.to_device(&words).unwrap();
    let map = TensorMap::reading(&tensor, &Layout::tiled(&[16, 16], &[8, 8])).unwrap();
    let mut tile = stream.zeroed::<u32>(64).unwrap();
    fetch.run(&stream, Launch::new(1, 1), &map, 4, 3, &mut tile).unwrap();
    let rows: Vec<_> = words.chunks(16).skip(3).take(8).map(|row| &row[4..12]).collect();
    assert_eq!(stream.to_host(&tile).unwrap(), rows.concat());

    let small = TensorMap::reading(&tensor, &Layout::tiled(&[16, 16], &[8, 4])).unwrap();
    let refusal = fetch.run(&stream, Launch::new(1, 1), &small, 0, 0, &mut tile);
    assert_error(
        refusal,
        cuvise::ErrorKind::InvalidArgument,
        "waits for 256 bytes of tiles, and would copy 128",
    );
}
