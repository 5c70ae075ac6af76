#include "onnx/import/coverage.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "onnx/import/node.h"
#include "onnx/operators/registry.h"

namespace anyshape::onnx {
namespace {

constexpr int newest_opset = 29;

/// The opset before which an operator's inputs or defaults had another meaning. The other
/// differences of early opsets lie in attributes, and an attribute that is not read is refused.
int oldest_opset(const NodeProto& node) {
  static const std::map<std::string_view, int> opsets{{"BatchNormalization", 7},
                                                      {"Cast", 6},
                                                      {"Concat", 4},
                                                      {"Dropout", 7},
                                                      {"GRU", 7},
                                                      {"GlobalLpPool", 2},
                                                      {"LSTM", 7},
                                                      {"LpPool", 2},
                                                      {"PRelu", 7},
                                                      {"Pad", 2},
                                                      {"RNN", 7},
                                                      {"Selu", 6},
                                                      {"Split", 2},
                                                      {"Tile", 6},
                                                      {"Upsample", 7}};
  const auto found = opsets.find(node.type);
  return node.domain.empty() && found != opsets.end() ? found->second : 1;
}

void count_unsupported(const GraphProto& graph, int opset, std::map<std::string, int>& counts) {
  for (const NodeProto& node : graph.nodes) {
    if (find_operator(node.domain, node.type) == nullptr) {
      ++counts[fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.type)];
    } else if (opset != 0 && opset < oldest_opset(node)) {
      ++counts[fmt::format("{} before opset {}", node.type, oldest_opset(node))];
    }
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph != nullptr) count_unsupported(*attribute.graph, opset, counts);
    }
  }
}

}  // namespace

void check_coverage(const ModelProto& model) {
  // The opset is checked first, since an unsupported one explains why its operators are unknown.
  if (model.opset > newest_opset) {
    unsupported(
        "the model uses opset {}, and 1 to {} are supported; onnx.version_converter can change it",
        model.opset, newest_opset);
  }
  std::map<std::string, int> counts;
  count_unsupported(model.graph, model.opset, counts);
  if (!counts.empty()) {
    unsupported("the model uses operators that are not supported: {}",
                join(counts, [](const auto& entry) {
                  return fmt::format("{} ({} node{})", entry.first, entry.second,
                                     entry.second == 1 ? "" : "s");
                }));
  }
  const std::vector<NodeProto>& nodes = model.graph.nodes;
  const bool needs_none = !nodes.empty() && std::ranges::all_of(nodes, [](const NodeProto& node) {
    return node.domain == "ai.onnx.ml";
  });
  if (model.opset == 0 && !needs_none) invalid("the model names no opset; it may be truncated");
}

}  // namespace anyshape::onnx
