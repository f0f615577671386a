//! The calls that other clients make and cuvise does not: libraries, explicit graphs and pointer attributes.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::mpsc;
use std::time::Duration;

use cuvise::sys::*;
use cuvise::{Context, CudaVersion};

use super::host::Host;
use super::trials::{Need, Test, tests_of};
use super::{INVALID_VALUE, SUCCESS};

const CUDA_12_4: Need = Need::DriverFrom(CudaVersion::new(12, 4));

pub const TESTS: &[Test] = tests_of![
    #[needs(CUDA_12_4)]
    kernel_of_a_library_launches_as_a_function,
    #[needs(CUDA_12_4)]
    nodes_run_in_the_order_of_their_edges_and_a_cycle_is_refused,
    #[needs(CUDA_12_4)]
    graph_of_a_capture_keeps_a_user_object_until_it_is_destroyed,
    #[needs(CUDA_12_4)]
    pointer_attributes_tell_the_kinds_of_memory_apart,
];

/// `*x = 10 * *x + digit`
const APPEND: &CStr = c".version 7.0 .target sm_70 .address_size 64
    .visible .global .u32 seven = 7;
    .visible .entry append(.param .u64 x, .param .u32 digit) { .reg .b64 %p; .reg .b32 %x, %d;
        ld.param.u64 %p, [x]; ld.param.u32 %d, [digit];
        ld.u32 %x, [%p]; mad.lo.u32 %x, %x, 10, %d; st.u32 [%p], %x; ret; }";

fn with_context(test: unsafe fn(&DriverApi, &Context)) {
    let context = Host::new("").context;
    let _current = context.enter().unwrap();
    unsafe { test(context.device().driver().table(), &context) }
}

unsafe fn library(api: &DriverApi) -> CUlibrary {
    new!(api.cuLibraryLoadData(
        APPEND.as_ptr().cast(),
        null_mut(),
        null_mut(),
        0,
        null_mut(),
        null_mut(),
        0
    ))
}

unsafe fn word_at(api: &DriverApi, address: CUdeviceptr) -> u32 {
    let mut word = 0u32;
    assert_eq!(code!(api.cuMemcpyDtoH_v2((&raw mut word).cast(), address, 4)), SUCCESS);
    word
}

fn kernel_of_a_library_launches_as_a_function() {
    with_context(|api, _| unsafe {
        let library = library(api);
        let kernel = new!(api.cuLibraryGetKernel(library, c"append".as_ptr()));
        assert_eq!(new!(api.cuLibraryGetKernelCount(library)), 1);
        assert_eq!(CStr::from_ptr(new!(api.cuKernelGetName(kernel))), c"append");
        let missing = code!(api.cuLibraryGetKernel(&mut null_mut(), library, c"other".as_ptr()));
        assert_eq!(missing, CUresult::CUDA_ERROR_NOT_FOUND);

        let mut seven = new!(api.cuLibraryGetGlobal(null_mut(), library, c"seven".as_ptr()));
        let mut digit = 3u32;
        let mut arguments = [(&raw mut seven).cast(), (&raw mut digit).cast()];
        for function in [kernel.cast(), new!(api.cuKernelGetFunction(kernel))] {
            let code = code!(api.cuLaunchKernel(
                function,
                1,
                1,
                1,
                1,
                1,
                1,
                0,
                null_mut(),
                arguments.as_mut_ptr(),
                null_mut()
            ));
            assert_eq!(code, SUCCESS);
        }
        assert_eq!(word_at(api, seven), 733);
        assert_eq!(code!(api.cuLibraryUnload(library)), SUCCESS);
    });
}

