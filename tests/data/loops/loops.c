/* Loops with a known cause, each followed by its cured twin.
   A comment on a loop's statement gives the cause, and the builds that have it if not all do. */
#include "loops.h"

LOOP(sum) {
    float s = 0;
    for (int i = 0; i < n; i++) /* has dependency-chain */
        s += d->x[i];
    return s;
}

LOOP(sum_cured) {
    float s = 0;
    SIMD(reduction(+ : s))
    for (int i = 0; i < n; i++) /* cured */
        s += d->x[i];
    return s;
}

LOOP(dot) {
    float s = 0;
    for (int i = 0; i < n; i++) /* has dependency-chain */
        s += d->x[i] * d->y[i];
    return s;
}

LOOP(dot_cured) {
    float s = 0;
    SIMD(reduction(+ : s))
    for (int i = 0; i < n; i++) /* cured */
        s += d->x[i] * d->y[i];
    return s;
}

LOOP(dot_double) {
    double s = 0;
    for (int i = 0; i < n; i++) /* has dependency-chain */
        s += d->p[i] * d->q[i];
    return s;
}

LOOP(dot_double_cured) {
    double s = 0;
    SIMD(reduction(+ : s))
    for (int i = 0; i < n; i++) /* cured */
        s += d->p[i] * d->q[i];
    return s;
}

LOOP(product) {
    float s = 1;
    for (int i = 0; i < n; i++) /* has dependency-chain */
        s *= d->y[i];
    return s;
}

LOOP(product_cured) {
    float s = 1;
    SIMD(reduction(* : s))
    for (int i = 0; i < n; i++) /* cured */
        s *= d->y[i];
    return s;
}

LOOP(distance) {
    float s = 0;
    for (int i = 0; i < n; i++) /* has dependency-chain */
        s += (d->x[i] - d->y[i]) * (d->x[i] - d->y[i]);
    return s;
}

LOOP(distance_cured) {
    float s = 0;
    SIMD(reduction(+ : s))
    for (int i = 0; i < n; i++) /* cured */
        s += (d->x[i] - d->y[i]) * (d->x[i] - d->y[i]);
    return s;
}

LOOP(four_sums) {
    double s = 0;
    for (int i = 0; i < n; i++) /* has dependency-chain */
        s += d->p[i];
    return s;
}

LOOP(four_sums_cured) {
    double a = 0, b = 0, c = 0, e = 0;
    for (int i = 0; i < n; i += 4) { /* cured */
        a += d->p[i], b += d->p[i + 1], c += d->p[i + 2], e += d->p[i + 3];
    }
    return a + b + c + e;
}

LOOP(list) {
    long s = 0;
    for (struct node *p = d->head; p; p = p->next) /* has dependency-chain */
        s += p->value;
    return s;
}

LOOP(list_cured) {
    long s = 0;
    for (int i = 0; i < n; i++) /* cured */
        s += d->wide[i];
    return s;
}

LOOP(hops) {
    int at = 0;
    for (int i = 0; i < n; i++) /* has dependency-chain */
        at = d->index[at];
    return at;
}

LOOP(hops_cured) {
    int a = 0, b = 1, c = 2, e = 3;
    for (int i = 0; i < n; i += 4) { /* cured */
        a = d->index[a], b = d->index[b], c = d->index[c], e = d->index[e];
    }
    return a + b + c + e;
}

LOOP(hash) {
    uint64_t h = 1;
    for (int i = 0; i < n; i++) /* has dependency-chain */
        h = (h ^ d->wide[i]) * 1099511628211;
    return h;
}

LOOP(hash_cured) {
    uint64_t a = 1, b = 2, c = 3, e = 4;
    for (int i = 0; i < n; i += 4) { /* cured */
        a = (a ^ d->wide[i + 0]) * 1099511628211;
        b = (b ^ d->wide[i + 1]) * 1099511628211;
        c = (c ^ d->wide[i + 2]) * 1099511628211;
        e = (e ^ d->wide[i + 3]) * 1099511628211;
    }
    return a ^ b ^ c ^ e;
}

