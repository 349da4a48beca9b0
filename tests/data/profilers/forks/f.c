#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
volatile long sink;
__attribute__((noinline)) void setup(void) {
  for (long i = 0; i < 50000; i++) sink ^= i;
}
__attribute__((noinline)) void crunch(long n) {
  for (long i = 0; i < n; i++) sink += i;
}
int main(void) {
  setup();
  crunch(10000);
  for (int k = 1; k <= 2; k++)
    if (!fork()) {
      crunch(100000);
      _exit(0);
    }
  crunch(100000);
  while (wait(0) > 0) {}
}
