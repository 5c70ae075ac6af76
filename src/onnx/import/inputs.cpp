#include "onnx/import/inputs.h"

#include <map>
#include <set>
#include <span>

#include "module/dimension_names.h"
#include "onnx/proto/tensor_reader.h"

namespace anyshape::onnx {
namespace {

using module::DeclaredDimension;
using module::DeclaredTensor;
using module::PortKind;

/// Earlier files must list every initializer as an input, and so mean nothing by it.
constexpr int first_ir_with_overrides = 4;

bool is_sequence(ValueKind kind) {
  return kind == ValueKind::sequence || kind == ValueKind::optional_sequence;
}

PortKind port_kind(ValueKind kind) {
  if (kind == ValueKind::optional_sequence) return PortKind::optional_sequence;
  if (kind == ValueKind::sequence) return PortKind::sequence;
  return kind == ValueKind::optional ? PortKind::optional : PortKind::tensor;
}

}  // namespace

Inputs::Inputs(ModelProto& model, const ImportOptions& options, const Sizes& sizes)
    : signature_(model.signature), options_(options), sizes_(sizes) {
  std::set<std::string_view> seen;
  for (const ValueInfoProto& info : model.graph.inputs) {
    if (!seen.insert(info.name).second) invalid("the model has two inputs named '{}'", info.name);
    const bool is_initializer = model.graph.initializers.contains(info.name);
    const bool is_fixed = model.ir_version < first_ir_with_overrides ||
                          info.kind != ValueKind::tensor || !dtype_from_onnx(info.element_type);
    if (options.constants.contains(std::string(info.name)) || (is_initializer && is_fixed))
      continue;
    const size_t first = signature_.inputs.size();
    declare(info, is_initializer);
    const size_t count = signature_.inputs.size() - first;
    if (count > 0 || !is_initializer) entries_.push_back({&info, first, count});
  }
}

void Inputs::declare(const ValueInfoProto& info, bool is_initializer) {
  DeclaredTensor declared{std::string(info.name), declared_type(info, "input")};
  if (info.kind == ValueKind::map) {
    const DType keys = element_type(info.key_type, fmt::format("input '{}'", info.name));
    signature_.inputs.push_back({declared.name, declared.type, {{}}});
    signature_.inputs.push_back({declared.name + std::string(module::keys_suffix), keys, {{}}});
    position_ += 2;
    return;
  }
  declared.kind = is_initializer ? PortKind::initializer : port_kind(info.kind);
  declared.has_rank = info.shape && !is_sequence(info.kind);
  if (info.shape && declared.has_rank) {
    require_rank_limit(info.shape->size(), fmt::format("input '{}'", info.name));
    declared.shape = with_sizes(*info.shape, sizes_);
  }
  if (declared.kind == PortKind::tensor && declared.has_rank) {
    signature_.inputs.push_back(std::move(declared));
  } else {
    declare_open(info, declared);
  }
  if (!is_initializer) ++position_;
}

void Inputs::declare_open(const ValueInfoProto& info, const DeclaredTensor& declared) {
  signature_.open_inputs.push_back({declared, position_});
  bool is_given = false;
  if (is_sequence(info.kind)) {
    for (size_t i = 0;
         add_if_given({module::item_name(declared.name, i), declared.type, {}, {}, false}); ++i) {
      is_given = true;
    }
    is_given = is_given || add_if_given({declared.name, declared.type, {{0}}});
  } else {
    is_given = add_if_given(declared);
  }
  if (is_given || declared.kind == PortKind::initializer) return;
  if (declared.kind == PortKind::tensor) {
    unknown_form_ = fmt::format(
        "input '{}' declares no rank; give it a shape, whose sizes may be open", info.name);
  } else if (declared.kind == PortKind::sequence) {
    unknown_form_ = fmt::format("input '{}' is a sequence, which only a session takes", info.name);
  } else {
    has_empty_optional_ = true;
  }
}

bool Inputs::add_if_given(DeclaredTensor tensor) {
  const auto rank = options_.input_ranks.find(tensor.name);
  if (rank == options_.input_ranks.end()) return false;
  require_rank_limit(rank->second, fmt::format("input '{}'", tensor.name));
  if (!tensor.has_rank) tensor.shape.resize(rank->second);
  signature_.inputs.push_back({tensor.name, tensor.type, tensor.shape});
  return true;
}

bool Inputs::add_symbols(Facts& facts, const std::function<bool(const std::string&)>& may_share) {
  symbols_.clear();
  std::map<std::string, int> named;
  bool shares_names = false;
  for (const DeclaredTensor& input : signature_.inputs) {
    std::vector<int>& symbols = symbols_.emplace_back();
    for (const DeclaredDimension& dimension : input.shape) {
      if (dimension.size >= 0) {
        symbols.push_back(-1);
      } else if (!module::names_one_size(dimension.name) || !may_share(dimension.name)) {
        symbols.push_back(facts.add_symbol(fmt::format("{}[{}]", input.name, symbols.size())));
      } else {
        const auto [entry, is_new] = named.try_emplace(dimension.name);
        if (is_new) entry->second = facts.add_symbol(dimension.name);
        shares_names = shares_names || !is_new;
        symbols.push_back(entry->second);
      }
    }
  }
  // A map has as many keys as values.
  for (const Entry& entry : entries_) {
    if (entry.info->kind == ValueKind::map) symbols_[entry.first + 1] = symbols_[entry.first];
  }
  return shares_names;
}

void Inputs::define(Scope& scope, Builder& builder) const {
  const Facts& facts = builder.facts();
  const std::vector<DeclaredTensor>& inputs = signature_.inputs;
  std::vector<Tensor> ports;
  std::vector<Shape> shapes(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape declared;
    for (size_t axis = 0; axis < inputs[i].shape.size(); ++axis) {
      const int symbol = symbols_[i][axis];
      declared.push_back(symbol < 0 ? inputs[i].shape[axis].size : facts.port(symbol));
      shapes[i].push_back(symbol < 0 ? declared.back() : facts.size(symbol));
    }
    ports.push_back(builder.input(inputs[i].name, inputs[i].type, std::move(declared)));
  }
  Sequence values;
  for (size_t i = 0; i < inputs.size(); ++i) {
    values.push_back(builder.conform(ports[i], shapes[i]).value);
    scope.define(inputs[i].name, values.back());
  }
  for (const auto& [info, first, count] : entries_) {
    const auto own = std::span(values).subspan(first, count);
    if (count == 0) {
      scope.define(info->name, Nothing());
    } else if (info->kind == ValueKind::map) {
      scope.define(info->name, Maps{own[1], own[0]});
    } else if (is_sequence(info->kind)) {
      const bool is_empty = inputs[first].name == info->name;
      scope.define(info->name, is_empty ? Sequence() : Sequence(own.begin(), own.end()));
    }
  }
  for (const auto& [name, array] : options_.constants) {
    scope.define(name, builder.constant(array).value);
  }
}

}  // namespace anyshape::onnx
