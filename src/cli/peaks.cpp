#include "cli/peaks.h"

#include <algorithm>
#include <cstring>

#include "base/os/memory.h"
#include "base/os/threads.h"
#include "runtime/devices/cpu/pool.h"
#include "target/target.h"

namespace anyshape::cli {
namespace {

constexpr int accumulators = 12;
constexpr int64_t iterations_per_task = 50'000;
constexpr size_t bytes_per_task = size_t{4} << 20U;

template <size_t Width>
struct Floats {
  using Vector [[gnu::vector_size(Width)]] = float;
};

// These two are inlined into functions that choose the instruction set.
template <size_t Width>
[[gnu::always_inline]] inline void multiply_add() {
  using Vector = typename Floats<Width>::Vector;
  const volatile float opaque = 0.5F;
  const Vector half = Vector{} + opaque;
  Vector sums[accumulators];
#pragma GCC unroll 12
  for (Vector& sum : sums) sum = Vector{} + opaque;
  for (int64_t iteration = 0; iteration < iterations_per_task; ++iteration) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * half + half;
  }
#pragma GCC unroll 12
  for (const Vector& sum : sums) [[maybe_unused]]
    const volatile Vector kept = sum;
}

// Four streams at once keep more requests in flight than one does.
template <size_t Width>
[[gnu::always_inline]] inline void read_memory(const void* memory, int64_t task) {
  using Vector = typename Floats<Width>::Vector;
  constexpr size_t stream = bytes_per_task / Width / 4;
  const volatile Vector* first = static_cast<const Vector*>(memory) + task * 4 * stream;
  for (size_t i = 0; i < stream; ++i) {
#pragma GCC unroll 4
    for (size_t part = 0; part < 4; ++part) [[maybe_unused]]
      const Vector read = first[part * stream + i];
  }
}

// Without `memory` a task computes, and with it, reads.
template <size_t Width>
[[gnu::always_inline]] inline void load(const void* memory, int64_t task) {
  memory == nullptr ? multiply_add<Width>() : read_memory<Width>(memory, task);
}

void load_16(const void* memory, int64_t task, void* /*scratch*/, module::TaskState* /*state*/) {
  load<16>(memory, task);
}

#ifdef __x86_64__
[[gnu::target("avx2,fma")]] void load_32(const void* memory, int64_t task, void* /*scratch*/,
                                         module::TaskState* /*state*/) {
  load<32>(memory, task);
}

[[gnu::target("avx512f")]] void load_64(const void* memory, int64_t task, void* /*scratch*/,
                                        module::TaskState* /*state*/) {
  load<64>(memory, task);
}
#endif

module::CpuKernel kernel_for([[maybe_unused]] int vector_bytes) {
#ifdef __x86_64__
  if (vector_bytes == 64) return load_64;
  if (vector_bytes == 32) return load_32;
#endif
  return load_16;
}

double best_tasks_per_nanosecond(const runtime::cpu::ParallelLoop& loop, int threads) {
  constexpr int64_t duration = 200'000'000;
  int64_t shortest = INT64_MAX;
  for (const int64_t first = os::now_nanoseconds(); os::now_nanoseconds() - first < duration;) {
    runtime::cpu::Job job{.loops = {&loop, 1}, .threads = threads};
    const int64_t start = os::now_nanoseconds();
    runtime::cpu::run(job);
    shortest = std::min(shortest, os::now_nanoseconds() - start);
  }
  return static_cast<double>(loop.tasks) / static_cast<double>(shortest);
}

}  // namespace

Peaks measure_peaks(int threads) {
  const int vector_bytes = target::host_target().machine.vector_bytes;
  const module::CpuKernel kernel = kernel_for(vector_bytes);
  const double operations_per_task =
      2.0 * accumulators * iterations_per_task * vector_bytes / sizeof(float);
  const int64_t computing_tasks = int64_t{64} * threads;
  const double computing =
      best_tasks_per_nanosecond({kernel, nullptr, computing_tasks, true}, threads);

  // Far more than the caches hold.
  const int64_t reading_tasks = std::max(96, 8 * threads);
  const auto memory = os::allocate_pages(reading_tasks * bytes_per_task);
  std::memset(memory.get(), 1, reading_tasks * bytes_per_task);
  const double reading =
      best_tasks_per_nanosecond({kernel, memory.get(), reading_tasks, true}, threads);
  return {computing * operations_per_task, reading * bytes_per_task};
}

}  // namespace anyshape::cli
