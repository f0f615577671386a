//! Contexts, modules, linking and memory.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use cuvise::sys::*;
use cuvise::{Context, CudaVersion};

use crate::{EMPTY, Row};

const TOO_NEW: &CStr = c".version 9.9\n.target sm_75\n.address_size 64\n";
const UNDEFINED: &CStr = c".version 7.0\n.target sm_52\n.address_size 64\n\
    .extern .func missing();\n.visible .entry k() { call missing; ret; }";
const SYSTEM_CALL: &CStr = c".version 7.0\n.target sm_52\n.address_size 64\n\
    .extern .func free(.param .b64 p);\n\
    .visible .entry k() { .param .b64 p; st.param.b64 [p], 0; call free, (p); ret; }";

pub unsafe fn probe(context: &Context) -> Vec<Row> {
    let _current = context.enter().unwrap();
    let driver = context.device().driver();
    let api = driver.table();
    let mut all = [contexts(api, context.as_raw()), modules(api), memory(api), rows(api)].concat();
    let pools = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;
    match driver.version() >= CudaVersion::new(11, 2)
        && context.device().attribute(pools).unwrap() == 1
    {
        true => all.extend(pool(api, context.device().as_raw())),
        false => println!("this machine has no pools, so their rules are not probed"),
    }
    all
}

unsafe fn contexts(api: &DriverApi, raw: CUcontext) -> Vec<Row> {
    let is_current = || u32::from(raw == new!(api.cuCtxGetCurrent()));
    code!(api.cuCtxPushCurrent_v2(raw));
    code!(api.cuCtxSetCurrent(null_mut()));
    let on_new_thread = || {
        let current: CUcontext = new!(api.cuCtxGetCurrent());
        u32::from(current.is_null())
    };
    vec![
        ("setting no context pops one", 1, is_current()),
        (
            "a new thread has no context",
            1,
            std::thread::scope(|scope| scope.spawn(on_new_thread).join().unwrap()),
        ),
        ("a device past the last is invalid", 101, code!(api.cuDeviceGet(&mut 0, 1 << 20))),
    ]
}

unsafe fn modules(api: &DriverApi) -> Vec<Row> {
    let load = |ptx: &CStr| {
        let mut module = null_mut();
        match code!(api.cuModuleLoadData(&mut module, ptx.as_ptr().cast())) {
            0 => code!(api.cuModuleUnload(module)),
            refusal => refusal,
        }
    };
    // Whether adding `ptx` with these options fails, and whether completing the link does.
    let link_sized = |ptx: &CStr, nul: usize, options: &mut [CUjit_option]| {
        let mut state = null_mut();
        let mut values = [null_mut::<c_void>(); 1];
        code!(api.cuLinkCreate_v2(0, null_mut(), null_mut(), &mut state));
        let added = code!(api.cuLinkAddData_v2(
            state,
            CUjitInputType::CU_JIT_INPUT_PTX,
            ptx.as_ptr().cast_mut().cast(),
            ptx.count_bytes() + nul,
            c"input".as_ptr(),
            options.len() as u32,
            options.as_mut_ptr(),
            values.as_mut_ptr()
        ));
        let failed = added != 0 || code!(api.cuLinkComplete(state, &mut null_mut(), &mut 0)) != 0;
        code!(api.cuLinkDestroy(state));
        (u32::from(added != 0), u32::from(failed))
    };
    let link = |ptx, options: &mut [CUjit_option]| link_sized(ptx, 1, options);
    let module = new!(api.cuModuleLoadData(EMPTY.as_ptr().cast()));
    let kernel = new!(api.cuModuleGetFunction(module, c"k".as_ptr()));
    let launch = |threads| {
        let nothing = null_mut();
        code!(api.cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, null_mut(), nothing, nothing))
    };
    let dynamic = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    vec![
        ("PTX that is too new has a code of its own", 222, load(TOO_NEW)),
        ("an undefined function fails the load", 218, load(UNDEFINED)),
        ("`free` needs no library in a load", 0, load(SYSTEM_CALL)),
        ("`free` needs no library in a link", 0, link(SYSTEM_CALL, &mut []).1),
        ("the size of PTX may leave its NUL out", 0, link_sized(EMPTY, 0, &mut []).1),
        ("an undefined function passes cuLinkAddData", 0, link(UNDEFINED, &mut []).0),
        ("and fails cuLinkComplete", 1, link(UNDEFINED, &mut []).1),
        (
            "cuLinkAddData takes no wall-time option",
            1,
            link(EMPTY, &mut [CUjit_option::CU_JIT_WALL_TIME]).0,
        ),
        (
            "an unknown kernel is not found",
            500,
            code!(api.cuModuleGetFunction(&mut null_mut(), module, c"other".as_ptr())),
        ),
        (".reqntid fixes the block", 1, u32::from(launch(64) != 0)),
        (
            "the shared-memory opt-in must fit the device",
            1,
            code!(api.cuFuncSetAttribute(kernel, dynamic, 1 << 24)),
        ),
        ("a module with no work pending unloads", 0, code!(api.cuModuleUnload(module))),
    ]
}

