// A stand-in for a profiler, built against NVIDIA's own NVTX headers. It prints each call that it gets.
#include <stdio.h>
#include <stdlib.h>

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

static void unexpected(void) { abort(); }

static nvtxRangeId_t start_range(const char* name) {
    static nvtxRangeId_t last = 1ull << 40;
    printf("nvtx: start %s as %llx\n", name, (unsigned long long)++last);
    return last;
}

static void end_range(nvtxRangeId_t id) { printf("nvtx: end %llx\n", (unsigned long long)id); }

static void name_context(nvtx_CUcontext context, const char* name) {
    printf("nvtx: context %p is %s\n", context, name);
}

static void name_stream(nvtx_CUstream stream, const char* name) {
    printf("nvtx: stream %p is %s\n", stream, name);
}

// Fills every slot of a module, as a real tool may.
static NvtxFunctionTable fill(const NvtxExportTableCallbacks* callbacks, NvtxCallbackModule module,
                              unsigned expected) {
    NvtxFunctionTable table;
    unsigned size;
    if (!callbacks->GetModuleFunctionTable(module, &table, &size)) abort();
    if (size != expected || table[0] || table[size]) abort();
    for (unsigned id = 1; id < size; id++) *table[id] = unexpected;
    return table;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
    setbuf(stdout, NULL);
    const NvtxExportTableVersionInfo* versions = export_table(NVTX_ETID_VERSIONINFO);
    if (versions->struct_size != sizeof *versions || versions->version != NVTX_VERSION) abort();
    versions->SetInjectionNvtxVersion(NVTX_VERSION);

    const NvtxExportTableCallbacks* callbacks = export_table(NVTX_ETID_CALLBACKS);
    if (callbacks->struct_size != sizeof *callbacks || export_table(NVTX_ETID_SIZE)) abort();
    if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_INVALID, NULL, NULL)) abort();
    if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_SIZE, NULL, NULL)) abort();

    NvtxFunctionTable core = fill(callbacks, NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_SIZE);
    NvtxFunctionTable cuda = fill(callbacks, NVTX_CB_MODULE_CUDA, NVTX_CBID_CUDA_SIZE);
    fill(callbacks, NVTX_CB_MODULE_OPENCL, NVTX_CBID_OPENCL_SIZE);
    fill(callbacks, NVTX_CB_MODULE_CUDART, NVTX_CBID_CUDART_SIZE);
    fill(callbacks, NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_SIZE);
    fill(callbacks, NVTX_CB_MODULE_SYNC, NVTX_CBID_SYNC_SIZE);
    *core[NVTX_CBID_CORE_RangeStartA] = (NvtxFunctionPointer)start_range;
    *core[NVTX_CBID_CORE_RangeEnd] = (NvtxFunctionPointer)end_range;
    *cuda[NVTX_CBID_CUDA_NameCuContextA] = (NvtxFunctionPointer)name_context;
    *cuda[NVTX_CBID_CUDA_NameCuStreamA] = (NvtxFunctionPointer)name_stream;
    return 1;
}
