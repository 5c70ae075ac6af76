#pragma once

#include <protozero/pbf_writer.hpp>
#include <string>
#include <utility>
#include <vector>

#include "onnx/import/import.h"

namespace anyshape::testing {

/// Writes small ONNX models, well-formed or not.
class ModelWriter {
 public:
  using Names = std::vector<std::string>;
  using Integers = std::vector<int64_t>;

  /// A dimension that starts with a digit or a minus is a size, and any other a name.
  ModelWriter& input(const std::string& name, const Names& shape, int type = 1) {
    std::string dimensions;
    for (const std::string& dimension : shape) {
      const bool is_size = dimension.find_first_of("-0123456789") == 0;
      dimensions += field(1, is_size ? number(1, std::stoll(dimension)) : field(2, dimension));
    }
    return add(11, field(1, name) + field(2, field(1, number(1, type) + field(2, dimensions))));
  }

  ModelWriter& output(const std::string& name) { return add(12, field(1, name)); }

  /// `contents` are further fields of the TensorProto.
  ModelWriter& tensor(const std::string& name, int type, const Integers& shape,
                      const std::string& contents) {
    return add(5, field(8, name) + number(2, type) + numbers(1, shape) + contents);
  }

  ModelWriter& integers(const std::string& name, const Integers& values) {
    return tensor(name, 7, {std::ssize(values)}, numbers(7, values));
  }

  ModelWriter& zeros(const std::string& name, const Integers& shape) {
    size_t bytes = sizeof(float);
    for (const int64_t extent : shape) bytes *= extent;
    return tensor(name, 1, shape, field(9, std::string(bytes, '\0')));
  }

  /// The node is named after its output. An attribute of one integer is written as no list.
  ModelWriter& node(const std::string& output, const std::string& type, const Names& inputs,
                    const std::vector<std::pair<std::string, Integers>>& attributes = {}) {
    std::string message = field(2, output) + field(3, output) + field(4, type);
    for (const std::string& input : inputs) message += field(1, input);
    for (const auto& [name, values] : attributes) {
      message += field(5, field(1, name) + numbers(values.size() == 1 ? 3 : 8, values));
    }
    return add(1, message);
  }

  std::string bytes(int opset = 21) const { return field(7, graph_) + field(8, number(2, opset)); }
  onnx::Source source(int opset = 21) const { return {own(bytes(opset))}; }

  static Bytes own(const std::string& text) { return Bytes::copy(text.data(), text.size()); }

  static std::string field(uint32_t tag, const std::string& contents) {
    std::string message;
    protozero::pbf_writer(message).add_bytes(tag, contents);
    return message;
  }

  static std::string number(uint32_t tag, int64_t value) {
    std::string message;
    protozero::pbf_writer(message).add_int64(tag, value);
    return message;
  }

  static std::string numbers(uint32_t tag, const Integers& values) {
    std::string message;
    for (const int64_t value : values) message += number(tag, value);
    return message;
  }

 private:
  ModelWriter& add(uint32_t tag, const std::string& message) {
    graph_ += field(tag, message);
    return *this;
  }

  std::string graph_;
};

}  // namespace anyshape::testing
