/* run_kernel DEVICE SHADER: compiles a kernel and launches it, and then the SPIR-V file SHADER,
 * which multiplies its one buffer of floats by a push constant. Prints what it sees. */

#include <anyshape/rtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(call, code)                                               \
  do {                                                                   \
    if ((call) != (code)) {                                              \
      fprintf(stderr, "line %d: %s\n", __LINE__, anyshape_last_error()); \
      exit(1);                                                           \
    }                                                                    \
  } while (0)
#define CHECK(call) EXPECT(call, ANYSHAPE_OK)

static void print(const anyshape_tensor* tensor) {
  float values[2];
  CHECK(anyshape_tensor_read(tensor, values, sizeof values));
  printf("%g %g\n", values[0], values[1]);
}

static void show_a_mistake(void) {
  /* The length counts: what follows it is not read. */
  const char* source = "kernel f(x: f32[n]) -> y {\n  y[i < n] = z[i]\n}\x01";
  anyshape_rtc_program* program = NULL;
  const void* code = NULL;
  size_t size = 0;
  CHECK(
      anyshape_rtc_program_create(anyshape_compiler(), source, strlen(source) - 1, "f", &program));
  EXPECT(anyshape_rtc_program_compile(program, 0, NULL), ANYSHAPE_INVALID_MODEL);
  EXPECT(anyshape_rtc_program_code(program, &code, &size), ANYSHAPE_INVALID_INPUT);
  fputs(anyshape_rtc_program_log(program), stdout);
  anyshape_rtc_program_destroy(program);
}

static void show_an_uninferred_space(void) {
  const char* source = "kernel f(x: f32) -> y {\n  t = x * x\n  y = t + t\n}";
  const char* const flags[] = {"--offload-arch=spirv", "--must-infer-memory-space"};
  anyshape_rtc_program* program = NULL;
  CHECK(anyshape_rtc_program_create(anyshape_compiler(), source, strlen(source), "f", &program));
  CHECK(anyshape_rtc_program_compile(program, 1, flags));
  EXPECT(anyshape_rtc_program_compile(program, 2, flags), ANYSHAPE_INVALID_MODEL);
  const char* log = anyshape_rtc_program_log(program);
  printf("%.*s\n", (int)strcspn(log, ";"), log);
  anyshape_rtc_program_destroy(program);
}

static void run_source(const anyshape_options* options, anyshape_tensor* const* tensors) {
  const char* source =
      "kernel totals(x: f32[n, k]) -> y {\n"
      "  y[i < n] = sum(x[i, j] for j < k)\n"
      "}\n";
  const char* const flags[] = {"--offload-arch=spirv"};
  anyshape_tensor* const missing[] = {NULL, NULL};
  anyshape_rtc_program* program = NULL;
  anyshape_rtc_module* module = NULL;
  const anyshape_rtc_kernel* kernel = NULL;
  const char* loops = NULL;
  const void* code = NULL;
  size_t size = 0;

  CHECK(anyshape_rtc_program_create(anyshape_compiler(), source, strlen(source), NULL, &program));
  CHECK(anyshape_rtc_program_compile(program, 1, flags));
  CHECK(anyshape_rtc_program_loops(program, &loops));
  printf("%.*s\n", (int)strcspn(loops, "\n"), loops);
  CHECK(anyshape_rtc_program_code(program, &code, &size));
  EXPECT(anyshape_rtc_module_load(code, size - 1, options, &module), ANYSHAPE_INVALID_MODEL);
  EXPECT(anyshape_rtc_module_load(code, size, NULL, &module), ANYSHAPE_UNSUPPORTED);
  CHECK(anyshape_rtc_module_load(code, size, options, &module));
  anyshape_rtc_program_destroy(program);

  EXPECT(anyshape_rtc_module_kernel_name(module, 1), NULL);
  EXPECT(anyshape_rtc_module_kernel(module, "main", &kernel), ANYSHAPE_INVALID_INPUT);
  CHECK(anyshape_rtc_module_kernel(module, anyshape_rtc_module_kernel_name(module, 0), &kernel));
  EXPECT(anyshape_rtc_launch(kernel, 1, tensors), ANYSHAPE_INVALID_INPUT);
  EXPECT(anyshape_rtc_launch(kernel, 2, missing), ANYSHAPE_INVALID_INPUT);
  EXPECT(anyshape_rtc_launch(NULL, 2, tensors), ANYSHAPE_INVALID_INPUT);
  CHECK(anyshape_rtc_launch(kernel, 2, tensors));
  anyshape_rtc_module_destroy(module);
}

static void run_shader(const anyshape_options* options, const char* path, anyshape_tensor* tensor) {
  static char code[1 << 16];
  const uint32_t grid[] = {2, 1, 1};
  const float factor = 0.5F;
  anyshape_rtc_module* module = NULL;
  const anyshape_rtc_kernel* kernel = NULL;
  FILE* file = fopen(path, "rb");
  if (file == NULL) exit(1);
  CHECK(anyshape_rtc_module_load(code, fread(code, 1, sizeof code, file), options, &module));
  fclose(file);
  CHECK(anyshape_rtc_module_kernel(module, "main", &kernel));
  EXPECT(anyshape_rtc_launch(kernel, 1, &tensor), ANYSHAPE_INVALID_INPUT);
  CHECK(anyshape_rtc_launch_shader(kernel, 1, &tensor, grid, &factor, sizeof factor));
  anyshape_rtc_module_destroy(module);
}

int main(int count, char** words) {
  const int64_t shape[] = {2, 3};
  const float values[] = {1, 2, 3, 10, 20, 30};
  anyshape_options* options = NULL;
  anyshape_tensor* tensors[2];
  if (count != 3) return 2;
  CHECK(anyshape_options_create(&options));
  CHECK(anyshape_options_set_device(options, words[1]));
  CHECK(anyshape_options_set_builder(options, anyshape_compiler()));
  CHECK(anyshape_tensor_create(words[1], ANYSHAPE_FLOAT32, 2, shape, &tensors[0]));
  CHECK(anyshape_tensor_create(words[1], ANYSHAPE_FLOAT32, 1, shape, &tensors[1]));
  CHECK(anyshape_tensor_write(tensors[0], values, sizeof values));

  show_a_mistake();
  show_an_uninferred_space();
  run_source(options, tensors);
  print(tensors[1]);
  run_shader(options, words[2], tensors[1]);
  print(tensors[1]);

  anyshape_tensor_destroy(tensors[0]);
  anyshape_tensor_destroy(tensors[1]);
  anyshape_options_destroy(options);
  return 0;
}
