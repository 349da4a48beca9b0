/* An OMPT tool that traces OpenMP tasks on LLVM's libomp. formats/ompt/records.py reads its file.
 *
 * The file is mapped, and its records are filled in place, so it is whole at any moment at which
 * the program may die. Threads take chunks of it and write without locks. A task's data word
 * points to its record, and records name each other by their position in the file.
 *
 * OMPT does not pass a task's entry function, and its return addresses are lost to tail calls and
 * merged calls, so the tool is preloaded and wraps the runtime's entry points to see them.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

/* The little of omp-tools.h that is needed; gcc does not find that header. */
typedef union { uint64_t value; void *ptr; } Data;
typedef struct { Data variable; int type; } Dependence;
typedef void (*Function)(void);
typedef struct { int (*initialize)(Function (*)(const char *), int, Data *); void (*finalize)(Data *); Data data; } Tool;
enum { BEGIN = 1, END = 2 };
enum { IS_INITIAL = 1, IS_EXPLICIT = 4, IS_TASKWAIT = 16, IS_UNTIED = 0x10000000, IS_FINAL = 0x20000000 };
enum { YIELDED = 2, FULFILLED_EARLY = 5, FULFILLED_LATE = 6, SWITCHED = 7, TASKWAIT_COMPLETE = 8 };
enum { SYNC_TASKWAIT = 5, SYNC_TASKGROUP = 6, SYNC_REDUCTION = 7 };
enum { WORK_LOOP = 1, WORK_SECTIONS = 2, WORK_TASKLOOP = 7, WORK_LOOP_STATIC = 10 };

enum Kind {
    CHUNK = 1, TEXT, COUNTS, REGION, GROUP, DEPEND,
    INITIAL, IMPLICIT, TASK, UNDEFERRED, HELPER, LOOP, PIECE,
    BARRIER, TASKWAIT, GROUP_WAIT, DEPEND_WAIT,
    KIND_MASK = 31, UNTIED = 32, FINAL = 64, OF_TASKLOOP = 128
};
enum { VERSION = 1, COUNTS_PER_RECORD = 5, MOST_COUNTERS = 10 };
enum { HAS_ENDED = 1, IS_FULL = 2, HAS_FORKED = 4 };
enum { FIRST_CHUNK = 256, LARGEST_CHUNK = 16384, SITE_SLOTS = 1024 };

typedef struct Record {
    uint8_t kind, numa;
    uint16_t thread;
    uint32_t site;   /* The first TEXT record about its place in the source. */
    uint32_t parent; /* Who created it. An implicit task has its region, a piece its task. */
    uint32_t group;  /* The innermost taskgroup. DEPEND: the type. */
    int64_t created; /* The parent's `busy` at the time. DEPEND: the address. REGION: the caller. */
    int64_t busy;    /* How long it has been the innermost on a thread. */
    int64_t start, end;
} Record;

typedef struct {
    char magic[8];
    uint32_t version, flags, pid, n_counters;
    uint64_t n_records;
    int64_t date;             /* Nanoseconds since 1970 at 0 of the records' clock. */
    uint32_t failed_counters; /* A bit each. */
    uint32_t unused;
    char counters[480];       /* As in HOTLENS_COUNTERS. */
} Header;

typedef struct { const void *entry, *location; bool is_return; } Origin;
typedef struct Site { Origin origin; uint32_t text; struct Site *next; } Site;

/* Something that has begun on a thread and not ended. */
typedef struct {
    Record *span;    /* Takes the end time. */
    Record *account; /* Takes the time and the counts: for a piece, its task. */
    Record *task;    /* What the runtime takes for the current task. */
    Origin next;     /* Of what it is about to create. */
    bool is_in_taskloop, is_next_undeferred;
} Frame;

typedef struct {
    Record *free, *limit, *latest;
    Frame *stack, *top, *stack_end;
    int64_t since;
    size_t chunk;
    uint16_t number;
    uint8_t numa;
    int leader, n_open, slots[MOST_COUNTERS];
    uint64_t counts[MOST_COUNTERS];
} Thread;

