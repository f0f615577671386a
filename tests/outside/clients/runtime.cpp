// As much of the CUDA runtime as CUB calls, on the driver's public functions. NVIDIA's own runtime needs
// the driver's private tables, which the simulator lacks.

#include <map>

#include <cuda.h>
#include <cuda_runtime_api.h>

namespace {

struct Wrapper {
    int magic, version;
    const void* fatbin;
};

// Each kernel, by the address of its stub on the host.
std::map<const void*, CUfunction>& kernels() {
    static std::map<const void*, CUfunction> all;
    return all;
}

CUfunction function(const void* stub) {
    auto found = kernels().find(stub);
    return found == kernels().end() ? CUfunction(stub) : found->second;
}

int attribute(const void* stub, CUfunction_attribute which) {
    int value = 0;
    cuFuncGetAttribute(&value, which, function(stub));
    return value;
}

cudaLaunchConfig_t pushed;

}  // namespace

// The runtime's codes and attributes have the numbers of the driver's.
extern "C" {

void** __cudaRegisterFatBinary(Wrapper* wrapper) {
    CUcontext context;
    CUmodule module = nullptr;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuModuleLoadData(&module, wrapper->fatbin);
    return reinterpret_cast<void**>(module);
}

void __cudaRegisterFunction(CUmodule module, const void* stub, char*, const char* name) {
    cuModuleGetFunction(&kernels()[stub], module, name);
}

void __cudaRegisterFatBinaryEnd() {}
void __cudaRegisterVar() {}
void __cudaUnregisterFatBinary() {}
char __cudaInitModule() { return 1; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    pushed = {grid, block, shared, stream};
    return 0;
}

unsigned __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, cudaStream_t* stream) {
    *grid = pushed.gridDim;
    *block = pushed.blockDim;
    *shared = pushed.dynamicSmemBytes;
    *stream = pushed.stream;
    return 0;
}

cudaError_t __cudaGetKernel(CUfunction* kernel, const void* stub) {
    *kernel = function(stub);
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream) {
    return cudaError_t(cuLaunchKernel(
        function(stub), grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, stream, arguments, nullptr));
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub, void** arguments) {
    return __cudaLaunchKernel(stub, config->gridDim, config->blockDim, arguments, config->dynamicSmemBytes, config->stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* stub) {
    *attributes = {};
    attributes->ptxVersion = attribute(stub, CU_FUNC_ATTRIBUTE_PTX_VERSION);
    attributes->binaryVersion = attribute(stub, CU_FUNC_ATTRIBUTE_BINARY_VERSION);
    attributes->sharedSizeBytes = attribute(stub, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    attributes->maxThreadsPerBlock = attribute(stub, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute which, int value) {
    return cudaError_t(cuFuncSetAttribute(function(stub), CUfunction_attribute(which), value));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* stub, int threads, size_t shared, unsigned) {
    return cudaError_t(cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function(stub), threads, shared));
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device) {
    return cudaError_t(cuDeviceGetAttribute(value, CUdevice_attribute(which), device));
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
    return cudaError_t(cuMemsetD8Async(CUdeviceptr(to), value, bytes, stream));
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t stream) {
    return cudaError_t(cuMemcpyAsync(CUdeviceptr(to), CUdeviceptr(from), bytes, stream));
}

cudaError_t cudaGetDevice(int* device) { return cudaError_t(cuCtxGetDevice(device)); }
cudaError_t cudaGetDeviceCount(int* count) { return cudaError_t(cuDeviceGetCount(count)); }
cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : cudaErrorInvalidDevice; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
}
