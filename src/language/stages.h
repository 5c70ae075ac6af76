#pragma once

#include "language/source.h"

namespace anyshape::language {

/// The group that a schedule works on, with its tensors found by their names.
class Stages {
 public:
  /// `group` has the names of `kernel`, whose tokens point into `text`.
  Stages(std::string_view text, const KernelSource& kernel, tensor::Function group)
      : text_(text), group_(std::move(group)), definitions_(kernel.definitions) {}

  /// Applies `directive` if it is an `inline`, `cache_read` or `cache_write`, and says whether it
  /// was.
  bool restructure(const Directive& directive);

  const tensor::Function& group() const { return group_; }
  const Definition& definition(tensor::Value stage) const;
  /// The stage called `name`. Fails at `place` if that is an input.
  tensor::Value stage(std::string_view name, const sym::Token& place) const;

  [[noreturn]] void fail(const sym::Token& place, std::string_view reason) const;

 private:
  tensor::Value find(std::string_view name, const sym::Token& place) const;
  void name_new_stage(tensor::Value stage, const sym::Token& name, std::vector<std::string> axes);
  void inline_stage(const sym::Token& name);
  void cache_read(const Directive& directive);
  void cache_write(const Directive& directive);

  std::string_view text_;
  tensor::Function group_;
  std::map<std::string, Definition> definitions_;
};

}  // namespace anyshape::language