unsafe fn memory(api: &DriverApi) -> Vec<Row> {
    let block = new!(api.cuMemAlloc_v2(16));
    let mut bytes = [0u8; 16];
    code!(api.cuMemsetD8_v2(block, 0, 16));
    code!(api.cuMemsetD16_v2(block, 0x0101, 3));
    code!(api.cuMemcpyDtoH_v2(bytes.as_mut_ptr().cast(), block, 16));
    vec![
        ("a 16-bit memset counts elements", 6, bytes.into_iter().map(u32::from).sum()),
        ("zero managed bytes cannot be allocated", 1, code!(api.cuMemAllocManaged(&mut 0, 0, 1))),
        ("too much memory is its own error", 2, code!(api.cuMemAlloc_v2(&mut 0, 1 << 50))),
        ("which is not sticky", 0, code!(api.cuCtxSynchronize())),
        ("only the base of a block can be freed", 1, code!(api.cuMemFree_v2(block + 8))),
        ("which succeeds", 0, code!(api.cuMemFree_v2(block))),
    ]
}

unsafe fn rows(api: &DriverApi) -> Vec<Row> {
    const BYTES: usize = 1 << 20;
    let block = new!(api.cuMemAlloc_v2(BYTES));
    let pinned = new!(api.cuMemHostAlloc(8, 0)).cast::<u32>();
    let stream = new!(api.cuStreamCreate(1));
    let odd_pitches = CUDA_MEMCPY2D {
        srcMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
        srcDevice: block,
        srcPitch: 7,
        dstMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
        dstDevice: block + 1001,
        dstPitch: 5,
        WidthInBytes: 3,
        Height: 9,
        ..Default::default()
    };
    let tall = code!(api.cuMemsetD2D32Async(block + 4, 8, 1, 1, BYTES / 8, stream));
    let odd = code!(api.cuMemcpy2DAsync_v2(&odd_pitches, stream));
    pinned.write(7);
    code!(api.cuMemcpyAsync(pinned.add(1) as u64, pinned as u64, 4, stream));
    let copied = pinned.add(1).read_volatile();
    let released = code!(api.cuStreamSynchronize(stream))
        + code!(api.cuStreamDestroy_v2(stream))
        + code!(api.cuMemFree_v2(block))
        + code!(api.cuMemFreeHost(pinned.cast()));
    let buffer_id = CUpointer_attribute::CU_POINTER_ATTRIBUTE_BUFFER_ID;
    let mut id = 0u64;
    let asked = code!(api.cuPointerGetAttribute((&raw mut id).cast(), buffer_id, pinned as u64));
    vec![
        ("a strided memset may have more than 65,535 rows", 0, tall),
        ("a rectangle may have odd pitches", 0, odd),
        ("a copy within the host is over when the call returns", 7, copied),
        ("and all that is released", 0, released),
        ("freed memory has no id", 1, asked),
    ]
}

unsafe fn pool(api: &DriverApi, device: CUdevice) -> Vec<Row> {
    let pool = new!(api.cuDeviceGetDefaultMemPool(device));
    let mut threshold = 1u64;
    let attribute = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    code!(api.cuMemPoolGetAttribute(pool, attribute, (&raw mut threshold).cast()));
    let block = new!(api.cuMemAllocAsync(16, null_mut()));
    vec![
        ("a pool's release threshold starts at 0", 0, threshold as u32),
        (
            "pool memory has no IPC handle",
            1,
            code!(api.cuIpcGetMemHandle(&mut std::mem::zeroed(), block)),
        ),
        (
            "pool memory is freed in stream order",
            0,
            code!(api.cuMemFreeAsync(block, null_mut())) + code!(api.cuCtxSynchronize()),
        ),
    ]
}
