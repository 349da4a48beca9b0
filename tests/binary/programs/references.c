// Each way in which an object's code refers to something that only the linker can place.
extern int elsewhere(int), table[64];
extern void fail(int) __attribute__((cold, noreturn));
static volatile int first, second[4];
__thread int own;

__attribute__((noinline)) static int nearby(int n) { return second[2] = n * first; }

int tail(int n) {
    // The branch around the call leads to where the unrelocated call seems to.
    if (n & 1)
        elsewhere(n);
    table[5] = 7;
    return elsewhere(own + nearby(n));
}

int checked(int n) {
    for (int i = 0; i < n; i++)
        if (elsewhere(i) < 0)
            fail(i);
    return nearby(n);
}
