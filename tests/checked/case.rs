//! One launch, described apart from any machine, and the ways to spoil it.

use std::sync::Arc;

use cuvise::{Launch, Pod};
use fastrand::Rng;

#[derive(Clone, Debug)]
pub struct Case {
    pub ptx: Arc<str>,
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub arguments: Vec<Argument>,
    /// Those that are no argument are declared, unless they are withheld.
    pub views: Vec<Memory>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Argument {
    /// By its position among the views.
    View(usize),
    Null,
    Byte(u8),
    Short(u16),
    Int(u32),
    Long(u64),
    Float(f32),
    #[cfg(feature = "toolkits")]
    Double(f64),
    Words([u32; 8]),
    /// A struct of two views and a count.
    Job([usize; 2], u32),
}

#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub bytes: Vec<u8>,
    pub is_mutable: bool,
    pub is_withheld: bool,
    /// How far it starts after a well aligned address.
    pub skew: usize,
    /// The addresses that its first words are set to.
    pub pointers: Vec<Pointer>,
}

#[derive(Clone, Copy, Debug)]
pub struct Pointer {
    pub view: usize,
    pub offset: i64,
}

impl Case {
    pub fn new(ptx: &Arc<str>, kernel: &str, blocks: u32, threads: u32) -> Self {
        Self {
            ptx: Arc::clone(ptx),
            kernel: kernel.into(),
            grid: [blocks, 1, 1],
            block: [threads, 1, 1],
            shared_bytes: 0,
            arguments: Vec::new(),
            views: Vec::new(),
        }
    }

    /// With at least `threads` threads.
    pub fn linear(ptx: &Arc<str>, kernel: &str, threads: usize) -> Self {
        Self::new(ptx, kernel, threads.div_ceil(32) as u32, 32)
    }

    pub fn launch(&self) -> Launch {
        Launch::new(self.grid, self.block).shared_memory(self.shared_bytes)
    }

    pub fn with(mut self, argument: Argument) -> Self {
        self.arguments.push(argument);
        self
    }

    pub fn int(self, value: usize) -> Self {
        self.with(Argument::Int(value as u32))
    }

    pub fn long(self, value: usize) -> Self {
        self.with(Argument::Long(value as u64))
    }

    pub fn input<T: Pod>(self, data: &[T]) -> Self {
        self.passing(Memory::of(data, false))
    }

    pub fn output<T: Pod>(self, data: &[T]) -> Self {
        self.passing(Memory::of(data, true))
    }

    /// Passes a table of pointers to these, which are declared.
    pub fn table(mut self, targets: impl IntoIterator<Item = Memory>) -> Self {
        let first = self.views.len();
        self.views.extend(targets);
        let pointers: Vec<_> =
            (first..self.views.len()).map(|view| Pointer { view, offset: 0 }).collect();
        self.passing(Memory { bytes: vec![0; 8 * pointers.len()], pointers, ..Memory::default() })
    }

    pub fn passing(mut self, memory: Memory) -> Self {
        self.views.push(memory);
        let position = self.views.len() - 1;
        self.with(Argument::View(position))
    }

    /// Makes one mistake of the kind that people make. It may happen to do no harm.
    pub fn spoil(&mut self, random: &mut Rng) {
        let position = random.usize(..self.views.len());
        let view = &mut self.views[position];
        let argument = random.usize(..self.arguments.len());
        match random.u8(..12) {
            0 => view.bytes.truncate(view.bytes.len().saturating_sub(random.usize(1..=8))),
            1 => view.bytes.truncate(random.usize(..=view.bytes.len())),
            2 => view.is_mutable = false,
            3 => view.skew = 1 << random.u8(..4),
            4 if view.pointers.is_empty() => {
                let wrong = random.choice([u32::MAX, 1 << 31, 1 << 30, 255, 100]).unwrap();
                let (words, _) = view.bytes.as_chunks_mut();
                random.choice(words).into_iter().for_each(|word| *word = wrong.to_le_bytes());
            }
            4 | 5 => {
                let offset = random.choice([-4, 1, 4, 64, 1 << 32]).unwrap();
                random.choice(&mut view.pointers).into_iter().for_each(|it| it.offset = offset);
            }
            6 => view.is_withheld = true,
            7 | 8 => match &mut self.arguments[argument] {
                Argument::Int(value) | Argument::Job(_, value) => {
                    *value = value.wrapping_add(random.u32(1..40))
                }
                Argument::Long(value) => *value = value.wrapping_add(random.u64(1..40)),
                view @ Argument::View(_) => *view = Argument::Null,
                _ => {}
            },
            9 => self.grid[random.usize(..2)] += 1,
            10 => self.block[random.usize(..2)] *= 2,
            _ => self.shared_bytes = self.shared_bytes.saturating_sub(1 << random.u8(..8)),
        }
    }
}

impl Memory {
    pub fn of<T: Pod>(data: &[T], is_mutable: bool) -> Self {
        Self { bytes: cuvise::bytemuck::cast_slice(data).to_vec(), is_mutable, ..Self::default() }
    }
}
