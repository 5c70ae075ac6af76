// Rewrites a model's bytes with its large tensors moved out.

#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "onnx/import/import.h"
#include "onnx/proto/nesting.h"
#include "onnx/proto/proto.h"
#include "onnx/proto/tensor_reader.h"
#include "onnx/proto/wire.h"

namespace anyshape::onnx {
namespace {

constexpr size_t smallest_weight_bytes = 1024;

/// Nodes' notes, in which exporters keep whole stack traces, and the hints about inner values.
bool is_dropped(Message parent, uint32_t field) {
  if (parent == Message::node) return field == 6 || field == 9;
  return parent == Message::graph && field == 13;
}

class Detacher {
 public:
  explicit Detacher(const Source& source) : tensors_(source) {}

  std::string rewrite(Message kind, std::string_view message) {
    if (kind == Message::tensor) return rewrite_tensor(message);
    std::string result;
    protozero::pbf_reader reader = wire::open(message);
    for (const char* first = message.data(); reader.next(); first = reader.data().data()) {
      if (const auto child = child_of(kind, reader.tag_and_type())) {
        const uint32_t field = reader.tag();
        protozero::pbf_writer(result).add_message(field, rewrite(*child, wire::text(reader)));
      } else {
        const bool is_kept = !is_dropped(kind, reader.tag());
        reader.skip();
        if (is_kept) result.append(first, reader.data().data());
      }
    }
    return result;
  }

  std::vector<Bytes> take_weights() { return std::move(weights_); }

 private:
  std::string rewrite_tensor(std::string_view message) {
    std::string_view name;
    int64_t type = 0;
    for (protozero::pbf_reader reader = wire::open(message); reader.next();) {
      if (reader.tag_and_type() == wire::nested(8)) {
        name = wire::text(reader);
      } else if (reader.tag_and_type() == wire::varint(2)) {
        type = reader.get_int64();
      } else {
        reader.skip();
      }
    }
    // Strings have no external form, and a model that imports uses no other type that is unknown.
    if (!dtype_from_onnx(type)) return std::string(message);

    const Array array = tensors_.read_packed(message);
    std::string result;
    protozero::pbf_writer writer(result);
    for (const int64_t extent : array.shape) writer.add_int64(1, extent);
    writer.add_int64(2, type);
    writer.add_string(8, std::string(name));
    if (array.bytes.size < smallest_weight_bytes) {
      writer.add_bytes(9, std::string(array.bytes.text()));
      return result;
    }
    std::string entry;
    protozero::pbf_writer(entry).add_string(1, "location");
    protozero::pbf_writer(entry).add_string(2, std::to_string(weights_.size()));
    writer.add_message(13, entry);
    writer.add_enum(14, 1);
    weights_.push_back(array.bytes);
    return result;
  }

  TensorReader tensors_;
  std::vector<Bytes> weights_;
};

}  // namespace

Detached detach_weights(const Source& source) {
  parse_model(source.model);  // Reports damage, and bounds the depth of the rewriting.
  Detacher detacher(source);
  try {
    const std::string model = detacher.rewrite(Message::model, source.model.text());
    return {Bytes::copy(model.data(), model.size()), detacher.take_weights()};
  } catch (const protozero::exception&) {
    fail(ErrorCode::invalid_model, "a tensor is truncated or damaged");
  }
}

}  // namespace anyshape::onnx
