//! One thread's random work, done on the streams and in the model alike.

use std::collections::{BTreeSet, HashMap};

use cuvise::memory::Pinned;
use cuvise::{
    ArgList, Buffer, Error, ErrorKind, Graph, Launch, Library, Result, Stream, View, ViewMut,
};
use fastrand::Rng;
use futures_util::FutureExt;

use super::model::{Element, Kernel, LEN, Model, Operation, Part, SHARED, Told, VARIABLES};
use super::{STREAMS, World};

const BUFFERS: usize = 6;

/// Every thread first loads `probe[index]`, so that a wrong index stops them all.
fn ptx() -> String {
    let kernel = |name: &str, body: &str| {
        format!(
            ".visible .entry {name}(.param .u64 probe, .param .u32 index, .param .u64 from, .param .u32 len,
            .param .u64 to) {{ .reg .b32 %i, %v, %w; .reg .b64 %from, %to;
            ld.param.u64 %from, [probe]; ld.param.u32 %v, [index]; mad.wide.u32 %from, %v, 4, %from;
            ld.volatile.global.u32 %v, [%from];
            mov.u32 %i, %tid.x; ld.param.u32 %w, [len]; rem.u32 %w, %i, %w;
            ld.param.u64 %from, [from]; mad.wide.u32 %from, %w, 4, %from;
            ld.param.u64 %to, [to]; mad.wide.u32 %to, %i, 4, %to; {body} }}\n"
        )
    };
    let load = "ld.global.u32 %v, [%from];";
    let store = "st.global.u32 [%to], %v;";
    [
        ".version 7.0\n.target sm_60\n.address_size 64\n.global .u32 variable;\n".to_owned(),
        kernel("Map", &format!("{load} add.u32 %v, %v, 1; {store}")),
        kernel("Add", &format!("{load} ld.global.u32 %w, [%to]; add.u32 %v, %v, %w; {store}")),
        kernel("Keep", &format!("{load} st.global.u32 [variable], %v;")),
        kernel("Recall", &format!("ld.global.u32 %v, [variable]; {store}")),
    ]
    .concat()
}

/// How many reads the model called sound, poisoned or either, and what else has happened.
#[derive(Debug, Default)]
pub struct Tally {
    pub sound: usize,
    pub poisoned: usize,
    pub open: usize,
    pub failures: usize,
    pub recoveries: usize,
    pub cancelled: usize,
    pub replays: usize,
}

struct Recorded {
    graph: Graph,
    gpu: usize,
    operations: Vec<Operation>,
    /// The buffer that it makes.
    own: usize,
}

pub struct Program<'w> {
    world: &'w World,
    random: Rng,
    model: Model,
    /// By their positions in the model.
    buffers: HashMap<usize, Buffer<u32>>,
    /// The positions of those that are in use.
    slots: Vec<usize>,
    pinned: Buffer<u32, Pinned>,
    libraries: [Library; 2],
    graphs: Vec<Recorded>,
    next_index: u32,
    tally: Tally,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.sound += other.sound;
        self.poisoned += other.poisoned;
        self.open += other.open;
        self.failures += other.failures;
        self.recoveries += other.recoveries;
        self.cancelled += other.cancelled;
        self.replays += other.replays;
    }
}

impl<'w> Program<'w> {
    pub(super) fn new(world: &'w World, seed: u64) -> Result<Self> {
        let at_first = if world.has_waits && world.threads > 1 { Told::Perhaps } else { Told::No };
        let mut program = Self {
            world,
            random: Rng::with_seed(seed),
            model: Model::new(at_first),
            buffers: HashMap::new(),
            slots: Vec::new(),
            pinned: world.contexts[0].pinned(LEN)?,
            libraries: [world.contexts[0].library(ptx())?, world.contexts[1].library(ptx())?],
            graphs: Vec::new(),
            next_index: 1_000_000 * (1 + seed as u32 % 8),
            tally: Tally::default(),
        };
        for gpu in (0..BUFFERS).map(|slot| slot % 2) {
            let buffer = program.allocate(&program.stream(gpu))?;
            program.slots.push(buffer);
        }
        Ok(program)
    }

    pub fn step(&mut self) -> Result<()> {
        let number = self.random.usize(..STREAMS);
        let stream = self.stream(number);
        let gpu = number % 2;
        let slot = self.random.usize(..BUFFERS);
        match self.random.u32(..100) {
            0..48 => {
                let operation = self.operation(&self.slots.clone());
                self.queue(&operation, &stream, gpu)?;
                self.model.apply(&operation, gpu);
            }
            48..72 => self.read(&stream, self.slots[slot])?,
            72..75 => self.use_variable(&stream, gpu)?,
            75..80 => {
                self.buffers.remove(&self.slots[slot]);
                self.slots[slot] = self.allocate(&stream)?;
            }
            80..83 => {
                self.buffers[&self.slots[slot]].clear_poison();
                self.model.memory[self.slots[slot]].iter_mut().for_each(|it| it.causes.clear());
            }
            83..85 => self.record(gpu, slot)?,
            85..92 => self.replay(number)?,
            92..94 => {
                let new = self.world.contexts[gpu].stream()?;
                let _old = std::mem::replace(&mut *self.world.streams[number].lock().unwrap(), new);
            }
            94..96 => stream.wait(&self.stream(slot % STREAMS).event()?)?,
            _ if self.world.has_waits => self.wait(&stream),
            _ => self.world.contexts[gpu].trim()?,
        }
        Ok(())
    }

