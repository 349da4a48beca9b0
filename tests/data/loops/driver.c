/* driver NAME SIZE REPEATS runs one loop so often, and prints the least CPU time of 20 rounds. */
#include "loops.h"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

float elsewhere(float x) { return here(x); }
int mix_elsewhere(int x) { return mix_here(x); }
void keep(void *block) {}

static struct data d = {.scale = 1, .factor = 0.75, .modulus = 16, .divisor = 1000};
static struct node nodes[N];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv) {
    double (*loop)(struct data *, int) = dlsym(dlopen(0, RTLD_NOW), argv[1]), least = 1e30;
    int size = atoi(argv[2]), repeats = atoi(argv[3]);
    for (int i = 0; i < N; i++) {
        d.x[i] = d.z[i] = d.particles[i].x = d.p[i] = 0.5, d.y[i] = d.q[i] = 1;
        d.i[i] = d.u[i] = d.wide[i] = i * 7919, d.index[i] = (i * 5 + 1) % N;
        d.waves[i] = 0.5 + 0.25 * I;
        d.text[i] = i < size ? 'a' : 0;
        nodes[i].next = i + 1 < size ? &nodes[i + 1] : 0;
    }
    d.first = &d.y[N - 1], d.second = d.z, d.head = nodes, d.function = elsewhere;
    d.span = &(struct span){malloc(size), size};
    for (int round = 0; round < 20; round++) {
        double start = now();
        for (int i = 0; i < repeats; i++)
            loop(&d, size);
        least = fmin(least, now() - start);
    }
    printf("%.0f\n", least);
}
