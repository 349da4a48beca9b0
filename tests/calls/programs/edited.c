/* Functions before and after an edit. With -DBETTER they do the same in another way, and all
   code and data have moved. With -DWORSE they do something else; -DRESHAPED changes their types. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define KEPT __attribute__((noinline))
#if defined BETTER || defined WORSE
#define EDITED
long added[40] = {1};
const char *const banner = "another text before the others";
KEPT long ahead(long x) { return added[x & 31] * banner[x & 7]; }
#endif

struct item {
#ifdef RESHAPED
  double weight;
  char tag;
#else
  char tag;
  double weight;
#endif
  struct item *next;
};
struct pair { int count; double mean; };
int v[50000], w[64];
long calls;
#ifdef RESHAPED
int histogram[16];
float unrelated[9];
#else
long histogram[8];
float unrelated[3];
#endif

KEPT long sum(const int *p, int n) {
  long s = 0;
#if defined WORSE
  for (int i = 0; i < n; i += 2) s += p[i];
#elif defined BETTER
  while (n) s += p[--n];
#else
  for (int i = 0; i < n; i++) s += p[i];
#endif
  return s;
}

KEPT long span(const int *begin, const int *end) { return end - begin + *begin; }

KEPT void count(int x) {
  static int seen;
  calls += ++seen;
#ifdef WORSE
  x++;
#endif
  histogram[x & 7]++;
}

KEPT void clear(char *p, size_t n) {
#ifdef EDITED
#ifdef WORSE
  n++;
#endif
  memset(p, 7, n);
#else
  for (volatile char *q = p; n--;) *q++ = 7;
#endif
}

KEPT void third(struct item *list) {
  for (; list; list = list->next)
#if defined WORSE
    list->weight *= 0.33;
#elif defined BETTER
    list->weight *= 1.0 / 3;
#else
    list->weight /= 3;
#endif
}

KEPT int twice(int x) {
#ifdef WORSE
  return 2 * x + 1;
#endif
  return 2 * x;
}
KEPT int apply(int (*f)(int), const char *text) { return f(text[1]) + 1; }
KEPT const char *name(int x) { return x ? "yes" : "no"; }

KEPT struct pair stats(long a, long b, long c, long d, long e, long f, long g) {
#ifdef WORSE
  g++;
#endif
  return (struct pair){7, (a + b + c + d + e + f + g) / 7.0};
}

/* The edit looks at pages that the original call never touched. */
KEPT int peek(const int *p, int n) {
#ifdef EDITED
  return p[n - 1] - (n - 2);
#endif
  return p[1];
}

KEPT long big(long x) {
#ifdef WORSE
  return x + 1;
#endif
  return x;
}

#ifdef RESHAPED
KEPT long widen(long x) { return x + 1; }
#else
KEPT long widen(int x) {
#ifdef WORSE
  *(volatile int *)0 = x;
#endif
  return x + 1;
}
#endif

/* Numbers that look like addresses in a program that is not position-independent. */
KEPT long numbers(const long *p, int n) {
  long s = 0;
  while (n--) s += p[n];
  return s;
}

KEPT long chain(long x, long n) {
  while (n--) {
    x = x * x + 1;
    __asm__("" : "+r"(x));
  }
  return x;
}

int main(int argc, char **argv) {
  struct item *list = 0;
  long *p = malloc(8 * 4096), s = 0;
  char *buffer = calloc(1, 5000);
  for (int i = 0; i < 50000; i++) v[i] = i;
  for (int i = 0; i < 4096; i++) p[i] = 0x400000 + 16 * i;
  for (int i = 0; i < 20; i++) {
    struct item *item = calloc(1, sizeof *item);
    item->weight = 5 + i, item->next = list, list = item;
  }
  for (int i = argc; i < argc + 3; i++) {
    s += sum(v, 49999 + argc) + span(v, v + 50000) + span(w, w + 64) + peek(v, 49999 + argc);
    count(i), clear(buffer, 4000 + argc), third(list);
    s += apply(twice, argc > 5 ? argv[0] : "text") + *name(i) + stats(1, 2, 3, 4, 5, 6, i).mean;
    s += big(0x4000000000000000 + i) + widen(i) + numbers(p, 4095 + argc);
    s += chain(s, 1000 * (i - argc));
  }
  printf("%ld %g\n", s, unrelated[1]);
}
