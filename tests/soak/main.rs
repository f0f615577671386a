//! A long-lived program's memory stays flat. The simulator keeps each handle on the heap, so this
//! counts handles too. `CUVISE_SOAK_SECONDS` makes each test run that long on each of two drivers.
//!
//! It is a program of its own, as it counts the bytes, threads and files of the whole process.

#![cfg(target_os = "linux")]
#![allow(clippy::undocumented_unsafe_blocks)]

mod everything;
mod failures;
mod server;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn heap_bytes() -> usize {
    LIVE_BYTES.load(Relaxed)
}

/// The counts are the whole process's, so the tests take turns.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn duration() -> Duration {
    let seconds = env::var("CUVISE_SOAK_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    Duration::from_secs(seconds)
}

/// The threads besides the test harness's own and its one for each test.
fn threads() -> usize {
    let name = |task: fs::DirEntry| fs::read_to_string(task.path().join("comm")).ok();
    let names: Vec<_> =
        fs::read_dir("/proc/self/task").unwrap().flatten().filter_map(name).collect();
    // A thread with no name of its own has that of the test that started it.
    let has = |test| usize::from(names.iter().any(|name| name.starts_with(test)));
    names.len() - 1 - has("everything::") - has("failures::") - has("server::")
}

/// The number of threads, once it is down to none. One stays listed for a moment after its work.
fn threads_at_rest() -> usize {
    let patience = Instant::now() + Duration::from_secs(10);
    while threads() > 0 && Instant::now() < patience {
        thread::sleep(Duration::from_millis(1));
    }
    threads()
}
