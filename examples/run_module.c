/* run_module MODULE ROWS...
 *
 * Runs a module with the runtime alone. It takes one float input of the shape [rows, constant].
 * For each number of rows this gives it the values 0, 1/8, 2/8, ..., and prints its first output on
 * one line. */

#include <anyshape/anyshape.h>
#include <stdio.h>
#include <stdlib.h>

static void check(anyshape_code code) {
  if (code == ANYSHAPE_OK) return;
  fprintf(stderr, "error (%s): %s\n", anyshape_code_name(code), anyshape_last_error());
  exit(1);
}

static void print_output(const anyshape_run* run, const char* name) {
  anyshape_type type = 0;
  size_t rank = 0;
  const int64_t* shape = NULL;
  const void* data = NULL;
  check(anyshape_run_get_output(run, name, &type, &rank, &shape, &data));
  if (type != ANYSHAPE_FLOAT32) {
    fprintf(stderr, "error: output '%s' is not float32\n", name);
    exit(1);
  }
  int64_t count = 1;
  for (size_t axis = 0; axis < rank; ++axis) count *= shape[axis];
  for (int64_t i = 0; i < count; ++i) printf("%.9g ", ((const float*)data)[i]);
  printf("\n");
}

static void run_rows(const anyshape_model* model, anyshape_run* run, int64_t rows) {
  const anyshape_port* input = anyshape_model_input(model, 0);
  const int64_t shape[2] = {rows, anyshape_port_dim(input, 1)};
  float* values = malloc(sizeof(float) * (size_t)(rows * shape[1] + 1));
  if (values == NULL) {
    fprintf(stderr, "error: cannot make an input of %lld rows\n", (long long)rows);
    exit(1);
  }
  for (int64_t i = 0; i < rows * shape[1]; ++i) values[i] = (float)i / 8;

  /* The values are not copied, so they must last until the execution ends. */
  check(anyshape_run_set_input(run, anyshape_port_name(input), ANYSHAPE_FLOAT32, 2, shape, NULL,
                               values));
  check(anyshape_run_execute(run));
  free(values);
  print_output(run, anyshape_port_name(anyshape_model_output(model, 0)));
}

int main(int count, char** words) {
  if (count < 2) {
    fprintf(stderr, "usage: run_module MODULE ROWS...\n");
    return 2;
  }
  anyshape_model* model = NULL;
  anyshape_run* run = NULL;
  check(anyshape_model_open(words[1], NULL, &model));
  check(anyshape_run_create(model, &run)); /* One run serves every shape. */
  for (int word = 2; word < count; ++word) run_rows(model, run, strtol(words[word], NULL, 10));
  anyshape_run_destroy(run);
  anyshape_model_destroy(model);
  return 0;
}
