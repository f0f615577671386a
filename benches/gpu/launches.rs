//! What small work costs the host.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use anyhow::{Result, ensure};
use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg,
};
use cuvise::sys::{CUresult, CUstreamCaptureMode};
use cuvise::{Buffer, Kernel, Launch, Stream};

use super::Bench;
use super::measure::{Contestant, compare, row, table, time, whole};

const KIB: [f32; 256] = [1.0; 256];

/// Far too few launches to fill a stream's queue, after which the GPU's pace would be measured.
const BATCH: u32 = 100;

const GRAPH_NODES: u32 = 1000;

fn succeeds(result: CUresult) -> Result<()> {
    ensure!(result == CUresult::CUDA_SUCCESS, "the driver said {result:?}");
    Ok(())
}

struct Ours {
    stream: Stream,
    saxpy: Kernel,
    x: Buffer<f32>,
}

impl Ours {
    fn launch(&self, stream: &Stream, y: &mut Buffer<f32>) -> Result<()> {
        Ok(unsafe {
            stream.launch(&self.saxpy, Launch::linear(256), (2.0f32, &self.x, y, 256u32))
        }?)
    }

    /// The same launch, by the driver's function alone.
    fn bare_launcher(&self, y: &Buffer<f32>) -> impl Fn() -> Result<()> + use<> {
        let launch = self.stream.context().device().driver().table().cuLaunchKernel.unwrap();
        let function = self.saxpy.as_raw();
        let stream = self.stream.as_raw();
        // The driver reads as many bytes of each word as the parameter has.
        let values = [2.0f32.to_bits().into(), self.x.address(), y.address(), 256];
        move || {
            let mut pointers = values.each_ref().map(|value| &raw const *value as *mut c_void);
            let pointers = pointers.as_mut_ptr();
            succeeds(unsafe {
                launch(function, 1, 1, 1, 256, 1, 1, 0, stream, pointers, null_mut())
            })
        }
    }
}

/// One of the ways to use cudarc. Each has its own context object, which holds the mode.
struct Theirs {
    stream: Arc<CudaStream>,
    saxpy: CudaFunction,
    x: CudaSlice<f32>,
}

impl Theirs {
    fn new(
        ptx: &str,
        stream: impl Fn(&Arc<CudaContext>) -> Result<Arc<CudaStream>>,
    ) -> Result<Self> {
        let context = CudaContext::new(0)?;
        let saxpy =
            context.load_module(cudarc::nvrtc::Ptx::from_src(ptx))?.load_function("saxpy")?;
        let stream = stream(&context)?;
        let x = stream.clone_htod(&KIB)?;
        stream.synchronize()?;
        Ok(Self { stream, saxpy, x })
    }

    fn launch(&self, stream: &CudaStream, y: &mut CudaSlice<f32>) -> Result<()> {
        let shape =
            LaunchConfig { grid_dim: (1, 1, 1), block_dim: (256, 1, 1), shared_mem_bytes: 0 };
        let mut launch = stream.launch_builder(&self.saxpy);
        unsafe { launch.arg(&2.0f32).arg(&self.x).arg(y).arg(&256u32).launch(shape) }?;
        Ok(())
    }
}

/// Times a batch on an idle stream. The wait for it does not count.
fn batch<'a>(
    mut operation: impl FnMut() -> Result<()> + 'a,
    wait: impl Fn() -> Result<()> + 'a,
) -> Contestant<'a> {
    Box::new(move || {
        let elapsed = time(|| (0..BATCH).try_for_each(|_| operation()))?;
        wait().map(|()| elapsed / BATCH)
    })
}

pub fn launches(bench: &Bench) -> Result<()> {
    let context = &bench.context;
    let _current = context.enter()?;
    let stream = context.stream()?;
    let saxpy = context.load_ptx(kernels::SAXPY)?.kernel("saxpy")?;
    let ours = Ours { x: stream.to_device(&KIB)?, stream, saxpy };
    let fitter =
        cuvise::ptx::Fitter::new(context.device().driver().version(), context.device().arch());
    let fitted = fitter.fit(kernels::SAXPY)?;
    let theirs = [
        Theirs::new(fitted.text(), |context| Ok(context.default_stream()))?,
        Theirs::new(fitted.text(), |context| Ok(context.new_stream()?))?,
        Theirs::new(fitted.text(), |context| {
            unsafe { context.disable_event_tracking() };
            Ok(context.new_stream()?)
        })?,
    ];
    let columns = [
        "cuvise",
        "cudarc, default stream",
        "cudarc, created stream",
        "cudarc, tracking off",
        "Bare driver",
    ];
    table("Small work", &columns);
    single_launches(bench, &ours, &theirs)?;
    small_uploads(bench, &ours, &theirs)?;
    round_trips(bench, &ours, &theirs)?;
    requests(bench, &ours, &theirs)?;
    graphs(bench, &ours)
}

