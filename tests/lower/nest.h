#pragma once

#include <gtest/gtest.h>

#include "ir_text/parse_function.h"
#include "kernel/text.h"
#include "kernel/verify.h"
#include "lower/loops.h"
#include "schedule/schedule.h"
#include "tensor/text/text.h"

namespace anyshape::lower {

/// The default schedule of the operations in `text`, of which the last is the result.
inline schedule::Schedule schedule_of(std::string_view text) {
  return schedule::Schedule(tensor::parse_function(text));
}

/// The text of the loops, from a new line.
inline std::string nest_of(const schedule::Schedule& schedule) {
  const kernel::Kernel kernel = generate_loops(schedule);
  kernel::verify(kernel);
  return "\n" + kernel::to_string(kernel);
}

}  // namespace anyshape::lower
