// The part of the Builder that picks the finished function, and its regions, out of all it has
// made.

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "onnx/import/builder.h"
#include "tensor/rewrite.h"
#include "tensor/statements.h"

namespace anyshape::onnx {
namespace {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Value;

Scalar body_of_elements(const Shape& shape, const std::vector<Scalar>& elements) {
  const auto is_first = [&](const Scalar& other) { return tensor::same(other, elements[0]); };
  if (std::all_of(elements.begin(), elements.end(), is_first)) return elements[0];
  const Expr position =
      tensor::linear_index(tensor::output_axes(shape), tensor::row_major_strides(shape));
  return tensor::choose(position, elements);
}

DType without_strings(DType type) { return type == DType::string ? DType::i64 : type; }

}  // namespace

class Builder::Finisher {
 public:
  explicit Finisher(Builder& builder)
      : all_(builder.function_),
        notes_(builder.notes_),
        members_(builder.regions_ + 1),
        sites_(all_.index_sites.size(), -1) {}

  Function run(std::vector<tensor::Output> outputs) {
    find_members(outputs);
    Function result;
    Names names;
    add_members(result, names, 0);
    for (tensor::Output& output : outputs) output.value = find(result, names, output.value);
    result.outputs = std::move(outputs);
    result.index_sites = std::move(used_sites_);
    tensor::share_index_sites(result);
    return result;
  }

 private:
  /// Where values stand in the function that is being made.
  using Names = std::map<Value, Value>;

  /// A known value has no operands, so each region that uses it rematerialises it.
  bool is_known(Value value) const {
    return all_[value].kind == OpKind::constant || notes_[value].elements;
  }

  void find_members(const std::vector<tensor::Output>& outputs) {
    std::vector<bool> needed(all_.size());
    std::vector<bool> is_used(members_.size());
    is_used[0] = true;
    for (const tensor::Output& output : outputs) needed[output.value] = true;
    for (Value value = all_.size(); value-- > 0;) {
      const Op& op = all_[value];
      const bool stays =
          op.kind == OpKind::input || op.kind == OpKind::result || tensor::is_statement(op);
      if (!needed[value] && !(stays && is_used[notes_[value].region])) continue;
      members_[notes_[value].region].push_back(value);
      for (const Value operand : op.operands) needed[operand] = true;
      for (const Region& region : notes_[value].regions) is_used[region.number] = true;
    }
    for (std::vector<Value>& members : members_) {
      std::reverse(members.begin(), members.end());
      put_checks_first(members);
    }
  }

  /// An operator may state a requirement after building what relies on it, so each check is hoisted
  /// to just after the last operation that can bind one of its symbols.
  void put_checks_first(std::vector<Value>& members) const {
    const auto is_input = [&](Value value) { return all_[value].kind == OpKind::input; };
    auto place = std::stable_partition(members.begin(), members.end(), is_input);
    for (auto member = place; member != members.end(); ++member) {
      const Op& op = all_[*member];
      if (op.kind == OpKind::check || op.kind == OpKind::define) {
        std::rotate(place++, member, member + 1);
      } else if (op.kind == OpKind::result || tensor::is_statement(op)) {
        place = member + 1;
      }
    }
  }

  void find_captures(const Region& region, Value first, std::set<Value>& captures) const {
    const auto note = [&](Value value) {
      if (value < first && !is_known(value)) captures.insert(value);
    };
    for (const Tensor& output : region.outputs) note(output.value);
    for (const Value member : members_[region.number]) {
      std::for_each(all_[member].operands.begin(), all_[member].operands.end(), note);
      for (const Region& inner : notes_[member].regions) find_captures(inner, first, captures);
    }
  }

  Value find(Function& function, Names& names, Value value) {
    if (const auto found = names.find(value); found != names.end()) return found->second;
    if (!is_known(value)) internal_error("a value is used outside the region that makes it");
    return add(function, names, value);
  }

  void add_members(Function& function, Names& names, int region) {
    for (const Value member : members_[region]) {
      if (!names.contains(member)) add(function, names, member);
    }
  }

  Function make_region(const Region& region, const std::set<Value>& captures) {
    Function function;
    Names names;
    for (const Value member : members_[region.number]) {
      if (all_[member].kind == OpKind::input) add(function, names, member);
    }
    for (const Value value : captures) {
      names[value] = function.add(
          tensor::input_op("captured", without_strings(all_[value].type), all_[value].shape));
    }
    add_members(function, names, region.number);
    for (const Tensor& output : region.outputs) {
      function.outputs.push_back({"result", find(function, names, output.value)});
    }
    return function;
  }

  void add_regions(Op& op, const std::vector<Region>& regions) {
    op.operands.resize(op.kind == OpKind::loop ? regions[0].outputs.size() : 0);
    std::set<Value> captures;
    for (const Region& region : regions) find_captures(region, region.first, captures);
    op.operands.insert(op.operands.end(), captures.begin(), captures.end());
    op.regions.clear();
    for (const Region& region : regions) {
      op.regions.push_back(std::make_shared<const Function>(make_region(region, captures)));
    }
  }

  int renumbered_site(int site) {
    if (sites_[site] < 0) {
      sites_[site] = static_cast<int>(used_sites_.size());
      used_sites_.push_back(all_.index_sites[site]);
    }
    return sites_[site];
  }

  Value add(Function& function, Names& names, Value value) {
    Op op = all_[value];
    const Notes& notes = notes_[value];
    if (notes.elements) op.body = body_of_elements(op.shape, *notes.elements);
    op.type = without_strings(op.type);
    if (!notes.regions.empty()) add_regions(op, notes.regions);
    for (Value& operand : op.operands) operand = find(function, names, operand);
    if (op.kind == OpKind::compute) {
      op.body = tensor::rewrite(op.body, [&](tensor::ScalarNode node) {
        node.type = without_strings(node.type);
        if (node.op == ScalarOp::load) node.source = names.at(node.source);
        if (node.op == ScalarOp::checked_index) node.source = renumbered_site(node.source);
        return tensor::make(std::move(node));
      });
    }
    return names[value] = function.add(std::move(op));
  }

  const Function& all_;
  const std::vector<Notes>& notes_;
  /// For each region, what it needs of its own operations, in order.
  std::vector<std::vector<Value>> members_;
  std::vector<int> sites_;
  std::vector<std::string> used_sites_;
};

Function Builder::finish(std::vector<tensor::Output> outputs) {
  Function function = Finisher(*this).run(std::move(outputs));
  function.checks = facts_.checks();
  return function;
}

}  // namespace anyshape::onnx
