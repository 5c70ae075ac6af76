#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/string_table.h"
#include "onnx/import/import.h"

namespace anyshape::onnx {

/// Zeros of `shape`, with `values` at `indices`.
struct SparseArray {
  std::vector<int64_t> shape;
  Array values{DType::f32, {0}};
  Array indices{DType::i64, {0}};
};

/// Decodes a source's TensorProtos, each once, and without a copy where the bytes allow.
class TensorReader {
 public:
  explicit TensorReader(const Source& source) : source_(source) {}

  /// `message` lies in the source's model.
  const Array& read(std::string_view message);
  /// The same, but with elements of under 8 bits still packed, as a file has them.
  Array read_packed(std::string_view message);
  /// From a SparseTensorProto.
  SparseArray read_sparse(std::string_view message);

  /// Holds the strings of all the tensors that have been read, whose elements are handles.
  StringTable& strings() { return strings_; }

  /// Where a tensor keeps its data, if it is intact and that is a file inside the model's folder.
  static std::optional<std::string> external_location(std::string_view message);

 private:
  struct Fields;
  Bytes contents(const Fields& fields, DType type, size_t size);
  Bytes external_contents(const Fields& fields, size_t size);

  const Source& source_;
  std::map<std::string, Bytes, std::less<>> files_;
  std::unordered_map<const char*, Array> arrays_;
  StringTable strings_;
};

/// Refuses a rank above the limit, as that of `owner`.
void require_rank_limit(size_t rank, std::string_view owner);

/// The type with the given TensorProto.DataType. Refuses the others by name, as those of `owner`.
DType element_type(int64_t code, std::string_view owner);

}  // namespace anyshape::onnx
