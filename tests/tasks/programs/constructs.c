/* Each construct's comment says how many tasks its line has on two threads. */
#include <stdio.h>

static volatile double sink;

static inline void spin(int rounds)
{
    double sum = 0;
    for (int i = 0; i < rounds; i++)
        sum += 1.0 / (i + 1);
    sink = sum;
}

static int fibonacci(int n)
{
    int a, b;
    if (n < 2)
        return n;
#pragma omp task shared(a) /* 88 */
    a = fibonacci(n - 1);
#pragma omp task shared(b) if (n > 4) /* 88 */
    b = fibonacci(n - 2);
#pragma omp taskwait
    return a + b;
}

static void untied(void)
{
#pragma omp task untied /* 5 */
    {
        spin(1000);
#pragma omp task /* 5 */
        spin(1000);
#pragma omp taskyield
        spin(1000);
#pragma omp taskwait
    }
}

__attribute__((noinline)) static void tail(void)
{
#pragma omp parallel for /* 2 */
    for (int i = 0; i < 100; i++)
        spin(1000);
}

int main(void)
{
    int x = 0, y = 0, result = 0;
#pragma omp parallel /* 2 */
#pragma omp single
    {
        for (int i = 0; i < 10; i++) {
#pragma omp task depend(inout : x) /* 10 */
            spin(20000);
#pragma omp task depend(in : x) depend(inout : y) /* 10 */
            spin(10000);
        }
#pragma omp taskwait depend(in : y)
        result = fibonacci(10);
        for (int i = 0; i < 5; i++)
            untied();
#pragma omp taskloop num_tasks(8) /* 8 */
        for (int i = 0; i < 64; i++)
            spin(1000);
#pragma omp taskloop grainsize(1) /* 300 */
        for (int i = 0; i < 300; i++)
            spin(10);
    }
    tail();
#pragma omp parallel for schedule(dynamic) /* 2 */
    for (int i = 0; i < 100; i++)
        spin(1000);
#pragma omp parallel /* 2 */
    {
        spin(result);
#pragma omp for schedule(dynamic) /* 2 */
        for (int i = 0; i < 100; i++)
            spin(1000);
    }
    printf("%d\n", result + x + y);
}
