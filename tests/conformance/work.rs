//! Events, launches and captures.

use std::ffi::c_void;
use std::ptr::null_mut;

use cuvise::Context;
use cuvise::sys::*;

use super::{EMPTY, INVALID_VALUE, Rules, SUCCESS};

const GLOBAL: CUstreamCaptureMode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;

/// What the probes work on.
struct Handles {
    stream: CUstream,
    /// It orders itself against the legacy stream.
    blocking: CUstream,
    memory: CUdeviceptr,
    timed: CUevent,
    untimed: CUevent,
}

pub unsafe fn probe(context: &Context, rules: &mut Rules) {
    let api = context.device().driver().table();
    without_a_context(api, context.device().as_raw(), rules);

    let _current = context.enter().unwrap();
    let handles = Handles {
        stream: new!(api.cuStreamCreate(CUstream_flags::CU_STREAM_NON_BLOCKING.0)),
        blocking: new!(api.cuStreamCreate(0)),
        memory: new!(api.cuMemAlloc_v2(1024)),
        timed: new!(api.cuEventCreate(0)),
        untimed: new!(api.cuEventCreate(CUevent_flags::CU_EVENT_DISABLE_TIMING.0)),
    };
    allocations(api, &handles, rules);
    events(context, &handles, rules);
    refused_modules(api, rules);
    launches(api, handles.stream, rules);
    captures(api, &handles, rules);
    rules.expect_success(
        "everything is released",
        &[
            code!(api.cuMemFree_v2(handles.memory)),
            code!(api.cuEventDestroy_v2(handles.timed)),
            code!(api.cuEventDestroy_v2(handles.untimed)),
            code!(api.cuStreamDestroy_v2(handles.stream)),
            code!(api.cuStreamDestroy_v2(handles.blocking)),
        ],
    );
}

unsafe fn without_a_context(api: &DriverApi, device: CUdevice, rules: &mut Rules) {
    let allocated = code!(api.cuMemAlloc_v2(&mut 0, 4));
    rules.expect(
        "retaining does not make a context current",
        CUresult::CUDA_ERROR_INVALID_CONTEXT,
        allocated,
    );
    let linked = code!(api.cuLinkCreate_v2(0, null_mut(), null_mut(), &mut null_mut()));
    rules.expect("a link needs a context", CUresult::CUDA_ERROR_INVALID_CONTEXT, linked);

    let mut name = c"".as_ptr();
    let named = code!(api.cuGetErrorName(CUresult(998), &mut name));
    rules.expect("an unknown code has no name", (INVALID_VALUE, true), (named, name.is_null()));
    let asked = code!(api.cuDeviceGetAttribute(&mut 0, CUdevice_attribute(9999), device));
    rules.expect("an unknown attribute is an error", INVALID_VALUE, asked);
}

unsafe fn allocations(
    api: &DriverApi,
    &Handles { stream, memory, .. }: &Handles,
    rules: &mut Rules,
) {
    rules.expect(
        "zero bytes cannot be allocated",
        INVALID_VALUE,
        code!(api.cuMemAlloc_v2(&mut 0, 0)),
    );
    rules.expect("allocations are aligned to 256", 0, memory % 256);
    let set = code!(api.cuMemsetD32Async(memory + 2, 0, 1, stream));
    rules.expect("a 32-bit memset must be aligned", INVALID_VALUE, set);
}

unsafe fn events(context: &Context, handles: &Handles, rules: &mut Rules) {
    let Handles { stream, timed, untimed, .. } = *handles;
    let api = context.device().driver().table();
    let elapsed = |event| code!(api.cuEventElapsedTime(&mut 0.0, event, event));
    let invalid = CUresult::CUDA_ERROR_INVALID_HANDLE;
    rules.expect("an unrecorded event is complete", SUCCESS, code!(api.cuEventQuery(timed)));
    rules.expect("elapsed time needs recorded events", invalid, elapsed(timed));
    assert_eq!(code!(api.cuEventRecord(untimed, stream)), SUCCESS);
    assert_eq!(code!(api.cuEventSynchronize(untimed)), SUCCESS);
    rules.expect("elapsed time needs timing events", invalid, elapsed(untimed));

    let elsewhere = context.device().create_context().unwrap().stream().unwrap();
    let recorded = code!(api.cuEventRecord(timed, elsewhere.as_raw()));
    rules.expect("an event is recorded in its own context", invalid, recorded);
    let waited = code!(api.cuStreamWaitEvent(elsewhere.as_raw(), untimed, 0));
    rules.expect("a wait may cross contexts", SUCCESS, waited);
}

