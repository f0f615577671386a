//! Streams as queues of deferred work. Nothing runs until the host waits, and then only what it
//! waits for, so a missing wait shows every time.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use cuvise_sys::driver::CUresult;
use parking_lot::MutexGuard;

use crate::hazard::{Clock, Point};
use crate::state::{Call, Status};
use crate::work::{Watch, Work};

/// A longer queue makes room by running its oldest work.
const DEPTH: usize = 1024;

thread_local! {
    /// Whether this is the thread that runs host callbacks.
    pub(crate) static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// A place in the work, with all that it is ordered after and its time on the critical path.
#[derive(Clone, Default)]
pub(crate) struct Moment {
    pub point: Point,
    pub clock: Clock,
    pub time: u64,
}

#[derive(Default)]
pub(crate) struct Queue {
    pub context: u64,
    pub flags: u32,
    pub priority: i32,
    pub is_legacy: bool,
    pub is_closed: bool,
    pub capture: Option<u64>,
    pub latest: Moment,
    pub pending: VecDeque<Operation>,
    /// What a query last called unfinished. The next query lets it finish.
    pub polled: u64,
}

pub(crate) struct Operation {
    pub work: Work,
    pub clock: Clock,
    after: Vec<Point>,
    pub watch: Vec<Watch>,
}

impl Queue {
    fn done(&self) -> u64 {
        self.latest.point.1 - self.pending.len() as u64
    }

    pub fn is_blocking(&self) -> bool {
        self.flags & 1 == 0
    }
}

impl Call<'_> {
    pub fn open_queue(&mut self, queue: Queue) -> u64 {
        let id = self.handle();
        self.queues
            .insert(id, Queue { latest: Moment { point: (id, 0), ..Moment::default() }, ..queue });
        id
    }

    pub fn queue(&mut self, id: u64) -> Status<&mut Queue> {
        self.queues.get_mut(&id).ok_or(CUresult::CUDA_ERROR_INVALID_HANDLE)
    }

    /// Queues `work` after `waits`, or records it if the stream is capturing.
    pub fn enqueue(&mut self, id: u64, work: Work, waits: Option<&Moment>) -> Status<Moment> {
        if let Some(capture) = self.queue(id)?.capture {
            return self.record(capture, id, work).map(|()| Moment::default());
        }
        let queue = &self.queues[&id];
        // The legacy stream and the blocking streams of a context wait for each other.
        let is_tied = |other: &&Queue| {
            other.context == queue.context
                && other.is_legacy != queue.is_legacy
                && other.is_blocking()
                && queue.is_blocking()
        };
        let tied: Vec<_> = self.queues.values().filter(is_tied).collect();
        if let Some(capture) = tied.iter().find_map(|other| other.capture) {
            return Err(self.spoil(capture, CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT));
        }
        let mut moment = Moment {
            point: (id, queue.latest.point.1 + 1),
            clock: self.host.clone(),
            time: self.host_time,
        };
        let mut after = Vec::new();
        for earlier in tied.iter().map(|other| &other.latest).chain(waits).chain([&queue.latest]) {
            moment.clock.join(&earlier.clock);
            moment.time = moment.time.max(earlier.time);
            after.push(earlier.point);
        }
        moment.clock.include(moment.point);
        moment.clock.0.retain(|queue, _| self.queues.contains_key(queue));
        moment.time += u64::from(work.takes_time());
        self.critical_path = self.critical_path.max(moment.time);

        let is_callback = matches!(work, Work::Host(_));
        if is_callback {
            self.summon_worker()?;
            self.goals.push_back(moment.point);
        }
        let operation =
            Operation { watch: self.watch(&work), work, clock: moment.clock.clone(), after };
        let queue = self.queue(id)?;
        queue.latest = moment.clone();
        queue.pending.push_back(operation);
        let is_full = queue.pending.len() > DEPTH;
        if is_full {
            self.run_to((id, moment.point.1 - DEPTH as u64));
        }
        Ok(moment)
    }

    /// Callbacks run by themselves, all on one thread, which ends when there are none left.
    fn summon_worker(&mut self) -> Status {
        if self.has_worker {
            return Ok(());
        }
        let shared = Arc::clone(self.shared);
        let work = move || {
            IS_WORKER.set(true);
            let mut call = shared.lock();
            while let Some(goal) = call.goals.pop_front() {
                call.run_to(goal);
            }
            call.has_worker = false;
        };
        std::thread::Builder::new().spawn(work).or(Err(CUresult::CUDA_ERROR_OUT_OF_MEMORY))?;
        self.has_worker = true;
        Ok(())
    }

    pub fn is_done(&self, (id, number): Point) -> bool {
        self.queues.get(&id).is_none_or(|queue| queue.done() >= number)
    }

    /// Runs `goal` and all that it depends on.
    pub fn run_to(&mut self, goal: Point) {
        self.run_until(goal, None);
    }

    /// Like `run_to`, but gives up at `deadline` if a callback is in the way. Says if it got there.
    fn run_until(&mut self, goal: Point, deadline: Option<Instant>) -> bool {
        let mut goals = vec![goal];
        while let Some(&(id, number)) = goals.last() {
            let queue = self.queues.get(&id).filter(|queue| queue.done() < number);
            let Some((context, next, front)) = queue
                .and_then(|queue| Some((queue.context, queue.done() + 1, queue.pending.front()?)))
            else {
                goals.pop();
                continue;
            };
            if let Some(&first) = front.after.iter().find(|&&point| !self.is_done(point)) {
                goals.push(first);
                continue;
            }
            if let Work::Host(callback) = &front.work {
                if !IS_WORKER.get() {
                    match deadline {
                        Some(deadline) if Instant::now() >= deadline => return false,
                        Some(deadline) => {
                            _ = self.shared.progress.wait_until(&mut self.state, deadline)
                        }
                        None => self.shared.progress.wait(&mut self.state),
                    }
                    continue;
                }
                let (callback, clock) = (Arc::clone(callback), front.clock.clone());
                self.observe(&clock);
                self.callbacks_run += 1;
                let fault = self.contexts.get(&context).and_then(|context| context.fault);
                MutexGuard::unlocked(&mut self.state, || callback(fault));
                self.shared.progress.notify_all();
            }
            if let Some(operation) =
                self.queues.get_mut(&id).and_then(|queue| queue.pending.pop_front())
            {
                self.execute(context, (id, next), operation);
            }
        }
        true
    }

    /// Waits for every stream of a GPU, as pinning, freeing and unloading may. No driver promises
    /// that, so the host learns nothing by it, and a race is still a race.
    ///
    /// A program whose callback waits for the caller would hang here. It is told so, and goes on.
    pub fn stall(&mut self, device: usize, what: &str) {
        let is_there = |queue: &&Queue| {
            self.contexts.get(&queue.context).is_some_and(|context| context.device == device)
        };
        let goals: Vec<_> =
            self.queues.values().filter(is_there).map(|it| it.latest.point).collect();
        let start = Instant::now();
        for goal in goals {
            let deadline = match self.config.patience {
                _ if self.has_lost_patience => Some(start),
                patience => patience.and_then(|patience| start.checked_add(patience)),
            };
            if !self.run_until(goal, deadline) && !self.has_lost_patience {
                self.has_lost_patience = true;
                eprintln!(
                    "cuvise-sim: {what} waited {:.0?} for a callback, and a real driver may wait \
                     for as long as that runs. From here on, such calls do not wait for callbacks",
                    start.elapsed()
                );
            }
        }
    }

    /// Waits on the host for `moment`, and reports a fault of `context`.
    pub fn wait(&mut self, context: u64, moment: &Moment) -> Status {
        self.run_to(moment.point);
        self.observe(&moment.clock);
        self.host_time = self.host_time.max(moment.time);
        self.healthy(context).map(drop)
    }

    pub fn drain(&mut self, id: u64) -> Status {
        let queue = self.queue(id)?;
        match (queue.capture, queue.context, queue.latest.clone()) {
            (Some(capture), ..) => {
                Err(self.spoil(capture, CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED))
            }
            (None, context, latest) => self.wait(context, &latest),
        }
    }

    /// The first query about unfinished work says so. The second lets it finish, so polling ends.
    pub fn query(&mut self, context: u64, moment: &Moment) -> Status {
        let (id, number) = moment.point;
        if !self.is_done(moment.point) {
            let is_first = std::mem::replace(&mut self.queue(id)?.polled, number) != number;
            // A query must not block behind a callback, and the worker is on its way there anyway.
            if is_first || !self.run_until(moment.point, Some(Instant::now())) {
                return Err(CUresult::CUDA_ERROR_NOT_READY);
            }
        }
        self.wait(context, moment)
    }

    /// Notes that the host knows everything in `clock` to have finished.
    fn observe(&mut self, clock: &Clock) {
        let state = &mut *self.state;
        state.host.join(clock);
        let printed = std::mem::take(&mut state.unflushed);
        if self.shared.slot == 0 {
            print!("{printed}")
        } else {
            state.output += &printed
        }
        state.pools.values_mut().for_each(crate::driver::Pool::release_excess);
        if state.queues.values().all(|queue| queue.pending.is_empty()) {
            state
                .queues
                .retain(|_, queue| !(queue.is_closed && state.host.covers(queue.latest.point)));
            state.host.0.retain(|id, _| state.queues.contains_key(id));
            state.floor = state.host.clone();
        }
    }
}
