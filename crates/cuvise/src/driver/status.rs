//! What the driver's result codes mean, and what to do about each.

use crate::ErrorKind::{self, *};
use crate::sys::CUresult;

const RESTART: &str = "the process must restart to use the GPU again; compute-sanitizer or \
                       cuvise-sim can find the cause";
const HARDWARE: &str =
    "the process must restart to use the GPU again; check the hardware with `nvidia-smi -q`";
const READ_LOG: &str = "correct what the log reports";

/// What a result code tells the user.
pub(crate) struct Meaning {
    pub kind: ErrorKind,
    pub cause: &'static str,
    pub fix: &'static str,
}

pub(crate) fn meaning(code: CUresult) -> Meaning {
    match code {
        CUresult::CUDA_ERROR_INVALID_VALUE => Meaning {
            kind: InvalidArgument,
            cause: "an argument is out of range",
            fix: "check the sizes, shapes and flags given",
        },
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Meaning {
            kind: OutOfMemory,
            cause: "not enough memory is left",
            fix: "drop buffers, ask for less, or stop other programs that use the GPU",
        },
        CUresult::CUDA_ERROR_NOT_INITIALIZED | CUresult::CUDA_ERROR_DEINITIALIZED => Meaning {
            kind: InvalidState,
            cause: "the driver is not running in this process",
            fix: "use CUDA before exit begins, and not in a forked child",
        },
        CUresult::CUDA_ERROR_STUB_LIBRARY => Meaning {
            kind: StubDriver,
            cause: "the library is the toolkit's link-time stub, not a driver",
            fix: "take the `stubs` folder off LD_LIBRARY_PATH, and install the NVIDIA driver",
        },
        CUresult::CUDA_ERROR_DEVICE_UNAVAILABLE => Meaning {
            kind: NoDevice,
            cause: "the GPU is busy or reserved for another process",
            fix: "stop that process, or change the compute mode with nvidia-smi",
        },
        CUresult::CUDA_ERROR_NO_DEVICE => Meaning {
            kind: NoDevice,
            cause: "the driver sees no GPU",
            fix: "check nvidia-smi and CUDA_VISIBLE_DEVICES; start a container with `--gpus all`",
        },
        CUresult::CUDA_ERROR_INVALID_DEVICE => Meaning {
            kind: NoDevice,
            cause: "there is no GPU of that number",
            fix: "choose one of `Driver::devices`",
        },
        CUresult::CUDA_ERROR_INVALID_IMAGE | CUresult::CUDA_ERROR_INVALID_SOURCE => Meaning {
            kind: InvalidCode,
            cause: "the image is not valid",
            fix: "build it again, with a toolkit no newer than the driver's major version",
        },
        CUresult::CUDA_ERROR_INVALID_CONTEXT | CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED => {
            Meaning {
                kind: InvalidState,
                cause: "the context is gone",
                fix: "do not let another library reset the device while cuvise uses it",
            }
        }
        CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU => Meaning {
            kind: IncompatibleCode,
            cause: "the image has no code for this GPU",
            fix: "build it for this GPU, or include PTX",
        },
        CUresult::CUDA_ERROR_ECC_UNCORRECTABLE => Meaning {
            kind: Fault,
            cause: "the GPU's memory had an error that ECC could not correct",
            fix: HARDWARE,
        },
        CUresult::CUDA_ERROR_PEER_ACCESS_UNSUPPORTED => Meaning {
            kind: Unsupported,
            cause: "these GPUs cannot reach each other's memory",
            fix: "copy between them with `Stream::copy`",
        },
        CUresult::CUDA_ERROR_INVALID_PTX => {
            Meaning { kind: InvalidCode, cause: "the PTX does not compile", fix: READ_LOG }
        }
        CUresult::CUDA_ERROR_NVLINK_UNCORRECTABLE => Meaning {
            kind: Fault,
            cause: "an NVLink transfer had an error that could not be corrected",
            fix: HARDWARE,
        },
        CUresult::CUDA_ERROR_JIT_COMPILER_NOT_FOUND => Meaning {
            kind: Unsupported,
            cause: "the driver's PTX compiler is not installed",
            fix: "install the driver's libnvidia-ptxjitcompiler, or ship a cubin",
        },
        CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => Meaning {
            kind: IncompatibleCode,
            cause: "the PTX is newer than the driver",
            fix: "update the driver",
        },
        CUresult::CUDA_ERROR_JIT_COMPILATION_DISABLED => Meaning {
            kind: Unsupported,
            cause: "PTX compilation is switched off",
            fix: "unset CUDA_DISABLE_PTX_JIT, or ship a cubin",
        },
        CUresult::CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND
        | CUresult::CUDA_ERROR_SHARED_OBJECT_INIT_FAILED => {
            Meaning { kind: InvalidCode, cause: "the code does not link", fix: READ_LOG }
        }
        CUresult::CUDA_ERROR_NOT_FOUND => Meaning {
            kind: NotFound,
            cause: "there is no such name",
            fix: "check the spelling, and declare kernels `extern \"C\"`",
        },
        CUresult::CUDA_ERROR_NOT_READY => Meaning {
            kind: InvalidState,
            cause: "the work has not finished",
            fix: "wait for it first",
        },
        CUresult::CUDA_ERROR_ILLEGAL_ADDRESS => {
            Meaning { kind: Fault, cause: "a kernel used an illegal address", fix: RESTART }
        }
        CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES => Meaning {
            kind: InvalidArgument,
            cause: "the launch needs more registers or memory than the GPU has",
            fix: "use a smaller block",
        },
        CUresult::CUDA_ERROR_LAUNCH_TIMEOUT => {
            Meaning { kind: Fault, cause: "a kernel ran too long", fix: RESTART }
        }
        CUresult::CUDA_ERROR_ASSERT => {
            Meaning { kind: Fault, cause: "a kernel's assertion failed", fix: RESTART }
        }
        CUresult::CUDA_ERROR_MISALIGNED_ADDRESS => {
            Meaning { kind: Fault, cause: "a kernel used a misaligned address", fix: RESTART }
        }
        CUresult::CUDA_ERROR_CONTAINED
        | CUresult::CUDA_ERROR_HARDWARE_STACK_ERROR
        | CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION
        | CUresult::CUDA_ERROR_INVALID_ADDRESS_SPACE
        | CUresult::CUDA_ERROR_INVALID_PC
        | CUresult::CUDA_ERROR_LAUNCH_FAILED
        | CUresult::CUDA_ERROR_TENSOR_MEMORY_LEAK
        | CUresult::CUDA_ERROR_MPS_CLIENT_TERMINATED
        | CUresult::CUDA_ERROR_EXTERNAL_DEVICE
        | CUresult::CUDA_ERROR_GRAPH_RECAPTURE_FAILURE => {
            Meaning { kind: Fault, cause: "work on the GPU failed", fix: RESTART }
        }
        CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE => Meaning {
            kind: InvalidArgument,
            cause: "the cooperative grid does not fit on the GPU at once",
            fix: "size it with `Kernel::blocks_per_multiprocessor`",
        },
        CUresult::CUDA_ERROR_NOT_PERMITTED => Meaning {
            kind: InvalidState,
            cause: "the call is not permitted here",
            fix: "make it outside stream callbacks",
        },
        CUresult::CUDA_ERROR_NOT_SUPPORTED => Meaning {
            kind: Unsupported,
            cause: "this system does not support the operation",
            fix: "use another GPU or driver",
        },
        CUresult::CUDA_ERROR_SYSTEM_NOT_READY => Meaning {
            kind: NoDevice,
            cause: "the system is not ready",
            fix: "start nvidia-fabricmanager and the other driver services",
        },
        CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => Meaning {
            kind: DriverMismatch,
            cause: "the driver library and the kernel module have different versions",
            fix: "reboot after a driver update; in a container, remove its own libcuda or \
                  `compat` folder",
        },
        CUresult::CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => Meaning {
            kind: DriverMismatch,
            cause: "the forward-compatibility driver does not support this GPU",
            fix: "take the `compat` folder off LD_LIBRARY_PATH, or update the host's driver",
        },
        CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
        | CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
        | CUresult::CUDA_ERROR_STREAM_CAPTURE_MERGE
        | CUresult::CUDA_ERROR_STREAM_CAPTURE_UNMATCHED
        | CUresult::CUDA_ERROR_STREAM_CAPTURE_UNJOINED
        | CUresult::CUDA_ERROR_STREAM_CAPTURE_ISOLATION
        | CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
        | CUresult::CUDA_ERROR_CAPTURED_EVENT
        | CUresult::CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD => Meaning {
            kind: InvalidState,
            cause: "the operation is not allowed during a graph capture",
            fix: "do it before or after the capture",
        },
        CUresult::CUDA_ERROR_INVALID_CLUSTER_SIZE => Meaning {
            kind: InvalidArgument,
            cause: "the cluster size is not valid",
            fix: "make the grid a multiple of a cluster of at most 8 blocks",
        },
        CUresult::CUDA_ERROR_UNKNOWN => Meaning {
            kind: Other,
            cause: "the driver gave no reason",
            fix: "reinstall the NVIDIA driver",
        },
        _ => Meaning {
            kind: Other,
            cause: "the driver refused",
            fix: "look the code up in the CUDA driver API's list of results",
        },
    }
}

/// `CUDA_ERROR_NO_DEVICE (100)`
pub(crate) fn name(code: CUresult) -> String {
    format!("{} ({})", code.name().unwrap_or("an unknown code"), code.0)
}
