/* Preloaded into a program, this logs which stack wrote each byte of an assembler's buffer.
 *
 * A buffer is write-protected only once Hotlens has proved, from the debug information, that Xbyak
 * or asmjit allocated it. Each write then faults, is logged, and is let through. Until there is
 * such a buffer, every function here just calls the real one. replay.py reads the log. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define LOCAL static __thread __attribute__((tls_model("initial-exec")))
#define CALLER ((uintptr_t)__builtin_return_address(0))
#define REAL(name) ({ if (!real_##name) real_##name = dlsym(RTLD_NEXT, #name); real_##name; })
#define WRAPPED(X)                                                                              \
  X(malloc) X(realloc) X(posix_memalign) X(mmap) X(munmap) X(mprotect) X(read) X(pread) X(fread) \
  X(sigaction) X(signal) X(sigprocmask) X(pthread_sigmask)
#define DECLARE(name) static __typeof__(&name) real_##name;
#define FIND(name) (void)REAL(name);
WRAPPED(DECLARE)

enum { PAGE = 4096, DEPTH = 48, MOST_BUFFERS = 1 << 16, MOST_ARENAS = 1 << 10 };

#include "emitters_log.h"
#include "emitters_sites.h"

struct buffer {
  _Atomic uintptr_t start; /* 0: the slot is free. */
  size_t size;
  uint32_t number;
  int protection; /* As the program has set it. */
  char kind;
  _Atomic char is_guarded, is_cut;
};

static struct buffer buffers[MOST_BUFFERS];
static _Atomic int n_slots;
static _Atomic uint32_t n_kernels;
/* The executable memory that asmjit copies finished code into. */
static struct { _Atomic uintptr_t start; size_t size; } arenas[MOST_ARENAS];
static _Atomic int n_arenas;
/* Xbyak's larger buffer, until it has copied the old one and freed it. */
LOCAL struct { uintptr_t start; size_t size; } growing;

static size_t whole_pages(size_t size) { return (size + PAGE - 1) & -(size_t)PAGE; }

static struct buffer *buffer_over(uintptr_t start, size_t size) {
  for (int i = n_slots; i--;) {
    uintptr_t own = buffers[i].start;
    if (own > 1 && own < start + size && start < own + buffers[i].size) return &buffers[i];
  }
  return NULL;
}

static int protect(struct buffer *buffer, int is_guarded) {
  int protection = buffer->protection & (is_guarded ? ~PROT_WRITE : ~0);
  return syscall(SYS_mprotect, buffer->start, buffer->size, protection);
}

static void unguard(struct buffer *buffer) {
  if (atomic_exchange(&buffer->is_guarded, 0)) protect(buffer, 0);
}

static void cut(struct buffer *buffer) {
  unguard(buffer);
  buffer->is_cut = 1;
  note(CUT, buffer->number, now(), 0, 0, NULL, 0);
}

#include "emitters_faults.h"

static void guard(struct buffer *buffer) {
  if (buffer->is_cut) return;
  buffer->is_guarded = 1;
  if (protect(buffer, 1)) cut(buffer);
}

static void watch(void *memory, size_t size, char kind, int protection) {
  uintptr_t start = (uintptr_t)memory;
  if (kind == GROWTH) {
    growing.start = start, growing.size = size;
    return;
  }
  uint64_t began = now();
  is_inside = 1;
  for (int i = 0; i < MOST_BUFFERS; i++) {
    struct buffer *buffer = &buffers[i];
    uintptr_t none = 0;
    if (buffer->start || !atomic_compare_exchange_strong(&buffer->start, &none, 1)) continue;
    for (int n = n_slots; n <= i && !atomic_compare_exchange_weak(&n_slots, &n, i + 1);) {}
    buffer->size = size, buffer->kind = kind, buffer->protection = protection;
    buffer->number = n_kernels++;
    buffer->is_cut = 0;
    buffer->start = start;
    void *stack[DEPTH];
    int depth = backtrace(stack, DEPTH);
    note_modules();
    take_signals();
    note(NEW, buffer->number, began, start, kind, stack, depth * sizeof *stack);
    guard(buffer);
    break;
  }
  is_inside = 0;
}

