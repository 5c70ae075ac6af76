// The finaliser reads nothing but SPIR-V. `extensions`, `validate`, `binary`, `types` and
// `declarations` check and read a module. `translate` emits its control flow, with every value
// split into scalars, and the other files each emit a class of instructions. All that differs
// between targets is in targets/.
//
// A module's kernels promise more than a user's shader, and get faster code. Their subgroups reach
// barriers and collective operations together, so they need no explicit reconvergence. Each Exp
// that needs full accuracy has been expanded, so a GPU takes the hardware's estimate for any other.
// Nothing writes their read-only arguments, so those loads are invariant (ld.global.nc).
//
// Each shader in tests/native/shaders/ is compared between Vulkan and the CPU, and finalised for
// every kind of target. Unless `subgroup` is in its name, it also runs in the PTX interpreter.

#include "native/finalize/finalize.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "module/spirv_image.h"
#include "native/finalize/translate.h"
#include "native/link.h"
#include "native/parallel.h"

namespace anyshape::native {
namespace {

using target::Architecture;

bool is_identifier(std::string_view name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_allowed = [&](char c) {
    return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
  };
  // PTX does not allow "_" as a name.
  return !name.empty() && name != "_" && !is_digit(name[0]) &&
         std::ranges::all_of(name, is_allowed);
}

void check_symbols(std::span<const PortableKernel> kernels) {
  std::set<std::string_view> seen;
  for (const PortableKernel& kernel : kernels) {
    if (!is_identifier(kernel.symbol)) {
      fail(ErrorCode::invalid_model, "a kernel's name must be an identifier, but one is '{}'",
           kernel.symbol);
    }
    if (!seen.insert(kernel.symbol).second) {
      fail(ErrorCode::invalid_model, "two kernels are named '{}'", kernel.symbol);
    }
  }
}

Bytes finalize_kernel(const PortableKernel& kernel, const target::Target& target) {
  using namespace finalizer;
  const Binary binary(kernel.symbol, kernel.words);
  Code code(kernel.symbol, target.has(target::float16_conversion_feature));
  code.has_aligned_buffers = !target.is_cpu();
  const std::unique_ptr<TargetHooks> hooks = make_hooks(code, target);
  translate(binary, kernel, code, *hooks);
  return hooks->finish();
}

// Concatenates PTX modules. All start with the same directives, which a file may have only once.
// Their other declarations cannot clash, since each is named after its kernel.
Bytes join_ptx(std::span<const Bytes> parts) {
  std::string text;
  for (const Bytes& part : parts) {
    const std::string_view own = part.text();
    text += own.substr(text.empty() ? 0 : own.find('\n', own.find(".address_size")));
  }
  return Bytes::copy(text.data(), text.size());
}

}  // namespace

Bytes finalize(std::span<const PortableKernel> kernels, const target::Target& target) {
  const target::Target finalized = target::finalized_for(target);
  check_symbols(kernels);
  if (kernels.empty()) return {};
  const std::vector<Bytes> parts = compile_each(
      kernels.size(), [&](size_t i) { return finalize_kernel(kernels[i], finalized); });
  // AMD's loader looks for kernels in the full symbol table.
  Bytes image = finalized.architecture == Architecture::nvptx
                    ? join_ptx(parts)
                    : link_objects(parts, finalized.architecture == Architecture::amdgpu);
  release_llvm_pages();
  return image;
}

Bytes finalize(const module::Program& portable, const target::Target& target) {
  std::vector<PortableKernel> kernels;
  kernels.reserve(portable.kernels.size());
  for (const module::KernelEntry& entry : portable.kernels) {
    kernels.push_back({.symbol = entry.symbol,
                       .words = module::read_shader(portable.image, entry.symbol),
                       .arguments = entry.arguments});
    kernels.back().constants[module::exact_division_constant] = 1;
  }
  return finalize(kernels, target);
}

}  // namespace anyshape::native
