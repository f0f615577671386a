//! Events, launches and captures.

use std::ffi::c_void;
use std::ptr::null_mut;

use cuvise::Context;
use cuvise::sys::*;

use crate::{EMPTY, Row};

const GLOBAL: CUstreamCaptureMode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;

pub unsafe fn probe(context: &Context) -> Vec<Row> {
    let api = context.device().driver().table();
    let mut rows = Vec::new();
    let mut expect = |rule, expected, actual| rows.push((rule, expected, actual));
    let mut address = 0;
    let mut state = null_mut();
    let mut graph = null_mut();
    let mut name = c"".as_ptr();

    expect(
        "retaining does not make a context current",
        201,
        code!(api.cuMemAlloc_v2(&mut address, 4)),
    );
    expect(
        "a link needs a context",
        201,
        code!(api.cuLinkCreate_v2(0, null_mut(), null_mut(), &mut state)),
    );
    expect(
        "an unknown code has no name",
        1,
        code!(api.cuGetErrorName(CUresult(998), &mut name)) * u32::from(name.is_null()),
    );
    expect(
        "an unknown attribute is an error",
        1,
        code!(api.cuDeviceGetAttribute(
            &mut 0,
            CUdevice_attribute(9999),
            context.device().as_raw()
        )),
    );
    let _current = context.enter().unwrap();
    let stream = new!(api.cuStreamCreate(1));
    let other = new!(api.cuStreamCreate(0));
    let memory = new!(api.cuMemAlloc_v2(1024));
    let timed = new!(api.cuEventCreate(0));
    let untimed = new!(api.cuEventCreate(2));

    expect("zero bytes cannot be allocated", 1, code!(api.cuMemAlloc_v2(&mut address, 0)));
    expect("allocations are aligned to 256", 0, memory as u32 % 256);
    expect(
        "a 32-bit memset must be aligned",
        1,
        code!(api.cuMemsetD32Async(memory + 2, 0, 1, stream)),
    );
    expect("an unrecorded event is complete", 0, code!(api.cuEventQuery(timed)));
    expect(
        "elapsed time needs recorded events",
        400,
        code!(api.cuEventElapsedTime(&mut 0.0, timed, timed)),
    );
    assert_eq!(
        code!(api.cuEventRecord(untimed, stream)) + code!(api.cuEventSynchronize(untimed)),
        0
    );
    expect(
        "elapsed time needs timing events",
        400,
        code!(api.cuEventElapsedTime(&mut 0.0, untimed, untimed)),
    );
    let elsewhere = context.device().create_context().unwrap().stream().unwrap();
    expect(
        "an event is recorded in its own context",
        400,
        code!(api.cuEventRecord(timed, elsewhere.as_raw())),
    );
    expect(
        "a wait may cross contexts",
        0,
        code!(api.cuStreamWaitEvent(elsewhere.as_raw(), untimed, 0)),
    );
    drop(elsewhere);

    let mut module = null_mut();
    expect(
        "PTX newer than the driver",
        222,
        code!(api.cuModuleLoadData(&mut module, c".version 9.9\n.target sm_75\n".as_ptr().cast())),
    );
    let mut log = [0xffu8; 16];
    let mut keys =
        [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast::<c_void>(), 8 as _];
    code!(api.cuModuleLoadDataEx(
        &mut module,
        c".version 7.0\n.target sm_52\n.entry k() { nonsense; }".as_ptr().cast(),
        2,
        keys.as_mut_ptr(),
        values.as_mut_ptr()
    ));
    expect(
        "a log is cut to its capacity, NUL included",
        1,
        (log[..8].contains(&0) && log[8] == 0xff).into(),
    );
    let module = new!(api.cuModuleLoadData(EMPTY.as_ptr().cast()));
    let kernel = new!(api.cuModuleGetFunction(module, c"k".as_ptr()));
    let launch = |[x, y]: [u32; 2], threads, shared| {
        code!(api.cuLaunchKernel(
            kernel,
            x,
            y,
            1,
            threads,
            1,
            1,
            shared,
            stream,
            null_mut(),
            null_mut()
        ))
    };
    expect("an empty grid is invalid", 1, launch([0, 1], 32, 0));
    expect("grid y stops at 65,535", 1, launch([1, 65_536], 32, 0));
    expect(".reqntid fixes the block", 1, launch([1, 1], 64, 0));
    expect("over 48 KiB of shared memory needs the opt-in", 1, launch([1, 1], 32, 49_153));
    expect(
        "a launch within the limits",
        0,
        launch([1, 1], 32, 49_152) + code!(api.cuStreamSynchronize(stream)),
    );

    let mut captured = |stream, during: &dyn Fn() -> u32| {
        assert_eq!(code!(api.cuStreamBeginCapture_v2(stream, GLOBAL)), 0);
        let codes = (during(), code!(api.cuStreamEndCapture(stream, &mut graph)));
        assert!(graph.is_null() || code!(api.cuGraphDestroy(graph)) == 0);
        codes
    };
    let (during, at_end) = captured(stream, &|| code!(api.cuStreamSynchronize(stream)));
    expect("a capturing stream cannot be waited for", 900, during);
    expect("which spoils the capture", 901, at_end);
    expect(
        "a global capture forbids cuMemAlloc",
        900,
        captured(stream, &|| code!(api.cuMemAlloc_v2(&mut 0, 4))).0,
    );
    expect(
        "a capture cannot wait for outside work",
        905,
        captured(stream, &|| code!(api.cuStreamWaitEvent(stream, untimed, 0))).0,
    );
    expect(
        "a captured event cannot be queried",
        907,
        captured(stream, &|| {
            code!(api.cuEventRecord(timed, stream)) + code!(api.cuEventQuery(timed))
        })
        .0,
    );
    expect(
        "a blocking capture bars the legacy stream",
        906,
        captured(other, &|| code!(api.cuMemsetD8Async(memory, 0, 1, null_mut()))).0,
    );
    let fork = || {
        code!(api.cuEventRecord(timed, stream))
            + code!(api.cuStreamWaitEvent(other, timed, 0))
            + code!(api.cuMemsetD8Async(memory, 0, 1, other))
    };
    expect("a forked stream must be joined back", 904, captured(stream, &fork).1);
    expect(
        "the legacy stream cannot capture",
        900,
        code!(api.cuStreamBeginCapture_v2(null_mut(), GLOBAL)),
    );

    let released = [
        code!(api.cuModuleUnload(module)),
        code!(api.cuMemFree_v2(memory)),
        code!(api.cuEventDestroy_v2(timed)),
        code!(api.cuEventDestroy_v2(untimed)),
    ];
    expect(
        "everything is released",
        0,
        released.iter().sum::<u32>()
            + code!(api.cuStreamDestroy_v2(stream))
            + code!(api.cuStreamDestroy_v2(other)),
    );
    rows
}
