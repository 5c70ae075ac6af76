#include "anyshape/anyshape.h"
#include "compiler/builder.h"

const anyshape_builder* anyshape_compiler(void) {
  const anyshape::runtime::Builder* builder = &anyshape::compiler::builder();
  return reinterpret_cast<const anyshape_builder*>(builder);
}
