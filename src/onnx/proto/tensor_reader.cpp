#include "onnx/proto/tensor_reader.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/error.h"
#include "base/narrow.h"
#include "onnx/limits.h"
#include "onnx/proto/format_sniffing.h"
#include "onnx/proto/wire.h"

namespace anyshape::onnx {

static_assert(std::endian::native == std::endian::little, "tensors are used as the file has them");

struct TensorReader::Fields {
  explicit Fields(std::string_view message);

  std::string location() const {
    const auto named = external.find("location");
    return std::string(named == external.end() ? "" : named->second);
  }

  std::string label = "a tensor";
  int64_t type = 0;
  std::vector<int64_t> shape;
  /// Runs of elements as they lie in memory: raw data, floats or doubles.
  std::vector<std::string_view> runs;
  std::vector<int64_t> integers;
  std::vector<std::string_view> strings;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external;
};

namespace {

constexpr ErrorCode invalid = ErrorCode::invalid_model;

std::pair<std::string_view, std::string_view> parse_entry(protozero::pbf_reader reader) {
  std::pair<std::string_view, std::string_view> entry;
  while (reader.next()) {
    if (reader.tag_and_type() == wire::nested(1)) {
      entry.first = wire::text(reader);
    } else if (reader.tag_and_type() == wire::nested(2)) {
      entry.second = wire::text(reader);
    } else {
      reader.skip();
    }
  }
  return entry;
}

size_t byte_size(const std::vector<int64_t>& shape, DType type, std::string_view label) {
  int64_t size = size_of(type);
  for (const int64_t extent : shape) {
    if (extent < 0) fail(invalid, "{} has a dimension of {}", label, extent);
    // A 0 must not hide an overflow in the strides.
    if (__builtin_mul_overflow(size, std::max<int64_t>(extent, 1), &size)) {
      fail(invalid, "the size of {} overflows", label);
    }
  }
  return std::count(shape.begin(), shape.end(), 0) > 0 ? 0 : static_cast<size_t>(size);
}

bool stays_in_folder(std::string_view location) {
  if (location.empty() || location.find('\0') != std::string_view::npos) return false;
  const bool has_drive = location.size() > 1 && location[1] == ':';
  if (location[0] == '/' || location[0] == '\\' || has_drive) return false;
  for (size_t first = 0; first <= location.size();) {
    const size_t last = std::min(location.find_first_of("/\\", first), location.size());
    if (location.substr(first, last - first) == "..") return false;
    first = last + 1;
  }
  return true;
}

/// Kernels take a bool to be 0 or 1, and files do not promise that.
Bytes normalise_booleans(Bytes bytes) {
  const auto is_odd = [](std::byte value) { return value > std::byte{1}; };
  if (std::none_of(bytes.data, bytes.data + bytes.size, is_odd)) return bytes;
  std::vector<std::byte> values(bytes.data, bytes.data + bytes.size);
  std::replace_if(values.begin(), values.end(), is_odd, std::byte{1});
  return Bytes::own(std::move(values));
}

/// Gives each of `count` elements a byte. The first of a byte lies in its low bits.
Bytes unpack(const Bytes& packed, size_t count, int width) {
  const auto mask = static_cast<std::byte>((1 << width) - 1);
  std::vector<std::byte> elements(count);
  for (size_t i = 0; i < count; ++i) {
    elements[i] = packed.data[i * width / 8] >> (i * width % 8) & mask;
  }
  return Bytes::own(std::move(elements));
}

}  // namespace

TensorReader::Fields::Fields(std::string_view message) try {
  using namespace wire;
  protozero::pbf_reader reader = open(message);
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint(1):
      case nested(1):
        append_integers(reader, shape);
        break;
      case varint(2):
        type = reader.get_int64();
        break;
      case nested(4):
      case nested(9):
      case nested(10):
        if (const std::string_view run = text(reader); !run.empty()) runs.push_back(run);
        break;
      case fixed32(4):
      case fixed64(10): {
        const char* first = reader.data().data();
        reader.skip();
        runs.emplace_back(first, reader.data().data());
        break;
      }
      case varint(5):
      case nested(5):
      case varint(7):
      case nested(7):
      case varint(11):
      case nested(11):
        append_integers(reader, integers);
        break;
      case nested(6):
        strings.push_back(text(reader));
        break;
      case nested(8):
        if (const auto name = text(reader); !name.empty()) label = fmt::format("tensor '{}'", name);
        break;
      case nested(13):
        external.insert(parse_entry(reader.get_message()));
        break;
      case varint(14):
        is_external = reader.get_int64() == 1;
        break;
      default:
        reader.skip();
    }
  }
} catch (const protozero::exception&) {
  fail(invalid, "a tensor is truncated or damaged");
}

const Array& TensorReader::read(std::string_view message) {
  if (const auto found = arrays_.find(message.data()); found != arrays_.end()) return found->second;
  Array array = read_packed(message);
  if (const int width = bit_width(array.type); width < 8) {
    array.bytes = unpack(array.bytes, byte_size(array.shape, array.type, "a tensor"), width);
  }
  return arrays_.emplace(message.data(), std::move(array)).first->second;
}

