#include "generator.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "options.h"
#include "runtime/generate/generator.h"
#include "without_gil.h"

namespace anyshape::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using runtime::Generator;

std::unique_ptr<Generator> open_generator(const runtime::Source& source, const Options& options,
                                          int64_t context_length) {
  std::unique_ptr<Generator> generator;
  without_gil(
      [&] { generator = std::make_unique<Generator>(source, options.all, context_length); });
  return generator;
}

void start(Generator& generator, std::vector<runtime::Tokens> prompts,
           std::optional<int64_t> max_tokens, runtime::Tokens stop_tokens, double temperature,
           int64_t top_k, double top_p, std::optional<uint64_t> seed) {
  generator.start(std::move(prompts), {max_tokens.value_or(runtime::unlimited),
                                       std::move(stop_tokens),
                                       {temperature, top_k, top_p, seed}});
}

nb::object next(Generator& generator) {
  std::optional<runtime::GeneratedToken> made;
  without_gil([&] { made = generator.next(); });
  if (!made) return nb::none();
  return nb::make_tuple(made->sequence, made->token);
}

std::optional<int64_t> context_length(const Generator& generator) {
  const int64_t length = generator.context_length();
  return length == runtime::unlimited ? std::nullopt : std::optional(length);
}

}  // namespace

void define_generator(nb::module_& native) {
  nb::class_<Generator>(native, "Generator")
      .def("context_length", context_length)
      .def("reused_tokens", &Generator::reused_tokens)
      .def("start", start, "prompts"_a, "max_tokens"_a.none(), "stop_tokens"_a, "temperature"_a,
           "top_k"_a, "top_p"_a, "seed"_a.none())
      .def("next", next);
  native.def("open_generator", open_generator);
}

}  // namespace anyshape::python
