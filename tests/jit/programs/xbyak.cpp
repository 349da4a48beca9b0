// Every instruction that can hold a number holds that of its line, and a line names its mnemonic.
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xbyak/xbyak.h>

#include <cstdio>
#include <cstdlib>
#include <thread>

struct Base : Xbyak::CodeGenerator {
  Base(size_t size, void *mode) : CodeGenerator(size, mode) {}
  __attribute__((noinline)) void finish() {
    sub(eax, __LINE__);
    ret();
  }
};

struct Loop : Base {
  template <int N> void repeated() {
    for (int i = 0; i < N; i++)
      add(eax, __LINE__);
  }
  Loop(bool is_long, int padding, void *mode) : Base(4096, mode) {
    Xbyak::Label top, out;
    mov(eax, __LINE__);
    for (int i = 0; i < padding; i++)
      add(edx, __LINE__);
    L(top);
    auto mix = [&] {
      imul(eax, eax, __LINE__);
    };
    mix();
    if (is_long) {
      imul(eax, eax, __LINE__);
    } else {
      sub(eax, __LINE__);
    }
    repeated<2>();
    dec(rdi);
    jz(out, T_NEAR);
    jmp(top);
    L(out);
    mov(rcx, (size_t)&puts);
    finish();
    ready();
  }
};

// Compilers keep one copy of the two calls.
struct Arms : Base {
  __attribute__((noinline)) void pick(bool is_first) {
    if (is_first)
      add(eax, __LINE__);
    else
      add(ecx, __LINE__);
    nop();
  }
  Arms() : Base(4096, nullptr) {
    pick(getpid() > 0);
    pick(getpid() < 0);
    finish();
  }
};

struct Reused : Base {
  Reused() : Base(4096, Xbyak::DontSetProtectRWE) {
    mov(eax, __LINE__);
    finish();
    reset();
    mov(eax, __LINE__);
    finish();
    setProtectModeRE();
  }
};

int main(int argc, char **argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  const long rounds = 20000000;
  signal(SIGSEGV, [](int) { _exit(7); });
  Loop loop(mode == "long", 0, nullptr);
  printf("%d\n", loop.getCode<int (*)(long)>()(rounds));
  std::thread([] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    Loop grown(true, 1500, Xbyak::AutoGrow);
    printf("%d\n", grown.getCode<int (*)(long)>()(rounds));
  }).join();
  Arms arms;
  Reused reused;
  printf("%d\n", reused.getCode<int (*)()>()());
  fflush(stdout);
  if (mode == "fork" && !fork()) {
    Loop own(true, 0, nullptr);
    _exit(own.getCode<int (*)(long)>()(rounds) == loop.getCode<int (*)(long)>()(rounds));
  }
  wait(nullptr);
  if (mode == "read") {
    Base loaded(4096, nullptr);
    int ends[2];
    loaded.mov(loaded.eax, __LINE__);
    if (pipe(ends) || write(ends[1], "\xff\xc0\xc3", 3) != 3) return 1;
    if (read(ends[0], (void *)loaded.getCurr(), 3) != 3) return 2;
    printf("%d\n", loaded.getCode<int (*)()>()());
  }
  if (mode == "crash") *(volatile char *)reused.getCode() = 0;
}
