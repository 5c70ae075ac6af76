/* Anyshape's C API.
 *
 * libanyshape_runtime has all of it but anyshape_compiler(), which is in libanyshape_compiler.
 * Text and paths are UTF-8. A function that returns anyshape_code can fail; it then leaves its
 * results untouched, and anyshape_last_error() says why. Destroying NULL does nothing. */

#ifndef ANYSHAPE_ANYSHAPE_H
#define ANYSHAPE_ANYSHAPE_H

#include <stddef.h>
#include <stdint.h>

#if !defined(_WIN32)
#define ANYSHAPE_API __attribute__((visibility("default")))
#elif defined(ANYSHAPE_EXPORTS)
#define ANYSHAPE_API __declspec(dllexport)
#else
#define ANYSHAPE_API __declspec(dllimport)
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum anyshape_code {
  ANYSHAPE_OK = 0,
  ANYSHAPE_INVALID_MODEL = 1,
  ANYSHAPE_INVALID_INPUT = 2,
  ANYSHAPE_UNSUPPORTED = 3,
  ANYSHAPE_OUT_OF_MEMORY = 4,
  ANYSHAPE_DEVICE_UNAVAILABLE = 5,
  ANYSHAPE_DEVICE_LOST = 6,
  ANYSHAPE_CANCELLED = 7,
  ANYSHAPE_INTERNAL = 8
} anyshape_code;

/* An element type. The values are those of ONNX's TensorProto.DataType. An element of under 8 bits
 * takes a byte of its own, and lies in the low bits. A string is a `const char*`, and a NUL within
 * it is spelt as the bytes C0 80. Only a run's inputs and outputs can be strings. */
typedef int32_t anyshape_type;
enum {
  ANYSHAPE_FLOAT32 = 1,
  ANYSHAPE_UINT8 = 2,
  ANYSHAPE_INT8 = 3,
  ANYSHAPE_UINT16 = 4,
  ANYSHAPE_INT16 = 5,
  ANYSHAPE_INT32 = 6,
  ANYSHAPE_INT64 = 7,
  ANYSHAPE_STRING = 8,
  ANYSHAPE_BOOL = 9,
  ANYSHAPE_FLOAT16 = 10,
  ANYSHAPE_FLOAT64 = 11,
  ANYSHAPE_UINT32 = 12,
  ANYSHAPE_UINT64 = 13,
  ANYSHAPE_BFLOAT16 = 16,
  ANYSHAPE_FLOAT8E4M3FN = 17,
  ANYSHAPE_FLOAT8E4M3FNUZ = 18,
  ANYSHAPE_FLOAT8E5M2 = 19,
  ANYSHAPE_FLOAT8E5M2FNUZ = 20,
  ANYSHAPE_UINT4 = 21,
  ANYSHAPE_INT4 = 22,
  ANYSHAPE_FLOAT4E2M1 = 23,
  ANYSHAPE_FLOAT8E8M0 = 24,
  ANYSHAPE_UINT2 = 25,
  ANYSHAPE_INT2 = 26
};

/* The release, as "0.1.0". */
ANYSHAPE_API const char* anyshape_version(void);
/* The message of this thread's last failure, valid until its next one. */
ANYSHAPE_API const char* anyshape_last_error(void);
/* As "invalid_input", which is the `code` of Python's Error; or "ok". NULL for any other number. */
ANYSHAPE_API const char* anyshape_code_name(anyshape_code code);
/* The bytes that one element takes. 0 for an unknown type. */
ANYSHAPE_API size_t anyshape_type_size(anyshape_type type);

/* ---- Devices: found on the first call, the CPU first ---- */

ANYSHAPE_API size_t anyshape_device_count(void);
/* NULL if `index` is out of range. The kind, as "discrete" or "software", and the description are
 * those that `anyshape devices` prints. */
ANYSHAPE_API const char* anyshape_device_name(size_t index);
ANYSHAPE_API const char* anyshape_device_kind(size_t index);
ANYSHAPE_API const char* anyshape_device_description(size_t index);
/* In bytes. 0 if `index` is out of range. */
ANYSHAPE_API uint64_t anyshape_device_memory(size_t index);
/* The targets that it runs, the best first, and then a GPU's optional features. NULL past them. */
ANYSHAPE_API const char* anyshape_device_capability(size_t index, size_t position);

/* ---- Options ---- */

typedef struct anyshape_options anyshape_options;
typedef struct anyshape_builder anyshape_builder;

