//! What each element holds, worked out one operation after another.

use std::collections::BTreeSet;
use std::ops::Range;

pub const LEN: usize = 8;
pub const WEIGHTS: [u32; LEN] = [3, 1, 4, 1, 5, 9, 2, 6];

/// The positions in [`Model::memory`] of the weights, and of the variable on each GPU.
pub const SHARED: usize = 0;
pub const VARIABLES: [usize; 2] = [1, 2];

#[derive(Clone, Debug, Default)]
pub struct Element {
    /// `None` if it comes from a failed launch.
    pub value: Option<u32>,
    /// The failures that it may be poisoned by. It is sound if there is none.
    pub causes: BTreeSet<usize>,
    /// Whether it may be sound all the same, as the program cannot know if it had been told.
    pub is_open: bool,
}

/// Whether an error has brought a failure to the program. One error stands for several failures, and
/// another thread's wait may have taken it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Told {
    No,
    Perhaps,
    Yes,
}

#[derive(Debug)]
pub struct Failure {
    /// The wrong index, by which its error names it. The replays of a graph have the same.
    pub index: u32,
    pub told: Told,
}

/// Some elements of one buffer.
#[derive(Clone, Debug)]
pub struct Part {
    pub buffer: usize,
    pub range: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kernel {
    /// `to[i] = from[i % len] + 1`
    Map,
    /// `to[i] += from[i % len]`
    Add,
    /// `variable = from[0]`
    Keep,
    /// `to[i] = variable`
    Recall,
}

#[derive(Clone, Debug)]
pub enum Operation {
    Set {
        to: Part,
        value: u32,
        is_upload: bool,
    },
    Copy {
        from: Part,
        to: Part,
    },
    /// With an `index` other than 0, it fails.
    Launch {
        kernel: Kernel,
        from: Part,
        to: Part,
        index: u32,
        is_checked: bool,
    },
}

pub struct Model {
    pub memory: Vec<Vec<Element>>,
    pub failures: Vec<Failure>,
    /// What a failure is at first.
    pub at_first: Told,
    pub recoveries: usize,
}

impl Element {
    pub fn of(value: u32) -> Self {
        Self { value: Some(value), ..Self::default() }
    }

    pub fn is_poisoned(&self) -> bool {
        !self.causes.is_empty() && !self.is_open
    }
}

impl Part {
    pub fn whole(buffer: usize, len: usize) -> Self {
        Self { buffer, range: 0..len }
    }
}

impl Model {
    pub fn new(at_first: Told) -> Self {
        let memory =
            vec![WEIGHTS.map(Element::of).into(), vec![Element::of(0)], vec![Element::of(0)]];
        Self { memory, failures: Vec::new(), at_first, recoveries: 0 }
    }

    /// Gives the position of a new buffer of zeros.
    pub fn allocate(&mut self) -> usize {
        self.memory.push(vec![Element::of(0); LEN]);
        self.memory.len() - 1
    }

    pub fn at(&mut self, part: &Part) -> &mut [Element] {
        &mut self.memory[part.buffer][part.range.clone()]
    }

    pub fn apply(&mut self, operation: &Operation, gpu: usize) {
        match operation {
            Operation::Set { to, value, .. } => self.at(to).fill(Element::of(*value)),
            Operation::Copy { from, to } => {
                let elements = self.at(from).to_vec();
                self.at(to).clone_from_slice(&elements);
            }
            Operation::Launch { kernel, from, to, index, is_checked } => {
                let variable = &Part::whole(VARIABLES[gpu], 1);
                let from = if *kernel == Kernel::Recall { variable } else { from };
                let to = if *kernel == Kernel::Keep { variable } else { to };
                self.launch(*kernel, from, to, *index, *is_checked);
            }
        }
    }

    fn launch(&mut self, kernel: Kernel, from: &Part, to: &Part, index: u32, is_checked: bool) {
        let input = self.at(from).to_vec();
        let old = self.at(to).to_vec();
        let reads_output = kernel == Kernel::Add || !is_checked;
        let read = || input.iter().chain(old.iter().filter(|_| reads_output));
        let mut causes: BTreeSet<_> = read().flat_map(|it| it.causes.iter().copied()).collect();
        let is_poisoned = index != 0 || read().any(Element::is_poisoned);
        if index != 0 {
            causes.insert(self.failures.len());
            self.failures.push(Failure { index, told: self.at_first });
        }

        for (position, old) in old.iter().enumerate() {
            let operand = input[position % input.len()].value.filter(|_| index == 0);
            let value = match kernel {
                Kernel::Map => operand.map(|it| it.wrapping_add(1)),
                Kernel::Add => operand.zip(old.value).map(|(a, b)| a.wrapping_add(b)),
                Kernel::Keep | Kernel::Recall => operand,
            };
            // What the program has not been told of outlasts a right launch, and so does all in a variable.
            let told = |cause: &usize| match kernel {
                Kernel::Keep => Told::No,
                _ => self.failures[*cause].told,
            };
            let left = old.causes.iter().copied().filter(|cause| told(cause) != Told::Yes);
            let stays = old.is_poisoned() && old.causes.iter().all(|it| told(it) == Told::No);
            let causes: BTreeSet<_> = left.chain(causes.iter().copied()).collect();
            self.recoveries += usize::from(old.is_poisoned() && causes.is_empty());
            self.at(to)[position] = Element { value, causes, is_open: !is_poisoned && !stays };
        }
    }

    /// Notes that an error may have told of these failures.
    pub fn perhaps_told(&mut self, causes: impl IntoIterator<Item = usize>) {
        for cause in causes {
            let told = &mut self.failures[cause].told;
            *told = if *told == Told::No { Told::Perhaps } else { *told };
        }
    }
}
