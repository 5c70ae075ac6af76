#pragma once

#include "anyshape/anyshape.h"
#include "compiler/builder.h"

namespace anyshape::cli {

/// The Builder in libanyshape_compiler, which was built together with this program.
inline const compiler::Builder& linked_compiler() {
  return static_cast<const compiler::Builder&>(
      *reinterpret_cast<const runtime::Builder*>(anyshape_compiler()));
}

}  // namespace anyshape::cli
