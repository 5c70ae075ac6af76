/* A library of one custom operator for ONNX Runtime: ours.Double, which doubles a float tensor.
 * Functions are taken by their positions in the table of ONNX Runtime's C API. */

#include <stddef.h>
#include <stdint.h>

typedef void (*function)(void);
enum { float_type = 1, most_axes = 8 };

static const function* api;

/* None of these fails on a float tensor. */
#define API(position, ...) ((void* (*)(__VA_ARGS__))api[position])
#define CREATE_DOMAIN API(26, const char*, void**)
#define ADD_OPERATOR API(27, void*, const void*)
#define ADD_DOMAIN API(28, void*, void*)
#define TENSOR_DATA API(51, void*, float**)
#define GET_RANK API(61, void*, size_t*)
#define GET_SHAPE API(62, void*, int64_t*, size_t)
#define GET_TENSOR_INFO API(65, void*, void**)
#define GET_INPUT API(90, void*, size_t, void**)
#define GET_OUTPUT API(91, void*, size_t, const int64_t*, size_t, void**)
#define RELEASE_TENSOR_INFO ((void (*)(void*))api[99])

static void compute(void* kernel, void* context) {
  (void)kernel;
  void* input = NULL;
  void* output = NULL;
  void* info = NULL;
  size_t rank = 0;
  int64_t shape[most_axes] = {0};
  GET_INPUT(context, 0, &input);
  GET_TENSOR_INFO(input, &info);
  GET_RANK(info, &rank);
  GET_SHAPE(info, shape, most_axes);
  RELEASE_TENSOR_INFO(info);
  if (rank > most_axes) return;
  GET_OUTPUT(context, 0, shape, rank, &output);
  float* from = NULL;
  float* to = NULL;
  TENSOR_DATA(input, &from);
  TENSOR_DATA(output, &to);
  int64_t count = 1;
  for (size_t axis = 0; axis < rank; ++axis) count *= shape[axis];
  for (int64_t i = 0; i < count; ++i) to[i] = 2 * from[i];
}

static void* nothing(void) { return NULL; }
static const char* name(void) { return "Double"; }
static int type(void) { return float_type; }
static int zero(void) { return 0; }
static size_t one(void) { return 1; }
static void destroy(void) {}

/* OrtCustomOp, without what is optional. The functions ignore the arguments that they lack. */
static const struct {
  uint32_t version;
  void* (*create_kernel)(void);
  const char* (*name)(void);
  void* (*provider)(void);
  int (*input_type)(void);
  size_t (*input_count)(void);
  int (*output_type)(void);
  size_t (*output_count)(void);
  void (*compute)(void*, void*);
  void (*destroy_kernel)(void);
  int (*input_is_optional)(void);
  int (*output_is_optional)(void);
  int (*input_memory)(void);
  function later[13];
} doubling = {1,   nothing, name,    nothing, type, one,  type,
              one, compute, destroy, zero,    zero, zero, {NULL}};

/* NOLINTNEXTLINE(readability-identifier-naming): ONNX Runtime looks for this name. */
void* RegisterCustomOps(void* options, const function* base) {
  api = ((const function* (*)(uint32_t))base[0])(1);
  void* domain = NULL;
  CREATE_DOMAIN("ours", &domain);
  ADD_OPERATOR(domain, &doubling);
  return ADD_DOMAIN(options, domain);
}