/* The compiler. Without it only modules that hold code for the device can be opened. */
ANYSHAPE_API const anyshape_builder* anyshape_compiler(void);

ANYSHAPE_API anyshape_code anyshape_options_create(anyshape_options** options);
ANYSHAPE_API void anyshape_options_destroy(anyshape_options* options);
ANYSHAPE_API anyshape_code anyshape_options_set_builder(anyshape_options* options,
                                                        const anyshape_builder* builder);

/* For opening. The defaults are "cpu", 0 for all of the process's CPUs, and 0 for no limit on the
 * memory that all of a model's runs hold together. The other devices are "vulkan", "cuda" and
 * "hip", each also with ":N". */
ANYSHAPE_API anyshape_code anyshape_options_set_device(anyshape_options* options, const char* name);
ANYSHAPE_API anyshape_code anyshape_options_set_threads(anyshape_options* options, int threads);
ANYSHAPE_API anyshape_code anyshape_options_set_memory_limit(anyshape_options* options,
                                                             uint64_t bytes);
/* On by default. If it is off, a builder serves only to find its earlier work in the disk cache. */
ANYSHAPE_API anyshape_code anyshape_options_set_allow_compile(anyshape_options* options,
                                                              int allowed);

/* A module is native code, and could pose as an ONNX model. So options with a builder take one only
 * from a path that ends in ".anyshape", unless this is on. Without a builder it changes nothing. */
ANYSHAPE_API anyshape_code anyshape_options_set_trusted(anyshape_options* options, int trusted);

/* For compiling, whether on opening or ahead of time. A constant is row-major, and is copied. */
ANYSHAPE_API anyshape_code anyshape_options_fix_dim(anyshape_options* options, const char* name,
                                                    int64_t size);
ANYSHAPE_API anyshape_code anyshape_options_set_const(anyshape_options* options, const char* input,
                                                      anyshape_type type, size_t rank,
                                                      const int64_t* shape, const void* data);
/* Sets any other compile option, by its keyword in Python. A boolean is "true" or "false". The two
 * functions after this one are short for it. */
ANYSHAPE_API anyshape_code anyshape_options_set(anyshape_options* options, const char* keyword,
                                                const char* value);
/* "fp32"; "fp16" to round the operands of a float32 model's products to float16; or "fast" to
 * round them to whichever 16 bits the device multiplies more quickly than float32. */
ANYSHAPE_API anyshape_code anyshape_options_set_precision(anyshape_options* options,
                                                          const char* precision);
/* On by default. It allows rewrites that change the last bits, such as Winograd convolutions. */
ANYSHAPE_API anyshape_code anyshape_options_set_fast_math(anyshape_options* options, int enabled);

/* For anyshape_compile. With no target added, they are "cpu" and "spirv". */
ANYSHAPE_API anyshape_code anyshape_options_add_target(anyshape_options* options, const char* name);
/* A stripped module has no graph. If all its targets are CPUs, its weights are already packed. */
ANYSHAPE_API anyshape_code anyshape_options_set_strip(anyshape_options* options, int enabled);

/* Writes a module, but never over the model or its external data. The options must have a builder.
 */
ANYSHAPE_API anyshape_code anyshape_compile(const char* model_path, const char* module_path,
                                            const anyshape_options* options);

/* ---- Models: any number of threads may use one at once ---- */

typedef struct anyshape_model anyshape_model;
/* An input or output as the model declares it. It lives as long as its model, as does any text that
 * either gives. */
typedef struct anyshape_port anyshape_port;

/* Opens a module or an ONNX file. `options` may be NULL. Neither they nor the files are needed
 * afterwards. */
ANYSHAPE_API anyshape_code anyshape_model_open(const char* path, const anyshape_options* options,
                                               anyshape_model** model);
/* The same from memory, which must stay unchanged until the model and its runs are destroyed.
 * Its weights never reach the disk cache. */
ANYSHAPE_API anyshape_code anyshape_model_open_memory(const void* data, size_t size,
                                                      const anyshape_options* options,
                                                      anyshape_model** model);
ANYSHAPE_API void anyshape_model_destroy(anyshape_model* model);
/* Frees the memory that is kept between runs. */
ANYSHAPE_API void anyshape_model_release_memory(anyshape_model* model);
/* A value of the model's metadata_props, or NULL. */
ANYSHAPE_API const char* anyshape_model_metadata(const anyshape_model* model, const char* key);
/* Their keys, in sorted order. NULL if `index` is out of range. */
ANYSHAPE_API const char* anyshape_model_metadata_key(const anyshape_model* model, size_t index);
/* What else the file says of itself: "producer_name", "domain", "description", "graph_name" or
 * "graph_description". NULL for any other name. */
