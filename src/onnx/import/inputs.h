#pragma once

#include <functional>
#include <string>
#include <vector>

#include "onnx/import/declarations.h"
#include "onnx/import/scope.h"

namespace anyshape::onnx {

/// A model's inputs as the tensors that its program takes, with a symbol for each open size.
class Inputs {
 public:
  /// Fills in the inputs of `model.signature`, which must outlive this.
  Inputs(ModelProto& model, const ImportOptions& options, const Sizes& sizes);

  /// Why there can be no program before a run has shown an input's form; else empty.
  const std::string& unknown_form() const { return unknown_form_; }
  /// Whether an optional is taken to be empty.
  bool has_empty_optional() const { return has_empty_optional_; }

  /// Dimensions of one name get one symbol if `may_share` allows. Gives whether any two do.
  bool add_symbols(Facts& facts, const std::function<bool(const std::string&)>& may_share);
  void define(Scope& scope, Builder& builder) const;

 private:
  /// A graph's input, and the first and the number of the signature's inputs that give it.
  struct Entry {
    const ValueInfoProto* info;
    size_t first;
    size_t count;
  };

  void declare(const ValueInfoProto& info, bool is_initializer);
  void declare_open(const ValueInfoProto& info, const module::DeclaredTensor& declared);
  bool add_if_given(module::DeclaredTensor tensor);

  module::Signature& signature_;
  const ImportOptions& options_;
  const Sizes& sizes_;
  std::vector<Entry> entries_;
  int position_ = 0;
  std::string unknown_form_;
  bool has_empty_optional_ = false;
  /// For each axis of each input in the signature, its symbol, or −1 if its size is fixed.
  std::vector<std::vector<int>> symbols_;
};

}  // namespace anyshape::onnx
