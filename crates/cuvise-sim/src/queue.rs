//! Streams as queues of deferred work. Nothing runs until the host waits, and then only what it
//! waits for, so a missing wait shows every time.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;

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
        let operation =
            Operation { watch: self.watch(&work), work, clock: moment.clock.clone(), after };
        let queue = self.queue(id)?;
        queue.latest = moment.clone();
        queue.pending.push_back(operation);
        let is_full = queue.pending.len() > DEPTH;
        if is_callback {
            self.summon_worker(moment.point);
        }
        if is_full {
            self.run_to((id, moment.point.1 - DEPTH as u64));
        }
        Ok(moment)
    }

    /// Callbacks run by themselves, all on one thread, which ends when there are none left.
    fn summon_worker(&mut self, goal: Point) {
        self.goals.push_back(goal);
        if std::mem::replace(&mut self.has_worker, true) {
            return;
        }
        let shared = Arc::clone(self.shared);
        std::thread::spawn(move || {
            IS_WORKER.set(true);
            let mut call = shared.lock();
            while let Some(goal) = call.goals.pop_front() {
                call.run_to(goal);
            }
            call.has_worker = false;
        });
    }

    pub fn is_done(&self, (id, number): Point) -> bool {
        self.queues.get(&id).is_none_or(|queue| queue.done() >= number)
    }

    /// Runs `goal` and all that it depends on.
    pub fn run_to(&mut self, goal: Point) {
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
                    self.shared.progress.wait(&mut self.state);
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
            if is_first || self.has_worker {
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
