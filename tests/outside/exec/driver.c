// driver WAY FILE: gives saxpy, as PTX or a fatbin, to each of the eight calls, and prints each one's status.
// A kernel that loads is run, and a wrong answer is the status -1. All this is on a thread of its own.
//
// WAY says how a program that is not LINKED finds the driver's functions:
//   open:PATH       dlopen and dlsym
//   namespace:PATH  dlmopen and dlsym
//   lookup:RELEASE  the cuGetProcAddress of that release, which is itself found by cuGetProcAddress
//   plugin:PATH     it opens this file, built as a LINKED library, with RTLD_DEEPBIND

#include "client.h"

#include <pthread.h>

#include <cuda.h>

#ifndef LINKED
static void* driver;
static int release;

static void* find(const char* name, const char* symbol) {
    if (!release) return need(dlsym(driver, symbol));
    // The first ABI has no fifth parameter, and ignores ours.
    int (*lookup)(const char*, void**, int, cuuint64_t, void*) = need(dlsym(driver, "cuGetProcAddress"));
    void* found = NULL;
    lookup("cuGetProcAddress", &found, release, 0, NULL);
    lookup = need(found);
    // Libraries came with CUDA 12.
    lookup(name, &found, strstr(name, "cuLibrary") ? 12000 : release, 0, NULL);
    return need(found);
}
#endif

static int run_saxpy(CUmodule module) {
    float x[3] = {1, 2, 3}, y[3] = {10, 20, 30}, a = 2;
    unsigned n = 3;
    CUfunction saxpy = NULL;
    CUdeviceptr on_gpu[2] = {0};
    void* arguments[] = {&a, &on_gpu[0], &on_gpu[1], &n};
    int status = CALL(cuModuleGetFunction, &saxpy, module, "saxpy");
    if (status) return status;
    for (int i = 0; i < 2; i++) {
        CALL(cuMemAlloc, &on_gpu[i], sizeof x);
        CALL(cuMemcpyHtoD, on_gpu[i], i ? y : x, sizeof x);
    }
    CALL(cuLaunchKernel, saxpy, 1, 1, 1, 32, 1, 1, 0, NULL, arguments, NULL);
    CALL(cuMemcpyDtoH, y, on_gpu[1], sizeof y);
    return y[0] == 12 && y[1] == 24 && y[2] == 36 ? 0 : -1;
}

static int of_module(int status, CUmodule* module) { return status ? status : run_saxpy(*module); }

static int of_library(int status, CUlibrary* library) {
    CUmodule module;
    return status ? status : of_module(CALL(cuLibraryGetModule, &module, *library), &module);
}

static int of_link(int status, CUlinkState link) {
    void* cubin;
    size_t size;
    CUmodule module;
    if (!status) status = CALL(cuLinkComplete, link, &cubin, &size);
    if (!status) status = of_module(CALL(cuModuleLoadData, &module, cubin), &module);
    if (link) CALL(cuLinkDestroy, link);
    return status;
}

// With no GPU the first calls fail, and the loads are made all the same.
void* load_each_way(void* path) {
    size_t size;
    char* code = read_file(path, &size);
    CUjitInputType kind = code[0] == 0x50 ? CU_JIT_INPUT_FATBINARY : CU_JIT_INPUT_PTX;
    CUcontext context = NULL;
    CUmodule module;
    CUlibrary library;
    CUlinkState links[2] = {NULL};
    CALL(cuInit, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, 0);
    CALL(cuCtxSetCurrent, context);
    for (int i = 0; i < 2; i++) CALL(cuLinkCreate, 0, NULL, NULL, &links[i]);

    printf("%d ", of_module(CALL(cuModuleLoad, &module, path), &module));
    printf("%d ", of_module(CALL(cuModuleLoadData, &module, code), &module));
#ifdef LINKED
    // The loader binds a pointer in a table in another way than a call.
    static __typeof__(cuModuleLoadDataEx)* volatile in_table = cuModuleLoadDataEx;
    printf("%d ", of_module(in_table(&module, code, 0, NULL, NULL), &module));
#else
    printf("%d ", of_module(CALL(cuModuleLoadDataEx, &module, code, 0, NULL, NULL), &module));
#endif
    printf("%d ", of_module(CALL(cuModuleLoadFatBinary, &module, code), &module));
    printf("%d ", of_library(CALL(cuLibraryLoadData, &library, code, NULL, NULL, 0, NULL, NULL, 0), &library));
    printf("%d ", of_library(CALL(cuLibraryLoadFromFile, &library, path, NULL, NULL, 0, NULL, NULL, 0), &library));
    printf("%d ", of_link(CALL(cuLinkAddData, links[0], kind, code, size, "saxpy", 0, NULL, NULL), links[0]));
    printf("%d\n", of_link(CALL(cuLinkAddFile, links[1], kind, path, 0, NULL, NULL), links[1]));
    return NULL;
}

int main(int count, char** words) {
    if (count != 3) return 2;
    install_if_asked();
    void* (*work)(void*) = load_each_way;
#ifndef LINKED
    const char* way = strsep(&words[1], ":");
    if (!strcmp(way, "open")) driver = need(dlopen(words[1], RTLD_LAZY));
    if (!strcmp(way, "namespace")) driver = need(dlmopen(LM_ID_NEWLM, words[1], RTLD_LAZY));
    if (!strcmp(way, "plugin")) work = need(dlsym(need(dlopen(words[1], RTLD_NOW | RTLD_DEEPBIND)), "load_each_way"));
    if (!strcmp(way, "lookup")) {
        driver = need(dlopen("libcuda.so.1", RTLD_LAZY));
        release = atoi(words[1]);
    }
#endif
    // `RTLD_NEXT` means the library after the caller's, whatever stands between it and `dlsym`.
    if (dlsym(RTLD_NEXT, "puts") != dlsym(RTLD_DEFAULT, "puts") || dlsym(RTLD_NEXT, "load_each_way")) return 2;
    pthread_t thread;
    return pthread_create(&thread, NULL, work, words[2]) || pthread_join(thread, NULL);
}
