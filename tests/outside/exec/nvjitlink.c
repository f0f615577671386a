// nvjitlink FILE LIBRARY...: links PTX or a fatbin from memory and from its file, and prints each status.
// A program that is not LINKED does so with each library in turn, and keeps only the first of them open.

#include "client.h"

int __nvJitLinkCreate_12_0(void**, unsigned, const char**);
int __nvJitLinkAddData_12_0(void*, int, const void*, size_t, const char*);
int __nvJitLinkAddFile_12_0(void*, int, const char*);
int __nvJitLinkComplete_12_0(void*);
int __nvJitLinkGetLinkedCubinSize_12_0(void*, size_t*);
int __nvJitLinkDestroy_12_0(void**);

enum { PTX = 2, FATBIN = 4 };

#ifndef LINKED
static void* library;
static void* find(const char*, const char* symbol) { return need(dlsym(library, symbol)); }
#endif

static void link_both_ways(const char* path) {
    size_t size, cubin_size;
    char* code = read_file(path, &size);
    int kind = code[0] == 0x50 ? FATBIN : PTX;
    for (int from_file = 0; from_file < 2; from_file++) {
        void* link;
        int status = CALL(__nvJitLinkCreate_12_0, &link, 1, (const char*[]){"-arch=sm_86"});
        if (!status && from_file) status = CALL(__nvJitLinkAddFile_12_0, link, kind, path);
        if (!status && !from_file) status = CALL(__nvJitLinkAddData_12_0, link, kind, code, size, "saxpy");
        if (!status) status = CALL(__nvJitLinkComplete_12_0, link);
        if (!status) status = CALL(__nvJitLinkGetLinkedCubinSize_12_0, link, &cubin_size);
        // A link of nothing gives a cubin too, of about 1 KB.
        printf("%s ", status || cubin_size < 2000 ? "refused" : "linked");
        CALL(__nvJitLinkDestroy_12_0, &link);
    }
}

int main(int count, char** words) {
    install_if_asked();
#ifdef LINKED
    if (count == 2) link_both_ways(words[1]);
#else
    for (int i = 2; i < count; i++) {
        library = need(dlopen(words[i], RTLD_LAZY));
        link_both_ways(words[1]);
        if (i > 2) dlclose(library);
    }
#endif
}
