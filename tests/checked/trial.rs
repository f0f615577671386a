//! Making each launch twice, without checks and with, and comparing what comes of it.
//!
//! The simulator judges both. What it finds in the unchecked launch, the checked one must report,
//! and it must find nothing in the checked one. A launch that is proved is made once more, with all its tests.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use cuvise::internal::{general_launches, with_all_tests};
use cuvise::ptx::internal::cut::Builds;
use cuvise::{
    ArgList, Buffer, CheckedKernel, Context, Error, ErrorKind, Library, Proof, Result, Settings,
    Stream, Struct, View, ViewMut,
};
use cuvise_sim::{Kind, Machine, Report};

use crate::case::{Argument, Case, Memory, Pointer};

/// How far apart the views lie, so that no overrun of one lands in another.
const SPACING: usize = 6 << 20;

/// After a failure, each of four warps may go round each of six loops 1,024 times, at 40 steps a round.
const SETTINGS: &str = "gpu=sm_89,pools=off,uninitialised=off,steps=1000000";

/// The simulator knows where a view ends, but not always where one of these does.
const UNJUDGED: [&str; 4] = ["variable `", "constant `", "parameter `", "shared memory"];

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Unchecked,
    Checked,
    WithAllTests,
}

/// One machine, which lasts until a launch faults.
pub struct Side {
    way: Way,
    settings: &'static str,
    /// With the checked kernels that have been taken from each.
    libraries: HashMap<Arc<str>, (Library, HashMap<String, CheckedKernel>)>,
    stream: Stream,
    context: Context,
    machine: Machine,
    /// That of the latest checked launch.
    proof: Option<Proof>,
}

pub enum Outcome {
    /// With the bytes of each mutable view.
    Done(Vec<Vec<u8>>),
    Refused(Error),
    Violation(Error),
    Fault(Report),
}

pub struct Trial {
    unchecked: Side,
    checked: Side,
    with_all_tests: Side,
    pub tally: Tally,
}

#[derive(Default)]
pub struct Tally {
    pub right: usize,
    pub reported: usize,
    /// Reported, for the overrun of a variable that the simulator cannot see.
    pub stricter: usize,
    /// The driver refused the shape, the kernel never ends, or a race decides its result.
    pub unusable: usize,
    /// The checked launches that missed the fast path, as those do that have a misaligned view.
    pub slow: usize,
    /// Those that ran with no test, and with only those that need the GPU.
    pub proved: usize,
    pub lean: usize,
}

impl Side {
    /// Only the bounds are in question here.
    pub fn new(way: Way) -> Self {
        Self::with(way, "races=off")
    }

    pub fn with(way: Way, settings: &'static str) -> Self {
        let machine: Machine = format!("{SETTINGS},{settings}").parse().unwrap();
        let context = machine.context().unwrap();
        context.configure(Settings::default().block_cache(false));
        let stream = context.stream().unwrap();
        Self { way, settings, libraries: HashMap::new(), stream, context, machine, proof: None }
    }

    pub fn outcome(&mut self, case: &Case) -> Outcome {
        let result = self.launch(case);
        match (self.machine.reports().pop(), result) {
            (Some(report), _) => {
                *self = Self { proof: self.proof.take(), ..Self::with(self.way, self.settings) };
                Outcome::Fault(report)
            }
            (None, Ok(views)) => Outcome::Done(views),
            (None, Err(error)) if error.kind() == ErrorKind::Violation => {
                // Poisoned variables would spoil the next launch.
                if Builds::new([&*case.ptx]).unwrap().all()[0].has_state(&case.kernel) {
                    self.libraries.remove(&case.ptx);
                }
                Outcome::Violation(error)
            }
            (None, Err(error)) => Outcome::Refused(error),
        }
    }

    fn library(&mut self, case: &Case) -> &mut (Library, HashMap<String, CheckedKernel>) {
        if self.libraries.len() > 64 {
            self.libraries.clear();
        }
        let load = || (self.context.library(&*case.ptx).unwrap(), HashMap::new());
        self.libraries.entry(Arc::clone(&case.ptx)).or_insert_with(load)
    }

    fn checked(&mut self, case: &Case) -> Result<CheckedKernel> {
        let way = self.way;
        let (library, kernels) = self.library(case);
        if !kernels.contains_key(&case.kernel) {
            let mut kernel = library.checked(&case.kernel)?;
            if way == Way::WithAllTests {
                kernel = with_all_tests(&kernel)?;
            }
            kernels.insert(case.kernel.clone(), kernel);
        }
        Ok(kernels[&case.kernel].clone())
    }

