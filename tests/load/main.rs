//! The runtime under load, on the simulator: streams that stay busy, a host that runs far ahead,
//! and the edges of a stream's and a context's life.
//!
//! These tests may hold a simulated stream and count the driver's calls, so none runs on a GPU.

#![allow(clippy::undocumented_unsafe_blocks)]

mod driver_rules;
mod edges;
mod giving_back;
mod independence;
mod scaling;
mod sleeping;
#[cfg(target_os = "linux")]
mod threads;

use std::pin::Pin;
use std::sync::mpsc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use cuvise::{Context, Result, Stream};
use cuvise_sim::Machine;

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// With and without memory pools.
const DRIVERS: [&str; 2] = ["driver=13.0", "driver=11.0,gpu=sm_75"];

/// Runs `test` on a machine whose slow calls wait for ever, and then checks for bugs and leaks.
fn on(settings: &str, test: impl FnOnce(&Machine, &Context) -> Result<()>) {
    let machine: Machine = format!("patience=inf,{settings}").parse().unwrap();
    test(&machine, &machine.context().unwrap()).unwrap();
    machine.finish().unwrap();
}

fn on_each_driver(settings: &str, test: impl Fn(&Machine, &Context) -> Result<()>) {
    for driver in DRIVERS {
        on(&format!("{driver},{settings}"), &test);
    }
}

fn second_gpu(context: &Context) -> Result<Context> {
    context.device().driver().device(1)?.primary_context()
}

/// Keeps a stream busy, as a long kernel would, until it is opened.
struct Gate(mpsc::Sender<()>);

impl Gate {
    fn on(stream: &Stream) -> Result<Self> {
        let (sender, receiver) = mpsc::channel();
        stream.callback(move |_| _ = receiver.recv_timeout(PATIENCE))?;
        Ok(Self(sender))
    }

    /// Fails if the gate gave way by itself, as it does when the test has waited for it.
    #[track_caller]
    fn open(self) {
        assert!(self.0.send(()).is_ok(), "something waited for the busy stream");
    }
}

fn poll<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut std::task::Context::from_waker(Waker::noop()))
}

fn count(calls: &[&str], name: &str) -> usize {
    calls.iter().filter(|call| **call == name).count()
}

#[track_caller]
fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn pattern(len: usize) -> Vec<u32> {
    (0..len as u32).map(|index| index.wrapping_mul(2_654_435_761)).collect()
}
