//! A few operations from several threads. Every schedule must be free of deadlock and of races.

use std::sync::Arc;

use shuttle::rand::{Rng, thread_rng};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, Runner};

use crate::model::WHOLE;
use crate::model::{self, Buffer, Stream};

fn queue_some_work(streams: &[Stream], buffers: &[Buffer; 2]) {
    let mut random = thread_rng();
    for _ in 0..4 {
        let index = random.gen_range(0..streams.len());
        let accesses = [&buffers[1], &buffers[0]].map(|buffer| {
            let range = [WHOLE, WHOLE, 0..4, 4..8][random.gen_range(0..4)].clone();
            buffer.access(range, random.gen_bool(0.5)).filter(|_| random.gen_bool(0.7))
        });
        model::submit(&streams[index], &accesses);
        buffers[index % 2].ledger.pending();
    }
}

fn scenario() {
    let streams = model::streams::<3>();
    let buffers = Arc::new([Buffer::new(&streams[0]), Buffer::new(&streams[1])]);
    let threads = [(); 3].map(|()| {
        let streams = streams.clone();
        let buffers = Arc::clone(&buffers);
        shuttle::thread::spawn(move || queue_some_work(&streams, &buffers))
    });
    for thread in threads {
        thread.join().unwrap();
    }
}

#[test]
fn no_schedule_races_or_deadlocks() {
    Runner::new(RandomScheduler::new_from_seed(1, 3000), Config::default()).run(scenario);
    Runner::new(PctScheduler::new_from_seed(1, 4, 1000), Config::default()).run(scenario);
}
