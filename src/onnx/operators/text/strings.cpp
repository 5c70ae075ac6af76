// The operators that read the text of strings, each by a host routine or two.

#include "onnx/operators/text/strings.h"

#include "base/narrow.h"
#include "onnx/operators/math/cast.h"
#include "onnx/operators/nn/positions.h"

namespace anyshape::onnx {
namespace {

using module::HostRoutine;

/// A list for each string of `x`.
Tensor lists_of(Node& node, HostRoutine routine, const Tensor& x, Indices arguments) {
  return node.builder.host_call(routine, {x}, std::move(arguments), DType::i64, join(x.shape, {2}));
}

Tensor lengths_of(Node& node, const Tensor& lists) {
  return take(node, lists, lists.rank() - 1, 1);
}

Expr longest(Node& node, const Tensor& lists) {
  const Tensor lengths = lengths_of(node, lists);
  return read_greatest(node, lengths.shape, [&](const Indices& i) { return lengths.at(i); });
}

Tensor pad_lists(Node& node, const Tensor& lists, const Expr& width, std::string_view padding = "",
                 bool marks = false) {
  return node.builder.host_call(HostRoutine::pad_lists, {lists},
                                {width, node.intern(padding), marks ? 1 : 0}, DType::string,
                                with(lists.shape, lists.rank() - 1, width));
}

void string_concat(Node& node) {
  const std::vector<Tensor> given{string_input(node, 0), string_input(node, 1)};
  const Tensor first = map(node, given, [](const Scalars& x) { return x[0]; });
  const Tensor second = map(node, given, [](const Scalars& x) { return x[1]; });
  node.produce(node.builder.host_call(HostRoutine::concatenate, {first, second}, {}, DType::string,
                                      first.shape));
}

void string_split(Node& node) {
  const Tensor lists =
      lists_of(node, HostRoutine::split, string_input(node, 0),
               {node.intern(node.text("delimiter", "")), node.integer("maxsplit", -1)});
  node.produce(pad_lists(node, lists, longest(node, lists)));
  node.produce(lengths_of(node, lists));
}

void string_normalizer(Node& node) {
  Tensor x = string_input(node, 0);
  if (x.rank() != 1 && x.rank() != 2) invalid("its input has rank {}, not 1 or 2", x.rank());
  if (x.rank() == 2) node.facts.require_equal(x.shape[0], 1, {"its input has {} rows, not {}"});
  node.ignore("locale");
  const bool folds_case = !node.flag("is_case_sensitive");
  if (const Tensor stopwords = node.builder.constant(node.strings("stopwords"));
      stopwords.shape[0] != 0) {
    const Tensor kept =
        node.builder.host_call(HostRoutine::remove, {x, stopwords}, {folds_case ? 1 : 0},
                               DType::i64, join(Shape(x.rank() - 1, 1), {2}));
    // If nothing is kept, the result is one empty string.
    x = pad_lists(node, kept, node.builder.name_size(sym::max(longest(node, kept), 1), any_size));
  }
  const std::string_view action = node.text("case_change_action", "NONE");
  if (action == "NONE") return node.produce(x);
  if (action != "LOWER" && action != "UPPER")
    invalid("its case_change_action '{}' is unknown", action);
  node.produce(node.builder.host_call(HostRoutine::change_case, {x}, {action == "UPPER" ? 1 : 0},
                                      DType::string, x.shape));
}

void regex_full_match(Node& node) {
  const Tensor x = string_input(node, 0);
  node.produce(node.builder.host_call(HostRoutine::full_match, {x},
                                      {0, node.intern(node.text("pattern"))}, DType::boolean,
                                      x.shape));
}

void tokenizer(Node& node) {
  const Tensor x = string_input(node, 0);
  std::vector<std::string_view> patterns = node.texts("separators");
  const std::string_view token = node.text("tokenexp", "");
  if (patterns.empty() == token.empty()) invalid("it must have either separators or a tokenexp");
  const bool by_characters = token == "." || patterns == std::vector<std::string_view>{""};
  const bool finds = by_characters || patterns.empty();
  if (finds) patterns = {by_characters ? "(?s)." : token};
  Indices arguments{node.integer("mincharnum")};
  for (const std::string_view pattern : patterns) arguments.emplace_back(node.intern(pattern));
  const Tensor lists =
      lists_of(node, finds ? HostRoutine::find_all : HostRoutine::separate, x, arguments);
  const bool marks = node.flag("mark");
  const Expr most = longest(node, lists);
  const Expr width = marks ? node.builder.name_size(most + 2 * sym::min(most, 1), any_size) : most;
  node.produce(pad_lists(node, lists, width, node.text("pad_value"), marks));
}

void murmur_hash(Node& node) {
  const Tensor x = node.input(0);
  const int64_t width = x.type == DType::string ? 0 : size_of(x.type);
  node.produce(node.builder.host_call(HostRoutine::hash, {x}, {node.integer("seed", 0), width},
                                      node.flag("positive", true) ? DType::u32 : DType::i32,
                                      x.shape));
}

}  // namespace

Tensor string_input(Node& node, int position) {
  Tensor x = node.input(position);
  if (x.type != DType::string) invalid("it takes strings, not {}", onnx_name(x.type));
  return x;
}

Scalar string_constant(Node& node, std::string_view text) {
  return tensor::constant_bits(DType::string, node.intern(text));
}

Tensor convert_strings(Node& node, const Tensor& operand, DType type) {
  const bool parses = operand.type == DType::string;
  const DType number = parses ? type : operand.type;
  DType wide = number == DType::u64 ? number : DType::i64;
  // A double is parsed even for a float, so that a number beyond its range becomes infinite.
  if (is_real(number)) wide = parses || number == DType::f64 ? DType::f64 : DType::f32;
  const Indices arguments{static_cast<int>(wide)};
  if (!parses) {
    return node.builder.host_call(HostRoutine::format, {cast_tensor(node, operand, wide)},
                                  arguments, type, operand.shape);
  }
  return cast_tensor(
      node, node.builder.host_call(HostRoutine::parse, {operand}, arguments, wide, operand.shape),
      type);
}

Operators string_operators() {
  return {{"RegexFullMatch", regex_full_match},       {"StringConcat", string_concat},
          {"StringNormalizer", string_normalizer},    {"StringSplit", string_split},
          {"com.microsoft.MurmurHash3", murmur_hash}, {"com.microsoft.Tokenizer", tokenizer}};
}

}  // namespace anyshape::onnx
