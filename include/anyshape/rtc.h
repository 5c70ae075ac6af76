/* Run-time compilation: kernels from source text, and code loaded from memory. The kernel language
 * is in docs/kernels.md. The conventions are those of anyshape.h, and all of this is in
 * libanyshape_runtime. */

#ifndef ANYSHAPE_RTC_H
#define ANYSHAPE_RTC_H

#include "anyshape/anyshape.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Programs: one thread at a time may use each ---- */

typedef struct anyshape_rtc_program anyshape_rtc_program;

/* `compiler` is anyshape_compiler(). The `size` bytes of `source` are copied. The log calls them
 * `name`, which may be NULL. */
ANYSHAPE_API anyshape_code anyshape_rtc_program_create(const anyshape_builder* compiler,
                                                       const char* source, size_t size,
                                                       const char* name,
                                                       anyshape_rtc_program** program);
ANYSHAPE_API void anyshape_rtc_program_destroy(anyshape_rtc_program* program);

/* The options are "--offload-arch=TARGET", any number of times, "--no-fast-math" and
 * "--must-infer-memory-space". With no target they are "cpu" and "spirv". A mistake in the source
 * is ANYSHAPE_INVALID_MODEL. */
ANYSHAPE_API anyshape_code anyshape_rtc_program_compile(anyshape_rtc_program* program,
                                                        size_t option_count,
                                                        const char* const* options);

/* These three give what the last compilation left. It is valid until the next one, or until the
 * program is destroyed. */

/* Warnings, and the error of a failure, each as "NAME:LINE:COLUMN: error: ...". Never NULL. */
ANYSHAPE_API const char* anyshape_rtc_program_log(const anyshape_rtc_program* program);
/* An ELF file. */
ANYSHAPE_API anyshape_code anyshape_rtc_program_code(const anyshape_rtc_program* program,
                                                     const void** code, size_t* size);
/* The loop nests, for people to read. */
ANYSHAPE_API anyshape_code anyshape_rtc_program_loops(const anyshape_rtc_program* program,
                                                      const char** loops);

/* ---- Modules: code on a device. Any number of threads may use one and its kernels ---- */

typedef struct anyshape_rtc_module anyshape_rtc_module;
/* It lives as long as its module. */
typedef struct anyshape_rtc_kernel anyshape_rtc_kernel;

/* `code` is a program's code, a module file, a SPIR-V compute shader, or an ELF file with such
 * shaders in sections ".spirv.NAME". It is copied. `options` gives the device, and may be NULL. It
 * needs a builder if SPIR-V is to run anywhere but on Vulkan. */
ANYSHAPE_API anyshape_code anyshape_rtc_module_load(const void* code, size_t size,
                                                    const anyshape_options* options,
                                                    anyshape_rtc_module** module);
ANYSHAPE_API void anyshape_rtc_module_destroy(anyshape_rtc_module* module);

/* NULL if `index` is out of range. */
ANYSHAPE_API const char* anyshape_rtc_module_kernel_name(const anyshape_rtc_module* module,
                                                         size_t index);
ANYSHAPE_API anyshape_code anyshape_rtc_module_kernel(const anyshape_rtc_module* module,
                                                      const char* name,
                                                      const anyshape_rtc_kernel** kernel);

/* ---- Launches: each returns when its kernel has finished ---- */

/* For a compiled kernel. `tensors` are its parameters and then its results, on its device. */
ANYSHAPE_API anyshape_code anyshape_rtc_launch(const anyshape_rtc_kernel* kernel, size_t count,
                                               anyshape_tensor* const* tensors);

/* For a shader. `tensors` are its storage and uniform buffers, by set and then by binding. `grid`
 * has the workgroups on each of three axes. */
ANYSHAPE_API anyshape_code anyshape_rtc_launch_shader(const anyshape_rtc_kernel* kernel,
                                                      size_t count, anyshape_tensor* const* tensors,
                                                      const uint32_t* grid,
                                                      const void* push_constants, size_t size);

/* Where the first element lies on its device, for a shader that takes addresses. 0 for NULL. */
ANYSHAPE_API uint64_t anyshape_rtc_address(const anyshape_tensor* tensor);

#ifdef __cplusplus
}
#endif

#endif
