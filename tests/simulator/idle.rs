//! With `work=off`, buffers and events are placeholders, which every launch, copy and timing must accept.

use std::time::Duration;

use cuvise::sys::CUresult;
use cuvise::{Context, Launch, Rectangle};
use cuvise_sim::Machine;

use super::trials::{Test, tests_of};

pub const TESTS: &[Test] = tests_of![
    no_time_passes_between_events,
    no_kind_of_launch_runs_its_kernel,
    every_kind_of_copy_succeeds,
    recorded_work_replays,
    managed_memory_is_filled_and_copied,
];

fn idle_gpus() -> [Context; 2] {
    let machine: Machine = "driver=13.0,gpu=sm_90,devices=2,work=off".parse().unwrap();
    let driver = machine.driver().unwrap();
    [0, 1].map(|ordinal| driver.device(ordinal).unwrap().primary_context().unwrap())
}

fn no_time_passes_between_events() {
    let [context, _] = idle_gpus();
    let stream = context.stream().unwrap();
    let start = stream.timed_event().unwrap();
    let end = stream.timed_event().unwrap();
    assert_eq!(end.elapsed_since(&start).unwrap(), Duration::ZERO);
}

fn no_kind_of_launch_runs_its_kernel() {
    const TRAP: &str = ".version 7.8\n.target sm_90\n.address_size 64\n\
        .visible .entry stop() { trap; }";
    let [context, _] = idle_gpus();
    let stream = context.stream().unwrap();
    let stop = super::kernel(&context, TRAP, "stop");
    let api = context.device().driver().table();
    let _current = context.enter().unwrap();
    let plain = Launch::new(2, 1);
    for launch in [plain, plain.cooperative(), plain.cluster(2)] {
        unsafe { stream.launch(&stop, launch, ()) }.unwrap();
        // A stream's own wait does nothing here, so only this one would run the kernel.
        assert_eq!(unsafe { api.cuCtxSynchronize.unwrap()() }, CUresult::CUDA_SUCCESS);
    }
}

fn every_kind_of_copy_succeeds() {
    let [context, other] = idle_gpus();
    let stream = context.stream().unwrap();
    let from = stream.to_device(&[1u32; 16]).unwrap();
    let mut near = stream.zeroed::<u32>(16).unwrap();
    let mut far = other.stream().unwrap().zeroed::<u32>(16).unwrap();
    stream.copy(&from, &mut near).unwrap();
    stream.copy(&from, &mut far).unwrap();
    let shape = Rectangle::new(2, 3).source_pitch(4);
    stream.copy_2d(&from, &mut near, shape).unwrap();
    assert_eq!(stream.to_host(&near).unwrap().len(), 16);
}

fn recorded_work_replays() {
    let [context, _] = idle_gpus();
    let stream = context.stream().unwrap();
    let from = stream.to_device(&[1u32; 16]).unwrap();
    let mut to = stream.zeroed::<u32>(16).unwrap();
    let shape = Rectangle::new(2, 3).source_pitch(4);
    let graph = context.capture(|graph| graph.copy_2d(&from, &mut to, shape)).unwrap();
    stream.replay(&graph).unwrap();
    assert_eq!(stream.to_host(&to).unwrap().len(), 16);
}

fn managed_memory_is_filled_and_copied() {
    let [context, _] = idle_gpus();
    let stream = context.stream().unwrap();
    let mut managed = stream.managed::<u64>(16).unwrap();
    let mut plain = stream.zeroed::<u64>(16).unwrap();
    stream.fill(&mut managed, 0x1_0000_0002).unwrap();
    stream.copy(&managed, &mut plain).unwrap();
    assert_eq!(stream.to_host(&plain).unwrap().len(), 16);
}
