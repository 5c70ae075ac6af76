// Prints a line for each kernel of a module's first program: its symbol, the bytes of its argument
// block, and the offset and size of each argument in that.

#include <fmt/format.h>

#include <cstdio>
#include <exception>

#include "base/os/files.h"
#include "module/module.h"

using namespace anyshape;

int main(int count, char** words) try {
  if (count != 2) fail(ErrorCode::invalid_input, "usage: print_layouts MODULE");
  const module::Module file = module::read_module(os::map_file(words[1], ErrorCode::invalid_input));
  for (const auto& [symbol, layout] : file.programs.at(0).program.kernels) {
    fmt::print("{} {}", symbol, layout.bytes);
    for (int address = 0; address < layout.address_count; ++address) {
      fmt::print(" {}:8", module::ArgumentLayout::address_offset(address));
    }
    for (const auto& [type, offset] : layout.scalars) fmt::print(" {}:{}", offset, size_of(type));
    fmt::print("\n");
  }
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