LOOP(horner) {
    double s = 0, x = d->factor;
    for (int i = 0; i < n; i++) /* has dependency-chain */
        s = s * x + d->p[i];
    return s;
}

LOOP(horner_cured) {
    double a = 0, b = 0, c = 0, e = 0, x = d->factor, y = x * x * x * x;
    for (int i = 0; i < n; i += 4) { /* cured */
        a = a * y + d->p[i], b = b * y + d->p[i + 1];
        c = c * y + d->p[i + 2], e = e * y + d->p[i + 3];
    }
    return ((a * x + b) * x + c) * x + e;
}

LOOP(scale) {
    for (int i = 0; i < n; i++) /* has division */
        d->z[i] = d->x[i] / d->scale;
    return 0;
}

LOOP(scale_cured) {
    float inverse = 1 / d->scale;
    for (int i = 0; i < n; i++) /* cured */
        d->z[i] = d->x[i] * inverse;
    return 0;
}

LOOP(scale_double) {
    for (int i = 0; i < n; i++) /* has division */
        d->r[i] = d->p[i] / d->factor;
    return 0;
}

LOOP(scale_double_cured) {
    double inverse = 1 / d->factor;
    for (int i = 0; i < n; i++) /* cured */
        d->r[i] = d->p[i] * inverse;
    return 0;
}

LOOP(thirds) {
    for (int i = 0; i < n; i++) /* has division */
        d->r[i] = d->p[i] / 3;
    return 0;
}

LOOP(thirds_cured) {
    for (int i = 0; i < n; i++) /* cured */
        d->r[i] = d->p[i] * (1.0 / 3);
    return 0;
}

LOOP(modulo) {
    for (int i = 0; i < n; i++) /* has division */
        d->j[i] = d->u[i] % d->modulus;
    return 0;
}

LOOP(modulo_cured) {
    for (int i = 0; i < n; i++) /* cured */
        d->j[i] = d->u[i] & (d->modulus - 1);
    return 0;
}

LOOP(quotient) {
    for (int i = 0; i < n; i++) /* has division */
        d->j[i] = d->i[i] / d->modulus;
    return 0;
}

LOOP(quotient_cured) {
    for (int i = 0; i < n; i++) /* cured */
        d->j[i] = d->i[i] / 16;
    return 0;
}

LOOP(wide_modulo) {
    uint64_t s = 0;
    for (int i = 0; i < n; i++) /* has division */
        s += d->wide[i] % d->divisor;
    return s;
}

LOOP(wide_modulo_cured) {
    uint64_t s = 0;
    for (int i = 0; i < n; i++) /* cured */
        s += d->wide[i] % 1000;
    return s;
}

LOOP(within) {
    int count = 0;
    for (int i = 0; i < n; i++) /* has division */
        count += sqrt(d->p[i]) < d->factor;
    return count;
}

LOOP(within_cured) {
    int count = 0;
    for (int i = 0; i < n; i++) /* cured */
        count += d->p[i] < d->factor * d->factor;
    return count;
}

LOOP(helper) {
    for (int i = 0; i < n; i++) /* has call */
        d->z[i] = elsewhere(d->x[i]);
    return 0;
}

LOOP(helper_cured) {
    for (int i = 0; i < n; i++) /* cured */
        d->z[i] = here(d->x[i]);
    return 0;
}

LOOP(mixer) {
    for (int i = 0; i < n; i++) /* has call */
        d->j[i] = mix_elsewhere(d->i[i]);
    return 0;
}

LOOP(mixer_cured) {
    for (int i = 0; i < n; i++) /* cured */
        d->j[i] = mix_here(d->i[i]);
    return 0;
}

LOOP(pointer) {
    for (int i = 0; i < n; i++) /* has call */
        d->z[i] = d->function(d->x[i]);
    return 0;
}

LOOP(pointer_cured) {
    for (int i = 0; i < n; i++) /* cured */
        d->z[i] = here(d->x[i]);
    return 0;
}

