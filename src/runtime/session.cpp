#include "runtime/session.h"

#include <algorithm>
#include <utility>

#include "base/os/threads.h"
#include "base/text.h"
#include "module/needs_constants.h"
#include "runtime/exec/wrong_guess.h"
#include "runtime/tensor.h"

namespace anyshape::runtime {
namespace {

using module::DeclaredTensor;
using module::PortKind;

constexpr ErrorCode invalid = ErrorCode::invalid_input;

/// Axes, positions and flags are scalars or short lists. Anything larger is data, which would cost
/// a compilation in every run.
constexpr int64_t most_constant_elements = 64;

std::string names_of(const std::vector<DeclaredTensor>& ports) {
  return join(ports, [](const DeclaredTensor& port) { return "'" + port.name + "'"; });
}

bool is_sequence(const DeclaredTensor& port) {
  return port.kind == PortKind::sequence || port.kind == PortKind::optional_sequence;
}

bool is_root(const Structure& structure) {
  return structure.input_ranks.empty() && structure.constants.empty() && structure.choices.empty();
}

/// Throws `otherwise` if it is too large to compile for.
Array constant_of(std::span<const Input> inputs, const std::string& name, const Error& otherwise) {
  const auto input = std::ranges::find(inputs, name, &Input::name);
  if (input == inputs.end()) fail(invalid, "input '{}' is missing", name);
  const bool is_short = input->shape.empty() ||
                        (input->shape.size() == 1 && input->shape[0] <= most_constant_elements);
  if (!is_short || input->type == DType::string) throw Error(otherwise);
  if (input->tensor != nullptr) return read(*input->tensor);
  std::vector<std::byte> bytes(byte_count(input->type, input->shape));
  copy_row_major(*input, bytes.data());
  return {input->type, {input->shape.begin(), input->shape.end()}, Bytes::own(std::move(bytes))};
}

/// As "with 'axes' = [0, 2], 'x' of rank 3: ".
std::string describe(const Structure& structure) {
  std::vector<std::string> parts;
  for (const auto& [name, array] : structure.constants) {
    std::vector<int64_t> values(array.bytes.size / sizeof(int64_t));
    std::ranges::copy(array.bytes.text().substr(0, values.size() * sizeof(int64_t)),
                      reinterpret_cast<char*>(values.data()));
    parts.push_back(array.type == DType::i64 ? fmt::format("'{}' = {}", name, sizes_text(values))
                                             : fmt::format("this '{}'", name));
  }
  for (const auto& [name, rank] : structure.input_ranks) {
    parts.push_back(fmt::format("'{}' of rank {}", name, rank));
  }
  return parts.empty() ? "" : "with " + join(parts) + ": ";
}

Results run_on(std::shared_ptr<Model> model, const Structure& structure,
               std::span<const Input> inputs, std::span<const NamedDestination> named,
               const std::atomic<bool>* cancel) {
  std::vector<Input> remaining;
  if (!structure.constants.empty()) {
    std::ranges::copy_if(inputs, std::back_inserter(remaining), [&](const Input& input) {
      return !structure.constants.contains(std::string(input.name));
    });
    inputs = remaining;
  }
  std::vector<Destination> destinations(named.empty() ? 0 : model->signature().outputs.size());
  std::vector<Tensor*> new_tensors;
  bool has_callers_memory = false;
  for (const auto& [output, destination] : named) {
    destinations[model->output_position(output)] = destination;
    const bool is_new = destination.tensor != nullptr && destination.tensor->device == nullptr;
    if (is_new) new_tensors.push_back(destination.tensor);
    has_callers_memory = has_callers_memory || !is_new;
  }
  try {
    std::vector<Array> outputs =
        model->run(inputs, {.cancel = cancel, .destinations = destinations});
    return {std::move(model), std::move(outputs)};
  } catch (const WrongGuess& error) {
    for (Tensor* tensor : new_tensors) *tensor = {};
    if (!error.may_have_written || !has_callers_memory) throw;
    // The outputs may overlap the inputs, so the run cannot start again.
    fail(invalid, "the data of this run changes a rank, so the run must allocate its outputs");
  }
}

}  // namespace

Session::Session(Source source, Options options)
    : variants_(std::move(source), std::move(options)) {
  try {
    first_ = open_model(variants_.source(), variants_.options());
  } catch (const module::NeedsConstants& error) {
    for (const DeclaredTensor& input : error.signature.inputs) {
      if (input.shape.size() > 1 && std::ranges::count(error.inputs, input.name) > 0) throw;
    }
    declared_ = error.signature;
    unspecialised_ = {nullptr, error, error.inputs};
    specialised_.insert(error.inputs.begin(), error.inputs.end());
  }
  inputs_ = signature().inputs;
  for (const auto& [declared, position] : signature().open_inputs) {
    if (declared.kind == PortKind::initializer) continue;
    inputs_.insert(inputs_.begin() + std::clamp<int64_t>(position, 0, std::ssize(inputs_)),
                   declared);
    specialised_.insert(declared.name);
  }
}

const Model& Session::model() const {
  if (first_ == nullptr) throw Error(unspecialised_.error.value());
  return *first_;
}

const DeclaredTensor* Session::open_input_of(std::string_view name) const {
  for (const module::OpenInput& input : signature().open_inputs) {
    const std::string& own = input.declared.name;
    if (name == own || (is_sequence(input.declared) && name.starts_with(own + "["))) {
      return &input.declared;
    }
  }
  return nullptr;
}

DType Session::input_type(std::string_view name) const {
  const auto found = std::ranges::find(inputs_, name, &DeclaredTensor::name);
  if (found != inputs_.end()) return found->type;
  if (const DeclaredTensor* open = open_input_of(name)) return open->type;
  if (inputs_.empty()) fail(invalid, "the model has no input '{}'; it takes none", name);
  fail(invalid, "the model has no input '{}'; its inputs are {}", name, names_of(inputs_));
}

void Session::require_output(std::string_view name) const {
  const std::vector<DeclaredTensor>& outputs = signature().outputs;
  if (std::ranges::find(outputs, name, &DeclaredTensor::name) != outputs.end()) return;
  fail(invalid, "the model has no output '{}'; its outputs are {}", name, names_of(outputs));
}

module::NamedSizes Session::ranks_of(std::span<const Input> inputs) const {
  module::NamedSizes ranks;
  if (signature().open_inputs.empty()) return ranks;
  std::set<const DeclaredTensor*> given;
  for (const Input& input : inputs) {
    if (first_ != nullptr && first_->sizer().binder().has(input.name)) continue;
    if (const DeclaredTensor* open = open_input_of(input.name)) {
      // A wrong rank is for the variant to report, and needs no variant of its own.
      ranks.emplace(input.name, open->has_rank ? open->shape.size() : input.shape.size());
      given.insert(open);
    } else {
      input_type(input.name);
    }
  }
  for (const module::OpenInput& input : signature().open_inputs) {
    const PortKind kind = input.declared.kind;
    if ((kind == PortKind::tensor || kind == PortKind::sequence) &&
        !given.contains(&input.declared)) {
      fail(invalid, "input '{}' is missing", input.declared.name);
    }
  }
  return ranks;
}

// With some values known, import gets further, and may need more.
std::shared_ptr<Model> Session::model_for(Structure& structure, std::span<const Input> inputs) {
  if (first_ != nullptr && is_root(structure)) return first_;
  for (;;) {
    const auto held = is_root(structure) ? nullptr : variants_.find_or_compile(structure);
    const Variant& variant = held == nullptr ? unspecialised_ : *held;
    if (variant.model != nullptr) return variant.model;
    const Error error = variant.error.value_or(Error(ErrorCode::internal, "a variant is empty"));
    const size_t known = structure.constants.size();
    for (const std::string& name : variant.needed_constants) {
      structure.constants.emplace(name, constant_of(inputs, name, error));
      const std::lock_guard lock(os::fork_safe_mutex());
      specialised_.insert(name);
    }
    if (structure.constants.size() > known) continue;
    const bool is_unsupported = error.code() == ErrorCode::unsupported && held != nullptr;
    fail(is_unsupported ? error.code() : invalid, "{}{}", describe(structure), error.what());
  }
}

// Those of the latest run, if their variant is at hand: a failed guess costs an exception.
module::NamedSizes Session::likely_choices(Structure structure) {
  if (!has_latest_choices_) return {};
  {
    const std::lock_guard lock(os::fork_safe_mutex());
    structure.choices = latest_choices_;
  }
  const auto variant = variants_.find(structure);
  return variant != nullptr && variant->model != nullptr ? structure.choices : module::NamedSizes();
}

Results Session::run(std::span<const Input> inputs, std::span<const NamedDestination> destinations,
                     const std::atomic<bool>* cancel) {
  Structure structure{ranks_of(inputs)};
  structure.choices = likely_choices(structure);
  bool is_from_latest = !structure.choices.empty();
  std::set<module::NamedSizes> tried;
  std::optional<Error> wrong_guess;
  for (bool is_retry = false;; is_retry = true) {
    try {
      Results results =
          run_on(model_for(structure, inputs), structure, inputs, destinations, cancel);
      if (is_retry) remember(structure.choices);
      return results;
    } catch (const WrongGuess& error) {
      // Starting from the first guesses again reaches the same variant for the same sizes.
      if (std::exchange(is_from_latest, false)) {
        structure.choices.clear();
        continue;
      }
      wrong_guess = error;
      tried.insert(structure.choices);
      structure.choices[std::to_string(error.choice)] = 1 - error.compiled_side;
      if (tried.contains(structure.choices)) {
        fail(ErrorCode::unsupported, "a rank changes between the iterations of a loop");
      }
    } catch (const Error& error) {
      if (!wrong_guess || error.code() != ErrorCode::unsupported) throw;
      fail(invalid, "{} ({})", wrong_guess->what(), error.what());
    }
  }
}

void Session::remember(const module::NamedSizes& choices) {
  const std::lock_guard lock(os::fork_safe_mutex());
  latest_choices_ = choices;
  has_latest_choices_ = !choices.empty();
}

std::set<std::string> Session::specialised_inputs() const {
  const std::lock_guard lock(os::fork_safe_mutex());
  return specialised_;
}

void Session::release_memory() {
  variants_.clear();
  if (first_ != nullptr) first_->release_memory();
}

}  // namespace anyshape::runtime
