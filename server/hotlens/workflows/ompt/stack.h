/* Each thread's stack of what is running. Part of tool.c. */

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

#include "locks.h"

/* Gives the time since the last call to what is running. */
static inline int64_t settle(void)
{
    int64_t time = now();
    time = time > self.since ? time : self.since;
    if (self.top->account)
        self.top->account->busy += time - self.since;
    return self.since = time;
}

/* The summed locks are written whenever the thread turns to something else. */
static inline int64_t settle_with_locks(void)
{
    int64_t time = settle();
    if (self.lock_time)
        write_locks(time);
    return time;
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
    span->start = settle_with_locks();
    *++self.top = (Frame){span, account, task};
}

static void pop(void)
{
    self.top->span->end = settle_with_locks();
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

static void end_chunk(Frame *loop)
{
    float longest, length = loop->span->busy - loop->chunk_start;
    memcpy(&longest, &loop->span->group, sizeof longest);
    if (length > longest)
        memcpy(&loop->span->group, &length, sizeof length);
    loop->chunk_start = loop->span->busy;
}

static void leave(int kind)
{
    if (!self.top->span || kind_of(self.top->span) != kind)
        return;
    pop();
    if (kind == LOOP)
        end_chunk(self.top + 1);
}

/* Notes something that is no task and takes no time from one. */
static Record *mark(int kind, uint32_t site, Record *parent)
{
    Record *record = add(kind, site, parent);
    record->thread = self.number;
    record->start = settle_with_locks();
    return record;
}

/* gcc does not say where a single block ends, so the next construct ends it too. */
static void end_single(void)
{
    if (!self.top->single)
        return;
    self.top->single->end = settle_with_locks();
    self.top->single = NULL;
}

/* libomp does not always say when an untied task gives its thread back. */
static void return_to(Data *task)
{
    while (task && self.top->task && self.top->task != task->ptr && self.top->span->kind != DEPEND_WAIT
           && self.top->task->kind & UNTIED)
        pop();
}
