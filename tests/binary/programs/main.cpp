#include "shapes.h"

shapes::Grid<double> doubles;
shapes::Grid<int> integers;

int main(int count, char **) {
    // gcc nests this function's entry in the type's.
    struct Local {
        __attribute__((noinline)) static int mix(int n) {
            return integers.fold(n, [](int sum, int cell) { return sum * 31 + cell; });
        }
    };
    integers.cells[count & 63] = count;
    doubles.cells[count & 63] = count;
    printf("%f %d\n", shapes::area(doubles, count), Local::mix(count) + shapes::shared(count));
}