static void move(struct buffer *buffer, uintptr_t start, size_t size) {
  buffer->start = 1;
  buffer->size = size, buffer->protection = PROT_READ | PROT_WRITE, buffer->start = start;
  note(MOVE, buffer->number, now(), start, 0, NULL, 0);
  guard(buffer);
}

/* Logs what the writes do not tell: an untraced kernel's bytes, and where asmjit put its copy. */
static void capture(struct buffer *buffer) {
  if (!(buffer->protection & PROT_READ) || (buffer->is_guarded && buffer->kind != ASMJIT)) return;
  uint64_t began = now();
  const char *code = (char *)buffer->start;
  size_t size = buffer->size;
  while (size && !code[size - 1]) size--;
  if (!buffer->is_guarded) note(CODE, buffer->number, began, 0, 0, code, size);
  for (int i = 0; buffer->kind == ASMJIT && size && i < n_arenas && i < MOST_ARENAS; i++) {
    const char *at = (char *)arenas[i].start, *end = at + arenas[i].size;
    for (; at && (at = memmem(at, end - at, code, size)); at += size)
      if ((uintptr_t)at % 16 == 0) note(COPY, buffer->number, began, (uintptr_t)at, 0, NULL, 0);
  }
}

static void release(struct buffer *buffer) {
  int saved = errno;
  if (!growing.start) capture(buffer);
  unguard(buffer);
  if (growing.start) {
    move(buffer, growing.start, growing.size);
    growing.start = 0;
  } else {
    note(END, buffer->number, now(), 0, 0, NULL, 0);
    buffer->start = 0;
  }
  errno = saved;
}

static struct buffer *buffer_at(void *memory) {
  return memory && (uintptr_t)memory % PAGE == 0 ? buffer_over((uintptr_t)memory, 1) : NULL;
}

static void *zeroed_pages(size_t size) {
  void *memory;
  return REAL(posix_memalign)(&memory, PAGE, size) ? NULL : memset(memory, 0, size);
}

EXPORT void *malloc(size_t size) {
  /* asmjit's first buffer has nearly two pages. */
  if (size < PAGE || size > INT_MAX || site_kind(CALLER) != ASMJIT) return REAL(malloc)(size);
  void *memory = zeroed_pages(whole_pages(size));
  if (memory) watch(memory, whole_pages(size), ASMJIT, PROT_READ | PROT_WRITE);
  return memory;
}

EXPORT void *realloc(void *old, size_t size) {
  struct buffer *buffer = buffer_at(old);
  if (!buffer) return REAL(realloc)(old, size);
  void *memory = zeroed_pages(size = whole_pages(size));
  if (!memory) return NULL;
  memcpy(memory, old, size < buffer->size ? size : buffer->size);
  unguard(buffer);
  move(buffer, (uintptr_t)memory, size);
  free(old);
  return memory;
}

EXPORT int posix_memalign(void **memory, size_t alignment, size_t size) {
  char kind = alignment == PAGE && size && size <= INT_MAX ? site_kind(CALLER) : OTHER;
  if (kind != XBYAK && kind != GROWTH) return REAL(posix_memalign)(memory, alignment, size);
  if (!(*memory = zeroed_pages(whole_pages(size)))) return ENOMEM;
  watch(*memory, whole_pages(size), kind, PROT_READ | PROT_WRITE);
  return 0;
}

EXPORT void free(void *memory) {
  /* dlsym may call this while it looks for the real one. */
  static void (*real)(void *);
  LOCAL volatile char is_looking;
  if (!real) {
    if (is_looking) return;
    is_looking = 1, real = (void (*)(void *))dlsym(RTLD_NEXT, "free"), is_looking = 0;
  }
  struct buffer *buffer = buffer_at(memory);
  if (buffer) release(buffer);
  real(memory);
}

