/* Half of its work is serial. Sleeping stands in for work. */
#include <unistd.h>

int main(void)
{
    usleep(200000);
#pragma omp parallel for
    for (int i = 0; i < 4; i++)
        usleep(50000);
}