static Header *header;
static Record *records;
static size_t capacity;
static int file, n_threads, n_count_records;
static volatile bool is_tracing;
static struct perf_event_attr events[MOST_COUNTERS];
static Site *sites[SITE_SLOTS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread Thread self __attribute__((tls_model("initial-exec")));

static int64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ll + time.tv_nsec;
}

#ifdef __x86_64__
/* clock_gettime would be half of the cost of tracing. Where the kernel trusts the time-stamp
 * counter, that is read instead, and scaled to the same clock. */
typedef struct { int64_t ticks, time; } Reading;
static Reading first_reading;
static int64_t tick_length; /* In 2^-32 ns. */

static Reading read_both_clocks(void)
{
    Reading best = {0};
    for (int64_t tries = 0, closest = INT64_MAX; tries < 16; tries++) {
        int64_t before = read_clock(CLOCK_MONOTONIC), ticks = __builtin_ia32_rdtsc();
        int64_t gap = read_clock(CLOCK_MONOTONIC) - before;
        if (gap < closest)
            closest = gap, best = (Reading){ticks, before + gap / 2};
    }
    return best;
}

static void choose_clock(void)
{
    char name[8] = "";
    int source = open("/sys/devices/system/clocksource/clocksource0/current_clocksource", O_RDONLY);
    bool is_trusted = read(source, name, sizeof name - 1) > 0 && !strcmp(name, "tsc\n");
    close(source);
    if (!is_trusted)
        return;
    Reading last = first_reading = read_both_clocks();
    while (last.time - first_reading.time < 2000000)
        last = read_both_clocks();
    tick_length = ((__int128)(last.time - first_reading.time) << 32) / (last.ticks - first_reading.ticks);
}

static inline int64_t now(void)
{
    if (!tick_length)
        return read_clock(CLOCK_MONOTONIC);
    int64_t ticks = __builtin_ia32_rdtsc() - first_reading.ticks;
    return first_reading.time + (int64_t)((__int128)ticks * tick_length >> 32);
}
#else
static void choose_clock(void) {}
static int64_t now(void) { return read_clock(CLOCK_MONOTONIC); }
#endif

static uint32_t number_of(const Record *record) { return record ? record - records : 0; }
static int kind_of(const Record *record) { return record->kind & KIND_MASK; }

/* Writing the zeros is cheaper than faulting on a hole, and a full disk is an error, not SIGBUS. */
static __attribute__((noinline)) bool take_chunk(void)
{
    static Record zeros[LARGEST_CHUNK];
    size_t size = self.chunk = self.chunk ? self.chunk * (self.chunk < LARGEST_CHUNK ? 2 : 1) : FIRST_CHUNK;
    int64_t time = now();
    size_t first = __atomic_fetch_add(&header->n_records, size, __ATOMIC_RELAXED);
    ssize_t bytes = size * sizeof(Record);
    int saved = errno;
    if (first + size > capacity || pwrite(file, zeros, bytes, first * sizeof(Record)) != bytes) {
        __atomic_fetch_or(&header->flags, IS_FULL, __ATOMIC_RELAXED);
        errno = saved;
        return is_tracing = false;
    }
#ifdef MADV_POPULATE_WRITE
    madvise((void *)((uintptr_t)(records + first) & -getpagesize()), bytes, MADV_POPULATE_WRITE);
#endif
    errno = saved;
    records[first] = (Record){.kind = CHUNK, .start = time};
    self.free = records + first + 1;
    self.limit = records + first + size;
    self.since += now() - time; /* This was no work of the program's. */
    return true;
}

/* Returns adjacent records. When the file is full they are scrap, and tracing ends. */
static Record *take(int count)
{
    static Record scrap[FIRST_CHUNK];
    if (self.limit - self.free < count && !take_chunk())
        return scrap;
    self.free += count;
    return self.free - count;
}

