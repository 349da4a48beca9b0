/* Hardware and software counters, summed per task. Part of tool.c. */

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
