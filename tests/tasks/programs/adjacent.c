/* At -O2, gcc ends the lines of the second task's function at the address of the first's. */
void slow(long *, long *, long), fast(long *, long *, long);

void pair(long *a, long *b, long n)
{
#pragma omp task
    slow(a, b, n);
#pragma omp task
    fast(a, b, n);
#pragma omp taskwait
}

int main(int argc, char **argv)
{
    long x[2];
#pragma omp parallel
#pragma omp single
    pair(x, x + 1, argc);
}
