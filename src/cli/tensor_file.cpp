#include "cli/tensor_file.h"

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/temporary.h"
#include "cli/npy.h"
#include "onnx/import/import.h"

namespace anyshape::cli {

Array read_tensor_file(const std::string& path) {
  constexpr ErrorCode invalid = ErrorCode::invalid_input;
  const Bytes file = os::private_copy({path, invalid});
  try {
    if (file.size == 0) fail(invalid, "it is empty");
    if (file.text().starts_with("PK\3\4") || file.text().starts_with("PK\5\6")) {
      fail(invalid, "it is a zip archive, such as a .npz; unzip it, and give one .npy file of it");
    }
    return is_npy(file) ? read_npy(file) : onnx::read_tensor(file);
  } catch (const Error& error) {
    fail(invalid, "cannot read '{}' as a .npy or .pb tensor: {}", path, error.what());
  }
}

void write_npy(const std::string& path, const Array& array) {
  const std::string header = npy_header(array);
  os::AtomicFile file(path);
  file.write_at(0, header.data(), header.size());
  file.write_at(header.size(), array.bytes.data, array.bytes.size);
  file.commit();
}

}  // namespace anyshape::cli