/* An allocator may map memory while dlsym is waiting for it, so these three never call that. */
EXPORT void *mmap(void *at, size_t size, int protection, int flags, int file, off_t offset) {
  if (!real_mmap) return (void *)syscall(SYS_mmap, at, size, protection, flags, file, offset);
  void *memory = real_mmap(at, size, protection, flags, file, offset);
  if (memory == MAP_FAILED || !(protection & (PROT_WRITE | PROT_EXEC))) return memory;
  char kind = site_kind(CALLER);
  if (kind == XBYAK || kind == GROWTH) watch(memory, whole_pages(size), kind, protection);
  if (kind == ARENA && protection & PROT_EXEC) {
    int i = 0;
    while (i < n_arenas && i < MOST_ARENAS && arenas[i].start != (uintptr_t)memory) i++;
    if (i == n_arenas) i = n_arenas++;
    if (i < MOST_ARENAS) arenas[i].size = size, arenas[i].start = (uintptr_t)memory;
  }
  return memory;
}

EXPORT void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));

EXPORT int munmap(void *memory, size_t size) {
  for (struct buffer *buffer; (buffer = buffer_over((uintptr_t)memory, size));) release(buffer);
  for (int i = 0; i < n_arenas && i < MOST_ARENAS; i++)
    if (arenas[i].start - (uintptr_t)memory < size) arenas[i].start = 0;
  return real_munmap ? real_munmap(memory, size) : syscall(SYS_munmap, memory, size);
}

EXPORT int mprotect(void *memory, size_t size, int protection) {
  struct buffer *buffer = buffer_over((uintptr_t)memory, size);
  if (buffer && (buffer->start != (uintptr_t)memory || buffer->size != whole_pages(size))) {
    /* Its pages now differ, which one protection cannot describe. */
    unguard(buffer);
    buffer->protection &= protection;
    buffer = NULL;
  }
  int given = buffer && buffer->is_guarded ? protection & ~PROT_WRITE : protection;
  int result = real_mprotect ? real_mprotect(memory, size, given)
                             : syscall(SYS_mprotect, memory, size, given);
  if (buffer && !result) {
    buffer->protection = protection;
    if (protection & PROT_EXEC) capture(buffer);
  }
  return result;
}

/* The kernel's writes raise no fault; they would just fail. */
static void before_filling(void *memory, size_t size) {
  struct buffer *buffer = buffer_over((uintptr_t)memory, size);
  if (buffer) unguard(buffer);
}

EXPORT ssize_t read(int file, void *memory, size_t size) {
  before_filling(memory, size);
  return REAL(read)(file, memory, size);
}

EXPORT ssize_t pread(int file, void *memory, size_t size, off_t offset) {
  before_filling(memory, size);
  return REAL(pread)(file, memory, size, offset);
}

EXPORT ssize_t pread64(int, void *, size_t, off64_t) __attribute__((alias("pread")));

EXPORT size_t fread(void *memory, size_t size, size_t count, FILE *file) {
  before_filling(memory, size * count);
  return REAL(fread)(memory, size, count, file);
}

static void after_fork(void) {
  uint32_t parent = process;
  process = getpid(), thread = 0;
  forget(&log_file), forget(&own_memory);
  if (n_kernels) note(FORK, 0, now(), parent, 0, NULL, 0);
}

__attribute__((constructor)) static void begin(void) {
  WRAPPED(FIND) /* Now, since a signal handler must not. */
  const char *folder = getenv("HOTLENS_SCRATCH"), *numbers = getenv("HOTLENS_EMITTERS");
  if (!folder || strlen(folder) >= sizeof scratch) return;
  if (numbers && *numbers) snprintf(chosen, sizeof chosen, ",%s,", numbers);
  process = getpid();
  pthread_atfork(NULL, NULL, after_fork);
  strcpy(scratch, folder);
}

__attribute__((destructor)) static void end(void) {
  for (int i = 0; i < n_slots; i++)
    if (buffers[i].start > 1) capture(&buffers[i]);
}
