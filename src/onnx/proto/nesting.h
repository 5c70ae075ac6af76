#pragma once

#include <optional>

#include "onnx/proto/wire.h"

namespace anyshape::onnx {

enum class Message { model, function, graph, node, attribute, sparse_tensor, tensor };

/// The kind of message in a field that may lead to a tensor.
inline std::optional<Message> child_of(Message parent, uint32_t field) {
  using wire::nested;
  if (parent == Message::model && field == nested(7)) return Message::graph;
  if (parent == Message::model && field == nested(25)) return Message::function;
  if (parent == Message::function && field == nested(7)) return Message::node;
  if (parent == Message::function && field == nested(11)) return Message::attribute;
  if (parent == Message::graph && field == nested(1)) return Message::node;
  if (parent == Message::graph && field == nested(5)) return Message::tensor;
  if (parent == Message::node && field == nested(5)) return Message::attribute;
  if (parent == Message::attribute && field == nested(5)) return Message::tensor;
  if (parent == Message::attribute && field == nested(6)) return Message::graph;
  if (parent == Message::graph && field == nested(15)) return Message::sparse_tensor;
  if (parent == Message::attribute && field == nested(22)) return Message::sparse_tensor;
  if (parent == Message::sparse_tensor && (field == nested(1) || field == nested(2)))
    return Message::tensor;
  return std::nullopt;
}

}  // namespace anyshape::onnx
