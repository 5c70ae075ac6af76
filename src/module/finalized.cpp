// One line describes each kernel of a finalised image. After `prefix` it has the form
//
//   SYMBOL threads X Y Z push BYTES fixed BYTES sized BYTES [buffer SET BINDING]…
//
// `threads` is the size of a workgroup and `push` that of the push constants. `fixed` is workgroup
// memory of constant size, and `sized` the least of that which a launch sizes. Only a shader with
// descriptors has buffers.

#include "module/finalized.h"

#include <algorithm>
#include <sstream>

#include "base/align.h"
#include "base/error.h"
#include "module/elf.h"

namespace anyshape::module {
namespace {

constexpr std::string_view prefix = "// anyshape.kernel ";

FinalizedKernel parse(std::string_view line) {
  std::istringstream words{std::string(line)};
  bool is_labelled = true;
  const auto after = [&](std::string_view label) -> std::istream& {
    std::string word;
    words >> word;
    is_labelled = is_labelled && word == label;
    return words;
  };
  FinalizedKernel kernel;
  words >> kernel.symbol;
  after("threads") >> kernel.threads[0] >> kernel.threads[1] >> kernel.threads[2];
  after("push") >> kernel.push_constant_bytes;
  after("fixed") >> kernel.fixed_bytes;
  after("sized") >> kernel.least_sized_bytes;
  while (words && !words.eof()) {
    FinalizedKernel::Binding& buffer = kernel.buffers.emplace_back();
    after("buffer") >> buffer.set >> buffer.binding;
  }
  if (!words || !is_labelled) {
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
