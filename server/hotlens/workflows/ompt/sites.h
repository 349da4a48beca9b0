/* Places in the source, each described once. Part of tool.c. */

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
