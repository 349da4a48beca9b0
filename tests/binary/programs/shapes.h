// Uses no library header, so that it compiles quickly and for any target.
extern "C" int printf(const char *, ...);

namespace shapes {

template <typename T> struct Grid {
    T cells[64];
    T at(int x, int y) const { return cells[(x * 8 + y) & 63]; }
    template <typename F> T fold(int n, F step) const {
        T sum = 0;
        for (int i = 0; i < n; i++)
            sum = step(sum, at(i, i / 3));  // call of at
        return sum;
    }
};

// Compiled by both units, and kept once.
__attribute__((noinline)) inline int shared(int n) {
    int sum = 0;
    for (int i = 0; i < n; i++)
        sum += i * i ^ sum;
    return sum;
}

double area(const Grid<double> &grid, int n);

}  // namespace shapes
