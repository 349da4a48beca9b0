/* Asking Hotlens whose allocation a call is, and keeping to the budget. tracing.py answers. */

enum { NO_MODULE = 'm', OTHER = 'o', ASSEMBLER = '?', ARENA = 'e' };
enum { XBYAK = 'x', GROWTH = 'g', ASMJIT = 'a' };
enum { SITES = 1 << 12, MOST_MODULES = 1 << 10, ASKED_DEPTH = 12 };

/* Only refusals are remembered: a stale one, after dlclose, does no harm. */
static _Atomic uintptr_t other_sites[SITES];
static struct { _Atomic uintptr_t start, end; } other_modules[MOST_MODULES];
static _Atomic int n_other_modules;
/* As ",3,7,": the only kernels to trace, with no budget. */
static char chosen[1024];
/* The nanoseconds that all the run's processes have left. */
static _Atomic int64_t *time_left;

static void open_budget(void) {
  char path[128];
  snprintf(path, sizeof path, "%s/budget", scratch);
  int file = time_left ? -1 : open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) return;
  long shared = syscall(SYS_mmap, 0, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (shared != -1) time_left = (_Atomic int64_t *)shared;
  close(file);
}

static void spend(uint64_t nanoseconds) {
  if (time_left) *time_left -= nanoseconds;
}

static int may_trace(uint32_t number) {
  char word[16];
  if (!*chosen) return time_left && *time_left > 0;
  snprintf(word, sizeof word, ",%u,", number);
  return strstr(chosen, word) != NULL;
}

static int find_module(struct dl_phdr_info *info, size_t size, void *wanted) {
  struct module *found = wanted, module = module_of(info);
  if (found->start < module.start || found->start >= module.end) return 0;
  *found = module;
  return 1;
}

/* Sends a line "ADDRESS PATH" for each return address. It allocates nothing. */
static char ask(void *const *stack, int depth, struct module *first) {
  struct sockaddr_un address = {AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "%s/sites", scratch);
  int server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  char answer = OTHER, text[24 + PATH_MAX];
  if (server < 0) return answer;
  if (!connect(server, (struct sockaddr *)&address, sizeof address)) {
    for (int i = 0; i < depth; i++) {
      struct module module = {(uintptr_t)stack[i]};
      if (!dl_iterate_phdr(find_module, &module)) break;
      if (!i) *first = module;
      int length = snprintf(text, 24, "%lu ", (uintptr_t)stack[i] - module.bias);
      if (!realpath(module.name, text + length)) break;
      send(server, text, strlen(text) + 1, MSG_NOSIGNAL);
    }
    shutdown(server, SHUT_WR);
    while (recv(server, &answer, 1, 0) < 0 && errno == EINTR) {}
  }
  close(server);
  return answer;
}

static __attribute__((noinline)) char ask_about(uintptr_t caller) {
  for (int i = 0; i < n_other_modules && i < MOST_MODULES; i++)
    if (other_modules[i].start <= caller && caller < other_modules[i].end) return NO_MODULE;
  int saved = errno, cancelling;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
  is_inside = 1;
  struct module module = {0};
  void *stack[ASKED_DEPTH + 4] = {(void *)caller};
  uint64_t began = now();
  /* Unwinding may allocate, which is safe only when the caller is not itself an allocator. */
  char kind = ask(stack, 1, &module);
  if (kind == ASSEMBLER) {
    int depth = backtrace(stack, ASKED_DEPTH + 4), first = 0;
    while (first < depth && stack[first] != (void *)caller) first++;
    if ((kind = ask(stack + first, depth - first, &module)) == OTHER) kind = ASSEMBLER;
    open_budget();
    spend(now() - began);
  } else if (kind == NO_MODULE) {
    int i = n_other_modules++;
    if (i < MOST_MODULES) {
      other_modules[i].start = module.start;
      other_modules[i].end = module.end;
    }
  }
  is_inside = 0;
  pthread_setcancelstate(cancelling, NULL);
  errno = saved;
  return kind;
}

static char site_kind(uintptr_t caller) {
  _Atomic uintptr_t *known = &other_sites[(caller ^ caller >> 12) % SITES];
  if (*known == caller || !*scratch || is_inside) return OTHER;
  char kind = ask_about(caller);
  if (kind == OTHER || kind == NO_MODULE) *known = caller;
  return kind;
}
