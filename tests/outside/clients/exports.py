"""The library has exactly the functions of the driver that it plays, which here is 12.9."""

import ctypes

cuda = ctypes.CDLL("libcuda.so.1")
assert hasattr(cuda, "cuCtxGetDevice") and not hasattr(cuda, "cuCtxGetDevice_v2")


def is_found(name: str) -> bool:
    address = ctypes.c_void_p()
    assert cuda.cuGetProcAddress_v2(name.encode(), ctypes.byref(address), 13000, ctypes.c_uint64(), None) == 0
    return address.value is not None


# One that is implemented, one that is not, one for graphics, and one of CUDA 13.
names = ["cuInit", "cuMemPoolImportFromShareableHandle", "cuGLGetDevices", "cuMemGetDefaultMemPool"]
assert [is_found(name) for name in names] == [True, True, True, False]
print("the library has the functions of its release, and no others")
