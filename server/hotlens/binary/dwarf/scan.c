/* The two loops that visit every byte of a unit: its line program, and its tree of entries.
 * They do what line_columns.py and scopes.py do, for little-endian DWARF that is whole. On anything
 * else they return -1, and Python decides. No read leaves its buffer, and nothing is allocated. */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef uint64_t u64;
typedef int64_t i64;

/* A read past the end gives zeros, and sets `failed` for good. */
struct bytes { const uint8_t *data; u64 size; };
struct reader { struct bytes in; u64 at; bool *failed; };

static u64 fail(struct reader *r) {
  *r->failed = true;
  r->at = r->in.size;
  return 0;
}

static inline u64 skip(struct reader *r, u64 size) {
  if (r->at > r->in.size || size > r->in.size - r->at) return fail(r);
  r->at += size;
  return 0;
}

static inline u64 word(struct reader *r, u64 size) {
  u64 start = r->at, value = skip(r, size);
  if (*r->failed || size > 8) return fail(r);
  while (size--) value = value << 8 | r->in.data[start + size];
  return value;
}

static u64 leb(struct reader *r, bool is_signed) {
  u64 value = 0;
  for (int shift = 0; shift < 70 && r->at < r->in.size; shift += 7) {
    u64 byte = r->in.data[r->at++];
    value |= (byte & 0x7F) << shift;
    if (shift == 63 && byte > 1 && !(is_signed && byte == 0x7F)) break;
    if (byte >= 0x80) continue;
    return is_signed && byte & 0x40 && shift < 57 ? value | ~0ull << (shift + 7) : value;
  }
  return fail(r);
}

static inline u64 uleb(struct reader *r) {
  return r->at < r->in.size && r->in.data[r->at] < 0x80 ? r->in.data[r->at++] : leb(r, false);
}

/* Line programs */

/* `moves` has 256 steps of the address, then 256 of the line. `sequences` takes 4 columns and
 * `rows` 3, as LineColumns lists them, each as long as the program. Returns how many sequences. */
i64 run_lines(const uint8_t *program, u64 size, const uint8_t *operands, u64 n_standard, u64 step,
              const u64 *moves, u64 *sequences, u64 *rows) {
  bool failed = false;
  struct reader r = {{program, size}, 0, &failed};
  u64 n_sequences = 0, n_rows = 0;
  while (r.at < size) {
    u64 address = 0, file = 1, line = 1, first = 0, is_placed = 0, first_row = n_rows;
    for (bool is_over = false; !is_over && r.at < size;) {
      u64 opcode = program[r.at++];
      if (opcode > n_standard || opcode == 1) {
        rows[n_rows] = address += moves[opcode];
        rows[size + n_rows] = file;
        rows[2 * size + n_rows++] = line += moves[256 + opcode];
      } else if (opcode == 0) {
        u64 length = uleb(&r), kind = word(&r, 1);
        is_over = kind == 1;
        if (kind == 2) address = word(&r, length - 1);
        else skip(&r, length - 1);
        if (kind == 2 && !is_placed) first = address, is_placed = 1;
      } else if (opcode == 2) address += uleb(&r) * step;
      else if (opcode == 3) line += leb(&r, true);
      else if (opcode == 4) file = uleb(&r);
      else if (opcode == 8) address += moves[255];
      else if (opcode == 9) address += word(&r, 2);
      else for (int left = operands[opcode - 1]; left--;) uleb(&r);
    }
    u64 columns[] = {first, is_placed, address, n_rows - first_row};
    for (int i = 0; i < 4; i++) sequences[i * size + n_sequences] = columns[i];
    n_sequences++;
  }
  return failed ? -1 : (i64)n_sequences;
}

/* Entries */

