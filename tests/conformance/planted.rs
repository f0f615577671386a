//! Bugs in host code that only the simulator can be shown.

use std::ptr::{null, null_mut};

use cuvise::sys::*;
use cuvise_sim::{Kind, Machine};

use super::EMPTY;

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

#[test]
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

#[test]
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