LOOP(square) {
    for (int i = 0; i < n; i++) /* has call */
        d->r[i] = pow(d->p[i], 3);
    return 0;
}

LOOP(square_cured) {
    for (int i = 0; i < n; i++) /* cured */
        d->r[i] = d->p[i] * d->p[i] * d->p[i];
    return 0;
}

LOOP(length) {
    for (size_t i = 0; i < strlen(d->text); i++) /* has call */
        d->text[i] |= 1;
    return 0;
}

LOOP(length_cured) {
    size_t size = strlen(d->text);
    for (size_t i = 0; i < size; i++) /* cured */
        d->text[i] |= 1;
    return 0;
}

LOOP(axpy) {
    for (int i = 0; i < n; i++) /* has scalar: gcc-O2 arm-O2 */
        d->z[i] = d->scale * d->x[i] + d->y[i];
    return 0;
}

LOOP(axpy_cured) {
    SIMD()
    for (int i = 0; i < n; i++) /* cured */
        d->z[i] = d->scale * d->x[i] + d->y[i];
    return 0;
}

LOOP(add) {
    for (int i = 0; i < n; i++) /* has scalar: gcc-O2 arm-O2 */
        d->j[i] = d->i[i] + d->index[i];
    return 0;
}

LOOP(add_cured) {
    SIMD()
    for (int i = 0; i < n; i++) /* cured */
        d->j[i] = d->i[i] + d->index[i];
    return 0;
}

LOOP(count) {
    int s = 0;
    for (int i = 0; i < n; i++) /* has scalar: gcc-O2 arm-O2 */
        s += d->i[i];
    return s;
}

LOOP(count_cured) {
    int s = 0;
    SIMD(reduction(+ : s))
    for (int i = 0; i < n; i++) /* cured */
        s += d->i[i];
    return s;
}

LOOP(stencil) {
    for (int i = 0; i < n; i++) /* has scalar: gcc-O2 arm-O2 */
        d->z[i] = d->x[i] + d->x[i + 1] * 2;
    return 0;
}

LOOP(stencil_cured) {
    SIMD()
    for (int i = 0; i < n; i++) /* cured */
        d->z[i] = d->x[i] + d->x[i + 1] * 2;
    return 0;
}

LOOP(norm) {
    float s = 0;
    for (int i = 0; i < n; i++) /* has scalar */
        s += d->x[i] * d->x[i];
    return s;
}

LOOP(norm_cured) {
    float s = 0;
    SIMD(reduction(+ : s))
    for (int i = 0; i < n; i++) /* cured */
        s += d->x[i] * d->x[i];
    return s;
}

LOOP(fields) {
    for (int i = 0; i < n; i++) /* has scalar: gcc-O2 arm-O2 */
        d->particles[i].x *= d->scale;
    return 0;
}

LOOP(fields_cured) {
    SIMD()
    for (int i = 0; i < n; i++) /* cured */
        d->z[i] *= d->scale;
    return 0;
}

LOOP(search) {
    for (int i = 0; i < n; i++) /* has scalar */
        if (d->x[i] * d->y[i] < 0)
            return 1;
    return 0;
}

LOOP(search_cured) {
    int found = 0;
    SIMD(reduction(| : found))
    for (int i = 0; i < n; i++) /* cured */
        found |= d->x[i] * d->y[i] < 0;
    return found;
}

LOOP(find) {
    for (int i = 0; i < n; i++) /* has scalar */
        if (d->i[i] == -1)
            return 1;
    return 0;
}

LOOP(find_cured) {
    int found = 0;
    SIMD(reduction(| : found))
    for (int i = 0; i < n; i++) /* cured */
        found |= d->i[i] == -1;
    return found;
}

LOOP(shares) {
    for (int i = 0; i < n; i++) /* has division */
        d->r[i] = d->p[i] / d->q[i] / (d->p[i] + 1) / (d->q[i] + 1);
    return 0;
}

/* It still divides, once. */
LOOP(shares_cured) {
    for (int i = 0; i < n; i++)
        d->r[i] = d->p[i] / (d->q[i] * (d->p[i] + 1) * (d->q[i] + 1));
    return 0;
}