    fn launch(&mut self, case: &Case) -> Result<Vec<Vec<u8>>> {
        let mut buffers = allocate(&self.stream, case)?;
        let mut views = lay_out(&self.stream, &mut buffers, case)?;
        let launch = case.launch();
        if self.way == Way::Unchecked {
            let kernel = self.library(case).0.kernel(&case.kernel)?;
            unsafe { self.stream.launch(&kernel, launch, arguments(case, &mut views))? };
        } else {
            let kernel = self.checked(case)?;
            let proof = kernel.proof(launch, arguments(case, &mut views))?;
            // A launch that has to compile misses the fast path.
            if proof.needs_all_tests() {
                kernel.prepare()?;
            }
            self.proof = Some(proof);
            self.stream.run(&kernel, launch, arguments(case, &mut views))?;
        }
        self.stream.synchronize()?;
        let written = views.iter().zip(&case.views).filter(|(_, memory)| memory.is_mutable);
        written.map(|(view, _)| self.stream.to_host(view)).collect()
    }

    /// It launches nothing.
    pub fn proof(&mut self, case: &Case) -> Proof {
        self.with_proofs(case, |proof| proof(case.shared_bytes, &[]))
    }

    /// `work` can ask for the proof with other shared memory, and with the first views cut to some lengths.
    pub fn with_proofs<T>(
        &mut self,
        case: &Case,
        work: impl FnOnce(&mut dyn FnMut(u32, &[usize]) -> Proof) -> T,
    ) -> T {
        let kernel = self.checked(case).unwrap();
        let mut buffers = allocate(&self.stream, case).unwrap();
        let mut views = lay_out(&self.stream, &mut buffers, case).unwrap();
        work(&mut |shared_bytes, lengths| {
            let cut = views.iter_mut().enumerate().map(|(position, view)| {
                view.slice_mut(..*lengths.get(position).unwrap_or(&view.len())).unwrap()
            });
            let launch = case.launch().shared_memory(shared_bytes);
            kernel.proof(launch, arguments(case, &mut Vec::from_iter(cut))).unwrap()
        })
    }
}

/// A wrong shape can have two threads update one element, and the result then depends on their order.
fn has_race(case: &Case) -> bool {
    let is_race = |kind| matches!(kind, Kind::GlobalRace | Kind::SharedRace);
    matches!(Side::with(Way::Unchecked, "races=on").outcome(case), Outcome::Fault(it) if is_race(it.kind()))
}

/// Each view has a buffer of its own, as only a launch of whole buffers takes the fast path. The
/// simulator gives out no address twice, so those that are reserved here leave a gap.
fn allocate(stream: &Stream, case: &Case) -> Result<Vec<Buffer<u8>>> {
    let context = stream.context();
    let driver = context.device().driver().table();
    let buffer = |memory: &Memory| {
        let mut gap = 0;
        unsafe {
            assert_eq!(driver.cuCtxPushCurrent_v2.unwrap()(context.as_raw()).0, 0);
            assert_eq!(driver.cuMemAddressReserve.unwrap()(&mut gap, SPACING, 0, 0, 0).0, 0);
            assert_eq!(driver.cuMemAddressFree.unwrap()(gap, SPACING).0, 0);
            assert_eq!(driver.cuCtxPopCurrent_v2.unwrap()(&mut context.as_raw()).0, 0);
        }
        stream.zeroed(memory.skew + memory.bytes.len())
    };
    case.views.iter().map(buffer).collect()
}

fn lay_out<'a>(
    stream: &Stream,
    buffers: &'a mut [Buffer<u8>],
    case: &Case,
) -> Result<Vec<ViewMut<'a, u8>>> {
    let views = buffers.iter_mut().zip(&case.views).map(|(it, memory)| it.slice_mut(memory.skew..));
    let mut views = views.collect::<Result<Vec<_>>>()?;
    let addresses: Vec<_> = views.iter().map(ViewMut::address).collect();
    for (view, memory) in views.iter_mut().zip(&case.views) {
        let mut bytes = memory.bytes.clone();
        for (word, &Pointer { view, offset }) in
            bytes.as_chunks_mut().0.iter_mut().zip(&memory.pointers)
        {
            *word = addresses[view].wrapping_add_signed(offset).to_le_bytes();
        }
        stream.upload(&bytes, view)?;
    }
    Ok(views)
}

