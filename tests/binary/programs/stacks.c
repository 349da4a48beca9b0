// Prints its registers, stack and mappings from deep inside, beside glibc's own backtrace.
#define _GNU_SOURCE
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

extern char *__libc_stack_end;
static char copy[1 << 20];

__attribute__((noinline)) static void report(void) {
    static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    static ucontext_t context;
    static void *frames[64];
    getcontext(&context);
    char *bottom = (char *)context.uc_mcontext.gregs[REG_RSP];
    long size = __libc_stack_end + 8 - bottom;
    memcpy(copy, bottom, size);
    for (int i = 0; i < 17; i++)
        printf("%llx ", context.uc_mcontext.gregs[order[i]]);
    puts("");
    for (int i = 0, n = backtrace(frames, 64); i < n; i++)
        printf("%p ", frames[i]);
    puts("");
    for (long i = 0; i < size; i++)
        printf("%02x", copy[i] & 255);
    puts("");
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(copy, 4096, maps))
        fputs(copy, stdout);
}

static volatile int sink;

__attribute__((noinline)) static void realigned(int n) {
    volatile char aligned[64] __attribute__((aligned(64))), sized[n];
    aligned[0] = sized[0] = 1;
    report();
    sink = aligned[0] + sized[0];
}

static void handle(int signal) {
    realigned(signal);
    sink++;
}

__attribute__((noinline)) static void recurse(int depth, int by_signal) {
    if (depth)
        recurse(depth - 1, by_signal);
    else if (by_signal)
        raise(SIGUSR1);
    else
        report();
    sink++;
}

int main(int count, char **arguments) {
    signal(SIGUSR1, handle);
    recurse(3 + sink, count > 1 && arguments[1]);
    return 0;
}
