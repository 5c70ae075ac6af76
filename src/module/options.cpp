#include "module/options.h"

#include <algorithm>

#include "base/error.h"
#include "base/fingerprint.h"
#include "base/text.h"

namespace anyshape::module {
namespace {

template <typename Value>
concept Collection = requires { typename Value::key_type; };

// Whether `value` asks for nothing beyond `other`: it is an empty collection, or a scalar equal to
// `other`.
bool adds_nothing(const OptionValue& value, const OptionValue& other) {
  return std::visit(
      [&]<typename Value>(const Value& given) {
        if constexpr (Collection<Value>) {
          return given.empty();
        } else {
          return given == std::get<Value>(other);
        }
      },
      value);
}

using Items = std::vector<std::string>;

Items items_of(bool value) { return {value ? "true" : "false"}; }
Items items_of(const std::string& text) { return {text}; }
Items items_of(const Names& names) { return {names.begin(), names.end()}; }

Items items_of(const NamedSizes& sizes) {
  Items items;
  for (const auto& [name, size] : sizes) items.insert(items.end(), {name, std::to_string(size)});
  return items;
}

Items items_of(const NamedArrays& arrays) {
  Items items;
  for (const auto& [name, array] : arrays) {
    items.insert(items.end(), {name, std::string(short_name(array.type)), sizes_text(array.shape),
                               fingerprint(array.bytes)});
  }
  return items;
}

// As "'a', 'b' and 'c'".
template <typename Texts>
std::string quoted_list(const Texts& texts) {
  std::string list;
  for (size_t i = 0; i < texts.size(); ++i) {
    list += fmt::format("{}'{}'", i == 0 ? "" : i + 1 < texts.size() ? ", " : " and ", texts[i]);
  }
  return list;
}

}  // namespace

size_t find_enumerator(const Option& option, std::string_view name) {
  const std::span<const char* const> names = option.member.enumerators;
  for (size_t i = 0; i < names.size(); ++i) {
    if (name == names[i]) return i;
  }
  fail(ErrorCode::unsupported, "{} '{}' is not supported; the choices are {}", option.keyword, name,
       quoted_list(names));
}

const Option* option_with_key(std::string_view key) {
  const Option* option = std::ranges::find(option_table, key, &Option::key);
  return option != std::end(option_table) && option->is_public() ? option : nullptr;
}

const Option& option_with_keyword(std::string_view keyword) {
  std::vector<std::string_view> keywords;
  for (const Option& option : option_table) {
    if (!option.is_public()) continue;
    if (option.keyword == keyword) return option;
    keywords.push_back(option.keyword);
  }
  fail(ErrorCode::invalid_input, "'{}' is not a compile option; those are {}", keyword,
       quoted_list(keywords));
}

void set_from_text(CompileOptions& options, std::string_view keyword, const std::string& text) {
  const Option& option = option_with_keyword(keyword);
  if (option.kind() == OptionKind::text) return option.set(options, text);
  if (option.kind() != OptionKind::boolean) {
    fail(ErrorCode::invalid_input,
         "'{}' cannot be given as text; use anyshape_options_fix_dim or anyshape_options_set_const",
         keyword);
  }
  if (text != "true" && text != "false") {
    fail(ErrorCode::invalid_input, "{} must be 'true' or 'false', not '{}'", keyword, text);
  }
  option.set(options, text == "true");
}

CompileOptions merge(const CompileOptions& own, const CompileOptions& added) {
  CompileOptions merged = own;
  for (const Option& option : option_table) {
    OptionValue value = option.get(added);
    if (adds_nothing(value, option.default_value())) continue;
    std::visit(
        [&]<typename Value>(Value& given) {
          if constexpr (Collection<Value>) given.merge(std::get<Value>(option.get(own)));
        },
        value);
    option.set(merged, value);
  }
  return merged;
}

bool needs_recompilation(const CompileOptions& own, const CompileOptions& added) {
  return std::ranges::any_of(option_table, [&](const Option& option) {
    const OptionValue value = option.get(added);
    return !adds_nothing(value, option.default_value()) && !adds_nothing(value, option.get(own));
  });
}

std::string options_fingerprint(const CompileOptions& options) {
  Items items;
  for (const Option& option : option_table) {
    const Items value =
        std::visit([](const auto& it) { return items_of(it); }, option.get(options));
    items.insert(items.end(), {std::string(option.key), fingerprint_list(value)});
  }
  return fingerprint_list(items);
}

}  // namespace anyshape::module
