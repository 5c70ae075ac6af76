#pragma once

// The compile options, and the table that describes them. The C API, Python's keywords, the
// command's flags, the manifest and the cache key all follow from that table.

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

#include "base/bytes.h"

namespace anyshape::module {

using NamedSizes = std::map<std::string, int64_t>;
using NamedArrays = std::map<std::string, Array>;
using Names = std::set<std::string>;

/// The spellings of an option's enumerators, in their order.
template <typename Enumeration>
inline constexpr std::array<const char*, 0> enumerator_names{};

/// What the operands of a float32 model's products are rounded to. `fast` leaves that to the
/// target.
enum class Precision { fp32, fp16, fast };
template <>
inline constexpr std::array enumerator_names<Precision>{"fp32", "fp16", "fast"};

/// All that decides what the compiler makes of a model for a target. Each member has a row in
/// `option_table`.
struct CompileOptions {
  /// Sizes for named dimensions.
  NamedSizes fixed_dimensions;
  /// Values for inputs, which then leave the signature.
  NamedArrays constants;
  /// Allows algorithms that round more loosely than the model's own, such as Winograd's.
  bool fast_math = true;
  Precision precision = Precision::fp32;
  /// Keeps only the last position of a decoder's logits, and so computes no others.
  bool last_logits = false;
  /// Dimension names whose occurrences may differ in size. See runtime/load/recompilation.h.
  Names separate_dimensions;
  bool copy_before_write = false;  ///< See bufferize/options.h.
  /// The rank of each tensor that a run gives for an OpenInput, by its name.
  NamedSizes input_ranks;
  /// The side to compile, by the decimal number of a choice. See `guess_suffix`.
  NamedSizes choices;
};

/// The value of any option. That of an enumeration is the enumerator's name.
using OptionValue = std::variant<bool, std::string, NamedSizes, NamedArrays, Names>;
/// The alternatives of OptionValue, in their order.
enum class OptionKind { boolean, text, sizes, arrays, names };

/// A row of the table.
struct Option {
  struct Member {
    OptionValue (*get)(const CompileOptions&);
    void (*set)(CompileOptions&, const Option&, const OptionValue&);
    std::span<const char* const> enumerators;
  };

  Member member;
  /// In the manifest and the cache key.
  std::string_view key;
  /// In Python and C. An option without one is internal: it has no flag, and no module stores it.
  std::string_view keyword;
  /// That of a boolean takes no value, and gives the opposite of the default.
  std::string_view flag;
  std::string_view help;

  bool is_public() const { return !keyword.empty(); }
  OptionKind kind() const { return static_cast<OptionKind>(default_value().index()); }
  OptionValue default_value() const { return get({}); }
  OptionValue get(const CompileOptions& options) const { return member.get(options); }
  /// `value` must be of this option's kind. Text that names no enumerator is an `unsupported`
  /// error.
  void set(CompileOptions& options, const OptionValue& value) const {
    member.set(options, *this, value);
  }
};

/// The position of the option's enumerator `name`. Throws an `unsupported` error that lists them.
size_t find_enumerator(const Option& option, std::string_view name);

/// Reads and writes a member of CompileOptions as an OptionValue.
template <auto Pointer, typename Type = std::remove_cvref_t<decltype(CompileOptions().*Pointer)>>
constexpr Option::Member option_member() {
  if constexpr (std::is_enum_v<Type>) {
    return {[](const CompileOptions& options) -> OptionValue {
              return std::string(enumerator_names<Type>[static_cast<size_t>(options.*Pointer)]);
            },
            [](CompileOptions& options, const Option& option, const OptionValue& value) {
              options.*Pointer =
                  static_cast<Type>(find_enumerator(option, std::get<std::string>(value)));
            },
            enumerator_names<Type>};
  } else {
    return {[](const CompileOptions& options) -> OptionValue { return options.*Pointer; },
            [](CompileOptions& options, const Option& /*option*/, const OptionValue& value) {
              options.*Pointer = std::get<Type>(value);
            }};
  }
}

inline constexpr Option option_table[] = {
    {option_member<&CompileOptions::fixed_dimensions>(), "fixed_dimensions", "fix_dims",
     "--fix-dim", "Compile for one size of a dimension"},
    {option_member<&CompileOptions::constants>(), "constants", "consts", "--const",
     "Compile for one value of an input"},
    {option_member<&CompileOptions::precision>(), "precision", "precision", "--precision",
     "fp32; or fp16 or fast, to round the operands of products"},
    {option_member<&CompileOptions::fast_math>(), "fast_math", "fast_math", "--no-fast-math",
     "Use no algorithm that loosens rounding"},
    {option_member<&CompileOptions::last_logits>(), "last_logits", "last_logits", "--last-logits",
     "Give a decoder's logits for its last token only"},
    {option_member<&CompileOptions::separate_dimensions>(), "separate_dimensions"},
    {option_member<&CompileOptions::copy_before_write>(), "copy_before_write"},
    {option_member<&CompileOptions::input_ranks>(), "input_ranks"},
    {option_member<&CompileOptions::choices>(), "choices"},
};

/// The public option with this manifest key, or null.
const Option* option_with_key(std::string_view key);
/// The option with this keyword. Throws an `invalid_input` error that lists the keywords.
const Option& option_with_keyword(std::string_view keyword);
/// Sets a boolean, from "true" or "false", or an option that is text.
void set_from_text(CompileOptions& options, std::string_view keyword, const std::string& text);

/// `added` on top of a module's `own` options. An option that `added` leaves at its default keeps
/// the module's value, and collections are joined.
CompileOptions merge(const CompileOptions& own, const CompileOptions& added);

/// Whether code that was compiled with `own` must be compiled again to honour `added`.
bool needs_recompilation(const CompileOptions& own, const CompileOptions& added);

/// A cryptographic hash of every option, for the cache key.
std::string options_fingerprint(const CompileOptions& options);

}  // namespace anyshape::module