fn arguments<'a>(case: &Case, views: &'a mut [ViewMut<'_, u8>]) -> ArgList<'a> {
    let mut left: Vec<_> = views.iter_mut().zip(&case.views).map(Some).collect();
    let mut list = ArgList::new();
    for argument in &case.arguments {
        match *argument {
            Argument::View(position) => match left[position].take().unwrap() {
                (view, memory) if memory.is_mutable => list.push(view),
                (view, _) => list.push(&*view),
            },
            Argument::Null => list.push(None::<View<'_, u8>>),
            Argument::Byte(value) => list.push(value),
            Argument::Short(value) => list.push(value),
            Argument::Int(value) => list.push(value),
            Argument::Long(value) => list.push(value),
            Argument::Float(value) => list.push(value),
            #[cfg(feature = "toolkits")]
            Argument::Double(value) => list.push(value),
            Argument::Words(words) => list.push(words),
            Argument::Job(positions, count) => {
                match positions.map(|position| left[position].take().unwrap()) {
                    [(input, _), (output, memory)] if memory.is_mutable => {
                        list.push(Struct((&*input, output, count)))
                    }
                    [(input, _), (output, _)] => list.push(Struct((&*input, &*output, count))),
                }
            }
        };
    }
    for (view, memory) in left.into_iter().flatten().filter(|(_, memory)| !memory.is_withheld) {
        if memory.is_mutable {
            list.writes(view)
        } else {
            list.reads(&*view)
        };
    }
    list
}

impl Trial {
    pub fn new() -> Self {
        let [unchecked, checked, with_all_tests] =
            [Way::Unchecked, Way::Checked, Way::WithAllTests].map(Side::new);
        Self { unchecked, checked, with_all_tests, tally: Tally::default() }
    }

    /// Fails unless all ways agree. With `is_right`, none may find anything.
    pub fn compare(&mut self, case: &Case, is_right: bool) -> Result<(), String> {
        let tally = &mut self.tally;
        let unchecked = self.unchecked.outcome(case);
        let before = general_launches();
        let checked = self.checked.outcome(case);
        tally.slow += usize::from(general_launches() > before);
        *tally.count_for(case, is_right, &unchecked, &checked)? += 1;
        if let Some(proof) = self.checked.proof.take().filter(|it| !it.needs_all_tests()) {
            *(if proof.is_complete() { &mut tally.proved } else { &mut tally.lean }) += 1;
            tally.count_for(case, is_right, &unchecked, &self.with_all_tests.outcome(case))?;
        }
        Ok(())
    }
}

pub fn is_access(report: &Report) -> bool {
    matches!(report.kind(), Kind::OutOfBounds | Kind::Misaligned | Kind::Trap | Kind::Assertion)
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done(_) => f.write_str("nothing is found"),
            Self::Refused(error) | Self::Violation(error) => error.fmt(f),
            Self::Fault(report) => write!(f, "the simulator finds {report}"),
        }
    }
}

impl Tally {
    fn count_for(
        &mut self,
        case: &Case,
        is_right: bool,
        unchecked: &Outcome,
        checked: &Outcome,
    ) -> Result<&mut usize, String> {
        use Outcome::{Done, Fault, Refused, Violation};
        let is_endless =
            |report: &Report| matches!(report.kind(), Kind::StepLimit | Kind::Deadlock);
        let is_unjudged =
            |error: &Error| UNJUDGED.iter().any(|words| error.to_string().contains(words));
        Ok(match (unchecked, checked) {
            (Done(unchecked), Done(checked)) if unchecked == checked => &mut self.right,
            (Done(_), Done(_)) if !is_right && has_race(case) => &mut self.unusable,
            (Done(_), Done(_)) => return Err("the checks have changed the result".into()),
            _ if is_right => {
                return Err(format!("a right launch: {unchecked}\nwith checks: {checked}"));
            }
            (Fault(report), Violation(_)) if is_access(report) => &mut self.reported,
            (Done(_), Violation(error)) if is_unjudged(error) => &mut self.stricter,
            (Refused(_), Refused(error)) if error.call() == Some("cuLaunchKernel") => {
                &mut self.unusable
            }
            (Fault(unchecked), Fault(checked)) if is_endless(unchecked) && is_endless(checked) => {
                &mut self.unusable
            }
            _ => return Err(format!("without checks: {unchecked}\nwith checks: {checked}")),
        })
    }

    /// Prints it, and fails if the launches were too one-sided to show much.
    pub fn conclude(&self, title: &str) {
        let Self { right, reported, stricter, unusable, slow, proved, lean } = *self;
        let all = right + reported + stricter + unusable;
        println!(
            "{all} launches of {title}: {right} right, {reported} faulty and reported, {stricter} more reported \
             for overrunning a variable, {unusable} unusable; {} took the fast path, {proved} were \
             proved and {lean} ran lean",
            all - slow
        );
        assert!(slow < all / 5);
        assert!(
            right > all / 5 && reported > all / 5 && stricter <= all / 50 && unusable <= all / 20
        );
    }
}
