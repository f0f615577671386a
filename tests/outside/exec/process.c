// process PTX NVJITLINK: does what is hard on code that sits inside the loader, and prints a word for each
// thing that has ended well. It runs on NVIDIA's driver library, and needs no GPU.

#include "client.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static int (*load)(void**, const char*);
static char* ptx;

_Noreturn static void* keep_loading(void*) {
    for (void* module;;) load(&module, ptx);
}

_Noreturn static void* keep_looking_up(void*) {
    for (;;) need(dlsym(RTLD_DEFAULT, "puts"));
}

static void* open_library(void* name) { return need(dlopen(name, RTLD_NOW)); }

_Noreturn static void* keep_opening(void* name) {
    for (;;) dlclose(open_library(name));
}

static void* use_and_close(void* name) {
    void* library = open_library(name);
    need(dlsym(library, "__nvJitLinkCreate_12_0"));
    dlclose(library);
    return NULL;
}

static void* open_while_cancelled(void* name) {
    pthread_cancel(pthread_self());
    open_library(name);
    pthread_testcancel();
    return NULL;
}

static void on_thread(void* (*work)(void*), size_t stack, void* argument) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack);
    if (pthread_create(&thread, &attributes, work, argument) || pthread_join(thread, NULL)) exit(2);
}

int main(int count, char** words) {
    if (count != 3) return 2;
    alarm(60);
    install_if_asked();
    on_thread(open_library, 24 << 10, "libm.so.6");
    printf("stack ");
    on_thread(open_while_cancelled, 1 << 20, "libutil.so.1");
    load = need(dlsym(open_library("libcuda.so.1"), "cuModuleLoadData"));
    printf("cancel ");

    size_t size;
    pthread_t thread;
    ptx = read_file(words[1], &size);
    pthread_create(&thread, NULL, keep_loading, NULL);
    pthread_create(&thread, NULL, keep_looking_up, NULL);
    for (int status, round = 0; round < 100; round++) {
        if (!fork()) {
            alarm(10);
            _exit(!dlsym(open_library(words[2]), "__nvJitLinkCreate_12_0"));
        }
        if (wait(&status) < 0 || status) return 1;
    }
    printf("fork ");

    pthread_create(&thread, NULL, keep_opening, "libresolv.so.2");
    for (int round = 0; round < 100; round++) on_thread(use_and_close, 1 << 20, words[2]);
    printf("reload ");

    int ends[2];
    void* module;
    if (pipe(ends) || close(ends[0]) || dup2(ends[1], STDERR_FILENO) < 0) return 2;
    load(&module, "this is explained on standard error");
    printf("pipe");
    fflush(stdout);
    _exit(0);
}
