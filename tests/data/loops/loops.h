/* Every loop takes the same arguments, so that one driver can time them all. */
#include <complex.h>
#include <ctype.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { N = 1024 };
struct node { struct node *next; long value; };
struct particle { float x, others[15]; };
struct data {
    _Alignas(64) float x[N], y[N], z[N];
    float scale, *first, *second;
    double p[N], q[N], r[N], factor;
    int i[N], j[N], index[N], modulus;
    unsigned u[N];
    uint64_t wide[N], divisor, state;
    struct node *head;
    struct particle particles[N];
    float (*function)(float);
    char text[N];
    struct span { uint8_t *bytes; size_t size; } *span;
    float complex waves[N], turned[N];
};
#define LOOP(name) __attribute__((noinline)) double name(struct data *restrict d, int n)
#define PRAGMA(text) _Pragma(#text)
#define SIMD(...) PRAGMA(omp simd __VA_ARGS__)

float elsewhere(float x);
int mix_elsewhere(int x);
void keep(void *block);
static inline float here(float x) { return x * 3 + 1; }
static inline int mix_here(int x) { return x ^ x >> 3; }
