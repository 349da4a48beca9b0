/* Waiting for locks, critical and ordered sections, and holding them. Part of tool.c.
 *
 * A lock may be taken every few nanoseconds, so each thread sums its waits by site, and writes
 * them back to back when they reach LONGEST_SUM or when it turns to something else. */

enum { LONGEST_SUM = 200000 };

static __attribute__((noinline)) void write_locks(int64_t end)
{
    for (int i = 0; i < LOCK_SLOTS; i++) {
        Lock *lock = &self.locks[(self.latest_lock + i) % LOCK_SLOTS];
        if (!lock->waited && !lock->held)
            continue;
        Record *record = add(LOCK, lock->site, self.top->task);
        record->thread = self.number;
        record->created = lock->id;
        record->busy = lock->held;
        record->start = end - lock->waited;
        record->end = end;
        end = record->start;
        lock->waited = lock->held = 0;
    }
    self.lock_time = 0;
}

static inline int64_t settle(void);

static void on_lock_wanted(int kind, unsigned hint, unsigned implementation, uint64_t id, void *caller)
{
    if (!is_ready())
        return;
    self.wanted_site = site_of(self.place, caller);
    self.place = (Origin){0};
    settle();
}

static void on_lock_taken(int kind, uint64_t id, void *caller)
{
    if (!is_ready())
        return;
    int64_t time = now(), waited = time > self.since ? time - self.since : 0;
    self.since += waited;
    int slot = 0;
    while (slot < LOCK_SLOTS && self.locks[slot].site != self.wanted_site)
        slot++;
    if (slot == LOCK_SLOTS) {
        slot = self.n_lock_sites++ % LOCK_SLOTS;
        if (self.locks[slot].waited || self.locks[slot].held)
            write_locks(time - waited);
    }
    Lock *lock = &self.locks[self.latest_lock = slot];
    /* A site that takes many locks is credited with holding only the last. */
    *lock = (Lock){id, self.wanted_site, lock->waited + waited, lock->id == id ? lock->held : 0, time};
    if ((self.lock_time += waited + 1) > LONGEST_SUM)
        write_locks(time);
}

static void on_lock_released(int kind, uint64_t id, void *caller)
{
    if (!is_ready())
        return;
    for (Lock *lock = self.locks; lock < self.locks + LOCK_SLOTS; lock++)
        if (lock->id == id && lock->taken) {
            int64_t time = now(), held = time > lock->taken ? time - lock->taken : 0;
            lock->held += held;
            lock->taken = 0;
            if ((self.lock_time += held + 1) > LONGEST_SUM)
                write_locks(time);
        }
}
