// What is the same on every system.

#include "base/os/threads.h"

#include <algorithm>
#include <system_error>
#include <thread>
#include <vector>

namespace anyshape::os {

void spread(size_t count, const std::function<void(size_t)>& body) {
  constexpr int enough_to_fill_the_bus = 4;
  const size_t threads =
      std::min<size_t>(count, std::min(available_cpus(), enough_to_fill_the_bus));
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t item = next++; item < count; item = next++) body(item);
  };
  std::vector<std::jthread> others;
  try {
    while (others.size() + 1 < threads) others.emplace_back(work);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  work();
}

}  // namespace anyshape::os