ANYSHAPE_API const char* anyshape_model_property(const anyshape_model* model, const char* name);
/* Its model_version. */
ANYSHAPE_API int64_t anyshape_model_version(const anyshape_model* model);

ANYSHAPE_API size_t anyshape_model_input_count(const anyshape_model* model);
ANYSHAPE_API size_t anyshape_model_output_count(const anyshape_model* model);
/* NULL if `index` is out of range. */
ANYSHAPE_API const anyshape_port* anyshape_model_input(const anyshape_model* model, size_t index);
ANYSHAPE_API const anyshape_port* anyshape_model_output(const anyshape_model* model, size_t index);

ANYSHAPE_API const char* anyshape_port_name(const anyshape_port* port);
ANYSHAPE_API anyshape_type anyshape_port_type(const anyshape_port* port);
/* The tensors of a sequence NAME are the inputs "NAME[0]", "NAME[1]" and so on. An empty sequence
 * is the input NAME with the shape [0]. An optional that is not set is empty. */
typedef enum anyshape_port_kind {
  ANYSHAPE_PORT_TENSOR = 0,
  ANYSHAPE_PORT_SEQUENCE = 1,
  ANYSHAPE_PORT_OPTIONAL = 2,
  ANYSHAPE_PORT_OPTIONAL_SEQUENCE = 3
} anyshape_port_kind;
ANYSHAPE_API anyshape_port_kind anyshape_port_get_kind(const anyshape_port* port);
/* 0 for a scalar, and where the model declares no rank. */
ANYSHAPE_API size_t anyshape_port_rank(const anyshape_port* port);
/* -1 unless the axis has a fixed size. */
ANYSHAPE_API int64_t anyshape_port_dim(const anyshape_port* port, size_t axis);
/* NULL unless the axis has a name. */
ANYSHAPE_API const char* anyshape_port_dim_name(const anyshape_port* port, size_t axis);

/* ---- Tensors: strided elements that stay on a device ---- */

/* A handle never changes, and any thread may use it. No thread may use elements while another
 * writes them. They last as long as any view, or any run that has been given one. */
typedef struct anyshape_tensor anyshape_tensor;

/* Row-major and filled with zeros, on a device as anyshape_options_set_device names it. */
ANYSHAPE_API anyshape_code anyshape_tensor_create(const char* device, anyshape_type type,
                                                  size_t rank, const int64_t* shape,
                                                  anyshape_tensor** tensor);
/* The same memory at another shape. `offset` counts from the first element of `tensor`; it and
 * `strides` are in elements, and may be zero or negative. No element may lie outside the memory. */
ANYSHAPE_API anyshape_code anyshape_tensor_view(const anyshape_tensor* tensor, int64_t offset,
                                                size_t rank, const int64_t* shape,
                                                const int64_t* strides, anyshape_tensor** view);
ANYSHAPE_API void anyshape_tensor_destroy(anyshape_tensor* tensor);

/* The results live as long as the handle. Those that are not wanted may be NULL. */
ANYSHAPE_API anyshape_code anyshape_tensor_describe(const anyshape_tensor* tensor,
                                                    anyshape_type* type, size_t* rank,
                                                    const int64_t** shape, const int64_t** strides);
ANYSHAPE_API const char* anyshape_tensor_device(const anyshape_tensor* tensor);

/* `data` is row-major, and `bytes` must be the size of all the elements. */
ANYSHAPE_API anyshape_code anyshape_tensor_write(anyshape_tensor* tensor, const void* data,
                                                 size_t bytes);
ANYSHAPE_API anyshape_code anyshape_tensor_read(const anyshape_tensor* tensor, void* data,
                                                size_t bytes);
/* Between tensors of one type and shape, which may overlap, on any devices. */
ANYSHAPE_API anyshape_code anyshape_tensor_copy(anyshape_tensor* to, const anyshape_tensor* from);

/* ---- Runs: one thread's inputs and outputs, reusable at any shapes ---- */

typedef struct anyshape_run anyshape_run;

/* The run keeps its model alive. */
ANYSHAPE_API anyshape_code anyshape_run_create(anyshape_model* model, anyshape_run** run);
ANYSHAPE_API void anyshape_run_destroy(anyshape_run* run);

/* `strides` are in elements, may be zero or negative, and are NULL for row-major data. `data` is
 * not copied: each anyshape_run_execute reads it, until the input is set again. */