LOOP(quotients) {
    for (int i = 0; i < n; i++) /* has division */
        d->j[i] = d->i[i] / (d->index[i] + 1);
    return 0;
}

/* It still divides, two at a time. */
LOOP(quotients_cured) {
    SIMD()
    for (int i = 0; i < n; i++)
        d->j[i] = (double)d->i[i] / (d->index[i] + 1);
    return 0;
}

LOOP(totals) {
    float *total = d->first, *out = d->second;
    for (int i = 0; i < n; i++) { /* has dependency-chain */
        *total += d->x[i];
        out[i] = 0;
    }
    return 0;
}

LOOP(totals_cured) {
    float total = 0, *out = d->second;
    SIMD(reduction(+ : total))
    for (int i = 0; i < n; i++) { /* cured */
        total += d->x[i];
        out[i] = 0;
    }
    return *d->first = total;
}

LOOP(largest) {
    float m = 0;
    for (int i = 0; i < n; i++) /* has dependency-chain: gcc-O2 gcc-O3 clang-O2 clang-O3 */
        m = d->x[i] > m ? d->x[i] : m;
    return m;
}

LOOP(largest_cured) {
    float m[4] = {0};
    for (int i = 0; i < n; i += 4) { /* cured */
#define LARGER(k) m[k] = d->x[i + k] > m[k] ? d->x[i + k] : m[k]
        LARGER(0), LARGER(1), LARGER(2), LARGER(3);
    }
    return fmaxf(fmaxf(m[0], m[1]), fmaxf(m[2], m[3]));
}

LOOP(newton) {
    double a = 1;
    for (int i = 0; i < n; i++) /* has division */
        a = 0.5 * (a + d->p[i] / a);
    return a;
}

/* It still divides, but does not wait for each quotient. */
LOOP(newton_cured) {
    double a = 1, b = 2, c = 3, e = 4;
    for (int i = 0; i < n; i += 4) {
        a = 0.5 * (a + d->p[i] / a), b = 0.5 * (b + d->p[i + 1] / b);
        c = 0.5 * (c + d->p[i + 2] / c), e = 0.5 * (e + d->p[i + 3] / e);
    }
    return a + b + c + e;
}

LOOP(ratios) {
    for (int i = 0; i < n; i++) /* has division */
        d->r[i] = d->p[i] / d->q[i];
    return 0;
}

/* It still divides, four at a time. */
LOOP(ratios_cured) {
    SIMD()
    for (int i = 0; i < n; i++)
        d->z[i] = d->x[i] / d->y[i];
    return 0;
}

LOOP(reloaded) {
    struct span *s = d->span;
    for (size_t i = 0; i < s->size; i++) /* has scalar */
        s->bytes[i] += 3;
    return 0;
}

LOOP(reloaded_cured) {
    uint8_t *bytes = d->span->bytes;
    size_t size = d->span->size;
    SIMD()
    for (size_t i = 0; i < size; i++) /* cured */
        bytes[i] += 3;
    return 0;
}

LOOP(checked) {
    for (int i = 0; i < n; i++) { /* has scalar: gcc-O2 gcc-O3 arm-O2 arm-O3 */
        if ((uint64_t)i >= d->divisor)
            abort();
        d->z[i] = d->x[i] * 3;
    }
    return 0;
}

LOOP(checked_cured) {
    if ((uint64_t)n > d->divisor)
        abort();
    SIMD()
    for (int i = 0; i < n; i++) /* cured */
        d->z[i] = d->x[i] * 3;
    return 0;
}

LOOP(until) {
    for (int i = 0; d->text[i]; i++) /* has scalar */
        d->z[i] = d->x[i] * d->y[i] + 1;
    return 0;
}

LOOP(until_cured) {
    int size = strlen(d->text);
    SIMD()
    for (int i = 0; i < size; i++) /* cured */
        d->z[i] = d->x[i] * d->y[i] + 1;
    return 0;
}

