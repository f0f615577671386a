// What the clients in C share. With LINKED defined they call their library directly, and else through `find`.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A header's macro may turn the name into that of a later ABI.
#define SYMBOL(name) #name
#ifdef LINKED
#define CALL(name, ...) name(__VA_ARGS__)
#else
#define CALL(name, ...) ((__typeof__(name)*)find(#name, SYMBOL(name)))(__VA_ARGS__)
#endif

static inline void* need(void* found) {
    if (!found) {
        fprintf(stderr, "%s\n", dlerror());
        exit(2);
    }
    return found;
}

// Makes the one call, if INSTALL names the library that has it. Closing that must undo nothing.
static inline void install_if_asked(void) {
    if (!getenv("INSTALL")) return;
    void* library = need(dlopen(getenv("INSTALL"), RTLD_NOW));
    if (!((bool (*)(void))need(dlsym(library, "install")))()) exit(2);
    dlclose(library);
}

// The file's bytes, and a NUL.
static inline char* read_file(const char* path, size_t* size) {
    FILE* file = need(fopen(path, "rb"));
    fseek(file, 0, SEEK_END);
    *size = ftell(file);
    rewind(file);
    char* bytes = calloc(*size + 1, 1);
    if (fread(bytes, 1, *size, file) != *size) exit(2);
    fclose(file);
    return bytes;
}
