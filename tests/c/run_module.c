/* run_module MODULE ROWS...
 *
 * Runs a module with one float input of the shape [rows, constant] for each number of rows, on the
 * values 0, 1/8, 2/8, ..., and prints its first output on one line. */

#include <stdio.h>
#include <stdlib.h>

#include "anyshape/anyshape.h"

static void check(anyshape_code code) {
  if (code == ANYSHAPE_OK) return;
  fprintf(stderr, "error %d: %s\n", (int)code, anyshape_last_error());
  exit(1);
}

static void run_rows(const anyshape_model* model, anyshape_run* run, int64_t rows) {
  const anyshape_port* input = anyshape_model_input(model, 0);
  const int64_t shape[2] = {rows, anyshape_port_dim(input, 1)};
  float* values = malloc(sizeof(float) * (size_t)(rows * shape[1] + 1));
  if (values == NULL) exit(1);
  for (int64_t i = 0; i < rows * shape[1]; ++i) values[i] = (float)i / 8;
  check(anyshape_run_set_input(run, anyshape_port_name(input), ANYSHAPE_FLOAT32, 2, shape, NULL,
                               values));
  check(anyshape_run_execute(run));
  free(values);

  size_t rank = 0;
  const int64_t* extents = NULL;
  const void* data = NULL;
  const char* name = anyshape_port_name(anyshape_model_output(model, 0));
  check(anyshape_run_get_output(run, name, NULL, &rank, &extents, &data));
  int64_t count = 1;
  for (size_t axis = 0; axis < rank; ++axis) count *= extents[axis];
  for (int64_t i = 0; i < count; ++i) printf("%.9g ", ((const float*)data)[i]);
  printf("\n");
}

int main(int count, char** words) {
  anyshape_model* model = NULL;
  anyshape_run* run = NULL;
  if (count < 2) return 2;
  check(anyshape_model_open(words[1], NULL, &model));
  check(anyshape_run_create(model, &run));
  for (int word = 2; word < count; ++word) run_rows(model, run, strtol(words[word], NULL, 10));
  anyshape_run_destroy(run);
  anyshape_model_destroy(model);
  return 0;
}
