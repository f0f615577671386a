//! The functions that every driver has and the bindings leave out: those for OpenGL, EGL and VDPAU,
//! and one of an old profiler. Clients look them up all the same.

use super::prelude::*;

/// Calls a macro with the name of each.
#[doc(hidden)]
#[macro_export]
macro_rules! with_interop_functions {
    ($callback:ident) => {
        $callback! {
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
    };
}

/// Stands for each of them. It reads no argument, so it suits any.
pub extern "C" fn refuse_interop() -> CUresult {
    eprintln!("cuvise-sim: the functions for graphics are not implemented");
    NOT_SUPPORTED
}

pub(super) fn address(name: &str) -> Option<*const c_void> {
    macro_rules! names {
        ($($name:ident)*) => { [$(stringify!($name)),*] };
    }
    with_interop_functions!(names).contains(&name).then_some(refuse_interop as *const c_void)
}
