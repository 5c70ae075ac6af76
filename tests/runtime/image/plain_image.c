#include <stdint.h>

struct Fault {
  int64_t site, index, extent;
};

struct Unary {
  const float* input;
  float* output;
};

/* Each task is one element. */
void twice(const struct Unary* arguments, int64_t task, void* scratch, struct Fault* fault) {
  (void)scratch, (void)fault;
  arguments->output[task] = 2 * arguments->input[task];
}

struct Lookup {
  const int64_t* indices;
  const float* table;
  float* output;
  int32_t rows;
};

void look_up(const struct Lookup* arguments, int64_t task, void* scratch, struct Fault* fault) {
  (void)scratch;
  int64_t index = arguments->indices[task];
  if (index < 0 || index >= arguments->rows) {
    *fault = (struct Fault){1, index, arguments->rows};
    index = 0;
  }
  arguments->output[task] = arguments->table[index];
}
