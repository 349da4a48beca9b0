/* A JVMTI agent that writes HotSpot's compiled methods to FOLDER/jit-PID-jvm.dump.
 * formats/jitdump/own.py describes the record that holds their lines. */
#define _GNU_SOURCE
#include <jvmti.h>
#include <jvmticmlr.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { LOAD = 0, CLOSE = 3, ORIGINS = 0x484C0001, BUCKETS = 1 << 16 };
#ifdef __aarch64__
enum { MACHINE = 183 };
#else
enum { MACHINE = 62 };
#endif

struct method {
  struct method *next;
  jmethodID id;
  char *name, *file;
  jint n_lines;
  jvmtiLineNumberEntry *lines;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static FILE *dump;
static uint64_t n_loads;
static struct method *methods[BUCKETS];

static void put_prefix(uint32_t kind, size_t size) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  struct { uint32_t kind, size; uint64_t time; } prefix = {
      kind, sizeof prefix + size, now.tv_sec * UINT64_C(1000000000) + now.tv_nsec};
  fwrite(&prefix, sizeof prefix, 1, dump);
}

static void put_code(const char *name, const void *code, size_t size, const char *origins) {
  uint64_t address = (uintptr_t)code;
  put_prefix(ORIGINS, sizeof address + strlen(origins));
  fwrite(&address, sizeof address, 1, dump);
  fputs(origins, dump);
  struct { uint32_t pid, tid; uint64_t vma, address, size, index; } load = {
      getpid(), getpid(), address, address, size, n_loads++};
  put_prefix(LOAD, sizeof load + strlen(name) + 1 + size);
  fwrite(&load, sizeof load, 1, dump);
  fwrite(name, strlen(name) + 1, 1, dump);
  fwrite(code, size, 1, dump);
  fflush(dump);
}

/* Returns NULL for a method whose class is gone. */
static struct method *method_of(jvmtiEnv *env, jmethodID id) {
  struct method **bucket = &methods[(uintptr_t)id / 8 % BUCKETS], *method;
  for (method = *bucket; method; method = method->next)
    if (method->id == id) return method;
  jclass class;
  jobject loader = NULL;
  char *name = NULL, *signature = NULL, *source = NULL;
  if (!(*env)->GetMethodDeclaringClass(env, id, &class) &&
      !(*env)->GetMethodName(env, id, &name, NULL, NULL) &&
      !(*env)->GetClassSignature(env, class, &signature, NULL) &&
      (method = calloc(1, sizeof *method))) {
    char *path = signature + 1, *slash = strrchr(path, '/');
    path[strlen(path) - 1] = 0; /* It is spelt Lpackage/Class; */
    (*env)->GetClassLoader(env, class, &loader);
    /* The JDK's own files must not be taken for the user's namesakes. */
    if ((*env)->GetSourceFileName(env, class, &source) ||
        asprintf(&method->file, "%s%.*s%s", loader ? "" : "/usr/lib/jvm/src/",
                 slash ? (int)(slash + 1 - path) : 0, path, source) < 0)
      method->file = "";
    while ((slash = strchr(path, '/'))) *slash = '.';
    if (asprintf(&method->name, "%s.%s", path, name) < 0) method->name = "";
    if ((*env)->GetLineNumberTable(env, id, &method->n_lines, &method->lines)) method->n_lines = 0;
    method->id = id, method->next = *bucket, *bucket = method;
  }
  char *strings[] = {name, signature, source};
  for (int i = 0; i < 3; i++) (*env)->Deallocate(env, (unsigned char *)strings[i]);
  return method;
}

static void put_string(FILE *out, const char *text) {
  fputc('"', out);
  for (; *text; text++)
    if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\') fprintf(out, "\\u%04x", *text);
    else fputc(*text, out);
  fputc('"', out);
}

static void put_line(FILE *out, const struct method *method, jlocation bytecode) {
  jlocation start = -1;
  int line = 0;
  if (bytecode < 0) bytecode = 0; /* The method's entry. */
  for (int i = 0; method && i < method->n_lines; i++) {
    const jvmtiLineNumberEntry *entry = &method->lines[i];
    if (start < entry->start_location && entry->start_location <= bytecode)
      start = entry->start_location, line = entry->line_number;
  }
  fputc('[', out);
  put_string(out, method ? method->file : "");
  fprintf(out, ",%d,", line);
  put_string(out, method ? method->name : "");
  fputc(']', out);
}

