#include "cli/feed.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/mix.h"
#include "base/narrow.h"
#include "cli/arrays.h"
#include "cli/tensor_file.h"
#include "tensor/arithmetic.h"

namespace anyshape::cli {
namespace {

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

void report_inputs(const Feed& feed, Report& report) {
  Json list = Json::array();
  for (const auto& [name, array] : feed) {
    report.print("input '{}': {}", name, type_text(array));
    list.append(array_json(name, array));
  }
  report.set("inputs", std::move(list));
}

Feed make_feed(runtime::Model& model, const Arguments& arguments, std::span<const Guess> guesses) {
  const module::Plan& plan = model.stored().program.run;
  const runtime::InputBinder& binder = model.sizer().binder();
  Feed files;
  for (const auto& [name, path] : arguments.input_files) files[name] = read_tensor_file(path);
  // Someone who gives files and no sizes has forgotten any input that is missing.
  if (!files.empty() && arguments.dimensions.empty()) return files;

  Sizes sizes = given_sizes(plan, model.signature(), binder, arguments.dimensions);
  add_sizes_of_files(model, files, sizes);
  const std::vector<int64_t> values =
      complete_sizes(model.sizer(), model.signature(), sizes, guesses);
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
