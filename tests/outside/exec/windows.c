// With DRIVER defined, a stand-in for nvcuda.dll of CUDA 12.2 that takes no PTX newer than 8.2. With PLUGIN, a DLL
// that imports it. Else a program that makes the one call if it has an argument, and then prints what the driver
// answers by each way that there is. With LINKED, the program imports the driver too.

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <windows.h>

#define PTX ".version 9.5\n.target sm_75\n.address_size 64\n"

typedef int Load(void** module, const char* ptx);

#if defined DRIVER
int cuDriverGetVersion(int* version) { return *version = 12020, 0; }

int cuModuleLoadData(void**, const char* ptx) { return strncmp(ptx, ".version 8.2\n", 13) ? 222 : 0; }

static int behind_the_export(void** module, const char* ptx) { return cuModuleLoadData(module, ptx); }

int cuGetProcAddress(const char*, Load** found, int, unsigned long long) { return *found = behind_the_export, 0; }
#else
__declspec(dllimport) Load cuModuleLoadData;

#if defined PLUGIN
int load(void) { return cuModuleLoadData(NULL, PTX); }
#else
static void* find(HMODULE library, const char* name) { return (void*)GetProcAddress(library, name); }

int main(int count, char**) {
    if (count > 1) {
        HMODULE library = LoadLibraryA("install.dll");
        if (!((bool (*)(void))find(library, "install"))()) return 2;
        FreeLibrary(library);
    }
#ifdef LINKED
    printf("%d ", cuModuleLoadData(NULL, PTX));
#endif
    // The driver is loaded more often than there are slots for.
    for (int round = 1; round <= 12; round++) {
        HMODULE plugin = LoadLibraryA("plugin.dll");
        HMODULE driver = GetModuleHandleA("nvcuda.dll");
        Load* found;
        ((int (*)(const char*, Load**, int, unsigned long long))find(driver, "cuGetProcAddress"))("cuModuleLoadData", &found, 12000, 0);
        int imported = ((int (*)(void))find(plugin, "load"))();
        int opened = ((Load*)find(driver, "cuModuleLoadData"))(NULL, PTX);
        if (round == 1 || round == 12) printf("%d %d %d ", imported, opened, found(NULL, PTX));
        FreeLibrary(plugin);
    }
}
#endif
#endif
