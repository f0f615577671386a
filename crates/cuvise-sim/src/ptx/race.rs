//! Races on shared memory, found with one vector clock per warp.
//!
//! The model errs toward silence. Any warp-wide instruction orders the lanes of its warp, and all
//! fences, locks and `mbarrier`s of a cluster count as one.

use std::fmt;
use std::ops::Range;

use super::warp::Warp;
use crate::heap::Intent;

/// `known[a][b]` is the latest epoch of warp `b` that warp `a` is ordered after.
pub(super) struct Clocks {
    known: Vec<Vec<u32>>,
    /// What has been released through memory.
    released: Vec<u32>,
    /// What threads had done when they exited. A barrier counts those as arrived.
    exited: Vec<u32>,
}

impl Clocks {
    /// With no warps, nothing is tracked.
    pub fn new(warps: usize) -> Self {
        Self {
            known: vec![vec![0; warps]; warps],
            released: vec![0; warps],
            exited: vec![0; warps],
        }
    }

    /// Orders the lanes of one warp.
    pub fn tick(&mut self, warp: usize) {
        if let Some(known) = self.known.get_mut(warp) {
            known[warp] += 1;
        }
    }

    /// An empty clock, for a barrier to gather arrivals in.
    pub fn empty(&self) -> Vec<u32> {
        vec![0; self.known.len()]
    }

    pub fn release(&mut self, warp: usize, into: &mut [u32]) {
        self.tick(warp);
        self.known.get(warp).inspect(|known| join(into, known));
    }

    pub fn acquire(&mut self, warp: usize, from: &[u32]) {
        if let Some(known) = self.known.get_mut(warp) {
            join(known, from);
        }
    }

    pub fn retire(&mut self, warp: usize) {
        if let Some(known) = self.known.get(warp) {
            self.exited[warp] = known[warp] + 1;
        }
    }

    /// Adds to a barrier's clock, as it opens, the threads that it did not wait for.
    pub fn release_exited(&self, into: &mut [u32]) {
        join(into, &self.exited);
    }

    /// Releases and acquires through memory.
    pub fn fence(&mut self, warp: usize) {
        let mut released = std::mem::take(&mut self.released);
        self.release(warp, &mut released);
        self.acquire(warp, &released);
        self.released = released;
    }
}

fn join(into: &mut [u32], from: &[u32]) {
    into.iter_mut().zip(from).for_each(|(into, from)| *into = (*into).max(*from));
}

/// One access. The default is none at all.
#[derive(Clone, Copy, Default)]
pub(super) struct Stamp {
    epoch: u32,
    line: u32,
    warp: u16,
    thread: u16,
    intent: Intent,
}

impl Stamp {
    pub fn new(clocks: &Clocks, warp: &Warp, lane: usize, line: u32, intent: Intent) -> Self {
        let epoch = clocks.known.get(warp.index).map_or(0, |known| known[warp.index] + 1);
        Self {
            epoch,
            line,
            warp: warp.index as u16,
            thread: (warp.first_thread + lane) as u16,
            intent,
        }
    }

    fn precedes(self, later: Self, clocks: &Clocks) -> bool {
        (self.warp, self.thread) == (later.warp, later.thread)
            || self.epoch <= clocks.known[usize::from(later.warp)][usize::from(self.warp)]
    }

    fn races_with(self, later: Self, clocks: &Clocks) -> bool {
        // Threads that store at one instruction are usually setting a flag, which is harmless.
        let is_flag = self.intent == Intent::Write
            && later.intent == Intent::Write
            && self.line == later.line;
        !(self.intent.is_atomic() && later.intent.is_atomic()
            || is_flag
            || self.precedes(later, clocks))
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} by thread {} at PTX line {}", self.intent, self.thread, self.line)
    }
}

/// For each byte: the last write, and the last reads by two different threads.
pub(super) struct Shadow(Vec<[Stamp; 3]>);

impl Shadow {
    pub fn new(bytes: usize) -> Self {
        Self(vec![Default::default(); bytes])
    }

    /// Records an access, and returns an earlier one that it races with.
    pub fn note(
        &mut self,
        clocks: &Clocks,
        range: Range<usize>,
        stamp: Stamp,
        intent: Intent,
    ) -> Option<Stamp> {
        for cell in self.0.get_mut(range)? {
            let rivals = if intent == Intent::Read { &cell[..1] } else { &cell[..] };
            if let Some(earlier) = rivals.iter().find(|earlier| earlier.races_with(stamp, clocks)) {
                return Some(*earlier);
            }
            match intent {
                Intent::Read if cell[1].precedes(stamp, clocks) => cell[1] = stamp,
                Intent::Read => cell[2] = stamp,
                _ => cell[0] = stamp,
            }
        }
        None
    }
}
