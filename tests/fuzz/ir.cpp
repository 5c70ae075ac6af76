// The text of Tensor IR or Kernel IR: parsed, verified and printed.

#include "fuzz.h"
#include "ir_text/parse_function.h"
#include "ir_text/parse_kernel.h"
#include "kernel/text.h"
#include "kernel/verify.h"
#include "sym/lexer.h"
#include "tensor/text/text.h"
#include "tensor/verify.h"

namespace anyshape::fuzz {
namespace {

template <typename Ir>
void verify_and_print(const Ir& ir) {
  try {
    verify(ir);
  } catch (const Error&) {
    return;  // A verifier's refusal is an `internal` error, since it usually checks a pass.
  }
  to_string(ir);
}

}  // namespace

void read(const Bytes& input) {
  if (sym::Lexer(input.text()).at("kernel")) {
    verify_and_print(kernel::parse_kernel(input.text()));
  } else {
    verify_and_print(tensor::parse_function(input.text()));
  }
}

}  // namespace anyshape::fuzz
