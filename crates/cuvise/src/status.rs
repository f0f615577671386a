//! What the driver's result codes mean, and what to do about each.

use crate::ErrorKind::{self, *};
use crate::sys::CUresult;

const RESTART: &str = "the process must restart to use the GPU again; compute-sanitizer or cuvise-sim can find the cause";
const HARDWARE: &str =
    "the process must restart to use the GPU again; check the hardware with `nvidia-smi -q`";
const READ_LOG: &str = "correct what the log reports";
const REINSTALL: &str = "reinstall the NVIDIA driver";

#[rustfmt::skip]
const CODES: &[(&[u32], ErrorKind, &str, &str)] = &[
    (&[1], InvalidArgument, "an argument is out of range", "check the sizes, shapes and flags given"),
    (&[2], OutOfMemory, "not enough memory is left", "drop buffers, ask for less, or stop other programs that use the GPU"),
    (&[3, 4], InvalidState, "the driver is not running in this process", "use CUDA before exit begins, and not in a forked child"),
    (&[34], StubDriver, "the library is the toolkit's link-time stub, not a driver", "take the `stubs` folder off LD_LIBRARY_PATH, and install the NVIDIA driver"),
    (&[46], NoDevice, "the GPU is busy or reserved for another process", "stop that process, or change the compute mode with nvidia-smi"),
    (&[100], NoDevice, "the driver sees no GPU", "check nvidia-smi and CUDA_VISIBLE_DEVICES; start a container with `--gpus all`"),
    (&[101], NoDevice, "there is no GPU of that number", "choose one of `Driver::devices`"),
    (&[200, 300], InvalidCode, "the image is not valid", "build it again, with a toolkit no newer than the driver's major version"),
    (&[201, 709], InvalidState, "the context is gone", "do not let another library reset the device while cuvise uses it"),
    (&[209], IncompatibleCode, "the image has no code for this GPU", "build it for this GPU, or include PTX"),
    (&[214], Fault, "the GPU's memory had an error that ECC could not correct", HARDWARE),
    (&[217], Unsupported, "these GPUs cannot reach each other's memory", "copy between them with `Stream::copy`"),
    (&[218], InvalidCode, "the PTX does not compile", READ_LOG),
    (&[220], Fault, "an NVLink transfer had an error that could not be corrected", HARDWARE),
    (&[221], Unsupported, "the driver's PTX compiler is not installed", "install the driver's libnvidia-ptxjitcompiler, or ship a cubin"),
    (&[222], IncompatibleCode, "the PTX is newer than the driver", "update the driver"),
    (&[223], Unsupported, "PTX compilation is switched off", "unset CUDA_DISABLE_PTX_JIT, or ship a cubin"),
    (&[302, 303], InvalidCode, "the code does not link", READ_LOG),
    (&[500], NotFound, "there is no such name", "check the spelling, and declare kernels `extern \"C\"`"),
    (&[600], InvalidState, "the work has not finished", "wait for it first"),
    (&[700], Fault, "a kernel used an illegal address", RESTART),
    (&[701], InvalidArgument, "the launch needs more registers or memory than the GPU has", "use a smaller block"),
    (&[702], Fault, "a kernel ran too long", RESTART),
    (&[710], Fault, "a kernel's assertion failed", RESTART),
    (&[716], Fault, "a kernel used a misaligned address", RESTART),
    (&[226, 714, 715, 717, 718, 719, 721, 810, 911, 918], Fault, "work on the GPU failed", RESTART),
    (&[720], InvalidArgument, "the cooperative grid does not fit on the GPU at once", "size it with `Kernel::blocks_per_multiprocessor`"),
    (&[800], InvalidState, "the call is not permitted here", "make it outside stream callbacks"),
    (&[801], Unsupported, "this system does not support the operation", "use another GPU or driver"),
    (&[802], NoDevice, "the system is not ready", "start nvidia-fabricmanager and the other driver services"),
    (&[803], DriverMismatch, "the driver library and the kernel module have different versions", "reboot after a driver update; in a container, remove its own libcuda or `compat` folder"),
    (&[804], DriverMismatch, "the forward-compatibility driver does not support this GPU", "take the `compat` folder off LD_LIBRARY_PATH, or update the host's driver"),
    (&[900, 901, 902, 903, 904, 905, 906, 907, 908], InvalidState, "the operation is not allowed during a graph capture", "do it before or after the capture"),
    (&[912], InvalidArgument, "the cluster size is not valid", "make the grid a multiple of a cluster of at most 8 blocks"),
    (&[999], Other, "the driver gave no reason", REINSTALL),
];

/// The kind, cause and fix of a result code.
pub(crate) fn explain(code: CUresult) -> (ErrorKind, &'static str, &'static str) {
    match CODES.iter().find(|row| row.0.contains(&code.0)) {
        Some(&(_, kind, cause, fix)) => (kind, cause, fix),
        None => (
            Other,
            "the driver refused",
            "look the code up in the CUDA driver API's list of results",
        ),
    }
}

/// `CUDA_ERROR_NO_DEVICE (100)`
pub(crate) fn name(code: CUresult) -> String {
    format!("{} ({})", code.name().unwrap_or("an unknown code"), code.0)
}
