use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, thread};

use cuvise::sys::CUresult;
use cuvise::sys::CUstreamCaptureMode;
use cuvise::{Buffer, Capture, CudaVersion, ErrorKind, Kernel, Launch, Result};

use crate::{Rig, Test, kind};

pub const TESTS: &[Test] = tests_of![
    new_cluster_shape_takes_effect,
    #[alone]
    graph_replays_after_its_inputs_went_out_of_scope,
    #[alone]
    update_changes_arguments_or_the_whole_shape,
    #[alone]
    drops_on_any_thread_do_not_spoil_a_capture,
    #[alone]
    panic_or_error_in_a_capture_leaves_everything_usable,
    #[alone]
    replay_is_refused_while_the_host_borrows_its_buffer,
];

fn record(
    graph: &Capture,
    kernel: &Kernel,
    from: Option<&Buffer<u32>>,
    to: &mut Buffer<u32>,
    k: u32,
) -> Result<()> {
    unsafe { graph.launch(kernel, Launch::linear(4), (from, to, k, 4u32)) }
}

fn graph_replays_after_its_inputs_went_out_of_scope(rig: &Rig) -> Result<()> {
    let mut sum = rig.stream.zeroed(4)?;
    let graph = {
        let kernel = rig.kernel("mix")?;
        let input = rig.stream.filled(4, 1u32)?;
        rig.context.capture(|graph| record(graph, &kernel, Some(&input), &mut sum, 0))?
    };
    let _reused = rig.stream.filled(4, 99u32)?;
    let other = rig.context.stream()?;
    [&rig.stream, &other, &rig.stream].into_iter().try_for_each(|stream| stream.replay(&graph))?;
    drop(graph);
    assert_eq!(other.to_host(&sum)?, [13; 4]);
    Ok(())
}

fn update_changes_arguments_or_the_whole_shape(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("mix")?;
    let mut x = rig.stream.zeroed(4)?;
    let mut graph = rig.context.capture(|graph| record(graph, &kernel, None, &mut x, 1))?;
    rig.stream.replay(&graph)?;
    graph.update(|graph| record(graph, &kernel, None, &mut x, 2))?;
    rig.stream.replay(&graph)?;
    assert_eq!(rig.stream.to_host(&x)?, [5; 4]);
    graph.update(|graph| {
        graph.fill(&mut x, 10).and_then(|()| record(graph, &kernel, None, &mut x, 3))
    })?;
    rig.stream.replay(&graph)?;
    assert_eq!(rig.stream.to_host(&x)?, [33; 4]);

    let file = tempfile::NamedTempFile::new().unwrap();
    match graph.write_dot(file.path()) {
        Ok(()) => assert!(std::fs::read_to_string(file.path()).unwrap().contains("digraph")),
        Err(error) => assert!(
            rig.driver.version() < CudaVersion::new(11, 3)
                && error.kind() == ErrorKind::MissingFunction
        ),
    }
    Ok(())
}

fn drops_on_any_thread_do_not_spoil_a_capture(rig: &Rig) -> Result<()> {
    let doomed = || {
        (
            rig.stream.zeroed::<u8>(2 << 20).unwrap(),
            rig.kernel("mix").unwrap(),
            rig.context.stream().unwrap(),
        )
    };
    let kernel = rig.kernel("mix")?;
    let mut x = rig.stream.zeroed(4)?;
    let churn = || {
        drop(doomed());
        thread::scope(|scope| scope.spawn(|| drop(doomed())).join().unwrap());
        rig.context.trim()
    };
    let graph = rig
        .context
        .capture(|graph| churn().and_then(|()| record(graph, &kernel, None, &mut x, 1)))?;

    // Another library's capture, in the strictest mode.
    let api = rig.driver.table();
    let mut theirs = ptr::null_mut();
    let mut captured = ptr::null_mut();
    let _current = rig.context.enter()?;
    unsafe {
        assert_eq!(api.cuStreamCreate.unwrap()(&mut theirs, 1), CUresult::CUDA_SUCCESS);
        assert_eq!(
            api.cuStreamBeginCapture_v2.unwrap()(
                theirs,
                CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL
            )
            .0,
            0
        );
        churn()?;
        assert_eq!(api.cuStreamEndCapture.unwrap()(theirs, &mut captured), CUresult::CUDA_SUCCESS);
        assert_eq!(
            api.cuGraphDestroy.unwrap()(captured).0 + api.cuStreamDestroy_v2.unwrap()(theirs).0,
            0
        );
    }
    rig.stream.replay(&graph)?;
    assert_eq!(rig.stream.to_host(&x)?, [1; 4]);
    Ok(())
}

fn panic_or_error_in_a_capture_leaves_everything_usable(rig: &Rig) -> Result<()> {
    let mut x = rig.stream.zeroed::<u32>(4)?;
    assert!(
        catch_unwind(AssertUnwindSafe(|| rig
            .context
            .capture(|graph| graph.fill(&mut x, 1).map(|()| panic!("on purpose")))))
        .is_err()
    );
    let short = rig.stream.zeroed(3)?;
    assert_eq!(
        kind(rig.context.capture(|graph| graph.copy(&short, &mut x))),
        ErrorKind::InvalidArgument
    );
    assert_eq!(rig.stream.to_host(&x)?, [0; 4]);
    Ok(())
}

fn replay_is_refused_while_the_host_borrows_its_buffer(rig: &Rig) -> Result<()> {
    let x = rig.stream.filled(4, 8u32)?;
    let mut pinned = rig.context.pinned(4)?;
    let graph = rig.context.capture(|graph| graph.copy(&x, &mut pinned))?;
    let borrowed = pinned.read()?;
    assert_eq!(kind(rig.stream.replay(&graph)), ErrorKind::InvalidState);
    drop(borrowed);
    rig.stream.replay(&graph)?;
    assert_eq!(*pinned.read()?, [8; 4]);
    Ok(())
}

fn new_cluster_shape_takes_effect(rig: &Rig) -> Result<()> {
    if rig.context.device().arch().number() < 90 {
        return rig.skip("it has no clusters");
    }
    let ptx = ".version 7.8\n.target sm_90\n.address_size 64
        .visible .entry k(.param .u64 x) { .reg .b32 %n, %b; .reg .b64 %a; mov.u32 %n, %cluster_nctarank;
        mov.u32 %b, %ctaid.x; ld.param.u64 %a, [x]; mad.wide.u32 %a, %b, 4, %a; st.global.u32 [%a], %n; }";
    let kernel = rig.context.load_ptx(ptx)?.kernel("k")?;
    let x = rig.stream.zeroed::<u32>(4)?;
    let launch = |stream: &cuvise::Stream, size: u32| {
        let plain = cuvise::Launch::new(4, 1);
        let shape = if size == 1 { plain } else { plain.cluster(size) };
        unsafe { stream.launch(&kernel, shape, (x.alias_mut(),)) }
    };
    let (mut graph, ()) = rig.context.record(|stream| launch(stream, 1))?;
    for size in [2, 4, 1] {
        graph.rerecord(|stream| launch(stream, size))?;
        rig.stream.replay(&graph)?;
        assert_eq!(rig.stream.to_host(&x)?, [size; 4]);
    }
    Ok(())
}
