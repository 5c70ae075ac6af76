// What is the same on every system.

#include "base/os/input_file.h"

#include <cstring>

#include "base/os/memory.h"

namespace anyshape::os {

void InputFile::refuse(const char* reason) const {
  fail(code_, "cannot read '{}': {}", path_, reason);
}

Bytes InputFile::read() const {
  const std::shared_ptr<std::byte> memory = allocate_pages(size());
  copy_to([&](uint64_t offset, const void* data, size_t size) {
    std::memcpy(memory.get() + offset, data, size);
  });
  return {memory, memory.get(), size()};
}

Bytes map_file(const std::string& path, ErrorCode code) { return InputFile(path, code).map(); }

}  // namespace anyshape::os
