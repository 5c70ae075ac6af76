// The kernel language. Whatever it accepts must give sound IR, with or without its schedules.

#include "fuzz.h"
#include "kernel/verify.h"
#include "language/scheduling.h"
#include "language/spaces.h"
#include "language/text.h"
#include "lower/lower.h"
#include "tensor/verify.h"

namespace anyshape::fuzz {
namespace {

void follow_schedule(std::string_view text, const language::KernelSource& source, bool is_for_gpu) {
  const std::optional<language::Directives>& steps = is_for_gpu ? source.for_gpu : source.for_cpu;
  if (!steps) {
    const MemorySpace space = is_for_gpu ? MemorySpace::device : MemorySpace::host;
    return tensor::verify(with_memory_spaces(text, source, space, false));
  }
  const language::ScheduledKernel scheduled = apply_schedule(text, source, *steps, is_for_gpu);
  tensor::verify(scheduled.fused);
  const lower::Launch& launch = scheduled.recipe.launches[0];
  kernel::verify(lower::finish(launch.kernel, launch.parameters).kernel);
}

}  // namespace

void read(const Bytes& input) {
  const std::string text = language::normalized(input.text());
  try {
    for (const language::KernelSource& kernel : language::parse_source(text).kernels) {
      tensor::verify(kernel.function);
      accepts([&] { follow_schedule(text, kernel, false); });
      follow_schedule(text, kernel, true);
    }
  } catch (const sym::TextError& error) {
    language::report(error, "error", "source", text);
  }
}

}  // namespace anyshape::fuzz
