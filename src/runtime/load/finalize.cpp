#include "runtime/load/finalize.h"

#include "base/error.h"
#include "base/fingerprint.h"
#include "base/progress.h"
#include "runtime/load/cache.h"
#include "runtime/load/known_answer.h"

namespace anyshape::runtime {
namespace {

std::string identity_of_code(const module::Program& program) {
  std::vector<std::string> items{fingerprint(program.image)};
  for (const auto& [symbol, arguments] : program.kernels) {
    std::string layout = std::to_string(arguments.address_count);
    for (const auto& scalar : arguments.scalars) {
      layout += fmt::format(" {} {}", short_name(scalar.type), scalar.offset);
    }
    items.insert(items.end(), {symbol, layout});
  }
  return fingerprint_list(items);
}

}  // namespace

std::optional<Bytes> cached_code(const Builder& builder, std::string_view input,
                                 const target::Target& target, const std::function<Bytes()>& make) {
  const std::string compiler = builder.identity();
  const std::string folder = compiler.empty() ? "" : default_cache_folder();
  const std::string key = fingerprint_list({compiler, target.name, std::string(input)});
  if (const std::string code = load_finalized(folder, key); !code.empty()) {
    return Bytes::copy(code.data(), code.size());
  }
  if (!make) return std::nullopt;
  Bytes code = make();
  store_finalized(folder, key, code.text());
  return code;
}

bool finalize(module::Program& program, const target::Target& target, const Builder& builder,
              bool allow_compile) {
  std::optional<module::Module> test = known_answer_test(program);
  if (test && !finalize(test->programs[0].program, target, builder, allow_compile)) return false;
  if (!program.kernels.empty()) {
    std::function<Bytes()> make;
    if (allow_compile) make = [&] { return builder.finalize(program, target, current_watcher()); };
    std::optional<Bytes> image = cached_code(builder, identity_of_code(program), target, make);
    if (!image) return false;
    program.image = std::move(*image);
  }
  program.target = target;
  if (test) attach_known_answer_test(program, *test);
  return true;
}

}  // namespace anyshape::runtime
