#pragma once

#include <optional>
#include <string_view>

#include "base/error.h"
#include "cli/json.h"
#include "cli/progress_bar.h"

namespace anyshape::cli {

enum class Style { plain, heading, success, failure };

/// All that a command puts on standard output: lines for people as they come, or else one JSON
/// object at the end. A command gives both forms, and one is dropped. Meanwhile it shows the
/// progress of compilations, and takes that away before it prints.
class Report {
 public:
  explicit Report(bool is_json) : is_json_(is_json) {}

  /// One line, made printable. Only a terminal shows the style, and not under NO_COLOR.
  void line(std::string_view text = "", Style style = Style::plain);
  template <typename... Values>
  void print(fmt::format_string<Values...> format, Values&&... values) {
    line(fmt::format(format, std::forward<Values>(values)...));
  }

  void set(std::string_view key, Json value) { object_.set(key, std::move(value)); }

  /// Prints the object, with any failure under "error". Throws if standard output takes no more.
  void finish(const std::optional<Error>& failure);

 private:
  bool is_json_;
  Json object_ = Json::object();
  ProgressBar progress_;
};

/// As "90.4 MB".
std::string size_text(uint64_t bytes);

/// One line on standard error, made printable, after "error: ".
void print_error(std::string_view message);

}  // namespace anyshape::cli
