#include <stdlib.h>
#include <string.h>
volatile long s;
__attribute__((noinline)) void hot(void) {
  for (long i = 0; i < 100000000; i++) s += i;
}
__attribute__((noinline)) void warm(void) {
  for (long i = 0; i < 30000000; i++) s -= i;
}
int main(void) {
  hot();
  warm();
  return 0;
}
