#include "onnx/proto/format_sniffing.h"

#include <algorithm>
#include <array>

namespace anyshape::onnx {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view unpack = "unpack it first";
constexpr std::string_view convert = "export the model to ONNX";
constexpr std::string_view binary = "give the model's binary file";

struct Magic {
  size_t offset;
  std::string_view bytes;
  SniffedFormat sniffed;
};

constexpr std::array<Magic, 12> magics{{
    {0, "PK\x03\x04", {"a ZIP archive, such as a PyTorch checkpoint", "unpack or export it"}},
    {0, "\x1f\x8b\x08", {"a gzip archive", unpack}},
    {0, "BZh", {"a bzip2 archive", unpack}},
    {0, "\3757zXZ", {"an xz archive", unpack}},
    {0, "\x28\xb5\x2f\xfd", {"a Zstandard archive", unpack}},
    {257, "ustar", {"a tar archive", unpack}},
    {0, "GGUF", {"a GGUF file", convert}},
    {4, "TFL3", {"a TensorFlow Lite model", convert}},
    {4, "ORTM", {"a model in ONNX Runtime's own format", "give the file that it was made from"}},
    {0, "\x89HDF", {"an HDF5 file, such as a Keras model", convert}},
    {0, "\x93NUMPY", {"a NumPy array", binary}},
    {0, "\0\0\0\0\0\0\0\0"sv, {"a file that starts with zeros", "did its download finish?"}},
}};

bool has_at(std::string_view contents, size_t offset, std::string_view bytes) {
  return offset < contents.size() && contents.substr(offset).starts_with(bytes);
}

bool is_pickle(std::string_view contents) {
  return contents.size() > 1 && contents[0] == '\x80' && contents[1] >= 2 && contents[1] <= 5;
}

/// The first letter that is no space, if `contents` start as text. A model does not: it has a
/// control character among its first tags and lengths.
std::optional<char> first_letter(std::string_view contents) {
  constexpr size_t shortest_text = 8;  // Fewer bytes may be letters by chance.
  if (contents.size() < shortest_text) return std::nullopt;
  const std::string_view start = contents.substr(0, 4096);
  const bool is_text = std::ranges::all_of(start, [](unsigned char letter) {
    return letter >= ' ' || letter == '\n' || letter == '\r' || letter == '\t';
  });
  const size_t first = start.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  if (!is_text || first == std::string_view::npos) return std::nullopt;
  return start[first];
}

}  // namespace

bool is_lfs_pointer(std::string_view contents) {
  return contents.starts_with("version https://git-lfs");
}

std::optional<SniffedFormat> sniff_stub(std::string_view contents) {
  if (is_lfs_pointer(contents))
    return {{"a Git LFS pointer", "fetch the file with `git lfs pull`"}};
  if (first_letter(contents) == '<')
    return {{"an HTML or XML page", "download the raw file instead"}};
  return std::nullopt;
}

std::optional<SniffedFormat> sniff_format(std::string_view contents) {
  // Matches the upper half of the header's 64-bit length and the header's first character. The
  // lower half may be anything.
  if (has_at(contents, 4, "\0\0\0\0{"sv))
    return {{"a safetensors file, which holds only weights", convert}};
  // An ONNX model starts with the tag of its IR version. Its weights may hold any bytes, so it is
  // not searched for magic numbers.
  if (contents.starts_with('\x08')) return std::nullopt;
  for (const auto& [offset, bytes, sniffed] : magics) {
    if (has_at(contents, offset, bytes)) return sniffed;
  }
  if (is_pickle(contents)) return {{"a Python pickle, such as a PyTorch checkpoint", convert}};
  if (const auto stub = sniff_stub(contents)) return stub;
  const std::optional<char> letter = first_letter(contents);
  if (letter) return {{letter == '{' ? "JSON" : "text", binary}};
  return std::nullopt;
}

}  // namespace anyshape::onnx