enum { INLINED = 0x1D, SUBPROGRAM = 0x2E, CALL_SITE = 0x48, GNU_CALL_SITE = 0x4109 };
enum { ADDR = 0x01, IMPLICIT_CONST = 0x21, RNGLISTX = 0x23 };
/* The attributes that are kept. OWN stands for any that describes the function itself. */
enum { SIBLING, LOW, HIGH, RANGES, ORIGIN, CALL_FILE, CALL_LINE, OWN, OTHER };
enum { MOST_CODES = 1 << 14, MOST_ATTRIBUTES = 256, MOST_DEPTH = 1024, ROW = 5 };

/* As compiled.py lays it out. A base that the unit lacks is all ones. */
struct unit {
  struct bytes info, abbreviations, lists, addresses;
  u64 first_entry, abbreviations_at, version, address_size, offset_size;
  u64 base, lists_base, addresses_base, live_start, live_size;
};
struct entry { u64 at, tag, has_children, forms[OTHER + 1], values[OTHER + 1]; };
struct search {
  const struct unit *unit;
  bool failed;
  const u64 *wanted;
  u64 n_wanted, n_left, n_rows, most_rows;
  /* Per wanted address, the rows of its function and of its innermost scope. */
  i64 *functions, *owners, *rows;
  /* Where each code's abbreviation goes on, or 0. */
  uint32_t codes[MOST_CODES];
};

static struct reader reading(struct search *s, struct bytes in, u64 at) {
  return (struct reader){in, at, &s->failed};
}

static int slot_of(u64 attribute) {
  switch (attribute) {
  case 0x01: return SIBLING;
  case 0x11: return LOW;
  case 0x12: return HIGH;
  case 0x55: return RANGES;
  case 0x31: return ORIGIN;
  case 0x58: return CALL_FILE;
  case 0x59: return CALL_LINE;
  case 0x03: case 0x3A: case 0x3B: case 0x6E: case 0x2007: return OWN;
  default: return OTHER;
  }
}

static u64 value_of(const struct unit *u, struct reader *r, u64 form) {
  switch (form) {
  case 0x19: return 1;
  case 0x0B: case 0x0C: case 0x11: case 0x25: case 0x29: return word(r, 1);
  case 0x05: case 0x12: case 0x26: case 0x2A: return word(r, 2);
  case 0x27: case 0x2B: return word(r, 3);
  case 0x06: case 0x13: case 0x1C: case 0x28: case 0x2C: return word(r, 4);
  case 0x07: case 0x14: case 0x20: case 0x24: return word(r, 8);
  case 0x1E: return skip(r, 16);
  case ADDR: return word(r, u->address_size);
  case 0x10: return word(r, u->version == 2 ? u->address_size : u->offset_size);
  case 0x0E: case 0x17: case 0x1D: case 0x1F: case 0x1F20: case 0x1F21:
    return word(r, u->offset_size);
  case 0x0F: case 0x15: case 0x1A: case 0x1B: case 0x22: case RNGLISTX: case 0x1F01: case 0x1F02:
    return uleb(r);
  case 0x0D: return leb(r, true);
  case 0x09: case 0x18: return skip(r, uleb(r));
  case 0x0A: return skip(r, word(r, 1));
  case 0x03: return skip(r, word(r, 2));
  case 0x04: return skip(r, word(r, 4));
  case 0x08:
    while (word(r, 1)) {}
    return 0;
  default: return fail(r);
  }
}

static void list_codes(struct search *s) {
  struct reader r = reading(s, s->unit->abbreviations, s->unit->abbreviations_at);
  for (u64 code; (code = uleb(&r));) {
    if (code >= MOST_CODES || s->codes[code] || r.at > UINT32_MAX) return (void)fail(&r);
    s->codes[code] = r.at;
    if (!uleb(&r) || word(&r, 1) > 1) return (void)fail(&r);
    for (u64 attribute = 1, count = 0; attribute; count++) {
      attribute = uleb(&r);
      u64 form = uleb(&r);
      if (count > MOST_ATTRIBUTES || !attribute != !form) return (void)fail(&r);
      if (form == IMPLICIT_CONST) leb(&r, true);
    }
  }
}

