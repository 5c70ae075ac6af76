#pragma once

#include <memory>
#include <optional>

#include "module/module.h"
#include "runtime/devices/device.h"

// Code for matrix hardware must not answer wrongly in silence. So a program that has such code
// carries a known-answer test: a small module for the same target, from the same compiler. Its
// inputs are square float32 matrices A and B. With P = A B, its outputs are P A and Pᵀ Bᵀ, and the
// operands of all three products are rounded to a 16-bit float or to int8.

namespace anyshape::runtime {

/// It is stored as a last weight that no Plan reads, which a release that knows no tests ignores.
void attach_known_answer_test(module::Program& program, const module::Module& test);
/// Nothing for a program without matrix instructions.
std::optional<module::Module> known_answer_test(const module::Program& program);

/// Whether `program` has no test, or `device` passes it. The verdict is cached in the process and
/// on disk, by the device, its driver and the test's code. The process's first failure of each
/// gives a warning.
bool passes_known_answer_test(const module::Program& program,
                              const std::shared_ptr<Device>& device);

}  // namespace anyshape::runtime
