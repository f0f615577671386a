//! Contexts, modules, linking and memory.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use cuvise::Context;
use cuvise::sys::*;

use super::{EMPTY, INVALID_VALUE, Rules, SUCCESS};

const TOO_NEW: &CStr = c".version 9.9\n.target sm_75\n.address_size 64\n";
const UNDEFINED: &CStr = c".version 7.0\n.target sm_52\n.address_size 64\n\
    .extern .func missing();\n.visible .entry k() { call missing; ret; }";
const SYSTEM_CALL: &CStr = c".version 7.0\n.target sm_52\n.address_size 64\n\
    .extern .func free(.param .b64 p);\n\
    .visible .entry k() { .param .b64 p; st.param.b64 [p], 0; call free, (p); ret; }";

pub unsafe fn probe(context: &Context, rules: &mut Rules) {
    let _current = context.enter().unwrap();
    let api = context.device().driver().table();
    contexts(api, context.as_raw(), rules);
    modules(api, rules);
    links(api, rules);
    memory(api, rules);
    rows(api, rules);
}

unsafe fn contexts(api: &DriverApi, raw: CUcontext, rules: &mut Rules) {
    let current = || -> CUcontext { new!(api.cuCtxGetCurrent()) };
    code!(api.cuCtxPushCurrent_v2(raw));
    code!(api.cuCtxSetCurrent(null_mut()));
    rules.expect("setting no context pops one", raw, current());
    let has_none = std::thread::scope(|scope| scope.spawn(|| current().is_null()).join().unwrap());
    rules.expect("a new thread has no context", true, has_none);
    let found = code!(api.cuDeviceGet(&mut 0, 1 << 20));
    rules.expect("a device past the last is invalid", CUresult::CUDA_ERROR_INVALID_DEVICE, found);
}

unsafe fn modules(api: &DriverApi, rules: &mut Rules) {
    let load = |ptx: &CStr| {
        let mut module = null_mut();
        match code!(api.cuModuleLoadData(&mut module, ptx.as_ptr().cast())) {
            SUCCESS => code!(api.cuModuleUnload(module)),
            refusal => refusal,
        }
    };
    rules.expect(
        "PTX that is too new has a code of its own",
        CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
        load(TOO_NEW),
    );
    rules.expect(
        "an undefined function fails the load",
        CUresult::CUDA_ERROR_INVALID_PTX,
        load(UNDEFINED),
    );
    rules.expect("`free` needs no library in a load", SUCCESS, load(SYSTEM_CALL));

    let module = new!(api.cuModuleLoadData(EMPTY.as_ptr().cast()));
    let kernel = new!(api.cuModuleGetFunction(module, c"k".as_ptr()));
    let other = code!(api.cuModuleGetFunction(&mut null_mut(), module, c"other".as_ptr()));
    rules.expect("an unknown kernel is not found", CUresult::CUDA_ERROR_NOT_FOUND, other);
    let nothing = null_mut();
    let launched =
        code!(api.cuLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, null_mut(), nothing, nothing));
    rules.expect(".reqntid fixes the block", true, launched != SUCCESS);
    let dynamic = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    let allowed = code!(api.cuFuncSetAttribute(kernel, dynamic, 1 << 24));
    rules.expect("the shared-memory opt-in must fit the device", INVALID_VALUE, allowed);
    rules.expect(
        "a module with no work pending unloads",
        SUCCESS,
        code!(api.cuModuleUnload(module)),
    );
}

#[derive(Debug, PartialEq)]
enum Link {
    Succeeds,
    FailsToAdd,
    FailsToComplete,
}

unsafe fn link(api: &DriverApi, ptx: &[u8], options: &mut [CUjit_option]) -> Link {
    let mut state = null_mut();
    let mut values = [null_mut::<c_void>(); 1];
    code!(api.cuLinkCreate_v2(0, null_mut(), null_mut(), &mut state));
    let added = code!(api.cuLinkAddData_v2(
        state,
        CUjitInputType::CU_JIT_INPUT_PTX,
        ptx.as_ptr().cast_mut().cast(),
        ptx.len(),
        c"input".as_ptr(),
        options.len() as u32,
        options.as_mut_ptr(),
        values.as_mut_ptr()
    ));
    let outcome = if added != SUCCESS {
        Link::FailsToAdd
    } else if code!(api.cuLinkComplete(state, &mut null_mut(), &mut 0)) != SUCCESS {
        Link::FailsToComplete
    } else {
        Link::Succeeds
    };
    code!(api.cuLinkDestroy(state));
    outcome
}

