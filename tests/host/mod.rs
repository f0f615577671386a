//! The machine that a test runs on: a simulated one, or with `--features gpu` the real GPU.

#![allow(dead_code, reason = "each test program uses a part")]

use cuvise::{Context, Driver};
use cuvise_sim::Machine;

pub struct Host {
    pub context: Context,
    /// `None` on a GPU.
    pub machine: Option<Machine>,
}

impl Host {
    /// `settings` describe the simulated machine.
    pub fn new(settings: &str) -> Self {
        if cfg!(feature = "gpu") {
            let context = Driver::load().unwrap().device(0).unwrap().primary_context().unwrap();
            return Self { context, machine: None };
        }
        let machine: Machine = settings.parse().unwrap();
        Self { context: machine.context().unwrap(), machine: Some(machine) }
    }

    /// Fails if the simulator found a bug or a leak.
    pub fn finish(self) {
        drop(self.context);
        self.machine.iter().for_each(|machine| machine.finish().unwrap());
    }
}