static inline Record *add(int kind, uint32_t site, Record *parent)
{
    int counts = (kind & KIND_MASK) >= INITIAL && (kind & KIND_MASK) <= LOOP ? n_count_records : 0;
    Record *record = take(1 + counts);
    for (int i = 1; i <= counts; i++)
        record[i].kind = COUNTS;
    record->site = site;
    if (parent) {
        record->parent = number_of(parent);
        record->group = parent->group;
        record->created = parent->busy;
    }
    record->kind = kind;
    return record;
}

/* Places in the source */

typedef struct { uintptr_t address; char build_id[129], path[4096]; } Module;

static int find_module(struct dl_phdr_info *info, size_t size, void *data)
{
    Module *module = data;
    const ElfW(Phdr) *first = info->dlpi_phdr, *end = first + info->dlpi_phnum, *each = first;
    uintptr_t address = module->address - info->dlpi_addr;
    while (each < end && (each->p_type != PT_LOAD || address - each->p_vaddr >= each->p_memsz))
        each++;
    if (each == end)
        return 0;
    module->address = address;
    if (!realpath(*info->dlpi_name ? info->dlpi_name : "/proc/self/exe", module->path))
        snprintf(module->path, sizeof module->path, "%s", info->dlpi_name);
    for (each = first; each < end; each++) {
        const char *at = (char *)info->dlpi_addr + each->p_vaddr, *last = at + each->p_memsz;
        while (each->p_type == PT_NOTE && at + sizeof(ElfW(Nhdr)) < last) {
            const ElfW(Nhdr) *note = (const void *)at;
            const char *name = (const char *)(note + 1), *value = name + (note->n_namesz + 3) / 4 * 4;
            if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && !strcmp(name, "GNU"))
                for (size_t i = 0; i < note->n_descsz && i < 64; i++)
                    sprintf(module->build_id + 2 * i, "%02x", (uint8_t)value[i]);
            at = value + (note->n_descsz + 3) / 4 * 4;
        }
    }
    return 1;
}

static __attribute__((noinline)) uint32_t describe(Origin origin)
{
    enum { PIECE_BYTES = sizeof(Record) - 1 };
    char text[8192];
    Module module = {(uintptr_t)origin.entry};
    dl_iterate_phdr(find_module, &module);
    /* clang's ident_t has four integers and then ";file;function;line;column;;". */
    const char *place = origin.location ? *(const char **)((char *)origin.location + 16) : NULL;
    int size = 1 + snprintf(text, sizeof text, "%d\n%lx\n%s\n%.3000s\n%s", origin.is_return,
                            (unsigned long)module.address, module.build_id, place ? place : "", module.path);
    Record *first = take((size + PIECE_BYTES - 1) / PIECE_BYTES), *piece = first;
    for (int at = 0; at < size; at += PIECE_BYTES, piece++) {
        memcpy((char *)piece + 1, text + at, size - at < PIECE_BYTES ? size - at : PIECE_BYTES);
        piece->kind = TEXT;
    }
    return number_of(first);
}

static inline uint32_t site_of(Origin origin, const void *return_address)
{
    if (!origin.entry)
        origin = (Origin){return_address, origin.location, true};
    Site **slot = &sites[(uintptr_t)origin.entry / 16 % SITE_SLOTS], *site;
    for (site = __atomic_load_n(slot, __ATOMIC_ACQUIRE); site; site = site->next)
        if (site->origin.entry == origin.entry && site->origin.location == origin.location)
            return site->text;
    int saved = errno;
    uint32_t text = describe(origin);
    if ((site = malloc(sizeof *site))) {
        pthread_mutex_lock(&lock);
        *site = (Site){origin, text, *slot};
        __atomic_store_n(slot, site, __ATOMIC_RELEASE);
        pthread_mutex_unlock(&lock);
    }
    errno = saved;
    return text;
}

/* Counters */

