/* The trace's records, each thread's state, and the clock. Part of tool.c. */

enum Kind {
    CHUNK = 1, TEXT, COUNTS, REGION, GROUP, DEPEND,
    INITIAL, IMPLICIT, TASK, UNDEFERRED, HELPER, LOOP, PIECE,
    BARRIER, TASKWAIT, GROUP_WAIT, DEPEND_WAIT,
    LOCK, SINGLE, FULFILMENT, START_UP, EXIT,
    KIND_MASK = 31, UNTIED = 32, FINAL = 64, OF_TASKLOOP = 128,
    OF_LEAGUE = OF_TASKLOOP /* With IMPLICIT. */
};
enum { VERSION = 2, COUNTS_PER_RECORD = 5, MOST_COUNTERS = 10 };
enum { HAS_ENDED = 1, IS_FULL = 2, HAS_FORKED = 4 };
enum { FIRST_CHUNK = 256, LARGEST_CHUNK = 16384, SITE_SLOTS = 1024, LOCK_SLOTS = 8 };

typedef struct Record {
    uint8_t kind, numa;
    uint16_t thread;
    uint32_t site;   /* The first TEXT record about its place in the source. */
    uint32_t parent; /* Who created it. An implicit task has its region, a piece its task. */
    uint32_t group;  /* The innermost taskgroup. DEPEND: the type.
                      * LOOP: the longest chunk that was handed out, in ns, as a float. */
    int64_t created; /* The parent's `busy` at the time. DEPEND: the address. REGION: the caller.
                      * LOCK: which one. */
    int64_t busy;    /* How long it has been the innermost on a thread. LOCK: how long it was held.
                      * EXIT: how long the threads were ready to run and had no core. */
    int64_t start, end;
} Record;

typedef struct {
    char magic[8];
    uint32_t version, flags, pid, n_counters;
    uint64_t n_records;
    int64_t date;             /* Nanoseconds since 1970 at 0 of the records' clock. */
    uint32_t failed_counters; /* A bit each. */
    uint32_t n_cores;         /* That the process may run on. */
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
    uint32_t last_site; /* Of the loop that it began since its last barrier. */
    Record *single;     /* The single or masked block that it is in. */
    int64_t chunk_start; /* A loop's `busy` when it got its present chunk. */
} Frame;

typedef struct { uint64_t id; uint32_t site; int64_t waited, held, taken; } Lock;

typedef struct {
    Record *free, *limit, *latest;
    Frame *stack, *top, *stack_end;
    int64_t since;
    size_t chunk;
    uint16_t number;
    uint8_t numa;
    int leader, n_open, slots[MOST_COUNTERS];
    uint64_t counts[MOST_COUNTERS];
    Origin place; /* Of the barrier, lock or single block that it is about to meet. */
    int64_t lock_time; /* How much `locks` hold that is not written yet. */
    uint32_t wanted_site, latest_lock, n_lock_sites;
    Lock locks[LOCK_SLOTS];
} Thread;

static Header *header;
static Record *records, *volatile league;
static size_t capacity;
static int file, n_threads, n_count_records;
static volatile bool is_tracing;
static int64_t program_start, runtime_start;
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