ANYSHAPE_API anyshape_code anyshape_run_set_input(anyshape_run* run, const char* name,
                                                  anyshape_type type, size_t rank,
                                                  const int64_t* shape, const int64_t* strides,
                                                  const void* data);
/* Unsets all inputs, as before a run with a shorter sequence or an empty optional. */
ANYSHAPE_API void anyshape_run_clear_inputs(anyshape_run* run);
/* Has an output written, row-major, into the caller's `bytes` bytes, which may overlap an input but
 * not another output. A NULL `data` leaves the allocation to the run again. */
ANYSHAPE_API anyshape_code anyshape_run_set_output(anyshape_run* run, const char* name, void* data,
                                                   size_t bytes);

/* These take the place of the two above, for tensors on the model's device. An output's tensor must
 * have its very shape, and is a new one in each execution if NULL. It may overlap anything: an
 * execution acts as if it read all the inputs, and then wrote the outputs in the model's order. */
ANYSHAPE_API anyshape_code anyshape_run_set_input_tensor(anyshape_run* run, const char* name,
                                                         const anyshape_tensor* tensor);
ANYSHAPE_API anyshape_code anyshape_run_set_output_tensor(anyshape_run* run, const char* name,
                                                          anyshape_tensor* tensor);

ANYSHAPE_API anyshape_code anyshape_run_execute(anyshape_run* run);

/* Any thread may call this. While it is set, executions end with ANYSHAPE_CANCELLED. */
ANYSHAPE_API void anyshape_run_set_cancelled(anyshape_run* run, int cancelled);

/* A row-major output of the last execution, valid until the next one ends or the run is destroyed.
 * Results that are not wanted may be NULL. The `data` of an output that is a tensor is NULL. */
ANYSHAPE_API anyshape_code anyshape_run_get_output(const anyshape_run* run, const char* name,
                                                   anyshape_type* type, size_t* rank,
                                                   const int64_t** shape, const void** data);
/* A new handle, for the caller to destroy, of an output that was set to be a tensor. */
ANYSHAPE_API anyshape_code anyshape_run_get_output_tensor(const anyshape_run* run, const char* name,
                                                          anyshape_tensor** tensor);

/* ---- Generators: text from a decoder, as token ids. One thread may use one at a time ---- */

typedef struct anyshape_generator anyshape_generator;

/* Opens a decoder as anyshape_model_open does. `context_length` bounds a sequence, its prompt
 * included; 0 leaves that to the model's own sizes. */
ANYSHAPE_API anyshape_code anyshape_generator_open(const char* path,
                                                   const anyshape_options* options,
                                                   int64_t context_length,
                                                   anyshape_generator** generator);
ANYSHAPE_API void anyshape_generator_destroy(anyshape_generator* generator);
/* 0 if it has no limit. */
ANYSHAPE_API int64_t anyshape_generator_context_length(const anyshape_generator* generator);

/* These hold from the next start on. The defaults are 0 for the likeliest token, 0 for no top-k, 1
 * for no top-p, a new seed from the system for each start, and no stop tokens. */
ANYSHAPE_API anyshape_code anyshape_generator_set_sampling(anyshape_generator* generator,
                                                           double temperature, int64_t top_k,
                                                           double top_p);
ANYSHAPE_API anyshape_code anyshape_generator_set_seed(anyshape_generator* generator,
                                                       uint64_t seed);
/* Each ends its sequence, and is not given out. */
ANYSHAPE_API anyshape_code anyshape_generator_set_stop_tokens(anyshape_generator* generator,
                                                              size_t count, const int64_t* tokens);

/* Copies `count` prompts, each of which will get up to `max_tokens` tokens. Unless it fails, this
 * ends any generation that is under way. A prefix that the cache holds is not computed again. */
ANYSHAPE_API anyshape_code anyshape_generator_start(anyshape_generator* generator, size_t count,
                                                    const int64_t* const* prompts,
                                                    const size_t* lengths, int64_t max_tokens);
/* Gives a token, and in `prompt`, which may be NULL, the position of the prompt that it continues.
 * The token is -1 once all sequences have ended, as they have after a failure. */
ANYSHAPE_API anyshape_code anyshape_generator_next(anyshape_generator* generator, size_t* prompt,
                                                   int64_t* token);
/* Any thread may call this. While it is set, a step ends with ANYSHAPE_CANCELLED. */
ANYSHAPE_API void anyshape_generator_set_cancelled(anyshape_generator* generator, int cancelled);

#ifdef __cplusplus
}
#endif

#endif