/* Returns false at the end of a list of children. */
static bool next_entry(struct search *s, struct reader *r, struct entry *e) {
  e->at = r->at;
  u64 code = uleb(r);
  if (!code) return false;
  if (code >= MOST_CODES || !s->codes[code]) return fail(r);
  struct reader shape = reading(s, s->unit->abbreviations, s->codes[code]);
  e->tag = uleb(&shape), e->has_children = word(&shape, 1);
  memset(e->forms, 0, sizeof e->forms);
  for (u64 attribute; (attribute = uleb(&shape)) && !s->failed;) {
    int slot = slot_of(attribute);
    u64 form = e->forms[slot] = uleb(&shape);
    e->values[slot] = form == IMPLICIT_CONST ? leb(&shape, true) : value_of(s->unit, r, form);
  }
  return !s->failed;
}

static void go_to_sibling(struct reader *r, const struct entry *e) {
  if (e->forms[SIBLING] && e->values[SIBLING] < r->at) fail(r);
  else if (e->forms[SIBLING]) r->at = e->values[SIBLING];
}

static u64 indexed(struct search *s, struct bytes in, u64 base, u64 index, u64 size) {
  struct reader r = reading(s, in, base);
  skip(&r, index > UINT32_MAX ? ~0ull : index * size);
  return word(&r, size);
}

static u64 indexed_address(struct search *s, u64 index) {
  return indexed(s, s->unit->addresses, s->unit->addresses_base, index, s->unit->address_size);
}

/* Ranges */

static bool is_live(const struct unit *u, u64 address) {
  return address - u->live_start < u->live_size;
}

/* A scope takes the addresses in its ranges: a function those that are free, and a call those of
 * its function. */
struct claim { i64 row, function; bool has_code, holds_any, takes_any; };

static void take(struct search *s, struct claim *claim, u64 base, u64 start, u64 end) {
  if (base == ~0ull || start >= end) return;
  if (base + start < base || !is_live(s->unit, base + start)) return;
  start += base, end = end + base < end ? ~0ull : end + base;
  claim->has_code = true;
  u64 first = 0;
  for (u64 after = s->n_wanted; first < after;) {
    u64 middle = (first + after) / 2;
    if (s->wanted[middle] < start) first = middle + 1;
    else after = middle;
  }
  for (u64 i = first; i < s->n_wanted && s->wanted[i] < end; i++) {
    claim->holds_any = true;
    if (s->functions[i] != claim->function) continue;
    claim->takes_any = true;
    s->owners[i] = claim->row;
    if (claim->function < 0) s->functions[i] = claim->row, s->n_left--;
  }
}

static void take_old_list(struct search *s, struct claim *claim, u64 offset) {
  const struct unit *u = s->unit;
  struct reader r = reading(s, u->lists, u->lists_base);
  skip(&r, offset);
  for (u64 base = u->base;;) {
    u64 start = word(&r, u->address_size), end = word(&r, u->address_size);
    if (!start && !end) return;
    if (start == ~0ull >> (64 - 8 * u->address_size)) base = !end || is_live(u, end) ? end : ~0ull;
    else take(s, claim, base, start, end);
  }
}

static void take_list(struct search *s, struct claim *claim, u64 offset) {
  const struct unit *u = s->unit;
  struct reader r = reading(s, u->lists, offset);
  for (u64 base = u->base, kind; (kind = word(&r, 1));) {
    u64 start = kind > 4 ? word(&r, u->address_size) : uleb(&r);
    if (kind < 4) start = indexed_address(s, start);
    if (kind == 1 || kind == 5) base = is_live(u, start) ? start : ~0ull;
    else if (kind == 2) take(s, claim, 0, start, indexed_address(s, uleb(&r)));
    else if (kind == 3 || kind == 7) take(s, claim, 0, start, start + uleb(&r));
    else if (kind == 4) take(s, claim, base, start, uleb(&r));
    else if (kind == 6) take(s, claim, 0, start, word(&r, u->address_size));
    else fail(&r);
  }
}

