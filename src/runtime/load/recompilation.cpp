#include "runtime/load/recompilation.h"

#include <algorithm>
#include <utility>

#include "base/os/threads.h"
#include "base/progress.h"
#include "module/dimension_names.h"

namespace anyshape::runtime {
namespace {

/// Whether trying again would fail in the same way.
bool is_lasting(const Error& error) {
  return error.code() != ErrorCode::cancelled && error.code() != ErrorCode::out_of_memory;
}

void check_sizes(const Sizer& sizer, std::span<const Input> inputs) {
  std::vector<const Input*> ordered;
  std::vector<int64_t> sizes;
  sizer.binder().bind(inputs, ordered, sizes);
  sizer.size(sizes);
}

}  // namespace

DimensionNames reused_names(const module::Signature& signature) {
  std::set<std::string_view> seen;
  DimensionNames reused;
  for (const module::DeclaredTensor& input : signature.inputs) {
    for (const module::DeclaredDimension& dimension : input.shape) {
      const std::string& name = dimension.name;
      if (module::names_one_size(name) && !seen.insert(name).second) reused.insert(name);
    }
  }
  return reused;
}

DimensionNames contradicted_names(const module::Signature& signature,
                                  std::span<const Input> inputs) {
  std::map<std::string_view, int64_t> sizes;
  DimensionNames contradicted;
  for (const module::DeclaredTensor& declared : signature.inputs) {
    const auto given = std::ranges::find(inputs, declared.name, &Input::name);
    if (given == inputs.end() || given->shape.size() != declared.shape.size()) return {};
    for (size_t axis = 0; axis < declared.shape.size(); ++axis) {
      const std::string& name = declared.shape[axis].name;
      const int64_t size = given->shape[axis];
      if (module::names_one_size(name) && sizes.try_emplace(name, size).first->second != size) {
        contradicted.insert(name);
      }
    }
  }
  return contradicted;
}

Recompiler::Recompiler(Source source, Options options, const module::Signature& signature)
    : source_(std::move(source)), options_(std::move(options)), signature_(signature) {}

std::shared_ptr<Model> Recompiler::model_for(std::span<const Input> inputs, const Error& refusal) {
  DimensionNames names = contradicted_names(signature_, inputs);
  if (names.empty()) return nullptr;
  try {
    const std::shared_ptr<const State> known = state();
    if (std::ranges::includes(known->names, names)) return known->model;
    source_.require_unchanged();
    const CompileMutex::Lock lock(compiling_);
    check_requirements(inputs);
    return compile(std::move(names));
  } catch (const Error& error) {
    if (!is_lasting(error)) throw;
    if (!options_.allow_compile || std::string_view(error.what()) == refusal.what()) return nullptr;
    fail(refusal.code(), "{} (if they are different sizes: {})", refusal.what(), error.what());
  }
}

void Recompiler::check_requirements(std::span<const Input> inputs) {
  if (!options_.allow_compile) return;
  if (!state()->is_imported) {
    State next = *state();
    next.is_imported = true;
    try {
      Compilable graph = compilable(source_, options_.compile);
      graph.options.separate_dimensions = reused_names(signature_);
      next.requirements = std::make_shared<const module::Plan>(
          options_.builder->requirements(graph.onnx, graph.options, current_watcher()));
    } catch (const Error& error) {
      // With fewer names separated, the model may still compile.
      if (!is_lasting(error)) throw;
    }
    publish(std::move(next));
  }
  if (const auto plan = state()->requirements) check_sizes(Sizer(*plan, {}, signature_, 1), inputs);
}

std::shared_ptr<Model> Recompiler::compile(DimensionNames names) {
  State next = *state();
  if (std::ranges::includes(next.names, names)) return next.model;
  // The set of separated names only grows, so there are no more compilations than names.
  names.insert(next.names.begin(), next.names.end());
  if (next.failures.contains(names)) throw Error(next.failures.at(names));
  Options options = options_;
  options.compile.separate_dimensions = names;
  try {
    next.model = open_model(source_, options);
  } catch (const Error& error) {
    if (is_lasting(error)) next.failures.emplace(names, error);
    publish(std::move(next));
    throw;
  }
  next.names = std::move(names);
  publish(next);
  return next.model;
}

void Recompiler::release_memory() {
  if (const std::shared_ptr<Model> model = state()->model) model->release_memory();
}

std::shared_ptr<const Recompiler::State> Recompiler::state() const {
  const std::lock_guard lock(os::fork_safe_mutex());
  return state_;
}

void Recompiler::publish(State state) {
  auto freed_after_unlocking = std::make_shared<const State>(std::move(state));
  const std::lock_guard lock(os::fork_safe_mutex());
  state_.swap(freed_after_unlocking);
}

}  // namespace anyshape::runtime
