//! Bugs in host code that only the simulator can be shown.

use std::ptr::{null, null_mut};

use cuvise::sys::*;
use cuvise_sim::{Kind, Machine};

use super::EMPTY;
use super::trials::{Test, tests_of};

pub const TESTS: &[Test] = tests_of![
    simulator_catches_bugs_in_host_code,
    pinned_memory_freed_under_a_copy_is_reported_with_race_checks_off,
    opportunistic_reuse_is_a_finding_before_cuda_11_5,
    update_of_a_graph_keeps_the_old_cluster_shape,
];

/// Runs a raw program with and without its bug. These are undefined behaviour on hardware.
fn planted(kind: Kind, program: unsafe fn(&DriverApi, [CUstream; 2], CUdeviceptr, *mut u8, bool)) {
    for bug in [false, true] {
        let machine = Machine::default();
        let context = machine.context().unwrap();
        let api = machine.table();
        unsafe {
            let _current = context.enter().unwrap();
            let streams = [new!(api.cuStreamCreate(1)), new!(api.cuStreamCreate(1))];
            let memory = new!(api.cuMemAlloc_v2(8));
            let pinned = new!(api.cuMemHostAlloc(8, 0));
            program(&api, streams, memory, pinned.cast(), bug);
            let _ = [
                code!(api.cuCtxSynchronize()),
                code!(api.cuMemFree_v2(memory)),
                code!(api.cuMemFreeHost(pinned)),
            ];
            streams.into_iter().for_each(|stream| _ = code!(api.cuStreamDestroy_v2(stream)));
        }
        drop(context);
        assert_eq!(machine.finish().err().map(|report| report.kind()), bug.then_some(kind));
    }
}

fn simulator_catches_bugs_in_host_code() {
    planted(Kind::StreamRace, |api, [first, second], memory, _, bug| unsafe {
        code!(api.cuMemsetD8Async(memory, 1, 5, first));
        code!(api.cuMemsetD8Async(memory + if bug { 4 } else { 5 }, 2, 3, second));
    });
    planted(Kind::HostRace, |api, [stream, _], memory, pinned, bug| unsafe {
        code!(api.cuMemcpyHtoDAsync_v2(memory, pinned.cast(), 8, stream));
        (!bug).then(|| code!(api.cuStreamSynchronize(stream)));
        pinned.write(1);
    });
    planted(Kind::UseAfterFree, |api, [stream, _], _, _, bug| unsafe {
        let doomed = new!(api.cuMemAllocAsync(8, stream));
        code!(api.cuMemsetD8Async(doomed, 1, 8, stream));
        (!bug).then(|| code!(api.cuStreamSynchronize(stream)));
        code!(api.cuMemFree_v2(doomed));
    });
    planted(Kind::UseAfterFree, |api, [stream, _], _, _, bug| unsafe {
        let module = new!(api.cuModuleLoadData(EMPTY.as_ptr().cast()));
        code!(api.cuLaunchKernel(
            new!(api.cuModuleGetFunction(module, c"k".as_ptr())),
            1,
            1,
            1,
            32,
            1,
            1,
            0,
            stream,
            null_mut(),
            null_mut()
        ));
        (!bug).then(|| code!(api.cuStreamSynchronize(stream)));
        code!(api.cuModuleUnload(module));
    });
    planted(Kind::UseAfterFree, |api, _, _, _, bug| unsafe {
        let stream = new!(api.cuStreamCreate(1));
        code!(api.cuStreamSynchronize(stream));
        code!(api.cuStreamDestroy_v2(stream));
        bug.then(|| code!(api.cuStreamSynchronize(stream)));
    });
    planted(Kind::Leak, |api, _, _, _, bug| unsafe {
        let event = new!(api.cuEventCreate(0));
        (!bug).then(|| code!(api.cuEventDestroy_v2(event)));
    });
    assert_eq!(Machine::new("11.0", "t4").unwrap().table().address("cuMemAllocAsync"), null());
}

fn pinned_memory_freed_under_a_copy_is_reported_with_race_checks_off() {
    let machine: Machine = "races=off".parse().unwrap();
    let context = machine.context().unwrap();
    let api = machine.table();
    let _current = context.enter().unwrap();
    unsafe {
        let memory = new!(api.cuMemAlloc_v2(8));
        let pinned = new!(api.cuMemHostAlloc(8, 0));
        code!(api.cuMemcpyDtoHAsync_v2(pinned, memory, 8, new!(api.cuStreamCreate(1))));
        code!(api.cuMemFreeHost(pinned));
        code!(api.cuCtxSynchronize());
    }
    assert_eq!(machine.reports()[0].kind(), Kind::UseAfterFree);
}

fn opportunistic_reuse_is_a_finding_before_cuda_11_5() {
    for (driver, mut is_on, is_found) in [("11.4", 1, true), ("11.4", 0, false), ("11.5", 1, false)]
    {
        let machine = Machine::new(driver, "a100").unwrap();
        let context = machine.context().unwrap();
        let _current = context.enter().unwrap();
        let api = machine.table();
        let reuse = CUmemPool_attribute::CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC;
        unsafe {
            let pool = new!(api.cuDeviceGetDefaultMemPool(context.device().as_raw()));
            code!(api.cuMemPoolSetAttribute(pool, reuse, (&raw mut is_on).cast()));
            code!(api.cuMemAllocAsync(&mut 0, 8, null_mut()));
        }
        let kinds: Vec<_> = machine.reports().iter().map(|report| report.kind()).collect();
        assert_eq!(kinds, Vec::from_iter(is_found.then_some(Kind::StreamRace)), "{driver}");
    }
}

fn update_of_a_graph_keeps_the_old_cluster_shape() {
    let machine = Machine::new("13.0", "h100").unwrap();
    let context = machine.context().unwrap();
    let _current = context.enter().unwrap();
    let api = machine.table();
    let ptx = ".version 7.8\n.target sm_90\n.address_size 64
        .visible .entry k(.param .u64 x) { .reg .b32 %n; .reg .b64 %a; mov.u32 %n, %cluster_nctarank;
        ld.param.u64 %a, [x]; red.global.max.u32 [%a], %n; }";
    let kernel = context.load_ptx(ptx).unwrap().kernel("k").unwrap();
    let stream = context.stream().unwrap();
    let x = stream.zeroed::<u32>(1).unwrap();
    let raw = stream.as_raw();
    let captured = |size: u32| unsafe {
        let mut graph = null_mut();
        code!(
            api.cuStreamBeginCapture_v2(raw, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)
        );
        let shape = cuvise::Launch::new(4, 1).cluster(size);
        stream.launch(&kernel, shape, (x.alias_mut(),)).unwrap();
        code!(api.cuStreamEndCapture(raw, &mut graph));
        graph
    };
    unsafe {
        let instance = new!(api.cuGraphInstantiateWithFlags(captured(2), 0));
        let updated =
            code!(api.cuGraphExecUpdate_v2(instance, captured(4), &mut std::mem::zeroed()));
        assert_eq!(updated, CUresult::CUDA_SUCCESS);
        code!(api.cuGraphLaunch(instance, raw));
    }
    assert_eq!(stream.to_host(&x).unwrap(), [2]);
}
