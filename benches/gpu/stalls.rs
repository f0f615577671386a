//! How long calls take while another stream runs a long kernel. One that takes about as long as the
//! kernel has waited for it.

use std::ffi::CStr;
use std::pin::pin;
use std::ptr::null_mut;
use std::task::Waker;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use cuvise::sys::CUresult;
use cuvise::{Context, Kernel, Launch, Stream};

use super::Bench;
use super::measure::{row, table, time};

const SPIN_MILLISECONDS: u32 = 200;
const SAMPLES: usize = 3;
const EMPTY: &CStr = c".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry k() { ret; }";

struct Rig<'a> {
    context: &'a Context,
    busy: Stream,
    late_copy: Kernel,
}

impl Rig<'_> {
    /// Prints a row: the longest that `act` takes on what `prepare` made, on an idle and a busy GPU.
    fn measure<T, U>(
        &self,
        name: &str,
        prepare: impl Fn() -> Result<T>,
        act: impl Fn(T) -> Result<U>,
    ) -> Result<()> {
        let from = self.busy.zeroed::<u32>(1)?;
        let mut to = self.busy.zeroed::<u32>(1)?;
        let mut sample = |milliseconds: u32| -> Result<Duration> {
            let subject = prepare()?;
            self.context.synchronize()?;
            unsafe {
                self.busy.launch(
                    &self.late_copy,
                    Launch::new(1, 1),
                    (&from, &mut to, milliseconds),
                )?
            };
            // It has started by then.
            thread::sleep(Duration::from_millis(5));
            let mut outcome = None;
            let elapsed = time(|| act(subject).map(|value| outcome = Some(value)))?;
            drop(outcome);
            self.context.trim()?;
            Ok(elapsed)
        };
        sample(0)?;
        let mut longest = |milliseconds| {
            (0..SAMPLES)
                .try_fold(Duration::ZERO, |most, _| sample(milliseconds).map(|it| it.max(most)))
        };
        row(name, [longest(0)?, longest(SPIN_MILLISECONDS)?].map(|time| format!("{time:.2?}")));
        Ok(())
    }

    fn dropping<T>(&self, what: &str, make: impl Fn() -> cuvise::Result<T>) -> Result<()> {
        let act = |value| {
            drop(value);
            Ok(())
        };
        self.measure(&format!("Dropping {what}"), || Ok(make()?), act)
    }

    fn calling<T>(&self, name: &str, call: impl Fn() -> cuvise::Result<T>) -> Result<()> {
        self.measure(name, || Ok(()), |()| Ok(call()?))
    }
}

pub fn stalls(bench: &Bench) -> Result<()> {
    let context = &bench.context;
    let _current = context.enter()?;
    let late_copy = context.load_ptx(kernels::LATE)?.kernel("late_copy")?;
    let rig = Rig { context, busy: context.stream()?, late_copy };
    let busy = format!("While a kernel of {SPIN_MILLISECONDS} ms runs");
    table(
        &format!("Waits for another stream, the longest of {SAMPLES}"),
        &["On an idle GPU", &busy],
    );
    library_calls(&rig)?;
    driver_calls(&rig)
}

fn library_calls(rig: &Rig<'_>) -> Result<()> {
    let context = rig.context;
    let idle = context.stream()?;
    let word = idle.to_device(&[1u32])?;
    let large = vec![0u8; 8 << 20];
    rig.dropping("a buffer", || idle.zeroed::<u8>(4 << 20))?;
    rig.dropping("a plain buffer", || idle.plain::<u8>(4))?;
    rig.dropping("a pinned buffer", || context.pinned::<u8>(4096))?;
    rig.dropping("a module", || context.load_ptx(kernels::SAXPY))?;
    rig.dropping("a stream", || context.stream())?;
    rig.dropping("a graph", || context.capture(|graph| graph.fill(&mut idle.zeroed(1)?, 1u8)))?;
    rig.calling("`stream`", || context.stream())?;
    rig.calling("`zeroed` of 4 MiB, from an empty pool", || idle.zeroed::<u8>(4 << 20))?;
    rig.calling("`pinned`", || context.pinned::<u8>(4096))?;
    rig.calling("Loading a module and its kernel", || {
        context.load_ptx(kernels::SAXPY)?.kernel("saxpy")
    })?;
    rig.calling("`to_host` of 4 bytes", || idle.to_host(&word))?;
    rig.calling("`to_device` and `to_host` of 8 MiB", || idle.to_host(&idle.to_device(&large)?))?;
    rig.calling("Awaiting an idle stream", || pollster::block_on((&idle).into_future()))?;
    rig.calling("A `poll` of a download on the busy stream", || {
        let download = pin!(rig.busy.to_host_async(&word));
        Ok(download.poll(&mut std::task::Context::from_waker(Waker::noop())).is_ready())
    })?;

    // A driver may hold a lock while it waits, and so stop other threads too.
    let while_releasing = |doomed| {
        drop(doomed);
        thread::sleep(Duration::from_millis(2));
        Ok(idle.to_host(&word)?)
    };
    let name = "A sleep of 2 ms and `to_host`, while the release thread frees memory";
    rig.measure(name, || Ok(idle.plain::<u8>(4)?), while_releasing)
}

fn driver_calls(rig: &Rig<'_>) -> Result<()> {
    let api = rig.context.device().driver().table();
    let check = |result: CUresult| {
        ensure!(result == CUresult::CUDA_SUCCESS, "the driver said {result:?}");
        Ok(())
    };
    let pin = || {
        let mut memory = null_mut();
        check(unsafe { api.cuMemHostAlloc.unwrap()(&mut memory, 4096, 0) }).map(|()| memory)
    };
    let allocate = || {
        let mut memory = 0;
        check(unsafe { api.cuMemAlloc_v2.unwrap()(&mut memory, 4 << 20) }).map(|()| memory)
    };
    let allocate_from_pool = || {
        let mut memory = 0;
        let allocate = api.cuMemAllocAsync.ok_or_else(|| anyhow::anyhow!("no pools"))?;
        check(unsafe { allocate(&mut memory, 4 << 20, rig.busy.as_raw()) }).map(|()| memory)
    };
    let load = || {
        let mut module = null_mut();
        check(unsafe { api.cuModuleLoadData.unwrap()(&mut module, EMPTY.as_ptr().cast()) })?;
        Ok(module)
    };
    let free = |memory| check(unsafe { api.cuMemFree_v2.unwrap()(memory) });
    rig.measure("`cuMemFreeHost`", pin, |memory| {
        check(unsafe { api.cuMemFreeHost.unwrap()(memory) })
    })?;
    rig.measure("`cuMemFree`", allocate, free)?;
    rig.measure("`cuModuleUnload`", load, |module| {
        check(unsafe { api.cuModuleUnload.unwrap()(module) })
    })?;
    if rig.context.memory_usage()?.pool_reserved.is_some() {
        rig.measure("`cuMemFree` of pool memory", allocate_from_pool, free)?;
    }
    Ok(())
}
