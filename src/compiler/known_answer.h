#pragma once

#include "module/module.h"

namespace anyshape::compiler {

/// If the `portable` program uses matrices, gives it the test of runtime/load/known_answer.h.
void add_known_answer_test(module::Program& portable);

}  // namespace anyshape::compiler
