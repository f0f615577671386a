//! Ordering behind a kernel that takes 50 ms, so that a missing wait shows on a GPU too.
//!
//! Each scenario runs twice. The second time is the control: the kernel gets bare addresses, which
//! takes the wait away, and the answer must then be wrong. Otherwise the first time proved nothing.

use cuvise::{ArgList, Buffer, Kernel, Launch, Result, Stream, View, ViewMut};
use cuvise_sim::Kind;
use pollster::block_on;

use crate::{Rig, Test};

pub const TESTS: &[Test] = tests_of![
    #[alone]
    read_waits_for_a_late_write,
    #[alone]
    write_waits_for_a_late_read,
    #[alone]
    write_waits_for_a_late_write,
    #[alone]
    view_waits_for_a_late_write_to_the_whole,
    #[alone]
    reuse_of_a_dropped_block_waits_for_a_late_read,
    #[alone]
    host_waits_for_a_late_write_to_pinned_memory,
    #[alone]
    async_download_waits_for_a_late_write,
    #[alone]
    replay_waits_for_a_late_write,
    #[alone]
    foreign_work_waits_for_a_late_write,
    #[alone]
    awaited_event_comes_after_a_late_write,
    #[alone]
    write_to_a_variable_waits_for_a_late_read,
    uploads_behind_late_work_keep_their_bytes,
];

const MILLISECONDS: u32 = 50;
const OLD: u32 = 1;
const NEW: u32 = 2;

/// A second stream, with the slow kernel.
struct Late {
    stream: Stream,
    kernel: Kernel,
    is_control: bool,
}

impl Late {
    fn new(rig: &Rig, is_control: bool) -> Result<Self> {
        let stream = rig.context.stream()?;
        let kernel = rig.context.load_ptx(kernels::LATE)?.kernel("late_copy")?;
        // The first use of a kernel or a memset loads code, which waits for running kernels.
        let from = stream.filled(1, OLD)?;
        let mut to = stream.zeroed::<u32>(1)?;
        stream.copy(&from, &mut to)?;
        unsafe { stream.launch(&kernel, Launch::new(1, 1), (&from, &mut to, 0u32))? };
        stream.synchronize()?;
        Ok(Self { stream, kernel, is_control })
    }

    /// Copies the first word late, after all that was queued before has finished.
    fn copy<'a>(
        &self,
        from: impl Into<View<'a, u32>>,
        to: impl Into<ViewMut<'a, u32>>,
    ) -> Result<()> {
        let from = from.into();
        let to = to.into();
        self.stream.context().synchronize()?;
        if self.is_control {
            return self.copy_untracked(from.address(), to.address());
        }
        unsafe { self.stream.launch(&self.kernel, Launch::new(1, 1), (from, to, MILLISECONDS)) }
    }

    fn copy_untracked(&self, from: u64, to: u64) -> Result<()> {
        unsafe { self.stream.launch(&self.kernel, Launch::new(1, 1), (from, to, MILLISECONDS)) }
    }
}

/// `scenario` gets a word that holds `NEW` and one that holds `OLD`, and must come up with `NEW`.
fn check(
    rig: &Rig,
    scenario: impl Fn(&Late, &mut Buffer<u32>, &mut Buffer<u32>) -> Result<u32>,
) -> Result<()> {
    for is_control in [false, true] {
        // Unloading the last round's module waits for the GPU. Left to the release thread, that could
        // happen while the control's kernel is pending, and stand in for the wait that it lacks.
        rig.context.trim()?;
        let late = Late::new(rig, is_control)?;
        let mut new = rig.stream.filled(1, NEW)?;
        let mut old = rig.stream.filled(1, OLD)?;
        if is_control {
            assert!(rig.machine.iter().all(|machine| machine.reports().is_empty()));
        }
        let answer = scenario(&late, &mut new, &mut old);
        // The simulator answers the control's race with a fault. It cannot see the host read pinned
        // memory, so that control shows itself by its answer alone.
        let has_faulted = late.stream.synchronize().is_err();
        if is_control && has_faulted {
            rig.plant(Kind::StreamRace);
        }
        match answer {
            Err(_) if is_control && rig.is_simulated() => {}
            answer if is_control => assert_ne!(answer?, NEW, "the control shows no missing wait"),
            answer => assert_eq!(answer?, NEW),
        }
    }
    Ok(())
}

fn read_waits_for_a_late_write(rig: &Rig) -> Result<()> {
    check(rig, |late, new, old| {
        late.copy(&*new, &mut *old)?;
        Ok(rig.stream.to_host(&*old)?[0])
    })
}

fn write_waits_for_a_late_read(rig: &Rig) -> Result<()> {
    check(rig, |late, new, old| {
        late.copy(&*new, &mut *old)?;
        rig.stream.upload(&[OLD], new)?;
        rig.stream.synchronize()?;
        Ok(late.stream.to_host(&*old)?[0])
    })
}

