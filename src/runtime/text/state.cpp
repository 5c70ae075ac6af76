#include "runtime/text/state.h"

#include <algorithm>

#include "module/host_routines.h"

namespace anyshape::runtime {

std::unique_ptr<const TextModel> TextModel::of(const module::Signature& signature,
                                               const module::Plan& plan) {
  auto text = std::make_unique<TextModel>();
  for (const std::string& constant : signature.strings) text->constants_.intern(constant);
  const auto has_strings = [](const std::vector<module::DeclaredTensor>& ports) {
    return std::ranges::count(ports, DType::string, &module::DeclaredTensor::type) > 0;
  };
  const bool is_needed = text->compile_patterns(plan.steps) || has_strings(signature.inputs) ||
                         has_strings(signature.outputs);
  return is_needed ? std::move(text) : nullptr;
}

bool TextModel::compile_patterns(const std::vector<module::Step>& steps) {
  bool has_call = false;
  for (const module::Step& step : steps) {
    for (const auto& block : step.blocks) has_call = compile_patterns(block) || has_call;
    if (step.kind != module::StepKind::host_call) continue;
    has_call = true;
    const auto routine = static_cast<module::HostRoutine>(step.values[0].offset());
    if (routine < module::HostRoutine::full_match) continue;
    for (size_t i = 2; i < step.values.size(); ++i) {
      const int64_t pattern = step.values[i].offset();
      regexes_.try_emplace(pattern, constants_.at(pattern));
    }
  }
  return has_call;
}

}  // namespace anyshape::runtime
