/* The runtime's entry points. Part of tool.c.
 *
 * All their arguments are pointers or integers, so one signature with more than any has passes
 * them on. */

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
WRAP(GOMP_teams_reg, NEXT(a))

/* libomp's own return addresses for these are lost when threads meet them at once. gcc's entry
 * points call clang's, so the first place stands. */
#define PLACE(location) \
    if (!self.place.entry) self.place = (Origin){__builtin_return_address(0), location, true}
#define WRAP_PLACE(name, location, before, after) \
    EXPORT Word name(PARAMETERS) \
    { \
        REAL(name, Entry); \
        if (is_awake()) { PLACE(location); before; } \
        Word result = real(a, b, c, d, e, f, g, h, i, j, k); \
        after; \
        self.place = (Origin){0}; \
        return result; \
    }
#define WRAP_CLANG(name) WRAP_PLACE(name, a, , )
#define WRAP_CALL(name) WRAP_PLACE(name, NULL, , )
WRAP_CLANG(__kmpc_barrier)
WRAP_CLANG(__kmpc_cancel_barrier)
WRAP_CLANG(__kmpc_critical)
WRAP_CLANG(__kmpc_critical_with_hint)
WRAP_CLANG(__kmpc_ordered)
WRAP_CLANG(__kmpc_single)
WRAP_CLANG(__kmpc_master)
WRAP_CLANG(__kmpc_masked)
WRAP_CALL(GOMP_barrier)
WRAP_CALL(GOMP_barrier_cancel)
WRAP_CALL(GOMP_critical_start)
WRAP_CALL(GOMP_critical_name_start)
WRAP_CALL(GOMP_atomic_start)
WRAP_CALL(GOMP_ordered_start)
WRAP_CALL(GOMP_single_start)
WRAP_CALL(omp_set_lock)
WRAP_CALL(omp_set_nest_lock)

/* No callback tells of the wait for an earlier iteration in `ordered depend(sink: ...)`. */
WRAP_PLACE(__kmpc_doacross_wait, a, on_lock_wanted(0, 0, 0, 0, NULL), on_lock_taken(0, 0, NULL))
WRAP_CALL(GOMP_doacross_wait)
WRAP_CALL(GOMP_doacross_ull_wait)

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

#define WRAP_FORK(name, is_outermost) \
    EXPORT void name(Word location, int size, Word entry, ...) \
    { \
        REAL(name, Fork); \
        Word shared[1024] = {0}; \
        if (size > 1024) { \
            fputs("hotlens: a parallel region shares more than 1,024 variables\n", stderr); \
            abort(); \
        } \
        __builtin_va_list rest; \
        __builtin_va_start(rest, entry); \
        for (int at = 0; at < size; at++) \
            shared[at] = __builtin_va_arg(rest, Word); \
        __builtin_va_end(rest); \
        if (is_awake() && (is_outermost)) \
            NEXT(entry, location); \
        real(location, size, entry, X256(0), X256(256), X256(512), X256(768)); \
    }
WRAP_FORK(__kmpc_fork_call, true)
WRAP_FORK(__kmpc_fork_teams, !self.top->next.entry) /* GOMP_teams_reg calls it. */