fn single_launches(bench: &Bench, ours: &Ours, theirs: &[Theirs]) -> Result<()> {
    let wait = || Ok(ours.stream.synchronize()?);
    let mut y = ours.stream.to_device(&KIB)?;
    let bare = batch(ours.bare_launcher(&y), wait);
    let mut contestants = vec![batch(|| ours.launch(&ours.stream, &mut y), wait)];
    for it in theirs {
        let mut y = it.stream.clone_htod(&KIB)?;
        contestants
            .push(batch(move || it.launch(&it.stream, &mut y), || Ok(it.stream.synchronize()?)));
    }
    contestants.push(bare);
    row("Launch", compare(bench.budget(4), contestants)?);
    Ok(())
}

fn small_uploads(bench: &Bench, ours: &Ours, theirs: &[Theirs]) -> Result<()> {
    let upload = || Ok(ours.stream.to_device(&KIB).map(drop)?);
    let mut contestants = vec![batch(upload, || Ok(ours.stream.synchronize()?))];
    for it in theirs {
        let upload = || Ok(it.stream.clone_htod(&KIB).map(drop)?);
        contestants.push(batch(upload, || Ok(it.stream.synchronize()?)));
    }
    row("`to_device` of 1 KiB, then drop", compare(bench.budget(4), contestants)?);
    Ok(())
}

fn round_trips(bench: &Bench, ours: &Ours, theirs: &[Theirs]) -> Result<()> {
    let mut contestants = vec![whole(|| {
        let mut y = ours.stream.zeroed(256)?;
        ours.launch(&ours.stream, &mut y)?;
        Ok(ours.stream.to_host(&y)?)
    })];
    for it in theirs {
        contestants.push(whole(|| {
            let mut y = it.stream.alloc_zeros(256)?;
            it.launch(&it.stream, &mut y)?;
            Ok(it.stream.clone_dtoh(&y)?)
        }));
    }
    row("Allocate, launch, download, drop", compare(bench.budget(4), contestants)?);
    Ok(())
}

fn requests(bench: &Bench, ours: &Ours, theirs: &[Theirs]) -> Result<()> {
    ours.stream.synchronize()?;
    let mut contestants = vec![whole(|| {
        let stream = bench.context.stream()?;
        let mut y = stream.to_device(&KIB)?;
        ours.launch(&stream, &mut y)?;
        Ok(stream.to_host(&y)?)
    })];
    for it in &theirs[1..] {
        contestants.push(whole(|| {
            let stream = it.stream.context().new_stream()?;
            let mut y = stream.clone_htod(&KIB)?;
            it.launch(&stream, &mut y)?;
            Ok(stream.clone_dtoh(&y)?)
        }));
    }
    let mut cells: Vec<_> =
        compare(bench.budget(4), contestants)?.iter().map(ToString::to_string).collect();
    cells.insert(1, String::new());
    row("A new stream, upload, launch, download", cells);
    Ok(())
}

fn graphs(bench: &Bench, ours: &Ours) -> Result<()> {
    let api = bench.context.device().driver().table();
    let mut y = ours.stream.to_device(&KIB)?;
    let graph = bench.context.capture(|graph| {
        (0..GRAPH_NODES).try_for_each(|_| unsafe {
            graph.launch(&ours.saxpy, Launch::linear(256), (2.0f32, &ours.x, &mut y, 256u32))
        })
    })?;

    ours.stream.synchronize()?;
    let stream = ours.stream.as_raw();
    let bare_launch = ours.bare_launcher(&y);
    let mut bare_graph = null_mut();
    let mut instance = null_mut();
    unsafe {
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        succeeds(api.cuStreamBeginCapture_v2.unwrap()(stream, mode))?;
        (0..GRAPH_NODES).try_for_each(|_| bare_launch())?;
        succeeds(api.cuStreamEndCapture.unwrap()(stream, &mut bare_graph))?;
        let instantiate = api.cuGraphInstantiate_v2.unwrap();
        succeeds(instantiate(&mut instance, bare_graph, null_mut(), null_mut(), 0))?;
    }
    let replay =
        whole(|| Ok(ours.stream.replay(&graph).and_then(|()| ours.stream.synchronize())?));
    let bare_replay = whole(|| unsafe {
        succeeds(api.cuGraphLaunch.unwrap()(instance, stream))?;
        succeeds(api.cuStreamSynchronize.unwrap()(stream))
    });
    let estimates = compare(bench.budget(4), vec![replay, bare_replay])?;
    let [replay, bare] = [0, 1].map(|index| estimates[index].per(GRAPH_NODES).to_string());
    row("A graph of 1,000 kernels, for each", [&replay, "", "", "", &bare]);
    unsafe {
        succeeds(api.cuGraphExecDestroy.unwrap()(instance))?;
        succeeds(api.cuGraphDestroy.unwrap()(bare_graph))
    }
}
