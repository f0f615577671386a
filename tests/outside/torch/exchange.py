"""Passes tensors between cuvise and PyTorch by DLPack. The argument is the library of exchange.rs."""

import ctypes
import sys

CAPSULE = b"dltensor_versioned"
USED_CAPSULE = b"used_dltensor_versioned"
CUDA = 2

try:
    import torch
except ImportError:
    print("skipped: there is no PyTorch")
    sys.exit()
if not torch.cuda.is_available():
    print("skipped: PyTorch sees no GPU")
    sys.exit()

cuvise = ctypes.CDLL(sys.argv[1])
cuvise.export_late_numbers.argtypes = [ctypes.c_void_p]
cuvise.export_late_numbers.restype = ctypes.c_void_p
cuvise.our_stream.restype = ctypes.c_void_p
cuvise.import_and_sum.argtypes = [ctypes.c_void_p]

python = ctypes.pythonapi
python.PyCapsule_New.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p]
python.PyCapsule_New.restype = ctypes.py_object
python.PyCapsule_GetPointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
python.PyCapsule_GetPointer.restype = ctypes.c_void_p
python.PyCapsule_SetName.argtypes = [ctypes.py_object, ctypes.c_char_p]


class LateNumbers:
    """A tensor of cuvise's that is still being written."""

    def __dlpack_device__(self) -> tuple[int, int]:
        return (CUDA, 0)

    def __dlpack__(self, *, stream: int | None = None, **_: object) -> object:
        return python.PyCapsule_New(cuvise.export_late_numbers(stream), CAPSULE, None)


def sum_in_cuvise(tensor: torch.Tensor) -> int:
    capsule = tensor.__dlpack__(stream=cuvise.our_stream(), max_version=(1, 0))
    pointer = python.PyCapsule_GetPointer(capsule, CAPSULE)
    python.PyCapsule_SetName(capsule, USED_CAPSULE)
    return int(cuvise.import_and_sum(pointer))


def exchange() -> None:
    numbers = torch.from_dlpack(LateNumbers())
    assert numbers.tolist() == [[7, 1, 2], [3, 4, 5]], numbers
    # About 50 ms, so that cuvise would read too early if it did not wait.
    torch.cuda._sleep(100_000_000)
    total = sum_in_cuvise(numbers * 2)
    assert total == 44, total


exchange()
with torch.cuda.stream(torch.cuda.Stream()):
    exchange()
torch.cuda.synchronize()
assert torch.cuda.memory_allocated() == 0, "cuvise did not call a deleter"
print(f"tensors went both ways with PyTorch {torch.__version__}")
