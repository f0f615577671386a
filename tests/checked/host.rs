//! What the host does for checked launches, where that needs a machine of its own.

use cuvise::{Context, ErrorKind, Launch, Settings, Stream, View};
use cuvise_sim::Machine;

const CUDA_ERROR_UNKNOWN: u32 = 999;

fn context() -> Context {
    Machine::default().context().unwrap()
}

/// Runs a kernel over `n` elements of a buffer of one.
fn add_one(stream: &Stream, n: u32) -> cuvise::Buffer<f32> {
    let add_bias =
        stream.context().library(kernels::EVERYDAY).unwrap().checked("add_bias").unwrap();
    let mut x = stream.zeroed(1).unwrap();
    stream.run(&add_bias, Launch::linear(2), (&mut x, None::<View<'_, f32>>, n)).unwrap();
    x
}

#[test]
fn download_that_is_not_staged_is_told_too() {
    let context = context();
    context.configure(Settings::default().staging(false));
    let stream = context.stream().unwrap();
    let mut large = stream.to_device(&vec![0.0f32; 1 << 20]).unwrap();
    stream.copy(&add_one(&stream, 2), large.slice_mut(..1).unwrap()).unwrap();
    assert_eq!(stream.to_host(&large).unwrap_err().kind(), ErrorKind::Violation);
    assert_eq!(stream.to_host(large.slice(1..).unwrap()).unwrap().len(), (1 << 20) - 1);
}

#[test]
fn wait_that_follows_a_failure_through_many_handovers_is_told() {
    let context = context();
    let [first, second] = [(); 2].map(|()| context.stream().unwrap());
    let mut x = add_one(&first, 2);
    let mut y = second.zeroed::<f32>(1).unwrap();
    for _ in 0..600 {
        second.copy(&x, &mut y).unwrap();
        first.fill(&mut x, 1.0).unwrap();
    }
    assert_eq!(second.synchronize().unwrap_err().kind(), ErrorKind::Violation);
    context.synchronize().unwrap();
}

#[test]
fn old_failure_is_still_told_after_many_handovers_from_other_checked_launches() {
    let context = context();
    let [failing, busy, follower] = [(); 3].map(|()| context.stream().unwrap());
    let add_bias = context.library(kernels::EVERYDAY).unwrap().checked("add_bias").unwrap();
    let mut copy = follower.zeroed::<f32>(1).unwrap();
    let failed = add_one(&failing, 2);
    follower.copy(&failed, &mut copy).unwrap();
    // With a buffer for each round, `busy` never comes after `follower`, and cannot pass the news back.
    let mut buffers = [(); 600].map(|()| busy.zeroed::<f32>(1).unwrap());
    for x in &mut buffers {
        busy.run(&add_bias, Launch::linear(1), (&mut *x, None::<View<'_, f32>>, 1)).unwrap();
        follower.copy(&*x, &mut copy).unwrap();
    }
    assert_eq!(follower.synchronize().unwrap_err().kind(), ErrorKind::Violation);
    context.synchronize().unwrap();
}

#[test]
fn follower_is_told_of_a_failure_after_a_launch_that_it_already_followed() {
    let context = context();
    let [first, second] = [(); 2].map(|()| context.stream().unwrap());
    let mut copy = second.zeroed::<f32>(1).unwrap();
    let outputs = [1, 2].map(|n| {
        let x = add_one(&first, n);
        second.copy(&x, &mut copy).unwrap();
        x
    });
    assert_eq!(second.synchronize().unwrap_err().kind(), ErrorKind::Violation);
    drop(outputs);
}

#[test]
fn failures_of_streams_that_have_gone_are_told_by_the_context() {
    let context = context();
    for n in [2, 2].into_iter().chain([1; 20]) {
        add_one(&context.stream().unwrap(), n);
    }
    let error = context.synchronize().unwrap_err();
    assert!(error.to_string().contains("later launches failed too"), "{error}");
    context.synchronize().unwrap();
}

#[test]
fn two_failures_in_a_row_each_keep_their_details() {
    let driver = Machine::default().driver().unwrap();
    let context = driver.device(0).unwrap().primary_context().unwrap();
    let stream = context.stream().unwrap();
    let _first_output = add_one(&stream, 2);
    let between = stream.event().unwrap();
    let _second_output = add_one(&stream, 2);
    let end = stream.event().unwrap();
    // The launches both run before either report is read.
    unsafe { driver.table().cuStreamSynchronize.unwrap()(stream.as_raw()) };
    for event in [between, end] {
        let error = event.synchronize().unwrap_err();
        assert!(error.to_string().contains("the index is 1"), "{error}");
    }
}

#[test]
fn threads_that_share_a_stream_are_told_of_each_failure_once() {
    let context = context();
    let shared = context.stream().unwrap();
    let fail = || {
        let own = context.stream().unwrap();
        for _ in 0..20 {
            let x = add_one(&own, 2);
            // The other thread's download may come between, and then it is told.
            let outcomes = [shared.to_host(&x).map(drop), own.synchronize()];
            assert!(outcomes.iter().filter(|outcome| outcome.is_err()).count() <= 1);
        }
    };
    std::thread::scope(|scope| drop([(); 2].map(|()| scope.spawn(fail))));
    context.synchronize().unwrap();
}

#[test]
fn checked_kernel_is_fitted_to_the_oldest_driver_and_an_older_gpu() {
    for settings in ["driver=11.0,gpu=sm_70", "driver=11.4,gpu=sm_75"] {
        let context = settings.parse::<Machine>().unwrap().context().unwrap();
        let stream = context.stream().unwrap();
        let add = context
            .library(include_str!("../data/triton/add_bf16.ptx"))
            .unwrap()
            .checked("add")
            .unwrap();
        let x = stream.filled(5, cuvise::bf16::ONE).unwrap();
        let mut sum = stream.zeroed::<cuvise::bf16>(5).unwrap();
        for n in [5, 6] {
            stream.run(&add, Launch::grid(1), (&x, &x, &mut sum, n, 0u64, 0u64)).unwrap();
            assert_eq!(stream.synchronize().is_ok(), n == 5);
        }
        sum.clear_poison();
        assert_eq!(stream.to_host(&sum).unwrap(), [cuvise::bf16::from_f32(2.0); 5]);
    }
}

#[test]
fn second_failure_of_one_replay_is_mentioned() {
    let context = context();
    let stream = context.stream().unwrap();
    let (graph, _outputs) = context
        .record(|stream| Ok::<_, cuvise::Error>([2, 2].map(|n| add_one(stream, n))))
        .unwrap();
    stream.replay(&graph).unwrap();
    let error = stream.synchronize().unwrap_err();
    assert!(error.to_string().contains("later launches failed too"), "{error}");
    stream.synchronize().unwrap();
}

#[test]
fn records_of_a_stream_that_could_not_be_waited_for_stay_its_own() {
    let machine = Machine::default();
    let context = machine.context().unwrap();
    let [lost, other] = [(); 2].map(|()| context.stream().unwrap());
    let (open, gate) = std::sync::mpsc::channel::<()>();
    let add_bias = context.library(kernels::EVERYDAY).unwrap().checked("add_bias").unwrap();
    let mut x = lost.zeroed::<f32>(1).unwrap();
    lost.callback(move |_| _ = gate.recv()).unwrap();
    for _ in 0..100 {
        lost.run(&add_bias, Launch::linear(2), (&mut x, None::<View<'_, f32>>, 2u32)).unwrap();
    }
    (0..2).for_each(|_| machine.fail("cuStreamSynchronize", CUDA_ERROR_UNKNOWN));
    drop(lost);

    // If its first page were given back here, this stream would get it.
    context.synchronize().unwrap();
    let _y = add_one(&other, 1);
    drop(open);
    let wait = context.device().driver().table().cuCtxSynchronize.unwrap();
    let _current = context.enter().unwrap();
    assert_eq!(unsafe { wait() }.0, 0);
    other.synchronize().unwrap();
}
