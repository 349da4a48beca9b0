/* `planted NAME` loses time on four threads in one way, at the line whose comment names it.
 * Several names may be joined by commas.
 * `planted NAME cured` does the same work without the loss.
 *
 * Sleeping stands in for work, so two cores are enough. The program prints how long it took from
 * its first sleep to its last, and the sum of its sleeps, in ns. */
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static long first, last, slept;

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

static void nap(int ms)
{
    long start = now(), none = 0;
    __atomic_compare_exchange_n(&first, &none, start, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    nanosleep(&(struct timespec){0, ms * 1000000L}, NULL);
    __atomic_fetch_add(&slept, (last = now()) - start, __ATOMIC_RELAXED);
}

static void balanced(int ms)
{
#pragma omp parallel for
    for (int i = 0; i < 4; i++)
        nap(ms);
}

static void serial(void)
{
    nap(400);
#pragma omp parallel for /* serial */
    for (int i = 0; i < 4; i++)
        nap(50);
}

static void single(void)
{
#pragma omp parallel
    {
#pragma omp single /* single */
        nap(400);
        nap(50);
    }
}

static void rotating(void)
{
    for (int step = 0; step < 2; step++) {
#pragma omp parallel for schedule(static) /* rotating */
        for (int i = 0; i < 4; i++)
            nap(i == step ? 200 : 0);
    }
    balanced(50);
}

static void middle(void)
{
#pragma omp parallel
    {
#pragma omp for
        for (int i = 0; i < 4; i++)
            nap(25);
#pragma omp for /* middle */
        for (int i = 0; i < 4; i++) {
            nap(i == 1 ? 400 : 0);
        }
#pragma omp for
        for (int i = 0; i < 4; i++)
            nap(25);
    }
}

static void closing(void)
{
#pragma omp parallel
    {
#pragma omp for
        for (int i = 0; i < 4; i++)
            nap(50);
#pragma omp for /* closing */
        for (int i = 0; i < 4; i++)
            nap(i == 2 ? 400 : 0);
    }
}

static void nowait(void)
{
#pragma omp parallel
    {
#pragma omp for schedule(dynamic) nowait /* nowait */
        for (int i = 0; i < 4; i++)
            nap(i == 3 ? 400 : 0);
#pragma omp for
        for (int i = 0; i < 4; i++)
            nap(50);
    }
}

static void barrier(void)
{
#pragma omp parallel
    {
        nap(omp_get_thread_num() == 2 ? 400 : 0);
#pragma omp barrier /* barrier */
        nap(50);
    }
}

static void critical(void)
{
#pragma omp parallel for
    for (int i = 0; i < 4; i++) {
#pragma omp critical /* critical */
        nap(100);
    }
    balanced(50);
}

static void lock(void)
{
    omp_lock_t mutex;
    omp_init_lock(&mutex);
#pragma omp parallel
#pragma omp single
    for (int i = 0; i < 20; i++) {
#pragma omp task shared(mutex)
        {
            omp_set_lock(&mutex); /* lock */
            nap(20);
            omp_unset_lock(&mutex);
        }
    }
    balanced(50);
}

static void ordered(void)
{
#pragma omp parallel for ordered schedule(static, 1)
    for (int i = 0; i < 8; i++) {
#pragma omp ordered /* ordered */
        nap(50);
    }
    balanced(50);
}

static void sink(void)
{
#pragma omp parallel for ordered(1) schedule(static, 1)
    for (int i = 0; i < 8; i++) {
#pragma omp ordered depend(sink : i - 1) /* sink */
        nap(50);
#pragma omp ordered depend(source)
    }
    balanced(50);
}

static void chain(void)
{
    int link;
#pragma omp parallel
#pragma omp single
    for (int i = 0; i < 4; i++) {
#pragma omp task depend(inout : link) /* chain */
        nap(100);
    }
    balanced(50);
}

static void straggler(void)
{
#pragma omp parallel
#pragma omp single
    {
#pragma omp task /* straggler */
        nap(400);
    }
    balanced(50);
}

static void narrow(void)
{
#pragma omp parallel num_threads(2) /* narrow */
    nap(200);
    balanced(50);
}

#ifdef __clang__
static void *fulfil(void *event)
{
    nanosleep(&(struct timespec){0, 400000000}, NULL);
    omp_fulfill_event((omp_event_handle_t)event);
    return NULL;
}

static void detached(void)
{
    int link;
    pthread_t thread;
    omp_event_handle_t event;
#pragma omp parallel
#pragma omp single
    {
#pragma omp task detach(event) depend(out : link) /* detached */
        nap(0), pthread_create(&thread, NULL, fulfil, (void *)event);
#pragma omp task depend(in : link)
        nap(0);
    }
    balanced(50);
}
#endif

static void nested(void)
{
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
    {
        nap(100);
#pragma omp parallel num_threads(2)
        nap(100);
        nap(100);
    }
}

static void teams(void)
{
#pragma omp teams num_teams(2) /* teams */
    nap(200);
}

static void counter(void)
{
    long sum = 0;
#pragma omp parallel for num_threads(1)
    for (int i = 0; i < 200000; i++) {
#pragma omp critical /* counter */
        sum += i;
    }
}

static void tiny(void)
{
#pragma omp parallel
#pragma omp single
    for (int i = 0; i < 50000; i++) {
#pragma omp task /* tiny */
        __asm__ volatile("");
    }
}

int main(int argc, char **argv)
{
#define CASE(name) if (strstr(argv[1], #name)) name();
    omp_set_num_threads(4);
    if (argc > 2) {
        balanced(100);
        balanced(50);
    } else {
        CASE(serial) CASE(single) CASE(rotating) CASE(middle) CASE(closing) CASE(nowait)
        CASE(barrier) CASE(critical) CASE(lock) CASE(ordered) CASE(sink) CASE(chain)
        CASE(straggler) CASE(narrow) CASE(nested) CASE(teams) CASE(counter) CASE(tiny)
#ifdef __clang__
        CASE(detached)
#endif
    }
    printf("%ld %ld\n", last - first, slept);
}
