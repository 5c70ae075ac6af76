/* through_onnxruntime LIBONNXRUNTIME PLUG_IN MODEL RUNS OUTPUT ROWS COLUMNS ROWS COLUMNS... --
 * INPUT...
 *
 * Runs a model in ONNX Runtime with the plug-in, on int64 inputs that are all 1. For each shape it
 * prints the best time in seconds and the output's first float. ONNX Runtime's wheel has no header,
 * so its functions are taken by their positions in the table of its C API. */

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef void (*function)(void);
typedef const char* const* texts;
enum { most_inputs = 8, int64_type = 7, log_warnings = 2 };

static const function* api;

#define API(position, result, ...) ((result(*)(__VA_ARGS__))api[position])
#define CREATE_ENV API(3, void*, int, const char*, void**)
#define DISABLE_TELEMETRY API(6, void*, void*)
#define CREATE_SESSION API(7, void*, void*, const char*, void*, void**)
#define RUN API(9, void*, void*, void*, texts, void**, size_t, texts, size_t, void**)
#define CREATE_OPTIONS API(10, void*, void**)
#define CREATE_TENSOR API(49, void*, void*, void*, size_t, const int64_t*, size_t, int, void**)
#define TENSOR_DATA API(51, void*, void*, float**)
#define CREATE_MEMORY_INFO API(69, void*, int, int, void**)
#define RELEASE_ENV API(92, void, void*)
#define RELEASE_SESSION API(95, void, void*)
#define RELEASE_VALUE API(96, void, void*)
#define RELEASE_OPTIONS API(100, void, void*)
#define REGISTER_LIBRARY API(301, void*, void*, const char*, const char*)
#define GET_DEVICES API(303, void*, void*, void***, size_t*)
#define APPEND_PROVIDER API(304, void*, void*, void*, void**, size_t, texts, texts, size_t)
#define PROVIDER_NAME API(312, const char*, void*)

static void stop(const char* problem) {
  fprintf(stderr, "error: %s\n", problem);
  exit(1);
}

static void check(void* status) {
  if (status != NULL) stop(API(2, const char*, void*)(status));
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void load_api(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  if (library == NULL) stop(dlerror());
  const function* base = ((const function* (*)(void))dlsym(library, "OrtGetApiBase"))();
  api = ((const function* (*)(uint32_t))base[0])(23);
}

static void* open_session(void* env, const char* plug_in, const char* model) {
  void* options = NULL;
  void** devices = NULL;
  size_t count = 0;
  check(REGISTER_LIBRARY(env, "anyshape", plug_in));
  check(CREATE_OPTIONS(&options));
  check(GET_DEVICES(env, &devices, &count));
  for (size_t i = 0; i < count; ++i) {
    if (strcmp(PROVIDER_NAME(devices[i]), "AnyshapeExecutionProvider") != 0) continue;
    check(APPEND_PROVIDER(options, env, &devices[i], 1, NULL, NULL, 0));
  }
  void* session = NULL;
  check(CREATE_SESSION(env, model, options, &session));
  RELEASE_OPTIONS(options);
  return session;
}

static void time_shape(void* session, texts inputs, size_t count, const char* output,
                       const int64_t* shape, long runs) {
  static void* memory;
  if (memory == NULL) check(CREATE_MEMORY_INFO(0, 0, &memory));
  const size_t length = (size_t)(shape[0] * shape[1]);
  int64_t* ones = calloc(length, sizeof(int64_t));
  if (ones == NULL || count > most_inputs) stop("too much input");
  for (size_t i = 0; i < length; ++i) ones[i] = 1;
  void* tensor = NULL;
  check(CREATE_TENSOR(memory, ones, length * sizeof(int64_t), shape, 2, int64_type, &tensor));
  void* values[most_inputs];
  for (size_t i = 0; i < count; ++i) values[i] = tensor;

  double best = 1e9;
  float first = 0;
  for (long run = 0; run < runs; ++run) {
    void* result = NULL;
    const double start = now();
    check(RUN(session, NULL, inputs, values, count, &output, 1, &result));
    const double taken = now() - start;
    if (taken < best) best = taken;
    float* data = NULL;
    check(TENSOR_DATA(result, &data));
    first = data[0];
    RELEASE_VALUE(result);
  }
  printf("%.9g %.9g\n", best, first);
  RELEASE_VALUE(tensor);
  free(ones);
}

int main(int count, char** words) {
  int dashes = 6;
  while (dashes < count && strcmp(words[dashes], "--") != 0) ++dashes;
  if (dashes >= count) stop("wrong usage");
  load_api(words[1]);
  void* env = NULL;
  check(CREATE_ENV(log_warnings, "test", &env));
  check(DISABLE_TELEMETRY(env));
  void* session = open_session(env, words[2], words[3]);
  for (int word = 6; word + 1 < dashes; word += 2) {
    const int64_t shape[2] = {strtol(words[word], NULL, 10), strtol(words[word + 1], NULL, 10)};
    time_shape(session, (texts)words + dashes + 1, (size_t)(count - dashes - 1), words[5], shape,
               strtol(words[4], NULL, 10));
  }
  RELEASE_SESSION(session);
  RELEASE_ENV(env);
  return 0;
}
