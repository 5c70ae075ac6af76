#include "cli/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>

#include "base/align.h"
#include "base/error.h"
#include "runtime/exec/inputs.h"

namespace anyshape::cli {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t most_axes = 64;  // NumPy's own limit.
constexpr ErrorCode invalid = ErrorCode::invalid_input;

// As "f4".
std::string type_code(DType type) {
  if (type == DType::string)
    fail(ErrorCode::unsupported, "strings cannot be written to a .npy file");
  char kind = is_signed_integer(type) ? 'i' : 'u';
  if (is_narrow(type)) kind = 'V';
  if (is_float(type) || type == DType::f16) kind = 'f';
  if (type == DType::boolean) kind = 'b';
  return kind + std::to_string(size_of(type));
}

// `description` is as "<f4".
DType parse_type(std::string_view description) {
  const std::string_view code =
      description.substr(description.find_first_of("<>|=") == 0 ? 1 : 0, 16);
  if (code.starts_with('O')) fail(invalid, "it holds pickled Python objects, not numbers");
  if (code.starts_with('V')) fail(invalid, "it does not name its element type; use a .pb file");
  constexpr int onnx_codes = 32;
  for (int number = 0; number < onnx_codes; ++number) {
    const std::optional<DType> type = dtype_from_onnx(number);
    if (type && code == type_code(*type)) return *type;
  }
  fail(invalid, "its element type '{}' is not supported", code);
}

struct Header {
  DType type;
  bool is_big_endian;
  bool is_column_major;
  std::vector<int64_t> shape;
};

// A header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> description;
    std::optional<bool> is_column_major;
    std::optional<std::vector<int64_t>> extents;
    list("{", "}", [&] {
      const std::string_view key = string();
      require(accept(":"));
      if (key == "descr") {
        if (accept("[")) fail(invalid, "it holds a structured array, not plain numbers");
        description = string();
      } else if (key == "fortran_order") {
        is_column_major = accept("True");
        require(*is_column_major || accept("False"));
      } else {
        require(key == "shape");
        extents = shape();
      }
    });
    require(description && is_column_major && extents);
    return {parse_type(*description), description->starts_with('>'), *is_column_major, *extents};
  }

 private:
  static void require(bool holds) {
    if (!holds) fail(invalid, "its header is malformed");
  }

  void skip_blanks() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view text) {
    skip_blanks();
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  template <typename Item>
  void list(std::string_view open, std::string_view close, const Item& item) {
    require(accept(open));
    do {
      if (accept(close)) return;
      item();
    } while (accept(","));
    require(accept(close));
  }

  std::string_view string() {
    const bool is_double = accept("\"");
    require(is_double || accept("'"));
    const size_t end = rest_.find(is_double ? '"' : '\'');
    require(end != rest_.npos);
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }

  std::vector<int64_t> shape() {
    std::vector<int64_t> extents;
    list("(", ")", [&] {
      if (extents.size() == most_axes) fail(invalid, "it has more than {} axes", most_axes);
      skip_blanks();
      const auto [end, problem] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), extents.emplace_back());
      if (problem == std::errc::result_out_of_range) fail(invalid, "its shape overflows 64 bits");
      require(problem == std::errc());
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2 wrote that after a long integer.
    });
    return extents;
  }

  std::string_view rest_;
};

// Row-major and little-endian, with each bool 0 or 1.
Bytes in_native_form(const Header& header, const Bytes& stored) {
  const bool is_bool = header.type == DType::boolean;
  if (stored.size == 0 || !(header.is_column_major || header.is_big_endian || is_bool)) {
    return stored;
  }
  const int size = size_of(header.type);
  std::vector<int64_t> strides;
  if (header.is_column_major) {
    int64_t stride = size;
    for (const int64_t extent : header.shape) {
      strides.push_back(std::exchange(stride, stride * extent));
    }
  }
  std::vector<std::byte> bytes(stored.size);
  runtime::copy_row_major({"", header.type, header.shape, strides, stored.data}, bytes.data());
  for (auto element = bytes.begin(); element != bytes.end(); element += size) {
    if (header.is_big_endian) std::reverse(element, element + size);
    if (is_bool) *element = std::min(*element, std::byte{1});
  }
  return Bytes::own(std::move(bytes));
}

}  // namespace

bool is_npy(const Bytes& file) {
  return file.size > 0 && magic.starts_with(file.text().substr(0, magic.size()));
}

Array read_npy(const Bytes& file) {
  if (!is_npy(file)) fail(invalid, "it is not a .npy file");
  size_t position = 0;
  const auto take = [&](size_t count) {
    if (count > file.size - position) {
      fail(invalid, "it is cut short: it has {} bytes, and needs at least {}", file.size,
           position + count);
    }
    return file.slice(std::exchange(position, position + count), count);
  };
  const int version = static_cast<int>(take(magic.size() + 2).data[magic.size()]);
  if (version < 1 || version > 3) fail(invalid, "it has the unknown format version {}", version);
  const Bytes length = take(version == 1 ? 2 : 4);
  uint32_t header_bytes = 0;
  std::memcpy(&header_bytes, length.data, length.size);
  const Header header = HeaderParser(take(header_bytes).text()).parse();
  const Bytes stored = take(runtime::byte_count(header.type, header.shape));
  return {header.type, header.shape, in_native_form(header, stored)};
}

std::string npy_header(const Array& array) {
  std::string shape;
  for (const int64_t extent : array.shape) shape += std::to_string(extent) + ",";
  std::string text = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}",
                                 type_code(array.type), shape);
  constexpr size_t preamble = magic.size() + 4;
  text.resize(align_up(preamble + text.size() + 1, 64) - preamble - 1, ' ');
  text += '\n';
  return std::string(magic) + '\1' + '\0' + static_cast<char>(text.size() % 256) +
         static_cast<char>(text.size() / 256) + text;
}

}  // namespace anyshape::cli
