// One line describes each kernel of a finalised image. After `prefix` it has the form
//
//   SYMBOL threads X Y Z push BYTES fixed BYTES sized BYTES [buffer SET BINDING]…
//
// `threads` is the size of a workgroup and `push` that of the push constants. `fixed` is workgroup
// memory of constant size, and `sized` the least of that which a launch sizes. Only a shader with
// descriptors has buffers.

#include "module/finalized.h"

#include <algorithm>
#include <charconv>

#include "base/align.h"
#include "base/error.h"
#include "module/elf.h"

namespace anyshape::module {
namespace {

constexpr std::string_view prefix = "// anyshape.kernel ";

FinalizedKernel parse(std::string_view line) {
  bool is_whole = true;
  const auto next_word = [&] {
    const std::string_view word = line.substr(0, line.find(' '));
    line.remove_prefix(std::min(line.size(), word.size() + 1));
    return word;
  };
  const auto read_number = [&](auto& number) {
    const std::string_view word = next_word();
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    is_whole &= error == std::errc() && end == word.data() + word.size();
  };
  const auto read = [&](std::string_view label, auto&... numbers) {
    is_whole &= next_word() == label;
    (read_number(numbers), ...);
  };
  FinalizedKernel kernel;
  kernel.symbol = next_word();
  read("threads", kernel.threads[0], kernel.threads[1], kernel.threads[2]);
  read("push", kernel.push_constant_bytes);
  read("fixed", kernel.fixed_bytes);
  read("sized", kernel.least_sized_bytes);
  while (is_whole && !line.empty()) {
    FinalizedKernel::Binding& buffer = kernel.buffers.emplace_back();
    read("buffer", buffer.set, buffer.binding);
  }
  if (!is_whole) {
    fail(ErrorCode::invalid_model, "the description of the kernel '{}' is damaged", kernel.symbol);
  }
  return kernel;
}

}  // namespace

uint32_t FinalizedKernel::buffers_offset() const {
  return align_up(push_constant_bytes, uint32_t{alignof(BufferArgument)});
}

uint32_t FinalizedKernel::argument_bytes() const {
  return buffers_offset() + buffers.size() * sizeof(BufferArgument);
}

uint64_t FinalizedKernel::sized_bytes(uint64_t wanted) const {
  if (least_sized_bytes == 0) return 0;
  return std::max<uint64_t>(align_up(wanted, uint64_t{sizeof(uint32_t)}), least_sized_bytes);
}

std::string describe(const FinalizedKernel& kernel) {
  std::string line =
      fmt::format("{}{} threads {} {} {} push {} fixed {} sized {}", prefix, kernel.symbol,
                  kernel.threads[0], kernel.threads[1], kernel.threads[2],
                  kernel.push_constant_bytes, kernel.fixed_bytes, kernel.least_sized_bytes);
  for (const FinalizedKernel::Binding& buffer : kernel.buffers) {
    line += fmt::format(" buffer {} {}", buffer.set, buffer.binding);
  }
  return line + '\n';
}

std::vector<FinalizedKernel> read_finalized_kernels(const Bytes& image) {
  const Bytes table =
      elf::has_magic(image) ? elf::find_section(image, finalized_section).value_or(Bytes{}) : image;
  std::vector<FinalizedKernel> kernels;
  std::string_view rest = table.text();
  for (size_t start = 0; (start = rest.find(prefix)) != std::string_view::npos;) {
    rest.remove_prefix(start + prefix.size());
    kernels.push_back(parse(rest.substr(0, rest.find('\n'))));
  }
  return kernels;
}

}  // namespace anyshape::module