Array TensorReader::read_packed(std::string_view message) {
  const Fields fields(message);
  require_rank_limit(fields.shape.size(), fields.label);
  Array array{element_type(fields.type, fields.label), fields.shape};
  const size_t per_byte = std::max(8 / bit_width(array.type), 1);
  const size_t size = (byte_size(array.shape, array.type, fields.label) + per_byte - 1) / per_byte;
  array.bytes = contents(fields, array.type, size);
  if (array.bytes.size != size) {
    fail(invalid, "{} has {} bytes of data, but its shape needs {}", fields.label, array.bytes.size,
         size);
  }
  if (array.type == DType::boolean) array.bytes = normalise_booleans(array.bytes);
  return array;
}

SparseArray TensorReader::read_sparse(std::string_view message) try {
  SparseArray sparse;
  for (protozero::pbf_reader reader = wire::open(message); reader.next();) {
    const uint32_t field = reader.tag_and_type();
    if (field == wire::nested(1) || field == wire::nested(2)) {
      (field == wire::nested(1) ? sparse.values : sparse.indices) = read(wire::text(reader));
    } else if (field == wire::nested(3) || field == wire::varint(3)) {
      wire::append_integers(reader, sparse.shape);
    } else {
      reader.skip();
    }
  }
  require_rank_limit(sparse.shape.size(), "a sparse tensor");
  byte_size(sparse.shape, sparse.values.type, "a sparse tensor");  // Checks the extents.
  return sparse;
} catch (const protozero::exception&) {
  fail(invalid, "a sparse tensor is truncated or damaged");
}

std::optional<std::string> TensorReader::external_location(std::string_view message) try {
  const Fields fields(message);
  if (!fields.is_external || !stays_in_folder(fields.location())) return std::nullopt;
  return fields.location();
} catch (const Error&) {
  return std::nullopt;
}

Bytes TensorReader::contents(const Fields& fields, DType type, size_t size) {
  if (type == DType::string) {
    std::vector<int64_t> handles;
    handles.reserve(fields.strings.size());
    for (const std::string_view text : fields.strings) handles.push_back(strings_.intern(text));
    return Bytes::copy(handles.data(), handles.size() * sizeof(int64_t));
  }
  if (fields.is_external) return external_contents(fields, size);
  if (fields.runs.size() == 1) {
    const std::string_view run = fields.runs[0];
    return source_.model.slice(run.data() - source_.model.text().data(), run.size());
  }
  std::vector<std::byte> bytes;
  const auto append = [&](const void* data, size_t length) {
    const auto* first = static_cast<const std::byte*>(data);
    bytes.insert(bytes.end(), first, first + length);
  };
  for (const std::string_view run : fields.runs) append(run.data(), run.size());
  if (fields.runs.empty() && !is_float(type)) {
    const int width = size_of(type);
    for (const int64_t value : fields.integers) append(&value, width);
  }
  return Bytes::own(std::move(bytes));
}

Bytes TensorReader::external_contents(const Fields& fields, size_t size) {
  const auto number = [&](std::string_view key, size_t otherwise) {
    const auto found = fields.external.find(key);
    if (found == fields.external.end()) return otherwise;
    const std::string_view digits = found->second;
    size_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc() || end != digits.data() + digits.size()) {
      fail(invalid, "the external data of {} has the {} '{}'", fields.label, key, digits);
    }
    return value;
  };
  const std::string location = fields.location();
  if (!stays_in_folder(location)) {
    fail(invalid, "{} keeps its data in '{}', which is not a file inside the model's folder",
         fields.label, location);
  }
  if (!source_.open_external) {
    fail(invalid, "{} keeps its data in the file '{}'; open the model by its path", fields.label,
         location);
  }
  auto file = files_.find(location);
  if (file == files_.end()) file = files_.emplace(location, source_.open_external(location)).first;
  const size_t available = file->second.size;
  const size_t offset = number("offset", 0);
  const size_t length = number("length", size);
  const bool is_short = offset > available || length > available - offset;
  const std::string_view text = file->second.text();
  // A Git LFS pointer is long enough to pass for a small tensor.
  if (const auto stub = sniff_stub(text); stub && (is_short || is_lfs_pointer(text))) {
    fail(invalid, "the external data '{}' is {}; {}", location, stub->kind, stub->remedy);
  }
  if (is_short) {
    fail(invalid, "{} needs {} bytes at offset {} of '{}', which has only {}; is it truncated?",
         fields.label, length, offset, location, available);
  }
  return file->second.slice(offset, length);
}

void require_rank_limit(size_t rank, std::string_view owner) {
  if (rank <= highest_rank) return;
  fail(ErrorCode::unsupported, "{} has rank {}, above the limit of {}", owner, rank, highest_rank);
}

DType element_type(int64_t code, std::string_view owner) {
  if (const auto type = dtype_from_onnx(code)) return *type;
  if (code == static_cast<int64_t>(DType::string)) return DType::string;
  if (code <= 0) fail(invalid, "{} has no element type", owner);
  std::string name = fmt::format("number {}", code);
  if (code == 14) name = "complex64";
  if (code == 15) name = "complex128";
  fail(ErrorCode::unsupported, "{} has the element type {}, which is not supported", owner, name);
}

Array read_tensor(const Bytes& message) {
  const Source source{message};
  Array array = TensorReader(source).read(message.text());
  if (array.type == DType::string) fail(ErrorCode::unsupported, "the tensor holds strings");
  return array;
}

}  // namespace anyshape::onnx
