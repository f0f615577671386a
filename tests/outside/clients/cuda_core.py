"""A client of NVIDIA's cuda.core that knows nothing of the driver under it."""

import numpy as np
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Program, ProgramOptions, launch

SOURCE = """
template <class T> __global__ void scale_and_add(T a, const T* x, T* y, size_t n) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
"""
NAME = "scale_and_add<float>"
LEN = 1000

device = Device()
device.set_current()
stream = device.create_stream()
program = Program(SOURCE, "c++", ProgramOptions(std="c++17", arch=f"sm_{device.arch}"))
kernel = program.compile("cubin", name_expressions=(NAME,)).get_kernel(NAME)

pinned = LegacyPinnedMemoryResource().allocate(4 * LEN)
host = np.from_dlpack(pinned).view(np.float32)
host[:] = np.arange(LEN)
x, y = (device.allocate(4 * LEN, stream=stream) for _ in range(2))
for buffer in (x, y):
    buffer.copy_from(pinned, stream=stream)

config = LaunchConfig(grid=4, block=256)
arguments = np.float32(2), x, y, np.uint64(LEN)
launch(stream, config, kernel, *arguments)

builder = stream.create_graph_builder().begin_building()
launch(builder, config, kernel, *arguments)
graph = builder.end_building().complete()
for _ in range(2):
    graph.launch(stream)

y.copy_to(pinned, stream=stream)
stream.sync()
np.testing.assert_array_equal(host, 7 * np.arange(LEN))
print("cuda.core compiled a cubin, and ran it directly and in a graph")