LOOP(indexed) {
    for (int i = 0; i < n; i++) /* has scalar: gcc-O2 arm-O2 */
        d->z[i] = d->x[d->index[i]] * d->y[i];
    return 0;
}

LOOP(indexed_cured) {
    SIMD()
    for (int i = 0; i < n; i++) /* cured */
        d->z[i] = d->x[i] * d->y[i];
    return 0;
}

LOOP(blocks) {
    for (int i = 0; i < n; i++) { /* has call */
        char *block = malloc(64);
        block[i % 64] = d->text[i];
        keep(block), free(block);
    }
    return 0;
}

/* It still passes the block on. */
LOOP(blocks_cured) {
    char *block = malloc(64);
    for (int i = 0; i < n; i++) { /* also calls */
        block[i % 64] = d->text[i];
        keep(block);
    }
    free(block);
    return 0;
}

LOOP(pieces) {
    size_t size = d->modulus / 4;
    for (int i = 0; i < n; i++) /* has call */
        memcpy(&d->j[i], &d->i[i], size);
    return 0;
}

LOOP(pieces_cured) {
    memcpy(d->j, d->i, n * (size_t)d->modulus / 4);
    return 0;
}

LOOP(draws) {
    for (int i = 0; i < n; i++) /* has call */
        d->j[i] = rand();
    return 0;
}

LOOP(draws_cured) {
    for (int i = 0; i < n; i++) /* cured */
        d->j[i] = (d->state = d->state * 6364136223846793005 + 1) >> 33;
    return 0;
}

#define TEN(x) x x x x x x x x x x
__attribute__((noinline)) static float heavy(struct data *d, int at) {
    const volatile float *x = d->x + at % 4;
    float s = 0;
    TEN(TEN(s += *x++;))
    return s;
}

LOOP(repeated) {
    for (int i = 0; i < n; i++) /* has call */
        d->z[i] = heavy(d, i) * d->y[i];
    return 0;
}

LOOP(repeated_cured) {
    float known[4] = {heavy(d, 0), heavy(d, 1), heavy(d, 2), heavy(d, 3)};
    for (int i = 0; i < n; i++) /* cured */
        d->z[i] = known[i & 3] * d->y[i];
    return 0;
}

/* Only recorded events show what holds these two back. */
static int grid[N][N];

LOOP(columns) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
            grid[j][i] += j;
    return grid[1][1];
}

LOOP(columns_cured) {
    for (int j = 0; j < n; j++)
        for (int i = 0; i < n; i++)
            grid[j][i] += j;
    return grid[1][1];
}

#define RANDOM() (d->state = d->state * 6364136223846793005 + 1) >> 63

LOOP(coin) {
    int count = 0;
    for (int i = 0; i < n; i++)
        if (RANDOM())
            d->j[count++] = i;
    return count;
}

LOOP(coin_cured) {
    int count = 0;
    for (int i = 0; i < n; i++)
        d->j[count] = i, count += RANDOM();
    return count;
}

/* Flags cure these. */
LOOP(floors) {
    for (int i = 0; i < n; i++) /* also calls */
        d->z[i] = floorf(d->x[i]);
    return 0;
}

LOOP(limits) {
    for (int i = 0; i < n; i++) /* also calls */
        d->z[i] = fmaxf(d->x[i], d->y[i]);
    return 0;
}

LOOP(ones) {
    for (int i = 0; i < n; i++) /* also calls */
        d->j[i] = __builtin_popcount(d->u[i]);
    return 0;
}

LOOP(powers) {
    for (int i = 0; i < n; i++) /* also calls */
        d->z[i] = expf(d->x[i]);
    return 0;
}

LOOP(rotate) {
    for (int i = 0; i < n; i++)
        d->turned[i] = d->waves[i] * d->waves[i + 1];
    return 0;
}

LOOP(impedance) {
    for (int i = 0; i < n; i++) /* also calls */
        d->turned[i] = d->waves[i] / d->waves[i + 1];
    return 0;
}

