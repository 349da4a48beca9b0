/* The hottest function makes a system call; the second hottest can be extracted. */
#include <stdio.h>
#include <unistd.h>

static inline unsigned long churn(unsigned long value, int rounds)
{
    for (int i = 0; i < rounds; i++)
        value = (value ^ value >> 7) * 0x9e3779b97f4a7c15ul + i;
    return value;
}

__attribute__((noipa)) unsigned long hottest(unsigned long n) { return churn(n, 300000) + !getppid(); }
__attribute__((noipa)) unsigned long second(unsigned long n) { return churn(n, 100000); }

int main(void)
{
    unsigned long value = 1;
    for (int i = 0; i < 100; i++)
        value = second(hottest(value));
    printf("%lu\n", value);
    return 0;
}
