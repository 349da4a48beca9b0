// Every way for a call to end, or to be entered again. It prints what happened, and exits with 7.
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#define KEEP extern "C" __attribute__((noipa))

struct Loud {
    ~Loud() { std::puts("unwound"); }
};

KEEP long throws(long n)
{
    if (n % 3 == 2)
        throw std::runtime_error("third");
    return 10 * n;
}

__attribute__((noipa)) static long through(long n)
{
    Loud loud;
    return throws(n) + 1;
}

KEEP long catches(long n)
{
    try {
        return throws(n);
    } catch (const std::exception &) {
        return 99;
    }
}

static jmp_buf back;

KEEP long leaps(long n)
{
    if (n % 2)
        longjmp(back, 1);
    return n;
}

KEEP long fibonacci(long n) { return n < 2 ? n : fibonacci(n - 1) ^ 2 * fibonacci(n - 2); }

// Two of its arguments are on the stack.
KEEP long eight(long a, long b, long c, long d, long e, long f, long g, long h)
{
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h;
}

KEEP long tail(long a, long b, long c, long d, long e, long f, long g, long h)
{
    return eight(a + 1, b, c, d, e, f, h, g);
}

KEEP long splits(long n) { return fork() ? n : -n; }
KEEP long in_child(long n) { return n * n + 1; }

KEEP long quits(long n)
{
    Loud loud;
    pthread_exit(reinterpret_cast<void *>(n));
}

static void *quitter(void *)
{
    Loud loud;
    quits(5);
    return nullptr;
}

static ucontext_t home, away[2];

KEEP long yields(long n)
{
    swapcontext(&away[n], &home);
    return n + 40;
}

static void coroutine(int n) { std::printf("coroutine %ld\n", yields(n)); }

namespace work {
thread_local long tally = 1;

__attribute__((noipa)) long step(const std::vector<long> &values, long seed)
{
    for (long value : values)
        tally = (tally * 31 + value + seed) % 1000003;
    return tally;
}

template <class Number> __attribute__((noipa)) Number twice(Number n) { return 2 * n; }
}

static void on_signal(int) { std::printf("signal %ld\n", in_child(9)); }

int main()
{
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    for (long n = 0; n < 9; n++) {
        try {
            std::printf("%ld\n", n < 5 ? through(n) : throws(n));
        } catch (const std::exception &error) {
            std::printf("caught %s\n", error.what());
        }
    }
    for (long n = 0; n < 3; n++)
        std::printf("%ld\n", catches(n));
    for (volatile long n = 0; n < 6; n = n + 1)
        std::printf("%ld\n", setjmp(back) ? -1 : leaps(n));
    for (long n = 10; n < 13; n++)
        std::printf("%ld %ld\n", fibonacci(n), tail(n, 2, 3, 4, 5, 6, 7, 8));

    if (splits(3) < 0) {
        std::printf("child %ld\n", in_child(1) + in_child(2));
        _exit(4);
    }
    int status;
    wait(&status);
    std::printf("parent %d %ld %d\n", WEXITSTATUS(status), in_child(3), std::system("exit 3") >> 8);
    signal(SIGTRAP, on_signal);
    raise(SIGTRAP);

    pthread_t thread;
    void *result;
    pthread_create(&thread, nullptr, quitter, nullptr);
    pthread_join(thread, &result);
    std::printf("quit %ld\n", reinterpret_cast<long>(result));

    static char stacks[2][1 << 16];
    for (int n = 0; n < 2; n++) {
        getcontext(&away[n]);
        away[n].uc_stack = {stacks[n], 0, sizeof stacks[n]};
        away[n].uc_link = &home;
        makecontext(&away[n], reinterpret_cast<void (*)()>(coroutine), 1, n);
        swapcontext(&home, &away[n]);
    }
    for (auto &context : away)
        swapcontext(&home, &context);

    std::vector<long> values(2000, 3), sums(4);
    std::vector<std::thread> threads;
    for (long t = 0; t < 4; t++)
        threads.emplace_back([&, t] {
            for (long n = 0; n < 250; n++)
                sums[t] += work::step(values, t + n);
        });
    for (long t = 0; t < 4; t++) {
        threads[t].join();
        std::printf("thread %ld\n", sums[t]);
    }
    std::printf("%ld %g\n", work::twice(2L), work::twice(2.5));
    return 7;
}
