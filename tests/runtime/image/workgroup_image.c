/* Kernels as the finaliser makes them for a CPU; see module/finalized.h. */

#include <stdint.h>

__asm__(
    ".section .anyshape.kernels\n"
    ".ascii \"// anyshape.kernel twice threads 64 1 1 push 32 fixed 1024 sized 4\\n\"\n"
    ".ascii \"// anyshape.kernel look_up threads 64 1 1 push 44 fixed 0 sized 0\\n\"\n"
    ".ascii \"// anyshape.kernel sum threads 64 1 1 push 24 fixed 0 sized 0\\n\"\n"
    ".ascii \"// anyshape.kernel number threads 2 2 1 push 4 fixed 0 sized 0 buffer 0 0\\n\"\n"
    ".text");

struct Fault {
  int64_t site, index, extent;
};

struct Head {
  uint32_t grid[4];
  struct Fault* fault;
  uint32_t first_task, end_task;
};

struct Unary {
  struct Head head;
  const float* input;
  float* output;
};

void twice(const struct Unary* arguments, int64_t task) {
  task += arguments->head.first_task;
  if (task < arguments->head.end_task) arguments->output[task] = 2 * arguments->input[task];
}

struct Lookup {
  struct Head head;
  const int64_t* indices;
  const float* table;
  float* output;
  int32_t rows;
};

void look_up(const struct Lookup* arguments, int64_t task) {
  task += arguments->head.first_task;
  int64_t index = arguments->indices[task];
  if (index < 0 || index >= arguments->rows) {
    *arguments->head.fault = (struct Fault){1, index, arguments->rows};
    index = 0;
  }
  arguments->output[task] = arguments->table[index];
}

struct Terms {
  int64_t* output;
  int64_t values[20];
};

struct Spilled {
  struct Head head;
  const struct Terms* terms;
};

void sum(const struct Spilled* arguments) {
  for (int i = 0; i < 20; ++i) *arguments->terms->output += arguments->terms->values[i];
}

struct Bare {
  uint32_t grid[4];
  int32_t first;
  int32_t* buffer;
  uint64_t bytes;
};

/* A shader that is no module's kernel. */
void number(const struct Bare* arguments, int64_t task) {
  arguments->buffer[task] = arguments->first + (int32_t)(arguments->grid[2] * task);
}
