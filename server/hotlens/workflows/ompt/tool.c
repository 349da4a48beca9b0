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
#include <glob.h>
#include <link.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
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
enum { IS_LEAGUE = 0x40000000 };
enum { YIELDED = 2, FULFILLED_EARLY = 5, FULFILLED_LATE = 6, SWITCHED = 7, TASKWAIT_COMPLETE = 8 };
enum { SYNC_TASKWAIT = 5, SYNC_TASKGROUP = 6, SYNC_REDUCTION = 7 };
enum { WORK_LOOP = 1, WORK_SECTIONS = 2, WORK_SINGLE = 3, WORK_TASKLOOP = 7, WORK_LOOP_STATIC = 10 };

#include "trace.h"
#include "sites.h"
#include "counters.h"
#include "stack.h"

/* Callbacks */

static void on_parallel_begin(Data *task, void *frame, Data *region, unsigned size, int flags, void *caller)
{
    if (!is_ready())
        return;
    /* libomp begins a region of its own in each team of a league. */
    bool is_of_team = self.top->task && self.top->task->kind == (IMPLICIT | OF_LEAGUE);
    uint32_t site = is_of_team ? self.top->task->site : site_of(self.top->next, caller);
    Record *record = region->ptr = add(REGION, site, self.top->task);
    if (flags & IS_LEAGUE)
        league = record;
    self.top->next = (Origin){0};
    record->group = 0;
    record->created = (uintptr_t)caller;
    record->start = settle_with_locks();
}

static void on_parallel_end(Data *region, Data *task, int flags, void *caller)
{
    if (!is_ready() || !region->ptr)
        return;
    /* Forking and joining are no work of the task that does them. */
    ((Record *)region->ptr)->end = self.since = now();
    if (region->ptr == league)
        league = NULL;
}

/* Also sums the threads' time in the kernel's run queues, while they still exist. */
static void note_end(void)
{
    glob_t found;
    Record *record = add(EXIT, 0, NULL);
    record->thread = self.number;
    record->start = record->end = now();
    if (glob("/proc/self/task/*/schedstat", GLOB_NOSORT, NULL, &found))
        return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        FILE *numbers = fopen(found.gl_pathv[i], "re");
        long long queued;
        if (numbers && fscanf(numbers, "%*u %lld", &queued) == 1)
            record->busy += queued;
        if (numbers)
            fclose(numbers);
    }
    globfree(&found);
}

static void on_implicit_task(int endpoint, Data *region, Data *task, unsigned size, unsigned index, int flags)
{
    if (!is_ready())
        return;
    if (endpoint == BEGIN) {
        unsigned cpu, node = 0;
        syscall(SYS_getcpu, &cpu, &node, NULL);
        self.numa = node;
        Record *its = flags & IS_INITIAL ? league : region ? region->ptr : NULL;
        int kind = !its ? INITIAL : flags & IS_INITIAL ? IMPLICIT | OF_LEAGUE : IMPLICIT;
        Record *record = task->ptr = add(kind, its ? its->site : 0, its);
        if (its)
            self.since = now();
        push(record, record, record);
        if (!its && runtime_start) {
            Record *start_up = mark(START_UP, 0, record);
            start_up->end = start_up->start;
            start_up->start = runtime_start;
            record->start = program_start ? program_start : runtime_start;
            runtime_start = 0;
        }
        return;
    }
    end_single();
    int kind = 0;
    for (; self.top->span && kind != IMPLICIT && kind != INITIAL; pop())
        kind = kind_of(self.top->span);
    if (kind == INITIAL)
        note_end();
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
    if (!top->next.entry && parent->kind & OF_TASKLOOP && kind_of(parent) != IMPLICIT) {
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
    if (status == FULFILLED_EARLY || !is_ready())
        return;
    if (status == FULFILLED_LATE) {
        Record *record = mark(FULFILMENT, 0, prior->ptr);
        record->end = record->start;
        return;
    }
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
    uint32_t site = 0;
    if (kind == BARRIER) {
        leave(LOOP); /* The end of a loop that gcc compiled is not always reported. */
        end_single();
        /* A barrier that no wrapper saw ends a region, a reduction or a loop of gcc's. */
        site = self.place.entry ? site_of(self.place, NULL) : self.top->last_site;
        self.place = (Origin){0};
        self.top->last_site = 0;
    }
    enter(kind, site);
}

static void on_single(int endpoint, Data *region, Data *task, void *caller)
{
    if (!is_ready())
        return;
    leave(LOOP);
    end_single();
    if (endpoint == BEGIN && self.top->task)
        self.top->single = mark(SINGLE, site_of(self.place, caller), self.top->task);
    self.place = (Origin){0};
}

static void on_masked(int endpoint, Data *region, Data *task, void *caller)
{
    if (is_ready() && self.top->span && kind_of(self.top->span) == IMPLICIT)
        on_single(endpoint, region, task, caller);
}

static void on_chunk(Data *region, Data *task, int kind, Data chunk)
{
    if (is_ready() && self.top->span && kind_of(self.top->span) == LOOP) {
        settle();
        end_chunk(self.top);
    }
}

static void on_work(int kind, int endpoint, Data *region, Data *task, uint64_t size, void *caller)
{
    if (!is_ready())
        return;
    if (kind == WORK_TASKLOOP) {
        if (!(self.top->is_in_taskloop = endpoint == BEGIN))
            self.top->next = (Origin){0};
    } else if (kind == WORK_SINGLE) {
        on_single(endpoint, region, task, caller);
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
        end_single();
        self.top->last_site = is_combined ? its->site : site_of(origin, wrapped ? wrapped : caller);
        enter(LOOP, self.top->last_site)->group = 0;
    }
}

/* Starting and ending */

static void on_fork(void)
{
    header->flags |= HAS_FORKED * is_tracing;
    is_tracing = false;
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
    cpu_set_t cores;
    header->n_cores = sched_getaffinity(0, sizeof cores, &cores) ? 0 : CPU_COUNT(&cores);
    choose_counters(getenv("HOTLENS_COUNTERS") ? getenv("HOTLENS_COUNTERS") : "");
    pthread_atfork(NULL, NULL, on_fork);
    const Function callbacks[] = {
        [3] = (Function)on_parallel_begin, [4] = (Function)on_parallel_end, [5] = (Function)on_task_create,
        [6] = (Function)on_task_schedule, [7] = (Function)on_implicit_task, [16] = (Function)on_wait,
        [18] = (Function)on_dependences, [20] = (Function)on_work, [23] = (Function)on_sync_region,
        [17] = (Function)on_lock_released, [21] = (Function)on_masked, [26] = (Function)on_lock_wanted,
        [27] = (Function)on_lock_taken, [32] = (Function)on_chunk};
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

/* The runtime starts only with the first construct, which may follow much serial code. */
static __attribute__((constructor)) void on_load(void) { program_start = read_clock(CLOCK_MONOTONIC); }

/* The runtime reports no end if the program exits from within a region. */
static __attribute__((destructor)) void on_unload(void)
{
    if (is_tracing && !(header->flags & HAS_ENDED))
        note_end();
}

EXPORT Tool *ompt_start_tool(unsigned version, const char *runtime)
{
    static Tool tool = {initialize, finalize};
    runtime_start = read_clock(CLOCK_MONOTONIC);
    return getenv("HOTLENS_TASKS") ? &tool : NULL;
}

#include "wrappers.h"
