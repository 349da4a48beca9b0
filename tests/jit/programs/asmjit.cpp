// Every instruction that can hold a number holds that of its line, and a line names its mnemonic.
#include <asmjit/x86.h>

#include <cstdio>

using namespace asmjit;

template <class Emitter> void emit(Emitter &a, int padding) {
  Label top = a.newLabel();
  a.mov(x86::eax, __LINE__);
  for (int i = 0; i < padding; i++)
    a.add(x86::edx, __LINE__);
  a.bind(top);
  a.imul(x86::eax, x86::eax, __LINE__);
  a.vpxor(x86::xmm0, x86::xmm0, x86::xmm0);
  a.dec(x86::rdi);
  a.jnz(top);
  a.ret();
}

template <class Emitter> void run(JitRuntime &runtime, int padding) {
  int (*kernel)(long);
  {
    CodeHolder code;
    code.init(runtime.environment());
    Emitter a(&code);
    emit(a, padding);
    a.finalize();
    if (runtime.add(&kernel, &code)) return;
  }
  printf("%d\n", kernel(40000000));
}

int main() {
  JitRuntime runtime;
  run<x86::Assembler>(runtime, 3000);
  run<x86::Builder>(runtime, 0);
}