fn write_waits_for_a_late_write(rig: &Rig) -> Result<()> {
    check(rig, |late, new, old| {
        late.copy(&*old, &mut *new)?;
        rig.stream.fill(&mut *new, NEW)?;
        rig.stream.synchronize()?;
        Ok(late.stream.to_host(&*new)?[0])
    })
}

fn view_waits_for_a_late_write_to_the_whole(rig: &Rig) -> Result<()> {
    check(rig, |late, new, _| {
        let mut whole = rig.stream.filled(4, OLD)?;
        late.copy(&*new, &mut whole)?;
        let answer = rig.stream.to_host(whole.slice(..1)?)?[0];
        late.stream.synchronize().map(|()| answer)
    })
}

fn reuse_of_a_dropped_block_waits_for_a_late_read(rig: &Rig) -> Result<()> {
    check(rig, |late, _, old| {
        // In the control the block goes to the stream's cache, so the late read stays in bounds.
        let dropped = rig.stream.filled(3, NEW)?;
        late.copy(&dropped, &mut *old)?;
        drop(dropped);
        let _successor = rig.stream.filled(3, OLD)?;
        rig.stream.synchronize()?;
        Ok(late.stream.to_host(&*old)?[0])
    })
}

fn host_waits_for_a_late_write_to_pinned_memory(rig: &Rig) -> Result<()> {
    check(rig, |late, new, _| {
        let mut pinned = rig.context.pinned::<u32>(1)?;
        late.copy(&*new, &mut pinned)?;
        let answer = pinned.read()?[0];
        late.stream.synchronize().map(|()| answer)
    })
}

fn async_download_waits_for_a_late_write(rig: &Rig) -> Result<()> {
    check(rig, |late, new, old| {
        late.copy(&*new, &mut *old)?;
        Ok(block_on(rig.stream.to_host_async(&*old))?[0])
    })
}

fn replay_waits_for_a_late_write(rig: &Rig) -> Result<()> {
    check(rig, |late, new, old| {
        let mut result = rig.stream.filled(1, OLD)?;
        let graph = rig.context.capture(|graph| graph.copy(&*old, &mut result))?;
        rig.stream.replay(&graph)?;
        late.copy(&*new, old)?;
        rig.stream.replay(&graph)?;
        Ok(rig.stream.to_host(&result)?[0])
    })
}

fn foreign_work_waits_for_a_late_write(rig: &Rig) -> Result<()> {
    check(rig, |late, new, old| {
        let mut result = rig.stream.filled(1, OLD)?;
        let to = result.address();
        let from = old.address();
        let copy = rig.driver.table().cuMemcpyAsync.unwrap();
        late.copy(&*new, &mut *old)?;
        let mut uses = ArgList::new();
        uses.reads(&*old).writes(&mut result);
        rig.stream.external(&uses, |stream| unsafe { copy(to, from, 4, stream) })?;
        drop(uses);
        Ok(rig.stream.to_host(&result)?[0])
    })
}

/// Here only the event orders the two, and the control does not wait for it.
fn awaited_event_comes_after_a_late_write(rig: &Rig) -> Result<()> {
    check(rig, |late, new, old| {
        rig.stream.synchronize()?;
        late.copy_untracked(new.address(), old.address())?;
        let event = late.stream.event()?;
        if !late.is_control {
            block_on((&event).into_future())?;
        }
        Ok(rig.stream.to_host(&*old)?[0])
    })
}

/// The control writes the variable as if it were a buffer that no kernel uses.
fn write_to_a_variable_waits_for_a_late_read(rig: &Rig) -> Result<()> {
    check(rig, |late, _, old| {
        let module = late.kernel.module();
        let find = rig.driver.table().cuModuleGetGlobal_v2.unwrap();
        let mut address = 0;
        let _current = rig.context.enter()?;
        unsafe { find(&mut address, &mut 0, module.as_raw(), c"variable".as_ptr()) };
        rig.stream.write_global(module, "variable", &[NEW])?;
        rig.context.synchronize()?;
        late.copy_untracked(address, old.address())?;
        if late.is_control {
            let mut variable = unsafe { rig.stream.adopt(address, 1, module.clone()) }?;
            rig.stream.upload(&[OLD], &mut variable)?;
        } else {
            rig.stream.write_global(module, "variable", &[OLD])?;
        }
        rig.stream.synchronize()?;
        Ok(late.stream.to_host(&*old)?[0])
    })
}

/// More uploads than the stream's share of pinned memory holds, each from the same slice.
fn uploads_behind_late_work_keep_their_bytes(rig: &Rig) -> Result<()> {
    let late = Late::new(rig, false)?;
    for len in [20_000, 100_000] {
        let from = rig.stream.filled(1, NEW)?;
        late.copy(&from, &mut rig.stream.filled(1, OLD)?)?;
        let mut data = vec![0; len];
        let upload = |value| {
            data.fill(value);
            late.stream.to_device(&data)
        };
        let buffers = (0..20u32).map(upload).collect::<Result<Vec<_>>>()?;
        for (buffer, value) in buffers.iter().zip(0..) {
            assert!(rig.stream.to_host(buffer)? == vec![value; len]);
        }
    }
    Ok(())
}