fn nodes_run_in_the_order_of_their_edges_and_a_cycle_is_refused() {
    with_context(|api, context| unsafe {
        let kernel = new!(api.cuLibraryGetKernel(library(api), c"append".as_ptr()));
        let x = new!(api.cuMemAlloc_v2(4));
        let graph = new!(api.cuGraphCreate(0));
        let fill = CUDA_MEMSET_NODE_PARAMS {
            dst: x,
            pitch: 4,
            value: 9,
            elementSize: 4,
            width: 1,
            height: 1,
        };
        let first = new!(api.cuGraphAddMemsetNode(graph, null(), 0, &fill, context.as_raw()));
        let [one, two, three] = [1u32, 2, 3].map(|digit| {
            let mut arguments: [*mut c_void; 2] = [(&raw const x) as _, (&raw const digit) as _];
            let parameters = CUDA_KERNEL_NODE_PARAMS {
                gridDimX: 1,
                gridDimY: 1,
                gridDimZ: 1,
                blockDimX: 1,
                blockDimY: 1,
                blockDimZ: 1,
                kernelParams: arguments.as_mut_ptr(),
                kern: kernel,
                ..std::mem::zeroed()
            };
            new!(api.cuGraphAddKernelNode_v2(graph, &first, 1, &parameters))
        });
        assert_eq!(
            code!(api.cuGraphAddDependencies(
                graph,
                [two, three].as_ptr(),
                [three, one].as_ptr(),
                2
            )),
            SUCCESS
        );
        let mut edges = 0;
        assert_eq!(code!(api.cuGraphGetEdges(graph, null_mut(), null_mut(), &mut edges)), SUCCESS);
        assert_eq!(edges, 5);

        let instance = new!(api.cuGraphInstantiateWithFlags(new!(api.cuGraphClone(graph)), 0));
        assert_eq!(code!(api.cuGraphLaunch(instance, null_mut())), SUCCESS);
        assert_eq!(word_at(api, x), 9231);

        code!(api.cuGraphAddDependencies(graph, &one, &two, 1));
        assert_eq!(
            code!(api.cuGraphInstantiateWithFlags(&mut null_mut(), graph, 0)),
            INVALID_VALUE
        );
    });
}

fn graph_of_a_capture_keeps_a_user_object_until_it_is_destroyed() {
    unsafe extern "C" fn destroy(sender: *mut c_void) {
        drop(Box::from_raw(sender.cast::<mpsc::Sender<()>>()));
    }
    with_context(|api, _| unsafe {
        let stream = new!(api.cuStreamCreate(1));
        code!(api.cuStreamBeginCapture_v2(
            stream,
            CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        ));
        let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        let mut graph = null_mut();
        code!(api.cuStreamGetCaptureInfo_v2(
            stream,
            &mut status,
            null_mut(),
            &mut graph,
            null_mut(),
            null_mut()
        ));
        assert_eq!(status, CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE);

        let (sender, receiver) = mpsc::channel::<()>();
        let object = new!(api.cuUserObjectCreate(
            Box::into_raw(Box::new(sender)).cast(),
            Some(destroy),
            1,
            1
        ));
        assert_eq!(code!(api.cuGraphRetainUserObject(graph, object, 1, 1)), SUCCESS);
        let mut ended = null_mut();
        assert_eq!(code!(api.cuStreamEndCapture(stream, &mut ended)), SUCCESS);
        assert_eq!(ended, graph);
        assert_eq!(receiver.try_recv(), Err(mpsc::TryRecvError::Empty));
        assert_eq!(code!(api.cuGraphDestroy(graph)), SUCCESS);
        assert_eq!(
            receiver.recv_timeout(Duration::from_secs(10)),
            Err(mpsc::RecvTimeoutError::Disconnected)
        );
    });
}

fn pointer_attributes_tell_the_kinds_of_memory_apart() {
    with_context(|api, _| unsafe {
        let mut wanted = [
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED,
        ];
        let mut attributes = |address: u64| {
            let mut values = [0u32; 2];
            let mut outs = values.each_mut().map(|value| (&raw mut *value).cast());
            assert_eq!(
                code!(api.cuPointerGetAttributes(
                    2,
                    wanted.as_mut_ptr(),
                    outs.as_mut_ptr(),
                    address
                )),
                SUCCESS
            );
            values
        };
        let [host, device] =
            [CUmemorytype::CU_MEMORYTYPE_HOST.0, CUmemorytype::CU_MEMORYTYPE_DEVICE.0];
        assert_eq!(attributes(new!(api.cuMemAlloc_v2(8)) + 4), [device, 0]);
        assert_eq!(attributes(new!(api.cuMemAllocManaged(8, 1))), [device, 1]);
        assert_eq!(attributes(new!(api.cuMemHostAlloc(8, 0)) as u64), [host, 0]);
        let pageable = Box::new(0u32);
        assert_eq!(attributes(&raw const *pageable as u64), [0, 0]);
    });
}
