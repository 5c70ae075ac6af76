#include "cli/feed.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <set>

#include "base/error.h"
#include "base/mix.h"
#include "base/narrow.h"
#include "base/text.h"
#include "cli/tensor_file.h"
#include "tensor/arithmetic.h"

namespace anyshape::cli {
namespace {

using Sizes = std::vector<std::optional<int64_t>>;

size_t symbol_position(const runtime::InputBinder& binder, const sym::Expr& extent) {
  const auto& symbols = binder.symbols();
  return std::ranges::find(symbols, extent, &runtime::InputBinder::Symbol::expr) - symbols.begin();
}

std::string flag_name(const module::Signature& signature, size_t input, size_t axis) {
  const module::DeclaredTensor& tensor = signature.inputs[input];
  const bool named = axis < tensor.shape.size() && !tensor.shape[axis].name.empty();
  return named ? tensor.shape[axis].name : fmt::format("{}:{}", tensor.name, axis);
}

Array made_up(DType type, std::vector<int64_t> shape, uint64_t seed, int64_t integer) {
  std::vector<std::byte> bytes(runtime::byte_count(type, shape));
  const size_t size = size_of(type);
  for (size_t offset = 0; offset < bytes.size(); offset += size) {
    constexpr uint64_t steps = 1U << 24U;
    const double uniform = static_cast<double>(mix(mix(seed, offset), 0) % steps) * 2 / steps - 1;
    const double value = is_real(type) ? uniform : static_cast<double>(integer);
    const uint64_t bits = tensor::compute_bits(tensor::ScalarOp::cast, type, DType::f64,
                                               std::array{std::bit_cast<uint64_t>(value)});
    std::memcpy(&bytes[offset], &bits, size);
  }
  return {type, std::move(shape), Bytes::own(std::move(bytes))};
}

void add_sizes_of_files(const runtime::Model& model, const Feed& feed, Sizes& sizes) {
  const runtime::InputBinder& binder = model.sizer().binder();
  for (const auto& [name, array] : feed) {
    const module::Port& port = model.stored().program.run.inputs[binder.position_of(name)];
    for (size_t axis = 0; axis < std::min(port.shape.size(), array.shape.size()); ++axis) {
      if (port.shape[axis].is_constant()) continue;
      std::optional<int64_t>& size = sizes[symbol_position(binder, port.shape[axis])];
      if (!size) size = array.shape[axis];
    }
  }
}

std::vector<int64_t> complete(const runtime::Model& model, const Sizes& sizes,
                              const std::vector<Guess>& guesses) {
  const auto& symbols = model.sizer().binder().symbols();
  const auto with = [&](Guess guess) {
    std::vector<int64_t> values;
    values.reserve(sizes.size());
    for (size_t i = 0; i < sizes.size(); ++i) {
      values.push_back(
          sizes[i].value_or(symbols[i].axis == 0 ? guess.first_axis : guess.other_axes));
    }
    return values;
  };
  std::vector<std::string> flags;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i]) continue;
    flags.push_back("--dim " + flag_name(model.signature(), symbols[i].input, symbols[i].axis) +
                    "=N");
  }
  if (flags.empty()) {
    model.sizer().size(with({}));
    return with({});
  }
  for (const Guess& guess : guesses) {
    try {
      model.sizer().size(with(guess));
      return with(guess);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next guess may do.
    }
  }
  fail(ErrorCode::invalid_input, "to make up inputs, give {}", join(flags));
}

bool accepts(runtime::Model& model, const Feed& feed) {
  try {
    model.run(inputs_of(feed));
    return true;
  } catch (const Error& error) {
    return error.code() != ErrorCode::invalid_input;
  }
}

}  // namespace

std::vector<runtime::Input> inputs_of(const Feed& feed) {
  std::vector<runtime::Input> inputs;
  for (const auto& [name, array] : feed) inputs.push_back(runtime::Input::of(name, array));
  return inputs;
}

std::string type_text(const Array& array) {
  return std::string(onnx_name(array.type)) + sizes_text(array.shape);
}

void print_inputs(const Feed& feed) {
  for (const auto& [name, array] : feed) fmt::print("input '{}': {}\n", name, type_text(array));
}

Sizes given_sizes(const module::Plan& plan, const module::Signature& signature,
                  const runtime::InputBinder& binder,
                  const std::map<std::string, int64_t>& dimensions) {
  Sizes sizes(binder.symbols().size());
  std::set<std::string> known;
  for (size_t input = 0; input < plan.inputs.size(); ++input) {
    const module::Port& port = plan.inputs[input];
    for (size_t axis = 0; axis < port.shape.size(); ++axis) {
      const sym::Expr& extent = port.shape[axis];
      for (const std::string& name :
           {flag_name(signature, input, axis), fmt::format("{}:{}", port.name, axis)}) {
        known.insert(name);
        const auto given = dimensions.find(name);
        if (given == dimensions.end()) continue;
        std::optional<int64_t> fixed = extent.constant();
        auto& size = fixed ? fixed : sizes[symbol_position(binder, extent)];
        if (size.value_or(given->second) != given->second) {
          fail(ErrorCode::invalid_input, "--dim {}={}: input '{}' must have size {} on axis {}",
               name, given->second, port.name, size.value_or(0), axis);
        }
        size = given->second;
      }
    }
  }
  for (const auto& [name, size] : dimensions) {
    if (known.contains(name)) continue;
    const std::string open = join(binder.symbols(), [&](const auto& symbol) {
      return flag_name(signature, symbol.input, symbol.axis);
    });
    fail(ErrorCode::invalid_input, "the inputs have no dimension '{}'; {}", name,
         open.empty() ? "their sizes are fixed" : "they have " + open);
  }
  return sizes;
}

Feed make_feed(runtime::Model& model, const Arguments& arguments,
               const std::vector<Guess>& guesses) {
  const module::Plan& plan = model.stored().program.run;
  const runtime::InputBinder& binder = model.sizer().binder();
  Feed files;
  for (const auto& [name, path] : arguments.input_files) files[name] = read_tensor_file(path);
  // Someone who gives files and no sizes has forgotten any input that is missing.
  if (!files.empty() && arguments.dimensions.empty()) return files;

  Sizes sizes = given_sizes(plan, model.signature(), binder, arguments.dimensions);
  add_sizes_of_files(model, files, sizes);
  const std::vector<int64_t> values = complete(model, sizes, guesses);
  bool has_integers = false;
  const auto filled_with = [&](int64_t integer) {
    Feed feed = files;
    for (const module::Port& port : plan.inputs) {
      if (feed.contains(port.name)) continue;
      std::vector<int64_t> shape;
      shape.reserve(port.shape.size());
      for (const sym::Expr& extent : port.shape) {
        shape.push_back(extent.is_constant() ? extent.offset()
                                             : values[symbol_position(binder, extent)]);
      }
      has_integers = has_integers || !is_real(port.type);
      feed.emplace(port.name, made_up(port.type, std::move(shape), feed.size(), integer));
    }
    return feed;
  };
  Feed feed = filled_with(1);
  return !has_integers || accepts(model, feed) ? feed : filled_with(0);
}

}  // namespace anyshape::cli