static struct claim take_ranges(struct search *s, const struct entry *e, i64 function) {
  const struct unit *u = s->unit;
  struct claim claim = {s->n_rows, function, false, false, false};
  if (e->forms[RANGES]) {
    u64 offset = e->values[RANGES];
    if (e->forms[RANGES] == RNGLISTX)
      offset = u->lists_base + indexed(s, u->lists, u->lists_base, offset, u->offset_size);
    (u->version < 5 ? take_old_list : take_list)(s, &claim, offset);
  } else if (e->forms[HIGH] && !e->forms[LOW]) {
    s->failed = true;
  } else if (e->forms[HIGH]) {
    u64 start = e->values[LOW], end = e->values[HIGH], form = e->forms[HIGH];
    if (e->forms[LOW] != ADDR) start = indexed_address(s, start);
    bool is_index = form == 0x1B || form == 0x1F01 || (form >= 0x29 && form <= 0x2C);
    if (is_index) end = indexed_address(s, end);
    else if (form != ADDR) end += start;
    take(s, &claim, 0, start, end);
  }
  return claim;
}

/* Scopes */

static i64 add_row(struct search *s, const struct entry *e, i64 parent) {
  if (s->n_rows == s->most_rows) return s->failed = true, -1;
  const u64 *forms = e->forms, *values = e->values;
  bool is_plain = forms[ORIGIN] && !forms[OWN] && values[ORIGIN] < 1ull << 47;
  i64 row[ROW] = {e->at, parent, is_plain ? values[ORIGIN] << 16 | forms[ORIGIN] : ~0ull,
                  forms[CALL_FILE] ? values[CALL_FILE] : ~0ull,
                  forms[CALL_LINE] ? values[CALL_LINE] : 0};
  memcpy(s->rows + ROW * s->n_rows, row, sizeof row);
  return s->n_rows++;
}

static void add_calls(struct search *s, struct reader r, i64 function) {
  i64 parents[MOST_DEPTH] = {function};
  struct entry e;
  for (int depth = 0; depth >= 0 && !s->failed;) {
    if (!next_entry(s, &r, &e)) {
      depth--;
      continue;
    }
    i64 scope = parents[depth];
    bool is_passed = e.tag == CALL_SITE || e.tag == GNU_CALL_SITE;
    if (e.tag == INLINED) {
      struct claim claim = take_ranges(s, &e, function);
      /* A call's code includes that of the calls within it. */
      is_passed = claim.has_code && !claim.holds_any;
      if (!(is_passed && e.forms[SIBLING])) scope = add_row(s, &e, scope);
    }
    if (is_passed && e.forms[SIBLING]) go_to_sibling(&r, &e);
    else if (e.has_children && depth + 1 == MOST_DEPTH) fail(&r);
    else if (e.has_children) parents[++depth] = scope;
  }
}

/* `functions` and `owners` come filled with -1. Returns how many rows, each a scopes.Scope. */
i64 find_scopes(const struct unit *unit, const u64 *wanted, u64 n_wanted, i64 *functions,
                i64 *owners, i64 *rows, u64 most_rows) {
  struct search s = {.unit = unit, .wanted = wanted, .n_wanted = n_wanted, .n_left = n_wanted,
    .most_rows = most_rows, .functions = functions, .owners = owners, .rows = rows};
  struct entry e;
  list_codes(&s);
  for (int is_thorough = 0; is_thorough < 2; is_thorough++) {
    struct reader r = reading(&s, unit->info, unit->first_entry);
    while (r.at < r.in.size && s.n_left && !s.failed) {
      if (!next_entry(&s, &r, &e)) continue;
      if (e.tag == SUBPROGRAM && take_ranges(&s, &e, -1).takes_any) {
        i64 function = add_row(&s, &e, -1);
        if (e.has_children) add_calls(&s, r, function);
      }
      if (!is_thorough) go_to_sibling(&r, &e);
    }
  }
  return s.failed ? -1 : (i64)s.n_rows;
}
