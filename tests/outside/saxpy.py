"""A client of NVIDIA's cuda-bindings that knows nothing of the driver under it."""

import array
import ctypes
from pathlib import Path

from cuda.bindings import driver


def check(result):
    assert result[0] == driver.CUresult.CUDA_SUCCESS, result[0]
    return result[1] if len(result) > 1 else None


check(driver.cuInit(0))
device = check(driver.cuDeviceGet(0))
check(driver.cuCtxSetCurrent(check(driver.cuDevicePrimaryCtxRetain(device))))

ptx = (Path(__file__).parents[2] / "kernels/saxpy.ptx").read_bytes() + b"\0"
assert driver.cuModuleLoadData(ptx)[0] == driver.CUresult.CUDA_ERROR_UNSUPPORTED_PTX_VERSION
module = check(driver.cuModuleLoadData(ptx.replace(b".version 9.5", b".version 8.0")))
saxpy = check(driver.cuModuleGetFunction(module, b"saxpy"))

stream = check(driver.cuStreamCreate(0))
host = array.array("f", [1, 2, 3])
x, y = check(driver.cuMemAlloc(12)), check(driver.cuMemAlloc(12))
for buffer in (x, y):
    check(driver.cuMemcpyHtoDAsync(buffer, host, 12, stream))
types = (ctypes.c_float, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint)
check(driver.cuLaunchKernel(saxpy, 1, 1, 1, 32, 1, 1, 0, stream, ((2.0, int(x), int(y), 3), types), 0))
check(driver.cuMemcpyDtoH(host, y, 12))
assert list(host) == [3, 6, 9], host
print("cuda-bindings ran saxpy")
