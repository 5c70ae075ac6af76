#include "cli/tensor_file.h"

#include <charconv>
#include <cstring>

#include "base/align.h"
#include "base/error.h"
#include "base/os/files.h"
#include "onnx/import.h"
#include "runtime/inputs.h"

namespace anyshape::cli {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr ErrorCode invalid = ErrorCode::invalid_input;

// As "f4". A type that NumPy lacks is written as raw bytes, as NumPy itself does.
std::string npy_type(DType type) {
  char kind = is_signed_integer(type) ? 'i' : 'u';
  if (is_narrow(type)) kind = 'V';
  if (is_float(type) || type == DType::f16) kind = 'f';
  if (type == DType::boolean) kind = 'b';
  return kind + std::to_string(size_of(type));
}

DType parse_npy_type(std::string_view text) {
  if (text.find('V') == 1) fail(invalid, "it does not name its element type; use a .pb file");
  constexpr int onnx_codes = 32;
  for (int code = 0; code < onnx_codes; ++code) {
    const std::optional<DType> type = dtype_from_onnx(code);
    if (type && text.size() > 1 && text[0] != '>' && text.substr(1) == npy_type(*type)) {
      return *type;
    }
  }
  fail(invalid, "its element type '{}' is not supported", text);
}

// What stands between `open` and `close` after `key`.
std::string_view field(std::string_view header, std::string_view key, char open, char close) {
  const size_t named = header.find(key);
  const size_t first = named == header.npos ? named : header.find(open, named + key.size());
  const size_t last = first == header.npos ? first : header.find(close, first + 1);
  if (last == header.npos) fail(invalid, "its header lacks {}", key);
  return header.substr(first + 1, last - first - 1);
}

std::vector<int64_t> parse_shape(std::string_view text) {
  std::vector<int64_t> shape;
  for (size_t start = 0; (start = text.find_first_not_of(", ", start)) != text.npos;) {
    const auto [end, problem] =
        std::from_chars(text.data() + start, text.data() + text.size(), shape.emplace_back());
    if (problem != std::errc()) fail(invalid, "its shape is malformed");
    start = end - text.data();
  }
  return shape;
}

Array from_column_major(Array array) {
  std::vector<int64_t> strides;
  strides.reserve(array.shape.size());
  int64_t stride = size_of(array.type);
  for (const int64_t extent : array.shape) {
    strides.push_back(std::exchange(stride, stride * extent));
  }
  std::vector<std::byte> bytes(array.bytes.size);
  runtime::copy_row_major({"", array.type, array.shape, strides, array.bytes.data}, bytes.data());
  array.bytes = Bytes::own(std::move(bytes));
  return array;
}

Array read_npy(const Bytes& file) {
  constexpr size_t length_offset = 8;
  if (file.size < length_offset + 4) fail(invalid, "it is cut short");
  const size_t length_bytes = file.text()[npy_magic.size()] == 1 ? 2 : 4;
  size_t header_bytes = 0;
  std::memcpy(&header_bytes, file.data + length_offset, length_bytes);
  const std::string_view header = file.text().substr(length_offset + length_bytes, header_bytes);

  Array array{parse_npy_type(field(header, "'descr'", '\'', '\'')),
              parse_shape(field(header, "'shape'", '(', ')'))};
  const size_t start = length_offset + length_bytes + header_bytes;
  const auto bytes = static_cast<size_t>(runtime::byte_count(array.type, array.shape));
  if (start > file.size || bytes > file.size - start) fail(invalid, "it is cut short");
  array.bytes = file.slice(start, bytes);
  const bool column_major = field(header, "'fortran_order'", ':', ',').ends_with("True");
  return column_major ? from_column_major(array) : array;
}

}  // namespace

Array read_tensor_file(const std::string& path) {
  const Bytes file = os::map_file(path, invalid);
  try {
    return file.text().starts_with(npy_magic) ? read_npy(file) : onnx::read_tensor(file);
  } catch (const Error& error) {
    fail(invalid, "cannot read '{}' as a .npy or .pb tensor: {}", path, error.what());
  }
}

void write_npy(const std::string& path, const Array& array) {
  std::string shape;
  for (const int64_t extent : array.shape) shape += std::to_string(extent) + ",";
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}",
                                   npy_type(array.type), shape);
  constexpr size_t preamble = 10;
  header.resize(align_up(preamble + header.size() + 1, 64) - preamble - 1, ' ');
  header += '\n';
  const std::string start = std::string(npy_magic) + '\1' + '\0' +
                            static_cast<char>(header.size() % 256) +
                            static_cast<char>(header.size() / 256) + header;
  os::AtomicFile file(path);
  file.write_at(0, start.data(), start.size());
  file.write_at(start.size(), array.bytes.data, array.bytes.size);
  file.commit();
}

}  // namespace anyshape::cli
