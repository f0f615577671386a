// With BYTES defined, a library with that much of initial-exec TLS. Else a program that is linked to it, and
// that prints what it knows of itself from a thread whose stack has STACK bytes.

#ifdef BYTES
static __thread char block[BYTES] __attribute__((tls_model("initial-exec"))) = {7};
char* own_block(void) { return block; }
#else
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

char* own_block(void);

static void* first_byte(void*) { return (void*)(long)own_block()[0]; }

int main(int count, char** words) {
    pthread_attr_t attributes;
    pthread_t thread;
    void* byte;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK);
    if (pthread_create(&thread, &attributes, first_byte, NULL) || pthread_join(thread, &byte)) return 1;
    char name[16];
    prctl(PR_GET_NAME, name);
    printf("%s has %ld, and ignores SIGPIPE: %d\n", name, (long)byte, signal(SIGPIPE, SIG_DFL) == SIG_IGN);
    for (int i = 0; i < count; i++) printf("[%s]", words[i]);
    // The room that it was started again with must not go to its children.
    return getenv("GLIBC_TUNABLES") && strstr(getenv("GLIBC_TUNABLES"), "restarted");
}
#endif