unsafe fn links(api: &DriverApi, rules: &mut Rules) {
    let system_call = link(api, SYSTEM_CALL.to_bytes_with_nul(), &mut []);
    rules.expect("`free` needs no library in a link", Link::Succeeds, system_call);
    let without_nul = link(api, EMPTY.to_bytes(), &mut []);
    rules.expect("the size of PTX may leave its NUL out", Link::Succeeds, without_nul);
    let undefined = link(api, UNDEFINED.to_bytes_with_nul(), &mut []);
    rules.expect(
        "an undefined function fails only cuLinkComplete",
        Link::FailsToComplete,
        undefined,
    );
    let timed = link(api, EMPTY.to_bytes_with_nul(), &mut [CUjit_option::CU_JIT_WALL_TIME]);
    rules.expect("cuLinkAddData takes no wall-time option", Link::FailsToAdd, timed);
}

unsafe fn memory(api: &DriverApi, rules: &mut Rules) {
    let block = new!(api.cuMemAlloc_v2(16));
    let mut bytes = [0u8; 16];
    code!(api.cuMemsetD8_v2(block, 0, 16));
    code!(api.cuMemsetD16_v2(block, 0x0101, 3));
    code!(api.cuMemcpyDtoH_v2(bytes.as_mut_ptr().cast(), block, 16));
    rules.expect("a 16-bit memset counts elements", 6, bytes.into_iter().map(u32::from).sum());

    let managed =
        code!(api.cuMemAllocManaged(&mut 0, 0, CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL.0));
    rules.expect("zero managed bytes cannot be allocated", INVALID_VALUE, managed);
    let huge = code!(api.cuMemAlloc_v2(&mut 0, 1 << 50));
    rules.expect("too much memory is its own error", CUresult::CUDA_ERROR_OUT_OF_MEMORY, huge);
    rules.expect("which is not sticky", SUCCESS, code!(api.cuCtxSynchronize()));
    let inside = code!(api.cuMemFree_v2(block + 8));
    rules.expect("only the base of a block can be freed", INVALID_VALUE, inside);
    rules.expect("which succeeds", SUCCESS, code!(api.cuMemFree_v2(block)));
}

unsafe fn rows(api: &DriverApi, rules: &mut Rules) {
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
    rules.expect("a strided memset may have more than 65,535 rows", SUCCESS, tall);
    let odd = code!(api.cuMemcpy2DAsync_v2(&odd_pitches, stream));
    rules.expect("a rectangle may have odd pitches", SUCCESS, odd);

    pinned.write(7);
    code!(api.cuMemcpyAsync(pinned.add(1) as u64, pinned as u64, 4, stream));
    let copied = pinned.add(1).read_volatile();
    rules.expect("a copy within the host is over when the call returns", 7, copied);
    rules.expect_success(
        "and all that is released",
        &[
            code!(api.cuStreamSynchronize(stream)),
            code!(api.cuStreamDestroy_v2(stream)),
            code!(api.cuMemFree_v2(block)),
            code!(api.cuMemFreeHost(pinned.cast())),
        ],
    );

    let buffer_id = CUpointer_attribute::CU_POINTER_ATTRIBUTE_BUFFER_ID;
    let mut id = 0u64;
    let asked = code!(api.cuPointerGetAttribute((&raw mut id).cast(), buffer_id, pinned as u64));
    rules.expect("freed memory has no id", INVALID_VALUE, asked);
}

pub unsafe fn probe_pool(context: &Context, rules: &mut Rules) {
    let _current = context.enter().unwrap();
    let api = context.device().driver().table();
    let pool = new!(api.cuDeviceGetDefaultMemPool(context.device().as_raw()));
    let mut threshold = 1u64;
    let attribute = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    code!(api.cuMemPoolGetAttribute(pool, attribute, (&raw mut threshold).cast()));
    rules.expect("a pool's release threshold starts at 0", 0, threshold);

    let block = new!(api.cuMemAllocAsync(16, null_mut()));
    let shared = code!(api.cuIpcGetMemHandle(&mut std::mem::zeroed(), block));
    rules.expect("pool memory has no IPC handle", INVALID_VALUE, shared);
    rules.expect_success(
        "pool memory is freed in stream order",
        &[code!(api.cuMemFreeAsync(block, null_mut())), code!(api.cuCtxSynchronize())],
    );
}