static void open_counters(void)
{
    self.leader = -1;
    for (int i = 0; i < (int)header->n_counters; i++) {
        struct perf_event_attr event = events[i];
        event.pinned = self.leader < 0; /* A group that must share the hardware fails to read. */
        int opened = syscall(SYS_perf_event_open, &event, 0, -1, self.leader, PERF_FLAG_FD_CLOEXEC);
        if (opened < 0) {
            __atomic_fetch_or(&header->failed_counters, 1 << i, __ATOMIC_RELAXED);
            continue;
        }
        self.leader = self.leader < 0 ? opened : self.leader;
        self.slots[self.n_open++] = i;
    }
}

static void count(Record *account)
{
    uint64_t values[1 + MOST_COUNTERS];
    if (read(self.leader, values, sizeof values) <= 0) {
        header->failed_counters = -1;
        self.n_open = 0;
    }
    for (int i = 0; i < self.n_open; i++) {
        int slot = self.slots[i];
        if (account && kind_of(account) <= LOOP) {
            uint64_t *sums = (uint64_t *)(account + 1 + slot / COUNTS_PER_RECORD) + 1;
            sums[slot % COUNTS_PER_RECORD] += values[1 + i] - self.counts[i];
        }
        self.counts[i] = values[1 + i];
    }
}

/* Each thread's stack of what is running */

static __attribute__((noinline)) bool start_thread(void)
{
    if (!(self.stack = self.top = calloc(64, sizeof(Frame))))
        return false;
    self.stack_end = self.stack + 64;
    self.number = __atomic_fetch_add(&n_threads, 1, __ATOMIC_RELAXED);
    open_counters();
    return true;
}

static inline bool is_ready(void) { return is_tracing && (self.stack || start_thread()); }

/* Gives the time since the last call to what is running. */
static inline int64_t settle(void)
{
    int64_t time = now();
    time = time > self.since ? time : self.since;
    if (self.top->account)
        self.top->account->busy += time - self.since;
    return self.since = time;
}

static void push(Record *span, Record *account, Record *task)
{
    if (self.top + 1 == self.stack_end) {
        size_t size = self.stack_end - self.stack;
        Frame *stack = realloc(self.stack, 2 * size * sizeof(Frame));
        if (!stack) {
            is_tracing = false;
            return;
        }
        self.stack = stack, self.top = stack + size - 1, self.stack_end = stack + 2 * size;
    }
    if (self.n_open)
        count(self.top->account);
    span->thread = self.number;
    span->numa = self.numa;
    span->start = settle();
    *++self.top = (Frame){span, account, task};
}

static void pop(void)
{
    self.top->span->end = settle();
    if (self.n_open)
        count(self.top->account);
    self.top--;
}

/* Begins a wait or a loop of the current task. */
static Record *enter(int kind, uint32_t site)
{
    Record *task = self.top->task, *record = add(kind, site, task);
    push(record, record, task);
    record->created = task ? task->busy : 0;
    return record;
}

static void leave(int kind)
{
    if (self.top->span && kind_of(self.top->span) == kind)
        pop();
}

/* libomp does not always say when an untied task gives its thread back. */
static void return_to(Data *task)
{
    while (task && self.top->task && self.top->task != task->ptr && self.top->span->kind != DEPEND_WAIT
           && self.top->task->kind & UNTIED)
        pop();
}

/* Callbacks */

static void on_parallel_begin(Data *task, void *frame, Data *region, unsigned size, int flags, void *caller)
{
    if (!is_ready())
        return;
    Record *record = region->ptr = add(REGION, site_of(self.top->next, caller), self.top->task);
    self.top->next = (Origin){0};
    record->group = 0;
    record->created = (uintptr_t)caller;
    record->start = now();
}

static void on_parallel_end(Data *region, Data *task, int flags, void *caller)
{
    if (is_ready() && region->ptr)
        ((Record *)region->ptr)->end = now();
}

static void on_implicit_task(int endpoint, Data *region, Data *task, unsigned size, unsigned index, int flags)
{
    if (!is_ready())
        return;
    if (endpoint == BEGIN) {
        unsigned cpu, node = 0;
        syscall(SYS_getcpu, &cpu, &node, NULL);
        self.numa = node;
        Record *its = flags & IS_INITIAL || !region ? NULL : region->ptr;
        task->ptr = add(its ? IMPLICIT : INITIAL, its ? its->site : 0, its);
        push(task->ptr, task->ptr, task->ptr);
        return;
    }
    for (int kind = 0; self.top->span && kind != IMPLICIT && kind != INITIAL; pop())
        kind = kind_of(self.top->span);
}

