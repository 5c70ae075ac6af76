// Stands in for libFuzzer: reads each file that it is given, once.

#include <cstdio>
#include <span>

#include "base/os/files.h"
#include "fuzz.h"

int main(int count, char** words) try {
  for (const char* path : std::span(words + 1, words + count)) {
    std::fprintf(stderr, "%s\n", path);
    const anyshape::Bytes file = anyshape::os::map_file(path, anyshape::ErrorCode::invalid_input);
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(file.data), file.size);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