unsafe fn refused_modules(api: &DriverApi, rules: &mut Rules) {
    let mut module = null_mut();
    let too_new = c".version 9.9\n.target sm_75\n";
    let loaded = code!(api.cuModuleLoadData(&mut module, too_new.as_ptr().cast()));
    rules.expect("PTX newer than the driver", CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION, loaded);

    let nonsense = c".version 7.0\n.target sm_52\n.entry k() { nonsense; }";
    let mut log = [0xffu8; 16];
    let mut keys =
        [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast::<c_void>(), 8 as _];
    code!(api.cuModuleLoadDataEx(
        &mut module,
        nonsense.as_ptr().cast(),
        2,
        keys.as_mut_ptr(),
        values.as_mut_ptr()
    ));
    let is_cut = log[..8].contains(&0) && log[8] == 0xff;
    rules.expect("a log is cut to its capacity, NUL included", true, is_cut);
}

unsafe fn launches(api: &DriverApi, stream: CUstream, rules: &mut Rules) {
    let module = new!(api.cuModuleLoadData(EMPTY.as_ptr().cast()));
    let kernel = new!(api.cuModuleGetFunction(module, c"k".as_ptr()));
    let launch = |[x, y]: [u32; 2], threads, shared| {
        let nothing = null_mut();
        code!(api.cuLaunchKernel(kernel, x, y, 1, threads, 1, 1, shared, stream, nothing, nothing))
    };
    rules.expect("an empty grid is invalid", INVALID_VALUE, launch([0, 1], 32, 0));
    rules.expect("grid y stops at 65,535", INVALID_VALUE, launch([1, 65_536], 32, 0));
    rules.expect(".reqntid fixes the block", INVALID_VALUE, launch([1, 1], 64, 0));
    let greedy = launch([1, 1], 32, 49_153);
    rules.expect("over 48 KiB of shared memory needs the opt-in", INVALID_VALUE, greedy);
    rules.expect_success(
        "a launch within the limits",
        &[
            launch([1, 1], 32, 49_152),
            code!(api.cuStreamSynchronize(stream)),
            code!(api.cuModuleUnload(module)),
        ],
    );
}

/// The codes of a call during a capture, and of the capture's end.
struct Captured {
    during: CUresult,
    at_end: CUresult,
}

unsafe fn capture(api: &DriverApi, stream: CUstream, work: impl Fn() -> CUresult) -> Captured {
    assert_eq!(code!(api.cuStreamBeginCapture_v2(stream, GLOBAL)), SUCCESS);
    let during = work();
    let mut graph = null_mut();
    let at_end = code!(api.cuStreamEndCapture(stream, &mut graph));
    assert!(graph.is_null() || code!(api.cuGraphDestroy(graph)) == SUCCESS);
    Captured { during, at_end }
}

unsafe fn captures(api: &DriverApi, handles: &Handles, rules: &mut Rules) {
    let Handles { stream, blocking, memory, timed, untimed } = *handles;
    let unsupported = CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;

    let wait = capture(api, stream, || code!(api.cuStreamSynchronize(stream)));
    rules.expect("a capturing stream cannot be waited for", unsupported, wait.during);
    rules.expect(
        "which spoils the capture",
        CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
        wait.at_end,
    );

    let allocation = capture(api, stream, || code!(api.cuMemAlloc_v2(&mut 0, 4)));
    rules.expect("a global capture forbids cuMemAlloc", unsupported, allocation.during);

    let outside = capture(api, stream, || code!(api.cuStreamWaitEvent(stream, untimed, 0)));
    rules.expect(
        "a capture cannot wait for outside work",
        CUresult::CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
        outside.during,
    );

    let query = capture(api, stream, || {
        assert_eq!(code!(api.cuEventRecord(timed, stream)), SUCCESS);
        code!(api.cuEventQuery(timed))
    });
    rules.expect(
        "a captured event cannot be queried",
        CUresult::CUDA_ERROR_CAPTURED_EVENT,
        query.during,
    );

    let legacy = capture(api, blocking, || code!(api.cuMemsetD8Async(memory, 0, 1, null_mut())));
    rules.expect(
        "a blocking capture bars the legacy stream",
        CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
        legacy.during,
    );

    let fork = capture(api, stream, || {
        code!(api.cuEventRecord(timed, stream));
        code!(api.cuStreamWaitEvent(blocking, timed, 0));
        code!(api.cuMemsetD8Async(memory, 0, 1, blocking))
    });
    rules.expect(
        "a forked stream must be joined back",
        CUresult::CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
        fork.at_end,
    );

    let begun = code!(api.cuStreamBeginCapture_v2(null_mut(), GLOBAL));
    rules.expect("the legacy stream cannot capture", unsupported, begun);
}