static void on_task_create(Data *creator, void *frame, Data *task, int flags, int has_dependences, void *caller)
{
    if (!is_ready())
        return;
    self.latest = NULL;
    if (flags & IS_TASKWAIT) {
        self.latest = enter(DEPEND_WAIT, 0);
        return;
    }
    Frame *top = self.top;
    Record *parent = top->task;
    if (!parent)
        return;
    if (kind_of(parent) > IMPLICIT) /* Implicit tasks are no work, so their creations need no time. */
        settle();
    int kind = top->is_next_undeferred || parent->kind & FINAL ? UNDEFERRED : TASK;
    kind |= (flags & IS_UNTIED ? UNTIED : 0) | (flags & IS_FINAL ? FINAL : 0);
    if (!top->next.entry && parent->kind & OF_TASKLOOP) {
        /* The parent is one of the tasks by which libomp splits a long taskloop. */
        parent->kind = HELPER | OF_TASKLOOP;
        task->ptr = add(kind | OF_TASKLOOP, parent->site, parent);
    } else {
        task->ptr = add(kind | (top->is_in_taskloop ? OF_TASKLOOP : 0), site_of(top->next, caller), parent);
    }
    if (!top->is_in_taskloop)
        top->next = (Origin){0}, top->is_next_undeferred = false;
    self.latest = task->ptr;
}

static void on_dependences(Data *task, const Dependence *items, int size)
{
    /* The iterations of an ordered loop come here too, with an implicit task. */
    if (!is_ready() || !self.latest || (self.latest != task->ptr && self.latest->kind != DEPEND_WAIT))
        return;
    for (int i = 0; i < size; i++) {
        Record *record = add(DEPEND, 0, self.latest);
        record->created = items[i].variable.value;
        record->group = items[i].type;
    }
    self.latest = NULL;
}

static void on_task_schedule(Data *prior, int status, Data *next)
{
    if (status == FULFILLED_EARLY || status == FULFILLED_LATE || !is_ready())
        return;
    if (status == TASKWAIT_COMPLETE)
        return leave(DEPEND_WAIT);
    Record *task = next ? next->ptr : NULL;
    if (status != SWITCHED && status != YIELDED) {
        if (self.top->task != task && self.top->task != prior->ptr)
            return_to(prior);
        if (self.top->span && self.top->account == prior->ptr)
            pop();
        return;
    }
    if (!task || task == self.top->task)
        return;
    if (task->start && !(task->kind & UNTIED))
        return return_to(next); /* An untied task is suspended. */
    if (task->start && self.top > self.stack && self.top[-1].task == task)
        return pop();
    if (!(prior->ptr && ((Record *)prior->ptr)->kind & UNTIED))
        return_to(prior);
    push(task->start ? add(PIECE, task->site, task) : task, task, task);
}

static void on_sync_region(int kind, int endpoint, Data *region, Data *data, void *caller)
{
    if (kind != SYNC_TASKGROUP || !is_ready() || !self.top->task)
        return;
    Record *task = self.top->task;
    if (endpoint == BEGIN)
        task->group = number_of(add(GROUP, 0, task));
    else if (task->group)
        task->group = records[task->group].group;
}

static void on_wait(int kind, int endpoint, Data *region, Data *task, void *caller)
{
    if (kind == SYNC_REDUCTION || !is_ready())
        return;
    kind = kind == SYNC_TASKWAIT ? TASKWAIT : kind == SYNC_TASKGROUP ? GROUP_WAIT : BARRIER;
    return_to(task);
    if (endpoint == END)
        return leave(kind);
    if (kind == BARRIER)
        leave(LOOP); /* The end of a loop that gcc compiled is not always reported. */
    enter(kind, 0);
}

