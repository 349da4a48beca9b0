/* Apart from adjacent.c, so that they are not inlined. */
void slow(long *a, long *b, long n) {}
void fast(long *a, long *b, long n) {}