    /// Reads each element by itself.
    pub fn finish(mut self) -> Result<Tally> {
        let stream = self.stream(0);
        for buffer in self.slots.clone() {
            for at in 0..LEN {
                let part = Part { buffer, range: at..at + 1 };
                self.judge(&part, stream.to_host(self.view(&part)?));
            }
        }
        let Model { failures, recoveries, .. } = self.model;
        Ok(Tally { failures: failures.len(), recoveries, ..self.tally })
    }

    fn stream(&self, number: usize) -> Stream {
        self.world.streams[number].lock().unwrap().clone()
    }

    fn allocate(&mut self, stream: &Stream) -> Result<usize> {
        let position = self.model.allocate();
        self.buffers.insert(position, stream.zeroed(LEN)?);
        Ok(position)
    }

    fn part(&mut self, buffer: usize, len: usize) -> Part {
        let start = self.random.usize(..=LEN - len);
        Part { buffer, range: start..start + len }
    }

    fn len(&mut self) -> usize {
        if self.random.bool() { LEN } else { self.random.usize(1..LEN) }
    }

    fn operation(&mut self, buffers: &[usize]) -> Operation {
        let target = self.random.choice(buffers).copied().unwrap();
        let source = self.random.choice(buffers).copied().filter(|&it| it != target);
        let source = source.unwrap_or(SHARED);
        let len = self.len();
        let to = self.part(target, len);
        match self.random.u32(..10) {
            0..2 => {
                Operation::Set { to, value: self.random.u32(..), is_upload: self.random.bool() }
            }
            2..4 => Operation::Copy { from: self.part(source, len), to },
            _ => {
                use Kernel::{Add, Keep, Map, Recall};
                let kernel =
                    self.random.choice([Map, Map, Map, Map, Add, Add, Keep, Recall]).unwrap();
                let source_len = self.len();
                let from = self.part(source, source_len);
                self.next_index += 1;
                let index = if self.random.u32(..6) == 0 { self.next_index } else { 0 };
                // Only checked kernels are ordered by their variables.
                let is_checked =
                    index != 0 || matches!(kernel, Keep | Recall) || self.random.u32(..4) > 0;
                Operation::Launch { kernel, from, to, index, is_checked }
            }
        }
    }

