//! The functions that every driver has and the bindings leave out: those for OpenGL, EGL and VDPAU,
//! and one of an old profiler. Clients look them up all the same.

use std::ffi::c_void;

use cuvise_sys::driver::CUresult;

macro_rules! interop {
    ($($name:ident)*) => {
        const NAMES: &[&str] = &[$(stringify!($name)),*];
        $(
            #[unsafe(no_mangle)]
            extern "C" fn $name() -> CUresult {
                refuse()
            }
        )*
    };
}

interop! {
    cuEGLStreamConsumerAcquireFrame cuEGLStreamConsumerConnect
    cuEGLStreamConsumerConnectWithFlags cuEGLStreamConsumerDisconnect
    cuEGLStreamConsumerReleaseFrame cuEGLStreamProducerConnect cuEGLStreamProducerDisconnect
    cuEGLStreamProducerPresentFrame cuEGLStreamProducerReturnFrame cuEventCreateFromEGLSync
    cuGraphicsEGLRegisterImage cuGraphicsResourceGetMappedEglFrame

    cuGLCtxCreate cuGLCtxCreate_v2 cuGLGetDevices cuGLGetDevices_v2 cuGLInit
    cuGLMapBufferObject cuGLMapBufferObject_v2 cuGLMapBufferObject_v2_ptds
    cuGLMapBufferObjectAsync cuGLMapBufferObjectAsync_v2 cuGLMapBufferObjectAsync_v2_ptsz
    cuGLRegisterBufferObject cuGLSetBufferObjectMapFlags cuGLUnmapBufferObject
    cuGLUnmapBufferObjectAsync cuGLUnregisterBufferObject cuGraphicsGLRegisterBuffer
    cuGraphicsGLRegisterImage

    cuGraphicsVDPAURegisterOutputSurface cuGraphicsVDPAURegisterVideoSurface cuVDPAUCtxCreate
    cuVDPAUCtxCreate_v2 cuVDPAUGetDevice

    cuProfilerInitialize
}

/// Stands for each of them. It reads no argument, so it suits any.
extern "C" fn refuse() -> CUresult {
    eprintln!("cuvise-sim: the functions for graphics are not implemented");
    CUresult::CUDA_ERROR_NOT_SUPPORTED
}

pub fn address(name: &str) -> Option<*const c_void> {
    NAMES.contains(&name).then_some(refuse as *const c_void)
}
