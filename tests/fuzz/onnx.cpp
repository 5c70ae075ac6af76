// An ONNX model, or a lone tensor. Whatever imports must give sound Tensor IR.

#include "fuzz.h"
#include "onnx/import/import.h"
#include "tensor/verify.h"

namespace anyshape::fuzz {

void read(const Bytes& input) {
  accepts([&] { onnx::read_tensor(input); });
  const onnx::Source source{input, [&](const std::string& /*location*/) { return input; }};
  accepts([&] { onnx::detach_weights(source); });
  tensor::verify(onnx::import_model(source).function);
}

}  // namespace anyshape::fuzz
