// A `.npy` file. Whatever is read must survive being written and read again.

#include "cli/npy.h"

#include "fuzz.h"

namespace anyshape::fuzz {

void read(const Bytes& input) {
  const Array array = cli::read_npy(input);
  const std::string file = cli::npy_header(array) + std::string(array.bytes.text());
  Array again;
  if (!accepts([&] { again = cli::read_npy(Bytes::copy(file.data(), file.size())); }) ||
      again.type != array.type || again.shape != array.shape ||
      again.bytes.text() != array.bytes.text()) {
    internal_error("the array changes when it is written and read again");
  }
}

}  // namespace anyshape::fuzz
