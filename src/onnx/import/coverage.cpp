#include "onnx/import/coverage.h"

#include <map>

#include "base/text.h"
#include "onnx/import/node.h"
#include "onnx/operators/registry.h"

namespace anyshape::onnx {
namespace {

constexpr int oldest_opset = 7;
constexpr int newest_opset = 26;

void count_unsupported(const GraphProto& graph, std::map<std::string, int>& counts) {
  for (const NodeProto& node : graph.nodes) {
    if (find_operator(node.domain, node.type) == nullptr) {
      ++counts[fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.type)];
    }
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph != nullptr) count_unsupported(*attribute.graph, counts);
    }
  }
}

}  // namespace

void check_coverage(const ModelProto& model) {
  // The opset is checked first, since an unsupported one explains why its operators are unknown.
  if (model.opset != 0 && (model.opset < oldest_opset || model.opset > newest_opset)) {
    unsupported(
        "the model uses opset {}, and {} to {} are supported; onnx.version_converter can change it",
        model.opset, oldest_opset, newest_opset);
  }
  std::map<std::string, int> counts;
  count_unsupported(model.graph, counts);
  if (!counts.empty()) {
    unsupported("the model uses operators that are not supported: {}",
                join(counts, [](const auto& entry) {
                  return fmt::format("{} ({} node{})", entry.first, entry.second,
                                     entry.second == 1 ? "" : "s");
                }));
  }
  if (model.opset == 0) invalid("the model names no opset; it may be truncated");
}

}  // namespace anyshape::onnx
