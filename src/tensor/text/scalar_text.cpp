#include "tensor/text/scalar_text.h"

#include <bit>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "base/error.h"
#include "base/narrow.h"
#include "sym/text.h"
#include "tensor/arithmetic.h"
#include "tensor/operations.h"
#include "tensor/tile.h"

namespace anyshape::tensor {
namespace {

struct Text {
  std::string text;
  Binding binding = Binding::call;

  std::string at_least(Binding needed) const { return binding < needed ? "(" + text + ")" : text; }
};

bool is_odd_nan(DType type, uint64_t bits) {
  return std::isnan(to_double(type, bits)) &&
         bits != constant(type, std::numeric_limits<double>::quiet_NaN())->bits;
}

Text constant_text(DType type, uint64_t bits) {
  if (is_odd_nan(type, bits)) {
    return {fmt::format("bitcast_{}({}_u{})", short_name(type), bits, 8 * size_of(type))};
  }
  if (is_narrow(type)) {
    return {fmt::format("{}({})", short_name(type), element_text(type, bits))};
  }
  std::string text = element_text(type, bits);
  if (type != DType::f32 && type != DType::i64 && type != DType::boolean) {
    text += fmt::format("_{}", short_name(type));
  }
  return {text, text[0] == '-' ? Binding::prefix : Binding::call};
}

class Printer {
 public:
  explicit Printer(const std::function<std::string(int)>& source_name)
      : source_name_(source_name) {}

  std::string print(const Scalar& expression) {
    const Scalar root = rewrite(expression, [](ScalarNode node) {
      return std::make_shared<const ScalarNode>(std::move(node));
    });
    std::unordered_map<const ScalarNode*, int> uses;
    visit(root, [&](const Scalar& node) {
      for (const Scalar& operand : node->operands) ++uses[operand.get()];
    });
    std::string definitions;
    int named = 0;
    visit(root, [&](const Scalar& node) {
      Text text = node_text(*node);
      if (uses[node.get()] > 1 && !node->operands.empty()) {
        definitions += fmt::format("${} = {}; ", named, text.text);
        text = {fmt::format("${}", named++)};
      }
      texts_[node.get()] = std::move(text);
    });
    const std::string& result = texts_[root.get()].text;
    return named == 0 ? result : "{" + definitions + result + "}";
  }

 private:
  const Text& operand(const ScalarNode& node, size_t position) const {
    return texts_.at(node.operands.at(position).get());
  }

  std::string arguments(const ScalarNode& node) const {
    std::string text;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      text += (i == 0 ? "" : ", ") + operand(node, i).text;
    }
    return text;
  }

  std::string load_text(const ScalarNode& node) const {
    std::string text = sym::list_text(node.indices);
    text.pop_back();
    const auto append = [&](const std::string& clause) {
      text += (text == "[" ? "" : " ") + clause;
    };
    if (!node.guards.empty()) append("if " + sym::conditions_text(node.guards));
    if (node.bits != 0) append("else " + constant_text(node.type, node.bits).text);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      append(fmt::format("where d{} = {}", i, operand(node, i).text));
    }
    return source_name_(node.source) + text + "]";
  }

  Text operation_text(const ScalarNode& node) const {
    const Operation& operation = describe(node.op);
    const Binding binding = operation.binding;
    if (binding == Binding::call)
      return {fmt::format("{}({})", operation.spelling, arguments(node))};
    if (binding == Binding::prefix) {
      return {std::string(operation.spelling) + operand(node, 0).at_least(Binding::call), binding};
    }
    // Few readers know how bitwise operations and comparisons rank, so those get parentheses.
    const Binding left = std::max(binding, Binding::sum);
    const Binding right = std::max(static_cast<Binding>(static_cast<int>(binding) + 1), left);
    return {fmt::format("{} {} {}", operand(node, 0).at_least(left), operation.spelling,
                        operand(node, 1).at_least(right)),
            binding};
  }

  Text node_text(const ScalarNode& node) const {
    const auto index = [&] { return sym::to_string(node.indices.at(0)); };
    switch (node.op) {
      case ScalarOp::constant:
        return constant_text(node.type, node.bits);
      case ScalarOp::index:
        return {fmt::format("index({})", index())};
      case ScalarOp::load:
        return {load_text(node)};
      case ScalarOp::cast:
        return {fmt::format("{}({})", short_name(node.type), arguments(node))};
      case ScalarOp::bitcast:
        return {fmt::format("bitcast_{}({})", short_name(node.type), arguments(node))};
      case ScalarOp::tile:
        return {fmt::format("tile({}; {})", tile_operation_of(node).name, arguments(node))};
      case ScalarOp::choose:
        return {fmt::format("choose({}; {})", index(), arguments(node))};
      case ScalarOp::checked_index:
        return {fmt::format("checked({}, {}, site {})", arguments(node), index(), node.source)};
      default:
        return operation_text(node);
    }
  }

  const std::function<std::string(int)>& source_name_;
  std::unordered_map<const ScalarNode*, Text> texts_;
};

}  // namespace

std::string to_string(const Scalar& root, const std::function<std::string(int)>& source_name) {
  return Printer(source_name).print(root);
}

std::string to_string(const Scalar& root) {
  return to_string(root, [](int source) { return fmt::format("%{}", source); });
}

std::string element_text(DType type, uint64_t bits) {
  if (is_narrow(type)) {
    return element_text(wide_type(type), cast(wide_type(type), constant_bits(type, bits))->bits);
  }
  if (type == DType::boolean) return bits != 0 ? "true" : "false";
  if (is_signed_integer(type)) return std::to_string(to_integer(type, bits));
  if (!is_float(type)) return std::to_string(bits);
  const std::string text =
      type == DType::f32 ? fmt::format("{}", std::bit_cast<float>(static_cast<uint32_t>(bits)))
                         : fmt::format("{}", std::bit_cast<double>(bits));
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string_view reducer_name(Reducer reducer) {
  switch (reducer) {
    case Reducer::sum:
      return "sum";
    case Reducer::product:
      return "product";
    case Reducer::min:
      return "min";
    case Reducer::max:
      return "max";
    case Reducer::none:
      break;
  }
  internal_error("only a reducer has a name");
}

}  // namespace anyshape::tensor
