#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "fuzz.h"

namespace {

// Processor time, since libFuzzer's own timeout also counts the time that a busy machine withholds.
constexpr time_t most_seconds = 30;

void report_hang(int /*signal*/) {
  constexpr std::string_view message = "finding: the input takes too long\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message.data(), message.size());
  std::abort();
}

void allow_seconds(time_t seconds) {
  [[maybe_unused]] static const auto earlier = std::signal(SIGVTALRM, report_hang);
  const itimerval timer{.it_value = {.tv_sec = seconds}};
  setitimer(ITIMER_VIRTUAL, &timer, nullptr);
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  allow_seconds(most_seconds);
  try {
    anyshape::fuzz::accepts([&] { anyshape::fuzz::read(anyshape::Bytes::copy(data, size)); });
  } catch (const std::exception& error) {
    std::fprintf(stderr, "finding: %s\n", error.what());
    std::abort();
  }
  allow_seconds(0);
  return 0;
}
