#include "runtime/memory/tensor_placer.h"

#include <algorithm>

#include "base/text.h"
#include "module/gpu_alignment.h"

namespace anyshape::runtime {
namespace {

bool is_aligned(const Tensor& tensor) {
  return tensor.device->is_host() || tensor.address() % module::gpu_alignment == 0;
}

// Whether `tensor` has the strides of a row-major one that is `spare` longer on `axis`.
bool has_spare(const Tensor& tensor, int axis, int64_t spare) {
  std::vector<int64_t> room = tensor.shape;
  room[axis] += spare;
  const std::vector<int64_t> strides = row_major_strides(room);
  for (size_t i = 0; i < room.size(); ++i) {
    if (tensor.shape[i] != 1 && tensor.strides[i] != strides[i]) return false;
  }
  return true;
}

// The spare capacity on `axis` that the strides of `tensor` imply, or nothing if no stride depends
// on it.
std::optional<int64_t> implied_spare(const Tensor& tensor, int axis) {
  const int64_t step = row_major_strides(tensor.shape)[axis];
  for (int outer = axis; outer-- > 0;) {
    if (tensor.shape[outer] > 1) return tensor.strides[outer] / step - tensor.shape[axis];
  }
  return std::nullopt;
}

// Whether `past` already lies at the start of `present`, as a prefix along `axis`.
bool starts(const Input& past, const Tensor& present, int axis) {
  if (past.shape[axis] == 0) return true;
  if (past.tensor == nullptr || past.tensor->address() != present.address()) return false;
  for (size_t i = 0; i < past.shape.size(); ++i) {
    if (past.shape[i] != 1 && past.tensor->strides[i] != present.strides[i]) return false;
  }
  return true;
}

}  // namespace

TensorPlacer::TensorPlacer(const module::Plan& plan, const std::shared_ptr<Device>& device,
                           std::span<const Input* const> inputs,
                           std::span<const Destination> destinations)
    : plan_(plan),
      device_(device),
      inputs_(inputs),
      destinations_(destinations),
      outputs_(plan.outputs.size()),
      input_grows_(inputs.size()) {
  for (const Input* input : inputs) {
    if (input->tensor == nullptr || input->tensor->device == device) continue;
    require_on(*input->tensor, *device, fmt::format("input '{}'", input->name));
  }
  for (size_t i = 0; i < destinations.size(); ++i) {
    const Tensor* given = destinations[i].tensor;
    if (given == nullptr || given->device == nullptr) continue;
    const module::Port& port = plan.outputs[i];
    const std::string what = fmt::format("the tensor for output '{}'", port.name);
    require_on(*given, *device, what);
    require_writable(*given, what);
    if (given->type != port.type || given->shape.size() != port.shape.size()) {
      fail(ErrorCode::invalid_input, "{} has type {} and rank {}, but the model gives {} and {}",
           what, onnx_name(given->type), given->shape.size(), onnx_name(port.type),
           port.shape.size());
    }
    outputs_[i] = {given, true};
  }
  find_overlaps();
  for (const module::Growth& growth : plan.growths) {
    if (!spares_.emplace_back(spare_in_place(growth))) continue;
    for (const int input : growth.inputs) input_grows_[input] = true;
    for (const int output : growth.outputs) outputs_[output].grows = true;
  }
}

// A decoder has dozens of outputs, so only those whose extents meet are compared.
void TensorPlacer::find_overlaps() {
  std::vector<std::pair<Access, Output*>> places;
  for (Output& output : outputs_) {
    if (output.given != nullptr) places.emplace_back(output.given->extent(), &output);
  }
  std::ranges::sort(places, {}, [](const auto& place) { return place.first.begin; });
  for (auto first = places.begin(); first != places.end(); ++first) {
    for (auto later = first + 1; later != places.end() && later->first.begin < first->first.end;
         ++later) {
      if (!may_overlap(*first->second->given, *later->second->given)) continue;
      first->second->is_alone = later->second->is_alone = false;
    }
  }
}

std::optional<int64_t> TensorPlacer::spare_in_place(const module::Growth& growth) const {
  std::optional<int64_t> spare;
  for (size_t i = 0; i < growth.outputs.size(); ++i) {
    const Output& output = outputs_[growth.outputs[i]];
    if (!output.is_alone || output.given->is_empty() || !is_aligned(*output.given) ||
        !starts(*inputs_[growth.inputs[i]], *output.given, growth.axis)) {
      return std::nullopt;
    }
    if (!spare) spare = implied_spare(*output.given, growth.axis);
  }
  const auto fits = [&](int output) {
    return has_spare(*outputs_[output].given, growth.axis, spare.value_or(0));
  };
  if (spare.value_or(0) < 0 || !std::ranges::all_of(growth.outputs, fits)) return std::nullopt;
  return spare.value_or(0);
}

void TensorPlacer::bind_growths(std::vector<int64_t>& symbol_values) const {
  for (const std::optional<int64_t>& spare : spares_) {
    symbol_values.insert(symbol_values.end(), {spare ? 1 : 0, spare.value_or(0)});
  }
}

void TensorPlacer::require_shape(size_t output, std::span<const int64_t> shape) const {
  const Tensor* given = outputs_[output].given;
  if (given == nullptr || std::ranges::equal(given->shape, shape)) return;
  fail(ErrorCode::invalid_input, "output '{}' has the shape {}, but the tensor for it has {}",
       plan_.outputs[output].name, sizes_text(shape), sizes_text(given->shape));
}

void TensorPlacer::require_shapes(const SizedPlan& sized) const {
  for (size_t i = 0; i < sized.output_shapes.size(); ++i) require_shape(i, sized.output_shapes[i]);
  for (size_t i = 0; i < spares_.size(); ++i) {
    const module::Growth& growth = plan_.growths[i];
    for (size_t pair = 0; spares_[i] && pair < growth.outputs.size(); ++pair) {
      const std::span<const int64_t> past = inputs_[growth.inputs[pair]]->shape;
      std::vector<int64_t> shape(past.begin(), past.end());
      shape[growth.axis] = sized.grown_lengths[i];
      require_shape(growth.outputs[pair], shape);
    }
  }
}

bool TensorPlacer::has_shared() const {
  const auto is_shared = [](const Tensor* tensor) {
    return tensor != nullptr && tensor->memory.is_shared();
  };
  return std::ranges::any_of(inputs_, is_shared, &Input::tensor) ||
         std::ranges::any_of(outputs_, is_shared, &Output::given);
}

bool TensorPlacer::is_written_directly(const Output& output) const {
  return output.grows || (output.is_alone && output.given->is_row_major() &&
                          !output.given->is_empty() && is_aligned(*output.given));
}

uint64_t TensorPlacer::place_input(size_t input, Queue& queue, Budget& budget) {
  const Tensor& tensor = *inputs_[input]->tensor;
  const auto overwrites = [&](const Output& output) {
    return output.given != nullptr && may_overlap(*output.given, tensor) &&
           is_written_directly(output);
  };
  if (input_grows_[input] ||
      (tensor.is_row_major() && is_aligned(tensor) && std::ranges::none_of(outputs_, overwrites))) {
    return tensor.address();
  }
  const int64_t bytes = byte_count(tensor.type, tensor.shape);
  budget.charge(bytes);
  budget.hold(bytes);
  const Tensor& temporary = input_temporaries_.emplace_back(
      make_unwritten_tensor(device_, tensor.type, tensor.shape, !budget.is_limited()));
  queue_copy(queue, temporary, tensor);
  return temporary.address();
}

uint64_t TensorPlacer::place_output(size_t output, size_t bytes, OutputPool& pool,
                                    const Budget& budget) {
  Output& place = outputs_[output];
  // A Tensor of the wrong size is not written, and is refused later, when the output's shape is
  // known.
  if (place.grows || (is_written_directly(place) &&
                      std::cmp_equal(bytes, byte_count(place.given->type, place.given->shape)))) {
    return place.given->address();
  }
  if (device_->is_host()) {
    const std::shared_ptr<std::byte> memory = pool.take(bytes);
    place.own = {memory, host_address(memory.get()), bytes};
  } else {
    place.own = device_->allocate_tensor(bytes, !budget.is_limited());
  }
  return place.own.address;
}

size_t TensorPlacer::deliver(std::span<const Array> outputs, Queue& queue) {
  for (size_t i = 0; i < outputs.size(); ++i) require_shape(i, outputs[i].shape);
  size_t new_bytes = 0;
  bool has_copied = false;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Output& place = outputs_[i];
    if (place.own.address == 0) continue;
    new_bytes += place.own.size;
    Tensor made{device_, place.own, outputs[i].type, outputs[i].shape,
                row_major_strides(outputs[i].shape)};
    if (place.given == nullptr) {
      *destinations_[i].tensor = std::move(made);
    } else {
      queue_copy(queue, *place.given, made);
      has_copied = true;
    }
  }
  if (has_copied) queue.finish();
  return new_bytes;
}

}  // namespace anyshape::runtime
