//! Seeded programs with failing launches, against a plain model of which elements are poisoned.
//!
//! Each thread has buffers, variables and graphs of its own. All share the streams of two GPUs, and some
//! weights. `CUVISE_PROGRAMS` sets how many programs run on each machine. With `--features gpu` they run
//! on the GPU, and on a second if it is a peer.

mod model;
mod program;

use std::sync::Mutex;
use std::thread;

use cuvise::{Buffer, Context, Result, Stream};

use self::program::{Program, Tally};
use super::host::Host;

const MACHINES: [&str; 2] = ["driver=11.0,gpu=sm_75,devices=2", "driver=13.0,gpu=sm_90,devices=2"];
const STREAMS: usize = 4;
const STEPS: usize = 250;

/// What the threads of one program share.
struct World {
    contexts: [Context; 2],
    /// Each is of the context at its position modulo 2.
    streams: [Mutex<Stream>; STREAMS],
    weights: Buffer<u32>,
    /// Whether anything but a download may tell of a violation.
    has_waits: bool,
    threads: usize,
}

fn run(settings: &str, seed: u64, tally: &Mutex<Tally>) -> Result<()> {
    let host = Host::new(&format!("{settings},cores=1"));
    let near = host.context.clone();
    let last = near.device().driver().devices()?.pop().unwrap();
    let has_peer =
        last.ordinal() > 0 && near.device().can_access(&last)? && last.can_access(near.device())?;
    let far = if has_peer { last.primary_context()? } else { near.clone() };
    if has_peer {
        near.enable_peer_access(&far)?;
        far.enable_peer_access(&near)?;
    }
    let contexts = [near, far];
    let world = World {
        streams: std::array::from_fn(|index| Mutex::new(contexts[index % 2].stream().unwrap())),
        weights: contexts[0].stream()?.to_device(&model::WEIGHTS)?,
        contexts,
        has_waits: seed % 4 < 2,
        threads: if seed.is_multiple_of(2) { 1 } else { 3 },
    };
    thread::scope(|scope| {
        for thread in 0..world.threads as u64 {
            let world = &world;
            let name = format!("seed {seed}, thread {thread}, {settings}");
            let work = move || {
                let mut program = Program::new(world, 8 * seed + thread).unwrap();
                (0..STEPS).try_for_each(|_| program.step()).unwrap();
                tally.lock().unwrap().add(program.finish().unwrap());
            };
            thread::Builder::new().name(name).spawn_scoped(scope, work).unwrap();
        }
    });
    drop((world, last));
    host.finish();
    Ok(())
}

#[test]
fn poison_is_where_the_model_has_it_and_nowhere_else() {
    let programs = std::env::var("CUVISE_PROGRAMS").map_or(16, |count| count.parse().unwrap());
    let tally = Mutex::new(Tally::default());
    for settings in MACHINES {
        (0..programs).try_for_each(|seed| run(settings, seed, &tally)).unwrap();
    }
    let tally = tally.into_inner().unwrap();
    println!("{tally:?}");
    let reads = tally.sound + tally.poisoned + tally.open;
    assert!(tally.sound > reads / 4 && tally.poisoned > reads / 5 && tally.open < reads / 20);
    assert!(tally.recoveries > 0 && tally.cancelled > 0 && tally.replays > 0);
}