LOOP(gray) {
    const uint8_t *p = (uint8_t *)d->second;
    for (int i = 0; i < n; i++)
        d->text[i] = (p[3 * i] * 77 + p[3 * i + 1] * 150 + p[3 * i + 2] * 29) >> 8;
    return 0;
}

LOOP(roots) {
    for (int i = 0; i < n; i++)
        d->z[i] = sqrtf(d->x[i]);
    return 0;
}

LOOP(clamp) {
    for (int i = 0; i < n; i++)
        d->z[i] = d->x[i] > 0 ? d->x[i] * 3 : d->x[i] - 1;
    return 0;
}

/* The compiler checks whether the two overlap, and if they do it takes its scalar copy. */
__attribute__((noinline)) void halve(float *to, const float *from, int n) {
    for (int i = 0; i < n; i++)
        to[i] = from[i] * 0.5f + 1;
}

LOOP(overlap) {
    halve(d->z + 3, d->z + 1, n);
    return 0;
}

LOOP(overlap_cured) {
    halve(d->z + 3, d->x + 1, n);
    return 0;
}

#define EIGHT(f, k) f(k##0) f(k##1) f(k##2) f(k##3) f(k##4) f(k##5) f(k##6) f(k##7)
#define FORTY(f) EIGHT(f, 1) EIGHT(f, 2) EIGHT(f, 3) EIGHT(f, 4) EIGHT(f, 5)
#define ADD(k) s += a##k; __asm__ volatile("" : "+m"(s));
#define WORD(k) uint64_t a##k = k;
/* The empty statement keeps the compiler from packing the words into vectors. */
#define STIR(k) a##k += v[k]; __asm__("" : "+r"(a##k));
typedef float four __attribute__((vector_size(16), aligned(16)));
#define FOUR(k) four a##k = {k};
#define GROW(k) a##k += v[k];

LOOP(words) {
    uint64_t s = 0;
    FORTY(WORD)
    for (int i = 0; i < n; i++) { /* has spills */
        const uint64_t *v = &d->wide[i % 8 * 64];
        FORTY(STIR)
    }
    FORTY(ADD)
    return s;
}

LOOP(words_cured) {
    uint64_t s = 0;
    EIGHT(WORD, 1)
    for (int i = 0; i < n; i++) { /* cured */
        const uint64_t *v = &d->wide[i % 8 * 64];
        EIGHT(STIR, 1)
    }
    EIGHT(ADD, 1)
    EIGHT(WORD, 2)
    for (int i = 0; i < n; i++) { /* cured */
        const uint64_t *v = &d->wide[i % 8 * 64];
        EIGHT(STIR, 2)
    }
    EIGHT(ADD, 2)
    EIGHT(WORD, 3)
    for (int i = 0; i < n; i++) { /* cured */
        const uint64_t *v = &d->wide[i % 8 * 64];
        EIGHT(STIR, 3)
    }
    EIGHT(ADD, 3)
    EIGHT(WORD, 4)
    for (int i = 0; i < n; i++) { /* cured */
        const uint64_t *v = &d->wide[i % 8 * 64];
        EIGHT(STIR, 4)
    }
    EIGHT(ADD, 4)
    EIGHT(WORD, 5)
    for (int i = 0; i < n; i++) { /* cured */
        const uint64_t *v = &d->wide[i % 8 * 64];
        EIGHT(STIR, 5)
    }
    EIGHT(ADD, 5)
    return s;
}

LOOP(vectors) {
    four s = {0};
    FORTY(FOUR)
    for (int i = 0; i < n; i++) { /* has spills */
        const four *v = (four *)&d->x[i % 4 * 256];
        FORTY(GROW)
    }
    FORTY(ADD)
    return s[0] + s[1] + s[2] + s[3];
}

