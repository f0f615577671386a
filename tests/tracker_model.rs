//! The tracker's own source under a model checker, on queues that only keep vector clocks. Every
//! schedule must be free of deadlock, and must order every two conflicting uses.

#[allow(dead_code)]
#[path = "../crates/cuvise/src/order/tracker.rs"]
mod tracker;

mod sync {
    pub use shuttle::sync::MutexGuard;
    pub use shuttle::sync::atomic::AtomicU64;

    pub struct Mutex<T>(shuttle::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(shuttle::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }
}

use std::ops::Range;
use std::sync::{Arc, Mutex};

use shuttle::rand::{Rng, thread_rng};
use tracker::{Access, Backend, Ledger, Means, Timeline, Tracked, WHOLE};

type Clock = [u64; 3];

struct Model(Mutex<Clock>);

/// The stream, its clock, the range, and whether it was written.
type PastUse = (usize, u64, Range<u64>, bool);

struct Buffer {
    ledger: Ledger<Model>,
    uses: Mutex<Vec<PastUse>>,
}

impl Tracked<Model> for Buffer {
    fn ledger(&self) -> &Ledger<Model> {
        &self.ledger
    }
}

impl Backend for Model {
    type Event = Clock;
    type Error = ();
    type Guarded = ();

    fn record(&self, (): &(), _: Option<Clock>) -> Result<Clock, ()> {
        Ok(*self.0.lock().unwrap())
    }

    fn wait(&self, (): &(), event: &Clock) -> Result<(), ()> {
        self.0
            .lock()
            .unwrap()
            .iter_mut()
            .zip(event)
            .for_each(|(ours, theirs)| *ours = (*ours).max(*theirs));
        Ok(())
    }
}

fn scenario() {
    let streams: [Arc<Timeline<Model>>; 3] =
        [(); 3].map(|()| Timeline::new(Model(Mutex::default()), ()));
    let buffers =
        Arc::new([0, 1].map(|home| Buffer {
            ledger: Ledger::new(Some(&streams[home])),
            uses: Mutex::default(),
        }));
    let spawn = |_| {
        let streams = streams.clone();
        let buffers = Arc::clone(&buffers);
        shuttle::thread::spawn(move || {
            for _ in 0..4 {
                let mut random = thread_rng();
                let index = thread_rng().gen_range(0..3_usize);
                let mut access = |resource| -> Option<Access<'_, Buffer>> {
                    let range = [WHOLE, WHOLE, 0..4, 4..8][random.gen_range(0..4)].clone();
                    random.gen_bool(0.7).then(|| Access {
                        resource,
                        range,
                        write: random.gen_bool(0.5),
                        means: Means::Kernel,
                    })
                };
                let accesses = [access(&buffers[1]), access(&buffers[0])];
                let stream = &streams[index];
                let enqueue = |_: &mut tracker::State<Model>| {
                    let mut clock = stream.backend.0.lock().unwrap();
                    clock[index] += 1;
                    for Access { resource, range, write, .. } in accesses.iter().flatten() {
                        let mut uses = resource.uses.lock().unwrap();
                        let mut rivals = uses.iter().filter(|earlier| {
                            (earlier.3 || *write)
                                && earlier.2.start < range.end
                                && range.start < earlier.2.end
                        });
                        assert!(rivals.all(|earlier| clock[earlier.0] >= earlier.1), "a race");
                        uses.push((index, clock[index], range.clone(), *write));
                    }
                    Ok(())
                };
                stream.submit(&accesses, |_| Ok(true), enqueue).unwrap();
                buffers[index % 2].ledger.pending();
            }
        })
    };
    [0, 1, 2].map(spawn).into_iter().for_each(|thread| thread.join().unwrap());
}

#[test]
fn no_schedule_races_or_deadlocks() {
    shuttle::Runner::new(
        shuttle::scheduler::RandomScheduler::new_from_seed(1, 3000),
        Default::default(),
    )
    .run(scenario);
    shuttle::Runner::new(
        shuttle::scheduler::PctScheduler::new_from_seed(1, 4, 1000),
        Default::default(),
    )
    .run(scenario);
}