    fn view(&self, part: &Part) -> Result<View<'_, u32>> {
        self.buffers.get(&part.buffer).unwrap_or(&self.world.weights).slice(part.range.clone())
    }

    fn view_mut(&self, part: &Part) -> Result<ViewMut<'_, u32>> {
        self.buffers[&part.buffer].alias_mut().into_slice(part.range.clone())
    }

    fn queue(&self, operation: &Operation, stream: &Stream, gpu: usize) -> Result<()> {
        match *operation {
            Operation::Set { ref to, value, is_upload: true } => {
                stream.upload(&vec![value; to.range.len()], self.view_mut(to)?)
            }
            Operation::Set { ref to, value, .. } => stream.fill(self.view_mut(to)?, value),
            Operation::Copy { ref from, ref to } => {
                stream.copy(self.view(from)?, self.view_mut(to)?)
            }
            Operation::Launch { kernel, ref from, ref to, index, is_checked } => {
                let name = format!("{kernel:?}");
                let threads = if kernel == Kernel::Keep { 1 } else { to.range.len() };
                let launch = Launch::new(1, threads as u32);
                let arguments = (
                    &self.world.weights,
                    index,
                    (kernel != Kernel::Recall).then_some(self.view(from)?),
                    from.range.len() as u32,
                    (kernel != Kernel::Keep).then_some(self.view_mut(to)?),
                );
                match is_checked {
                    true => stream.run(&self.libraries[gpu].checked(&name)?, launch, arguments),
                    false => unsafe {
                        stream.launch(&self.libraries[gpu].kernel(&name)?, launch, arguments)
                    },
                }
            }
        }
    }

    fn read(&mut self, stream: &Stream, buffer: usize) -> Result<()> {
        let len = self.len();
        let part = self.part(buffer, len);
        let way = self.random.u32(..6);
        let view = self.buffers[&buffer].slice(part.range.clone())?;
        let result = match way {
            0 => pollster::block_on(stream.to_host_async(view)),
            1 => {
                stream.fill(&mut self.pinned, 0)?;
                stream.copy(view, self.pinned.slice_mut(..len)?)?;
                self.pinned.read().map(|elements| elements[..len].to_vec())
            }
            2 => stream
                .external(ArgList::new().reads(view), |_| ())
                .map(|()| stream.to_host(view).unwrap()),
            3 => match stream.to_host_async(view).now_or_never() {
                Some(result) => result,
                None => {
                    self.tally.cancelled += 1;
                    return Ok(());
                }
            },
            _ => stream.to_host(view),
        };
        self.judge(&part, result);
        Ok(())
    }

    fn use_variable(&mut self, stream: &Stream, gpu: usize) -> Result<()> {
        let module = self.libraries[gpu].checked("Keep")?.module().clone();
        let part = Part::whole(VARIABLES[gpu], 1);
        self.judge(&part, stream.read_global(&module, "variable"));
        if self.random.bool() {
            stream.write_global(&module, "variable", &[5u32])?;
            self.model.at(&part).fill(Element::of(5));
        }
        Ok(())
    }

    /// The graph's own buffer is dropped inside it, or takes the place of `slot`.
    fn record(&mut self, gpu: usize, slot: usize) -> Result<()> {
        let own = self.model.allocate();
        let buffers = [&self.slots[..], &[own, own]].concat();
        let operations: Vec<_> =
            (0..self.random.usize(1..7)).map(|_| self.operation(&buffers)).collect();
        let is_kept = self.random.bool();
        let (graph, ()) = self.world.contexts[gpu].record(|stream| {
            self.buffers.insert(own, stream.zeroed(LEN)?);
            operations.iter().try_for_each(|operation| self.queue(operation, stream, gpu))?;
            let gone = if is_kept { std::mem::replace(&mut self.slots[slot], own) } else { own };
            self.buffers.remove(&gone);
            Ok::<_, Error>(())
        })?;
        self.graphs.truncate(2);
        self.graphs.insert(0, Recorded { graph, gpu, operations, own });
        Ok(())
    }

    fn replay(&mut self, number: usize) -> Result<()> {
        let Some(Recorded { graph, gpu, operations, own }) = self.random.choice(&self.graphs)
        else {
            return Ok(());
        };
        self.stream(number / 2 * 2 + gpu).replay(graph)?;
        self.model.memory[*own].fill(Element::of(0));
        operations.iter().for_each(|operation| self.model.apply(operation, *gpu));
        self.tally.replays += 1;
        Ok(())
    }

    fn wait(&mut self, stream: &Stream) {
        let is_for_all = self.random.u32(..3) == 0;
        let results = match is_for_all {
            true => self.world.contexts.iter().map(|context| context.synchronize()).collect(),
            false if self.random.bool() => vec![stream.synchronize()],
            false => vec![pollster::block_on(stream.event().unwrap().into_future())],
        };
        let errors: Vec<_> = results.into_iter().filter_map(Result::err).collect();
        let failures = &mut self.model.failures;
        for error in &errors {
            let index = index_in(error);
            let is_news = failures.iter().any(|it| it.index == index && it.told != Told::Yes);
            assert!(is_news || self.world.threads > 1, "told twice: {error}");
        }
        if is_for_all {
            let is_untold = failures.iter().any(|failure| failure.told == Told::No);
            assert!(!is_untold || !errors.is_empty(), "a violation is lost");
        }
        if is_for_all && self.world.threads == 1 {
            failures.iter_mut().for_each(|failure| failure.told = Told::Yes);
        } else if !errors.is_empty() {
            self.model.perhaps_told(0..self.model.failures.len());
        }
    }

    fn judge(&mut self, part: &Part, result: Result<Vec<u32>>) {
        let elements = self.model.at(part).to_vec();
        let causes: BTreeSet<_> =
            elements.iter().flat_map(|it| it.causes.iter().copied()).collect();
        let is_poisoned = elements.iter().any(Element::is_poisoned);
        *match (is_poisoned, causes.is_empty()) {
            (true, _) => &mut self.tally.poisoned,
            (false, true) => &mut self.tally.sound,
            (false, false) => &mut self.tally.open,
        } += 1;
        match result {
            Ok(values) => {
                assert!(!is_poisoned, "{part:?} gives {values:?}, and is {elements:?}");
                let is_right =
                    |(value, it): (&u32, &Element)| it.value.is_none_or(|it| it == *value);
                assert!(values.iter().zip(&elements).all(is_right), "{values:?} for {elements:?}");
                self.model.at(part).iter_mut().for_each(|element| element.causes.clear());
            }
            Err(error) => {
                let index = index_in(&error);
                let is_named = |cause: &&usize| self.model.failures[**cause].index == index;
                match causes.iter().filter(is_named).collect::<Vec<_>>()[..] {
                    [] => panic!("{part:?} is {elements:?}, and gives {error}"),
                    [&only] => self.model.failures[only].told = Told::Yes,
                    _ => {}
                }
                self.model.perhaps_told(causes);
            }
        }
    }
}

fn index_in(error: &Error) -> u32 {
    assert_eq!(error.kind(), ErrorKind::Violation, "{error}");
    let message = error.to_string();
    let (_, rest) = message.split_once("the index is ").unwrap();
    rest.split(' ').next().unwrap().parse().unwrap()
}