static void on_work(int kind, int endpoint, Data *region, Data *task, uint64_t size, void *caller)
{
    if (!is_ready())
        return;
    if (kind == WORK_TASKLOOP) {
        if (!(self.top->is_in_taskloop = endpoint == BEGIN))
            self.top->next = (Origin){0};
    } else if (kind == WORK_LOOP || kind == WORK_SECTIONS || kind >= WORK_LOOP_STATIC) {
        Origin origin = {NULL, self.top->next.location};
        const void *wrapped = self.top->next.is_return ? self.top->next.entry : NULL;
        self.top->next = (Origin){0};
        leave(LOOP);
        if (endpoint != BEGIN || !self.top->task)
            return;
        /* gcc begins a combined region and loop with one call, whose line is often another. */
        Record *its = records + self.top->task->parent;
        bool is_combined = its != records && its->created == (int64_t)(uintptr_t)caller;
        enter(LOOP, is_combined ? its->site : site_of(origin, wrapped ? wrapped : caller));
    }
}

/* Starting and ending */

static void on_fork(void)
{
    header->flags |= HAS_FORKED * is_tracing;
    is_tracing = false;
}

/* HOTLENS_COUNTERS is "name:type:config:exclude_kernel,...". */
static void choose_counters(const char *list)
{
    snprintf(header->counters, sizeof header->counters, "%s", list);
    unsigned type, is_user_only;
    unsigned long long config;
    for (int used; header->n_counters < MOST_COUNTERS
         && sscanf(list, "%*[^:]:%u:%llu:%u%n", &type, &config, &is_user_only, &used) == 3; list += used)
        events[header->n_counters++] = (struct perf_event_attr){
            .type = type, .size = sizeof *events, .config = config, .read_format = PERF_FORMAT_GROUP,
            .exclude_kernel = is_user_only, .exclude_hv = is_user_only};
    n_count_records = (header->n_counters + COUNTS_PER_RECORD - 1) / COUNTS_PER_RECORD;
}

static bool create_file(void)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%d-%lld.omptrace", getenv("HOTLENS_TASKS"), getpid(), (long long)now());
    Header start = {"\x89OMPTRC\n", VERSION, 0, getpid(), 0, FIRST_CHUNK, read_clock(CLOCK_REALTIME) - now()};
    file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0 || write(file, &start, sizeof start) < 0 || ftruncate(file, FIRST_CHUNK * sizeof(Record)))
        return false;
    for (capacity = 1ul << (sizeof(size_t) > 4 ? 30 : 24); capacity > FIRST_CHUNK; capacity /= 8) {
        records = mmap(NULL, capacity * sizeof(Record), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        if (records != MAP_FAILED)
            return (header = (Header *)records);
    }
    return false;
}

static int initialize(Function (*look_up)(const char *), int device, Data *data)
{
    if (!create_file()) {
        perror("hotlens: the trace cannot be written");
        return 0;
    }
    choose_clock();
    choose_counters(getenv("HOTLENS_COUNTERS") ? getenv("HOTLENS_COUNTERS") : "");
    pthread_atfork(NULL, NULL, on_fork);
    const Function callbacks[] = {
        [3] = (Function)on_parallel_begin, [4] = (Function)on_parallel_end, [5] = (Function)on_task_create,
        [6] = (Function)on_task_schedule, [7] = (Function)on_implicit_task, [16] = (Function)on_wait,
        [18] = (Function)on_dependences, [20] = (Function)on_work, [23] = (Function)on_sync_region};
    int (*set)(int, Function) = (int (*)(int, Function))look_up("ompt_set_callback");
    for (size_t number = 0; number < sizeof callbacks / sizeof *callbacks; number++)
        if (callbacks[number])
            set(number, callbacks[number]);
    return is_tracing = true;
}

static void finalize(Data *data)
{
    header->flags |= HAS_ENDED * is_tracing;
}

EXPORT Tool *ompt_start_tool(unsigned version, const char *runtime)
{
    static Tool tool = {initialize, finalize};
    return getenv("HOTLENS_TASKS") ? &tool : NULL;
}