/* HotSpot gives a stack with the address at which its instructions end. */
static void put_stacks(FILE *out, jvmtiEnv *env, const char *code,
                       const jvmtiCompiledMethodLoadInlineRecord *record) {
  int n = 0;
  long offset = 0;
  fputs(",\"lines\":[", out);
  for (const PCStackInfo *at = record->pcinfo; at < record->pcinfo + record->numpcs; at++)
    for (int depth = 0; depth < at->numstackframes; depth++) {
      if (n++) fputc(',', out);
      put_line(out, method_of(env, at->methods[depth]), at->bcis[depth]);
    }
  fputs("],\"rows\":[", out);
  n = 0;
  for (const PCStackInfo *at = record->pcinfo; at < record->pcinfo + record->numpcs; at++) {
    fprintf(out, "[%ld,[", offset);
    for (int depth = 0; depth < at->numstackframes; depth++)
      fprintf(out, depth ? ",%d" : "%d", n++);
    fputs("]],", out);
    offset = (const char *)at->pc - code;
  }
  fprintf(out, "[%ld,[]]]", offset);
}

static void JNICALL on_method(jvmtiEnv *env, jmethodID id, jint size, const void *code, jint n_map,
                              const jvmtiAddrLocationMap *map, const void *information) {
  const jvmtiCompiledMethodLoadRecordHeader *record = information;
  while (record && record->kind != JVMTI_CMLR_INLINE_INFO) record = record->next;
  char *origins = NULL;
  size_t length;
  pthread_mutex_lock(&lock);
  const struct method *method = method_of(env, id);
  FILE *out = method ? open_memstream(&origins, &length) : NULL;
  if (out) {
    fputs("{\"is_late\":true,\"definition\":", out);
    put_line(out, method, 0);
    if (*method->file != '/')
      fprintf(out, ",\"missing\":\"%s\"",
              method->n_lines ? "the JVM gives no line for this instruction"
                              : "a method that is native, generated, or built with -g:none");
    if (record) put_stacks(out, env, code, (const void *)record);
    fputc('}', out);
    if (!fclose(out)) put_code(method->name, code, size, origins);
    free(origins);
  }
  pthread_mutex_unlock(&lock);
}

static void JNICALL on_stub(jvmtiEnv *env, const char *name, const void *code, jint size) {
  pthread_mutex_lock(&lock);
  put_code(name, code, size, "{\"is_late\":true}");
  pthread_mutex_unlock(&lock);
}

static void JNICALL on_start(jvmtiEnv *env, JNIEnv *jni, jthread thread) {
  (*env)->GenerateEvents(env, JVMTI_EVENT_COMPILED_METHOD_LOAD);
}

static void JNICALL on_end(jvmtiEnv *env, JNIEnv *jni) {
  pthread_mutex_lock(&lock);
  put_prefix(CLOSE, 0);
  fflush(dump);
  pthread_mutex_unlock(&lock);
}

/* It never fails, because that would stop the JVM. */
JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *folder, void *reserved) {
  jvmtiEnv *env;
  char path[4096];
  jvmtiCapabilities wanted = {.can_generate_compiled_method_load_events = 1,
                              .can_get_source_file_name = 1,
                              .can_get_line_numbers = 1};
  if (dump || !folder || (*vm)->GetEnv(vm, (void **)&env, JVMTI_VERSION_1_0) ||
      (*env)->AddCapabilities(env, &wanted))
    return JNI_OK;
  snprintf(path, sizeof path, "%s/jit-%d-jvm.dump", folder, getpid());
  if (!(dump = fopen(path, "wbe"))) return JNI_OK;
  uint32_t header[10] = {0x4A695444, 1, sizeof header, MACHINE, 0, getpid()};
  fwrite(header, sizeof header, 1, dump);
  jvmtiEventCallbacks callbacks = {.CompiledMethodLoad = on_method,
                                   .DynamicCodeGenerated = on_stub,
                                   .VMInit = on_start,
                                   .VMDeath = on_end};
  (*env)->SetEventCallbacks(env, &callbacks, sizeof callbacks);
  jvmtiEvent events[] = {JVMTI_EVENT_COMPILED_METHOD_LOAD, JVMTI_EVENT_DYNAMIC_CODE_GENERATED,
                         JVMTI_EVENT_VM_INIT, JVMTI_EVENT_VM_DEATH};
  for (int i = 0; i < 4; i++) (*env)->SetEventNotificationMode(env, JVMTI_ENABLE, events[i], NULL);
  return JNI_OK;
}
