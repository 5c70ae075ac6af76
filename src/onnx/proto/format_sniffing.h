#pragma once

#include <optional>
#include <string_view>

namespace anyshape::onnx {

/// What a file is that cannot be the one that was meant.
struct SniffedFormat {
  std::string_view kind;    ///< As "a ZIP archive".
  std::string_view remedy;  ///< As "unpack it first".
};

/// What a failed download leaves in a file's place: a Git LFS pointer or a web page. Raw weights
/// may by chance look like the page, but not like the pointer.
std::optional<SniffedFormat> sniff_stub(std::string_view contents);
bool is_lfs_pointer(std::string_view contents);

/// Those, archives, and other formats of model, by their first bytes. No ONNX model is taken for
/// one.
std::optional<SniffedFormat> sniff_format(std::string_view contents);

}  // namespace anyshape::onnx