/* The runtime's entry points. All their arguments are pointers or integers, so one signature with
 * more than any has passes them on. */

typedef void *Word;
#define PARAMETERS Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k
#define REAL(name, type) \
    static type real; \
    if (!real) real = (type)dlsym(RTLD_NEXT, #name)
#define WRAP(name, note) \
    EXPORT Word name(PARAMETERS) \
    { \
        REAL(name, Entry); \
        if (is_awake()) { note; } \
        return real(a, b, c, d, e, f, g, h, i, j, k); \
    }
#define NEXT(...) self.top->next = (Origin){__VA_ARGS__}
typedef Word (*Entry)(PARAMETERS);
typedef void (*Fork)(Word, int, Word, ...);

/* The first call into the runtime is what starts the tool, so make one before noting anything. */
static inline bool is_awake(void)
{
    if (!self.stack) {
        typedef int (*Wake)(void *);
        REAL(__kmpc_global_thread_num, Wake);
        if (real)
            real(NULL);
    }
    return is_ready();
}

WRAP(__kmpc_omp_task_alloc, NEXT(f, a))
WRAP(__kmpc_omp_task_begin_if0, self.top->is_next_undeferred = true)
WRAP(GOMP_task, NEXT(a); self.top->is_next_undeferred = !(uint8_t)(uintptr_t)f)
WRAP(GOMP_taskloop, NEXT(a))
WRAP(GOMP_taskloop_ull, NEXT(a))
WRAP(GOMP_parallel, NEXT(a))
WRAP(GOMP_parallel_reductions, NEXT(a))
WRAP(GOMP_parallel_sections, NEXT(a))
WRAP(GOMP_parallel_loop_static, NEXT(a))
WRAP(GOMP_parallel_loop_dynamic, NEXT(a))
WRAP(GOMP_parallel_loop_guided, NEXT(a))
WRAP(GOMP_parallel_loop_runtime, NEXT(a))
WRAP(GOMP_parallel_loop_nonmonotonic_dynamic, NEXT(a))
WRAP(GOMP_parallel_loop_nonmonotonic_guided, NEXT(a))
WRAP(GOMP_parallel_loop_nonmonotonic_runtime, NEXT(a))
WRAP(GOMP_parallel_loop_maybe_nonmonotonic_runtime, NEXT(a))

#define WRAP_LOOP(name) \
    WRAP(name##_4, NEXT(__builtin_return_address(0), a, true)) \
    WRAP(name##_4u, NEXT(__builtin_return_address(0), a, true)) \
    WRAP(name##_8, NEXT(__builtin_return_address(0), a, true)) \
    WRAP(name##_8u, NEXT(__builtin_return_address(0), a, true))
WRAP_LOOP(__kmpc_for_static_init)
WRAP_LOOP(__kmpc_dispatch_init)

/* C cannot pass variable arguments on, but the runtime ignores those beyond its count. */
#define X4(at) shared[at], shared[at + 1], shared[at + 2], shared[at + 3]
#define X16(at) X4(at), X4(at + 4), X4(at + 8), X4(at + 12)
#define X64(at) X16(at), X16(at + 16), X16(at + 32), X16(at + 48)
#define X256(at) X64(at), X64(at + 64), X64(at + 128), X64(at + 192)

EXPORT void __kmpc_fork_call(Word location, int size, Word entry, ...)
{
    REAL(__kmpc_fork_call, Fork);
    Word shared[1024] = {0};
    if (size > 1024) {
        fputs("hotlens: a parallel region shares more than 1,024 variables\n", stderr);
        abort();
    }
    __builtin_va_list rest;
    __builtin_va_start(rest, entry);
    for (int at = 0; at < size; at++)
        shared[at] = __builtin_va_arg(rest, Word);
    __builtin_va_end(rest);
    if (is_awake())
        NEXT(entry, location);
    real(location, size, entry, X256(0), X256(256), X256(512), X256(768));
}
