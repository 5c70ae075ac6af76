/* run_threads DEVICE SIZE... < PATH
 *
 * Runs a module on four threads at once, and writes its first output to the file "output". All must
 * get the same bits. The inputs' open axes take the SIZEs in turn. The path comes from standard
 * input, since Windows does not give arguments in UTF-8. */

#include <anyshape/anyshape.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { threads = 4, rounds = 3, most_inputs = 8, most_axes = 8 };

static anyshape_model* model;
static char** sizes;

static void require(int holds, const char* problem) {
  if (holds) return;
  fprintf(stderr, "error: %s\n", problem);
  exit(1);
}

static void check(anyshape_code code) { require(code == ANYSHAPE_OK, anyshape_last_error()); }

/* Floats go up in eighths and wrap around. Integers are 0 or 1. Gives them, to be freed. */
static void* set_input(anyshape_run* run, const anyshape_port* port) {
  int64_t shape[most_axes];
  size_t count = 1;
  char** size = sizes;
  const size_t rank = anyshape_port_rank(port);
  require(rank <= most_axes, "too many axes");
  for (size_t axis = 0; axis < rank; ++axis) {
    shape[axis] = anyshape_port_dim(port, axis);
    if (shape[axis] < 0) {
      require(*size != NULL, "too few sizes");
      shape[axis] = strtol(*size++, NULL, 10);
    }
    count *= (size_t)shape[axis];
  }
  const anyshape_type type = anyshape_port_type(port);
  void* data = calloc(count, sizeof(int64_t));
  require(data != NULL, "no memory");
  for (size_t i = 0; i < count; ++i) {
    if (type == ANYSHAPE_FLOAT32) {
      ((float*)data)[i] = (float)(i % 17) / 8 - 1;
    } else {
      ((int64_t*)data)[i] = i % 5 != 4;
    }
  }
  check(anyshape_run_set_input(run, anyshape_port_name(port), type, rank, shape, NULL, data));
  return data;
}

static void* work(void* run) {
  void* inputs[most_inputs];
  const size_t count = anyshape_model_input_count(model);
  require(count <= most_inputs, "too many inputs");
  for (size_t i = 0; i < count; ++i) inputs[i] = set_input(run, anyshape_model_input(model, i));
  for (int round = 0; round < rounds; ++round) check(anyshape_run_execute(run));
  for (size_t i = 0; i < count; ++i) free(inputs[i]);
  return NULL;
}

static const void* output_of(const anyshape_run* run, size_t* bytes) {
  size_t rank = 0;
  const int64_t* shape = NULL;
  const void* data = NULL;
  const char* name = anyshape_port_name(anyshape_model_output(model, 0));
  check(anyshape_run_get_output(run, name, NULL, &rank, &shape, &data));
  *bytes = sizeof(float);
  for (size_t axis = 0; axis < rank; ++axis) *bytes *= (size_t)shape[axis];
  return data;
}

int main(int count, char** words) {
  static char path[4096];
  require(count >= 2 && fgets(path, sizeof path, stdin) != NULL, "wrong usage");
  sizes = words + 2;
  anyshape_options* options = NULL;
  check(anyshape_options_create(&options));
  check(anyshape_options_set_device(options, words[1]));
  check(anyshape_model_open(path, options, &model));
  anyshape_options_destroy(options);

  anyshape_run* runs[threads];
  pthread_t workers[threads];
  for (int i = 0; i < threads; ++i) {
    check(anyshape_run_create(model, &runs[i]));
    require(pthread_create(&workers[i], NULL, work, runs[i]) == 0, "no thread");
  }
  for (int i = 0; i < threads; ++i) pthread_join(workers[i], NULL);

  size_t bytes = 0;
  const void* first = output_of(runs[0], &bytes);
  for (int i = 1; i < threads; ++i) {
    const void* other = output_of(runs[i], &bytes);
    require(memcmp(first, other, bytes) == 0, "the threads disagree");
  }
  FILE* file = fopen("output", "wb");
  require(file != NULL && fwrite(first, 1, bytes, file) == bytes && fclose(file) == 0, "no file");
  for (int i = 0; i < threads; ++i) anyshape_run_destroy(runs[i]);
  anyshape_model_destroy(model);
  return 0;
}
