#include "shapes.h"

volatile int sink;

#ifdef UNUSED
#define TEN(x) x x x x x x x x x x

// Nothing calls it. Once removed, its debug information covers the first pages of the program.
int unused(const shapes::Grid<int> &grid, int n) {
    TEN(TEN(sink = grid.at(sink, n); asm volatile(".nops 120");))
    return n;
}
#endif

__attribute__((cold, noinline)) void complain(int n) { printf("negative: %d\n", n); }

static inline double only_inlined(double x) {
    return x * x + sink;
}

double shapes::area(const Grid<double> &grid, int n) {
    if (n < 0) {
        complain(n);
        n = shared(-n);
    }
    return grid.fold(n, [n](double sum, double cell) { return sum + only_inlined(cell) / n; });
}