LOOP(vectors_cured) {
    four s = {0};
    EIGHT(FOUR, 1)
    for (int i = 0; i < n; i++) { /* cured */
        const four *v = (four *)&d->x[i % 4 * 256];
        EIGHT(GROW, 1)
    }
    EIGHT(ADD, 1)
    EIGHT(FOUR, 2)
    for (int i = 0; i < n; i++) { /* cured */
        const four *v = (four *)&d->x[i % 4 * 256];
        EIGHT(GROW, 2)
    }
    EIGHT(ADD, 2)
    EIGHT(FOUR, 3)
    for (int i = 0; i < n; i++) { /* cured */
        const four *v = (four *)&d->x[i % 4 * 256];
        EIGHT(GROW, 3)
    }
    EIGHT(ADD, 3)
    EIGHT(FOUR, 4)
    for (int i = 0; i < n; i++) { /* cured */
        const four *v = (four *)&d->x[i % 4 * 256];
        EIGHT(GROW, 4)
    }
    EIGHT(ADD, 4)
    EIGHT(FOUR, 5)
    for (int i = 0; i < n; i++) { /* cured */
        const four *v = (four *)&d->x[i % 4 * 256];
        EIGHT(GROW, 5)
    }
    EIGHT(ADD, 5)
    return s[0] + s[1] + s[2] + s[3];
}

#ifdef __x86_64__
#define WITH_GATHERS __attribute__((target("arch=skylake")))
#else
#define WITH_GATHERS
#endif

WITH_GATHERS LOOP(lookup) {
    SIMD()
    for (int i = 0; i < n; i++) /* has gather: gcc-O2 gcc-O3 clang-O2 clang-O3 */
        d->z[i] = d->x[d->index[i]] * d->y[i];
    return 0;
}

WITH_GATHERS LOOP(lookup_cured) {
    SIMD()
    for (int i = 0; i < n; i++) /* cured */
        d->z[i] = d->x[i] * d->y[i];
    return 0;
}

WITH_GATHERS LOOP(table) {
    SIMD()
    for (int i = 0; i < n; i++) /* has gather: gcc-O2 gcc-O3 clang-O2 clang-O3 */
        d->j[i] = d->i[d->index[i]] + 1;
    return 0;
}

WITH_GATHERS LOOP(table_cured) {
    SIMD()
    for (int i = 0; i < n; i++) /* cured */
        d->j[i] = d->i[i] + 1;
    return 0;
}

WITH_GATHERS LOOP(looked_up) {
    SIMD()
    for (int i = 0; i < n; i++) /* has gather: gcc-O2 gcc-O3 clang-O2 clang-O3 */
        d->j[i] = d->i[d->index[i]] ^ i;
    return 0;
}

/* The table holds multiples of 7919. */
WITH_GATHERS LOOP(looked_up_cured) {
    SIMD()
    for (int i = 0; i < n; i++) /* cured */
        d->j[i] = d->index[i] * 7919 ^ i;
    return 0;
}

WITH_GATHERS LOOP(spread) {
    SIMD()
    for (int i = 0; i < n; i++) /* has gather: clang-O2 clang-O3 */
        d->z[d->index[i]] = d->x[i] * d->y[i] + 1;
    return 0;
}

WITH_GATHERS LOOP(spread_cured) {
    SIMD()
    for (int i = 0; i < n; i++) /* cured */
        d->z[i] = d->x[i] * d->y[i] + 1;
    return 0;
}

#ifdef __x86_64__
#include <xmmintrin.h>

LOOP(by_hand) {
    __m128 s = {0};
    for (int i = 0; i < n; i += 4) /* has dependency-chain: gcc-O2 gcc-O3 clang-O2 clang-O3 */
        s = _mm_add_ps(s, _mm_load_ps(d->x + i));
    return s[0] + s[1] + s[2] + s[3];
}

LOOP(by_hand_cured) {
    __m128 a = {0}, b = {0}, c = {0}, e = {0};
    for (int i = 0; i < n; i += 16) { /* cured */
        a = _mm_add_ps(a, _mm_load_ps(d->x + i)), b = _mm_add_ps(b, _mm_load_ps(d->x + i + 4));
        c = _mm_add_ps(c, _mm_load_ps(d->x + i + 8)), e = _mm_add_ps(e, _mm_load_ps(d->x + i + 12));
    }
    a += b + c + e;
    return a[0] + a[1] + a[2] + a[3];
}
#endif
