/* The log: one write for each event, so that threads need no lock and a kill loses nothing. */

enum { MODULE, NEW, WRITE, BYTES, MOVE, CUT, CODE, COPY, END, FORK };

/* A program may close descriptors that it did not open, and then get their numbers. */
struct file { _Atomic int number; dev_t device; ino_t inode; };

static char scratch[96]; /* Empty: nothing is traced. */
static uint32_t process;
static struct file log_file, own_memory;
LOCAL uint32_t thread;
LOCAL volatile char is_inside;

static uint64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static int is_open(struct file *file) {
  struct stat status;
  return file->number > 0 && !fstat(file->number, &status) && status.st_dev == file->device &&
         status.st_ino == file->inode;
}

static void reopen(struct file *file, const char *path, int flags) {
  struct stat status;
  int low = open(path, flags | O_CLOEXEC, 0600);
  /* The program's own descriptors keep the numbers that they would have had. */
  int high = low < 0 ? -1 : fcntl(low, F_DUPFD_CLOEXEC, 512);
  if (low >= 0) close(low);
  if (high > 0 && !fstat(high, &status)) file->device = status.st_dev, file->inode = status.st_ino;
  file->number = high;
}

static void forget(struct file *file) {
  if (is_open(file)) close(file->number);
  file->number = 0;
}

static void note(uint32_t kind, uint32_t number, uint64_t began, uint64_t first, uint64_t second,
                 const void *data, size_t size) {
  int saved = errno;
  if (!is_open(&log_file)) {
    char path[128];
    snprintf(path, sizeof path, "%s/emitters-%u.log", scratch, process);
    reopen(&log_file, path, O_WRONLY | O_CREAT | O_APPEND);
  }
  if (!thread) thread = syscall(SYS_gettid);
  struct { uint32_t kind, size, number, thread; uint64_t began, ended, first, second; } event = {
      kind, size, number, thread, began, now(), first, second};
  struct iovec parts[] = {{&event, sizeof event}, {(void *)data, size}};
  syscall(SYS_writev, log_file.number, parts, 2);
  errno = saved;
}

struct module { uintptr_t start, end, bias; const char *name; };

static struct module module_of(const struct dl_phdr_info *info) {
  struct module module = {UINTPTR_MAX, 0, info->dlpi_addr,
                          *info->dlpi_name ? info->dlpi_name : "/proc/self/exe"};
  for (const ElfW(Phdr) *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++) {
    uintptr_t start = module.bias + at->p_vaddr;
    if (at->p_type == PT_LOAD && start < module.start) module.start = start;
    if (at->p_type == PT_LOAD && start + at->p_memsz > module.end) module.end = start + at->p_memsz;
  }
  return module;
}

static int note_module(struct dl_phdr_info *info, size_t size, void *is_first) {
  static unsigned long long n_noted; /* The loader's lock is held. */
  if (*(int *)is_first && info->dlpi_adds == n_noted) return 1;
  *(int *)is_first = 0, n_noted = info->dlpi_adds;
  struct module module = module_of(info);
  struct { uint64_t bias; char path[PATH_MAX]; } data = {module.bias};
  if (realpath(module.name, data.path))
    note(MODULE, 0, now(), module.start, module.end, &data, sizeof data.bias + strlen(data.path));
  return 0;
}

static void note_modules(void) { dl_iterate_phdr(note_module, &(int){1}); }
