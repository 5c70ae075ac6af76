#include "module/options.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/failure_of.h"
#include "base/hash.h"
#include "module/elf.h"
#include "module/example.h"
#include "module/kernel_code.h"
#include "module/manifest.h"
#include "module/option_values.h"

namespace anyshape::module {
namespace {

using testing::HasSubstr;

struct Anything {
  template <typename Type>
  operator Type() const;
};

// The most initialisers that an aggregate takes.
template <typename Aggregate, typename... Initialisers>
constexpr size_t member_count() {
  if constexpr (requires { Aggregate{Initialisers()..., Anything()}; }) {
    return member_count<Aggregate, Initialisers..., Anything>();
  } else {
    return sizeof...(Initialisers);
  }
}

CompileOptions with(const Option& option, const OptionValue& value) {
  CompileOptions options;
  option.set(options, value);
  return options;
}

bool are_equal(const CompileOptions& one, const CompileOptions& other) {
  return options_fingerprint(one) == options_fingerprint(other);
}

Bytes file_with(const CompileOptions& options) {
  Module module = example_module();
  module.graph = {.model = Bytes::copy("graph", 5), .options = options};
  return module_file(module);
}

// The file with one piece of its manifest replaced by another of that length, and still intact.
Bytes edited(const Bytes& file, std::string_view piece, std::string_view replacement) {
  std::string text(file.text());
  text.replace(text.find(piece), piece.size(), replacement);
  const Bytes manifest = elf::find_section(file, manifest_section).value();
  const Bytes checksum = elf::find_section(file, checksum_section).value();
  text.replace(checksum.data - file.data, checksum.size,
               hash_text(text.substr(manifest.data - file.data, manifest.size)).text());
  return Bytes::copy(text.data(), text.size());
}

// A member without a row would be missing from the cache key.
TEST(OptionTable, HasARowForEachMember) {
  EXPECT_EQ(std::size(option_table), member_count<CompileOptions>());
  // No two rows have the same member, so setting one is not undone by setting the others.
  for (const Option& option : option_table) {
    CompileOptions options = with(option, other_values(option).at(0));
    for (const Option& other : option_table) {
      if (&other != &option) other.set(options, other.default_value());
    }
    EXPECT_FALSE(are_equal(options, {})) << option.key;
  }
}

TEST(OptionTable, APublicOptionIsFoundByItsNamesAndAnInternalOneIsNot) {
  for (const Option& option : option_table) {
    EXPECT_EQ(option_with_key(option.key), option.is_public() ? &option : nullptr);
    EXPECT_EQ(option.flag.starts_with("--"), option.is_public()) << option.key;
    if (option.is_public()) {
      EXPECT_EQ(&option_with_keyword(option.keyword), &option);
    }
  }
}

TEST(OptionTable, AModuleKeepsEveryPublicOption) {
  for (const Option& option : option_table) {
    if (!option.is_public()) continue;
    for (const OptionValue& value : other_values(option)) {
      const CompileOptions options = with(option, value);
      EXPECT_TRUE(are_equal(read_module(file_with(options)).graph->options, options)) << option.key;
    }
  }
}

TEST(OptionTable, TheManifestHasTheDocumentedKeys) {
  const Bytes file = file_with({.fixed_dimensions = {{"batch", 2}}, .fast_math = false});
  for (const char* piece : {R"("fixed_dimensions":{"batch":2})", R"("constants":{})",
                            R"("fast_math":false)", R"("precision":"fp32")"}) {
    EXPECT_THAT(elf::find_section(file, manifest_section)->text(), HasSubstr(piece));
  }
}

TEST(OptionTable, AnOptionThatAManifestLacksHasItsDefault) {
  const std::string piece = R"("precision":"fp16",)";
  const Bytes file =
      edited(file_with({.precision = Precision::fp16}), piece, std::string(piece.size(), ' '));
  EXPECT_EQ(read_module(file).graph->options.precision, Precision::fp32);
}

TEST(OptionTable, AModuleWithAnOptionOfALaterReleaseIsUnsupported) {
  EXPECT_THAT(failure_of([] { read_module(edited(file_with({}), "fast_math", "slow_math")); }),
              HasSubstr("unsupported: the module has the compile option 'slow_math'"));
}

TEST(OptionTable, AValueOfAnotherKindIsDamage) {
  EXPECT_EQ(failure_of([] { read_module(edited(file_with({}), R"("fp32")", "123456")); }),
            "invalid_model: the module is damaged: its manifest is malformed");
}

TEST(AddedOptions, ADefaultKeepsTheModulesValueAndAnyOtherIsHonoured) {
  for (const Option& option : option_table) {
    const CompileOptions changed = with(option, other_values(option).at(0));
    EXPECT_TRUE(are_equal(merge(changed, {}), changed)) << option.key;
    EXPECT_TRUE(are_equal(merge({}, changed), changed)) << option.key;
    EXPECT_FALSE(needs_recompilation(changed, {})) << option.key;
    EXPECT_TRUE(needs_recompilation({}, changed)) << option.key;
  }
}

TEST(AddedOptions, WhatAModuleAlreadyHasNeedsNoRecompilation) {
  const CompileOptions options{.fast_math = false, .precision = Precision::fp16};
  EXPECT_FALSE(needs_recompilation(options, options));
}

TEST(AddedOptions, SizesAreJoinedAndTheAddedOneWins) {
  const CompileOptions merged =
      merge({.fixed_dimensions = {{"a", 1}, {"b", 2}}}, {.fixed_dimensions = {{"b", 3}, {"c", 4}}});
  EXPECT_EQ(merged.fixed_dimensions, (NamedSizes{{"a", 1}, {"b", 3}, {"c", 4}}));
}

}  // namespace
}  // namespace anyshape::module
