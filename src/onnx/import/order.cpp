#include "onnx/import/order.h"

#include <unordered_set>

#include "base/error.h"

namespace anyshape::onnx {
namespace {

constexpr ErrorCode invalid = ErrorCode::invalid_model;

/// The names that a graph takes from the graphs around it, each with a description of one reader.
using Captures = std::map<std::string_view, std::string>;

class Sorter {
 public:
  explicit Sorter(GraphProto& graph) : graph_(graph), needs_(graph.nodes.size()) {
    for (const auto& entry : graph.initializers) given_.insert(entry.first);
    for (const ValueInfoProto& input : graph.inputs) given_.insert(input.name);
    for (const NodeProto& node : graph.nodes) {
      for (const std::string_view name : node.outputs) {
        if (name.empty()) continue;
        if (given_.contains(name) || !producers_.emplace(name, node.position).second) {
          fail(invalid, "{} defines '{}', which is already defined", describe(node), name);
        }
      }
    }
  }

  Captures run() {
    mark_live();
    for (int node = 0; node < static_cast<int>(states_.size()); ++node) {
      if (states_[node] == State::live) place(node);
    }
    graph_.nodes = std::move(ordered_);
    return std::move(captures_);
  }

 private:
  enum class State { dead, live, open, placed };

  void mark_live() {
    states_.assign(graph_.nodes.size(), State::dead);
    std::vector<int> pending;
    for (const ValueInfoProto& output : graph_.outputs) {
      resolve(output.name, pending, [] { return std::string("the list of outputs"); });
    }
    while (!pending.empty()) {
      const int position = pending.back();
      pending.pop_back();
      if (states_[position] == State::live) continue;
      states_[position] = State::live;
      const NodeProto& node = graph_.nodes[position];
      std::vector<int>& needs = needs_[position];
      for (const std::string_view name : node.inputs) {
        if (!name.empty()) resolve(name, needs, [&] { return describe(node); });
      }
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.graph == nullptr) continue;
        for (const auto& capture : Sorter(*attribute.graph).run()) {
          resolve(capture.first, needs, [&] { return capture.second; });
        }
      }
      pending.insert(pending.end(), needs.begin(), needs.end());
    }
  }

  template <typename Describe>
  void resolve(std::string_view name, std::vector<int>& needs, const Describe& describe_reader) {
    if (const auto found = producers_.find(name); found != producers_.end()) {
      needs.push_back(found->second);
    } else if (!given_.contains(name)) {
      captures_.try_emplace(name, describe_reader());
    }
  }

  // Without recursion, since a chain of nodes may be as long as the file.
  void place(int root) {
    std::vector<int> path{root};
    states_[root] = State::open;
    while (!path.empty()) {
      const int node = path.back();
      if (needs_[node].empty()) {
        states_[node] = State::placed;
        ordered_.push_back(std::move(graph_.nodes[node]));
        path.pop_back();
        continue;
      }
      const int next = needs_[node].back();
      needs_[node].pop_back();
      if (states_[next] == State::open) {
        fail(invalid, "the graph has a cycle through {}", describe(graph_.nodes[next]));
      }
      if (states_[next] == State::live) {
        states_[next] = State::open;
        path.push_back(next);
      }
    }
  }

  GraphProto& graph_;
  std::unordered_set<std::string_view> given_;
  std::unordered_map<std::string_view, int> producers_;
  std::vector<std::vector<int>> needs_;
  std::vector<State> states_;
  std::vector<NodeProto> ordered_;
  Captures captures_;
};

}  // namespace

void order_nodes(GraphProto& graph) {
  const Captures dangling = Sorter(graph).run();
  if (dangling.empty()) return;
  const auto& [name, reader] = *dangling.begin();
  fail(invalid, "{} names '{}', which no node, input or initializer defines", reader, name);
}

}  // namespace anyshape::onnx
