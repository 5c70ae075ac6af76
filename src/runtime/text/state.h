#pragma once

// Within a run a string is a handle, so kernels move and compare strings as integers. Only a
// model's ports and its host calls see the text.

#include <map>
#include <memory>
#include <vector>

#include "base/string_table.h"
#include "module/plan.h"
#include "module/signature.h"
#include "runtime/text/regex.h"

namespace anyshape::runtime {

/// What all the runs of a model share.
class TextModel {
 public:
  /// Null if it has neither strings nor host calls.
  static std::unique_ptr<const TextModel> of(const module::Signature& signature,
                                             const module::Plan& plan);

  const StringTable& constants() const { return constants_; }
  /// For a pattern that a host call names.
  const Regex& regex(int64_t pattern) const { return regexes_.at(pattern); }

 private:
  /// False if there is no host call.
  bool compile_patterns(const std::vector<module::Step>& steps);

  StringTable constants_;
  std::map<int64_t, Regex> regexes_;
};

class TextRun {
 public:
  explicit TextRun(const TextModel& model) : model(model), strings(&model.constants()) {}

  size_t bytes() const { return strings.bytes() + list_items.size() * sizeof(int64_t); }

  const TextModel& model;
  StringTable strings;
  std::vector<int64_t> list_items;
};

}  // namespace anyshape::runtime
