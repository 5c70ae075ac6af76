#pragma once

#include <vector>

#include "base/error.h"
#include "module/options.h"

namespace anyshape::module {

/// Values of `option` that differ from its default and from each other, some in one detail only.
inline std::vector<OptionValue> other_values(const Option& option) {
  const Bytes one = Bytes::copy("1", 1);
  switch (option.kind()) {
    case OptionKind::boolean:
      return {!std::get<bool>(option.default_value())};
    case OptionKind::text: {
      std::vector<OptionValue> values;
      for (const std::string name : option.member.enumerators) {
        if (name != std::get<std::string>(option.default_value())) values.emplace_back(name);
      }
      return values;
    }
    case OptionKind::sizes:
      return {NamedSizes{{"a", 1}}, NamedSizes{{"a", 2}}, NamedSizes{{"b", 1}}};
    case OptionKind::arrays:
      return {NamedArrays{{"a", {DType::u8, {}, one}}}, NamedArrays{{"b", {DType::u8, {}, one}}},
              NamedArrays{{"a", {DType::i8, {}, one}}}, NamedArrays{{"a", {DType::u8, {1}, one}}},
              NamedArrays{{"a", {DType::u8, {}, Bytes::copy("2", 1)}}}};
    case OptionKind::names:
      return {Names{"ab"}, Names{"a", "b"}};
  }
  internal_error("no values for the option '{}'", option.key);
}

}  // namespace anyshape::module
