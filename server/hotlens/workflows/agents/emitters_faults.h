/* Letting a faulting write through, and passing every other signal on to the program. */

enum { TRAP_FLAG = 0x100, WIDEST_STORE = 64, SAME_BURST_NANOSECONDS = 50000 };

static _Atomic char has_signals;
/* What the program believes to be installed for SIGSEGV and SIGTRAP. */
static struct sigaction own_actions[2];
LOCAL struct { struct buffer *buffer; uintptr_t address; } stepping;
LOCAL uint64_t last_fault;

static void pass_on(int number, siginfo_t *info, ucontext_t *context) {
  struct sigaction *own = &own_actions[number == SIGTRAP], action = *own;
  if (action.sa_handler == SIG_IGN && info->si_code <= 0) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    REAL(sigaction)(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (number == SIGTRAP || info->si_code <= 0) raise(number); /* A fault comes again itself. */
    return;
  }
  if (action.sa_flags & SA_RESETHAND) own->sa_handler = SIG_DFL;
  sigorset(&action.sa_mask, &action.sa_mask, &context->uc_sigmask);
  if (!(action.sa_flags & SA_NODEFER)) sigaddset(&action.sa_mask, number);
  REAL(pthread_sigmask)(SIG_SETMASK, &action.sa_mask, NULL);
  if (action.sa_flags & SA_SIGINFO) action.sa_sigaction(number, info, context);
  else action.sa_handler(number);
}

/* Decodes `mov byte [...], register or number`. Returns its length, or 0 for any other store. */
static int byte_store(const greg_t *registers, uint8_t *value) {
  static const int numbers[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15};
  const uint8_t *start = (uint8_t *)registers[REG_RIP], *at = start;
  int rex = (*at & 0xF0) == 0x40 ? *at++ : 0, opcode = *at++;
  if (opcode != 0x88 && opcode != 0xC6) return 0;
  int mode = *at >> 6, source = (*at >> 3 & 7) | (rex & 4) << 1, base = *at++ & 7;
  if (base == 4) base = *at++ & 7;
  at += mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0;
  if (opcode == 0xC6) *value = *at++;
  else if (!rex && source >= 4) *value = registers[numbers[source - 4]] >> 8;
  else *value = registers[numbers[source]];
  return at - start;
}

static void let_through(struct buffer *buffer, uintptr_t address, greg_t *registers) {
  uint64_t began = now();
  void *stack[DEPTH];
  is_inside = 1;
  int depth = backtrace(stack, DEPTH), first = 0;
  is_inside = 0;
  while (first < depth && stack[first] != (void *)registers[REG_RIP]) first++;
  uint8_t value = 0;
  int length = byte_store(registers, &value);
  if (!is_open(&own_memory)) reopen(&own_memory, "/proc/self/mem", O_RDWR);
  int is_done = length && syscall(SYS_pwrite64, own_memory.number, &value, 1, address) == 1;
  note(WRITE, buffer->number, began, address - buffer->start, value, stack + first,
       (depth - first) * sizeof *stack);
  if (is_done) registers[REG_RIP] += length;
  if (!may_trace(buffer->number)) {
    cut(buffer);
  } else if (!is_done) {
    if (protect(buffer, 0)) abort(); /* It would fault for ever. */
    stepping.buffer = buffer, stepping.address = address;
    registers[REG_EFL] |= TRAP_FLAG;
  }
  /* The kernel's share of a fault lies between two of these calls. */
  uint64_t since = began - last_fault < SAME_BURST_NANOSECONDS ? last_fault : began;
  spend((last_fault = now()) - since);
}

static void after_step(greg_t *registers) {
  struct buffer *buffer = stepping.buffer;
  size_t offset = stepping.address - buffer->start, left = buffer->size - offset;
  registers[REG_EFL] &= ~TRAP_FLAG, stepping.buffer = NULL;
  if (buffer->is_guarded) protect(buffer, 1);
  note(BYTES, buffer->number, last_fault, offset, 0, (void *)stepping.address,
       left < WIDEST_STORE ? left : WIDEST_STORE);
}

static void on_signal(int number, siginfo_t *info, void *context) {
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  int saved = errno, is_write = number == SIGSEGV && info->si_code == SEGV_ACCERR &&
                                registers[REG_ERR] & 2;
  struct buffer *buffer = is_write ? buffer_over((uintptr_t)info->si_addr, 1) : NULL;
  if (number == SIGTRAP && stepping.buffer) after_step(registers);
  else if (!buffer || !(buffer->protection & PROT_WRITE)) return pass_on(number, info, context);
  /* Another thread has just stopped the tracing, or a running kernel keeps data in its buffer. */
  else if (!buffer->is_guarded || buffer_over(registers[REG_RIP], 1)) {
    buffer->is_guarded = 0;
    protect(buffer, 0);
  } else let_through(buffer, (uintptr_t)info->si_addr, registers);
  errno = saved;
}

static void install(int number) {
  struct sigaction action = {.sa_sigaction = on_signal};
  action.sa_flags =
      SA_SIGINFO | (own_actions[number == SIGTRAP].sa_flags & (SA_ONSTACK | SA_RESTART));
  sigfillset(&action.sa_mask);
  REAL(sigaction)(number, &action, NULL);
}

static void keep_unblocked(sigset_t *set) { sigdelset(set, SIGSEGV), sigdelset(set, SIGTRAP); }

static void take_both(void) {
  REAL(sigaction)(SIGSEGV, NULL, &own_actions[0]), REAL(sigaction)(SIGTRAP, NULL, &own_actions[1]);
  has_signals = 1;
  install(SIGSEGV), install(SIGTRAP);
}

static void take_signals(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, take_both);
  /* The mask may have come from a parent, or from the C library itself. */
  sigset_t mask;
  REAL(pthread_sigmask)(SIG_BLOCK, NULL, &mask);
  keep_unblocked(&mask);
  REAL(pthread_sigmask)(SIG_SETMASK, &mask, NULL);
}

static int is_taken(int number) { return has_signals && (number == SIGSEGV || number == SIGTRAP); }

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
  if (!is_taken(number)) return REAL(sigaction)(number, action, old);
  struct sigaction *own = &own_actions[number == SIGTRAP], before = *own;
  if (action) *own = *action, install(number);
  if (old) *old = before;
  return 0;
}

EXPORT sighandler_t signal(int number, sighandler_t handler) {
  if (!is_taken(number)) return REAL(signal)(number, handler);
  struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, old;
  sigaction(number, &action, &old);
  return old.sa_handler;
}

/* A thread that has blocked these signals is killed by its first traced write. */
static const sigset_t *allowed(int how, const sigset_t *set, sigset_t *copy) {
  if (!set || how == SIG_UNBLOCK) return set;
  *copy = *set;
  keep_unblocked(copy);
  return copy;
}

EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *old) {
  return REAL(sigprocmask)(how, allowed(how, set, &(sigset_t){0}), old);
}

EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
  return REAL(pthread_sigmask)(how, allowed(how, set, &(sigset_t){0}), old);
}
