#pragma once

#include <optional>
#include <string_view>

namespace anyshape::onnx {

/// The real format of a file that is not what was expected.
struct SniffedFormat {
  std::string_view kind;    ///< As "a ZIP archive".
  std::string_view remedy;  ///< As "unpack it first".
};

/// What a failed download leaves in a file's place: a Git LFS pointer or a web page. Raw weights
/// may by chance look like the page, but not like the pointer.
std::optional<SniffedFormat> sniff_stub(std::string_view contents);
bool is_lfs_pointer(std::string_view contents);

/// Recognises those stubs, archives and other model formats by their first bytes. No ONNX model
/// matches.
std::optional<SniffedFormat> sniff_format(std::string_view contents);

}  // namespace anyshape::onnx
