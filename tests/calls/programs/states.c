/* Calls that depend on unusual state, and calls that cannot be replayed. */
#include <dlfcn.h>
#include <immintrin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#define KEEP __attribute__((noipa))

static __thread long visits = 100;
char message[64] = "the quick brown fox jumps over the lazy dog";

KEEP long local(long n) { return visits += n; }

KEEP unsigned long hash(const char *text)
{
    unsigned long value = 5381;
    while (*text)
        value = value * 33 + *text++;
    return value;
}

/* Its result depends on the upper half of its argument, and on the rounding mode. */
KEEP __attribute__((target("avx"))) __m256d third(__m256d x)
{
    return _mm256_div_pd(x, _mm256_set1_pd(3));
}

KEEP __attribute__((target("avx"))) static void vectors(void)
{
    _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
    for (int n = 0; n < 3; n++)
        printf("%a\n", third(_mm256_set_pd(n + 1, 2, 4, 5))[3]);
}

KEEP long double extended(long double x) { return x / 7; }
KEEP long generated(long (*code)(long), long n) { return code(n) + 1; }

KEEP long deep(long n)
{
    volatile char frame[1 << 20];
    for (unsigned i = 0; i < sizeof frame; i += 1 << 16)
        frame[i] = n;
    return frame[0];
}

KEEP long clock_reader(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_nsec;
}

KEEP long ticks(void) { return __rdtsc(); }
KEEP long shares(long *memory) { return ++*memory; }
KEEP void ends(void) { _exit(3); }

KEEP void spins(volatile int *flag)
{
    while (*flag)
        ;
}

static inline long inlined(long n) { return n * visits; }

/* Beginnings that a jump does not simply fit over. */
long tiny(long), looping(long), entangled(long), calling(long), relative(void);
long reads(const long *, long *);
__asm__(".intel_syntax noprefix\n"
        ".macro function name\n.balign 16\n.type \\name, @function\n\\name:\n.endm\n"
        "function tiny\n mov eax, edi\n ret\n .size tiny, . - tiny\n"
        "function looping\n xor eax, eax\n 1: add eax, edi\n dec edi\n jnz 1b\n ret\n"
        ".size looping, . - looping\n"
        "function entangled\n xor edx, edx\n 1: call tiny\n add edx, eax\n dec edi\n jnz 1b\n"
        "mov eax, edx\n ret\n .size entangled, . - entangled\n"
        "function calling\n endbr64\n push rbx\n call tiny\n pop rbx\n ret\n"
        ".size calling, . - calling\n"
        "function relative\n movzx eax, byte ptr [rip + message]\n ret\n"
        ".size relative, . - relative\n"
        "function reads\n mov rax, [rdi + 8]\n mov [rsi], rax\n ret\n .size reads, . - reads\n"
        ".att_syntax\n");

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    int protection = PROT_READ | PROT_WRITE | PROT_EXEC;
    void *code = mmap(0, 4096, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, "\x48\x8d\x04\x7f\xc3", 5); /* lea rax, [3 * rdi]; ret */
    long pair[] = {1, 2}, copy;

    for (long n = 1; n <= 3; n++) {
        printf("%ld %ld %lu %ld ", local(n), generated(code, n), hash(message), deep(n));
        printf("%ld %ld %ld %ld ", tiny(n), looping(n), entangled(n), calling(n));
        printf("%ld %ld %Lg %ld\n", relative(), reads(pair, &copy), extended(n), inlined(n));
    }
    if (__builtin_cpu_supports("avx"))
        vectors();
    for (int round = 0; strchr(mode, '/') && round < 2; round++) {
        void *plugin = dlopen(mode, RTLD_NOW);
        long (*scale)(long) = dlsym(plugin, "scale");
        for (long n = 0; n < 5; n++)
            printf("%ld\n", scale(n));
        dlclose(plugin);
    }
    fflush(stdout);
    clock_reader();
    ticks();
    shares(mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    spins(&(int){!strcmp(mode, "spin")});
    if (!strcmp(mode, "exit"))
        ends();
    if (!strcmp(mode, "crash"))
        abort();
    return 0;
}
