static long factor;

__attribute__((noipa)) long scale(long n)
{
    for (int i = 0; i < 20000; i++)
        factor = (factor * 3 + i) % 1009;
    return n * factor;
}

__attribute__((constructor)) static void prepare(void) { scale(0); }
