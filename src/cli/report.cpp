#include "cli/report.h"

#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/failure.h"
#include "base/os/terminal.h"
#include "base/printable.h"

namespace anyshape::cli {
namespace {

std::string styled(std::FILE* stream, Style style, const std::string& text) {
  const char* refusal = std::getenv("NO_COLOR");
  const bool is_refused = refusal != nullptr && refusal[0] != '\0';
  if (style == Style::plain || is_refused || !os::is_terminal(stream)) return text;
  constexpr std::array codes{"", "1", "32", "1;31"};
  return fmt::format("\33[{}m{}\33[0m", codes.at(static_cast<size_t>(style)), text);
}

void put_line(std::FILE* stream, const std::string& text) {
  std::fputs((text + '\n').c_str(), stream);
}

}  // namespace

void Report::line(std::string_view text, Style style) {
  progress_.erase();
  if (!is_json_) put_line(stdout, styled(stdout, style, printable(text)));
}

void Report::finish(const std::optional<Error>& failure) {
  progress_.erase();
  if (failure) {
    set("error",
        Json::object({{"code", code_name(failure->code())}, {"message", failure->what()}}));
  }
  if (is_json_) put_line(stdout, object_.dump(2));
  const bool is_written = std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
  if (!is_written && !failure) fail(ErrorCode::invalid_input, "cannot write to standard output");
}

std::string size_text(uint64_t bytes) {
  if (bytes < 1000) return fmt::format("{} bytes", bytes);
  auto size = static_cast<double>(bytes) / 1000;
  std::string_view units = "kMGT";
  for (; size >= 999.95 && units.size() > 1; size /= 1000) units.remove_prefix(1);
  return fmt::format("{:.1f} {}B", size, units[0]);
}

void print_error(std::string_view message) {
  put_line(stderr, styled(stderr, Style::failure, "error:") + " " + printable(message));
}

}  // namespace anyshape::cli
