#include "provider/partition.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "base/error.h"
#include "module/needs_constants.h"
#include "onnx/import/import.h"
#include "onnx/operators/registry.h"
#include "runtime/load/source.h"

namespace anyshape::provider {
namespace {

// Any value but a constant may have to pass between the two engines. They lay out strings, and
// elements of under 8 bits, differently.
bool is_usable(const ort::ValueInfo* value) {
  const ort::TensorInfo* info = tensor_type_of(value);
  const auto type = info == nullptr ? std::nullopt : dtype_from_onnx(ort::element_type(info));
  constexpr DType packed[] = {DType::u4, DType::i4, DType::f4e2m1, DType::u2, DType::i2};
  return type && (std::ranges::count(packed, *type) == 0 || ort::is_constant(value));
}

class Partitioner {
 public:
  explicit Partitioner(const ort::Graph* graph) : graph_(graph) {
    std::map<std::string_view, size_t> producers;
    for (const ort::Node* node : ort::graph_nodes(graph)) {
      Entry entry{node, operands_of(node), ort::node_outputs(node)};
      std::erase(entry.results, nullptr);
      for (const ort::ValueInfo* operand : entry.operands) {
        if (const auto found = producers.find(ort::value_name(operand)); found != producers.end()) {
          entry.producers.push_back(found->second);
          entries_[found->second].consumers.push_back(entries_.size());
          entry.is_constant &= entries_[found->second].is_constant;
        } else {
          entry.is_constant &= ort::is_constant(operand);
        }
      }
      for (const auto* result : entry.results) producers[ort::value_name(result)] = entries_.size();
      entry.is_ours = is_known(entry);
      entries_.push_back(std::move(entry));
    }
  }

  Partition run() {
    for (;;) {
      number_stages();
      std::set<int> stages;
      for (const Entry& entry : entries_) {
        if (entry.is_ours) stages.insert(entry.stage);
      }
      std::vector<Part> parts;
      bool all_import = true;
      for (const int stage : stages) {
        Part part = part_of(stage);
        if (part.outputs.empty()) continue;
        all_import &= imports(part, stage);
        parts.push_back(std::move(part));
      }
      if (all_import) return {std::move(parts), {reasons_.begin(), reasons_.end()}};
    }
  }

 private:
  struct Entry {
    const ort::Node* node;
    std::vector<const ort::ValueInfo*> operands;
    std::vector<const ort::ValueInfo*> results;
    std::vector<size_t> producers;
    std::vector<size_t> consumers;
    bool is_constant = true;  ///< It depends on no input.
    bool is_ours = false;
    int stage = 0;  ///< Even if it is ours. No edge leads to an earlier one.
  };

  bool is_known(const Entry& entry) {
    const char* claimed_by = ort::node_provider(entry.node);
    if (claimed_by != nullptr && claimed_by[0] != '\0') return false;
    const std::string_view domain = ort::node_domain(entry.node);
    const char* type = ort::node_type(entry.node);
    if (onnx::find_operator(domain, type) == nullptr) {
      reasons_.insert(
          fmt::format("{}{}{} is not supported", domain, domain.empty() ? "" : ".", type));
    } else if (!std::ranges::all_of(entry.operands, is_usable) ||
               !std::ranges::all_of(entry.results, is_usable)) {
      reasons_.insert(fmt::format("{} has a value that cannot pass between the engines", type));
    } else {
      return true;
    }
    return false;
  }

  void number_stages() {
    for (Entry& entry : entries_) {
      entry.stage = 0;
      for (const size_t i : entry.producers) entry.stage = std::max(entry.stage, entries_[i].stage);
      if ((entry.stage % 2 == 0) != entry.is_ours) ++entry.stage;
    }
    // A weight that is dequantised or transposed joins the part that uses it, and is folded there.
    for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
      if (!entry->is_ours || !entry->is_constant || entry->consumers.empty()) continue;
      const auto stage_of = [&](size_t i) { return entries_[i].stage; };
      entry->stage = stage_of(std::ranges::min(entry->consumers, {}, stage_of)) / 2 * 2;
    }
  }

  Part part_of(int stage) const {
    std::set<std::string_view> wanted;
    for (const auto* output : ort::graph_outputs(graph_)) wanted.insert(ort::value_name(output));
    for (const Entry& entry : entries_) {
      if (entry.stage == stage) continue;
      for (const auto* operand : entry.operands) wanted.insert(ort::value_name(operand));
    }
    Part part;
    std::set<std::string_view> defined;
    for (const Entry& entry : entries_) {
      if (entry.stage != stage) continue;
      part.nodes.push_back(entry.node);
      for (const ort::ValueInfo* operand : entry.operands) {
        if (ort::is_constant(operand)) continue;
        if (defined.insert(ort::value_name(operand)).second) part.inputs.push_back(operand);
      }
      for (const ort::ValueInfo* result : entry.results) {
        defined.insert(ort::value_name(result));
        if (wanted.contains(ort::value_name(result))) part.outputs.push_back(result);
      }
    }
    return part;
  }

  // If it does not, this gives up the node that the error names, or else all of the part.
  bool imports(const Part& part, int stage) {
    std::string reason;
    try {
      const runtime::Source source = runtime::source_of(as_model(graph_, part));
      onnx::import_model({source.bytes, source.open_external});
      return true;
    } catch (const module::NeedsConstants&) {
      return true;  // Its first run will compile it.
    } catch (const Error& error) {
      if (error.code() == ErrorCode::out_of_memory) throw;
      reason = error.what();
    }
    const auto is_named = [&](const Entry& entry) {
      return entry.stage == stage &&
             reason.find(fmt::format("node '{}'", label_of(entry.node))) != std::string::npos;
    };
    const bool names_one = std::ranges::any_of(entries_, is_named);
    for (Entry& entry : entries_) {
      if (names_one ? is_named(entry) : entry.stage == stage) entry.is_ours = false;
    }
    reasons_.insert(reason);
    return false;
  }

  const ort::Graph* graph_;
  std::vector<Entry> entries_;
  std::set<std::string> reasons_;
};

}  // namespace

Partition partition(const ort::Graph* graph) { return Partitioner(graph).run(); }

}  // namespace anyshape::provider
