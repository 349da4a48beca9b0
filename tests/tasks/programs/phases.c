/* Tasks of 2 ms of wall time, ordered by every means but dependences. `phases kill` dies midway. */
#include <omp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static void step(void)
{
    char *pages = mmap(0, 50 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    double end = omp_get_wtime() + 0.002;
    memset(pages, 1, 50 * 4096);
    while (omp_get_wtime() < end)
        ;
}

int main(int argc, char **argv)
{
#pragma omp parallel
    {
#pragma omp single
        {
            for (int i = 0; i < 4; i++) {
#pragma omp task
                step();
            }
#pragma omp taskwait
#pragma omp taskgroup
            {
#pragma omp task
                {
                    step();
#pragma omp task
                    step();
                }
            }
            if (argc > 1)
                raise(SIGKILL);
#pragma omp task
            step();
        }
#pragma omp single
#pragma omp task
        step();
    }
}
