#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "runtime/load/builder.h"

namespace anyshape::runtime {

/// What `make` gives for `target` from the input that `input` identifies, through the disk cache.
/// If `make` is empty, a miss gives nothing.
std::optional<Bytes> cached_code(const Builder& builder, std::string_view input,
                                 const target::Target& target, const std::function<Bytes()>& make);

/// Turns a portable program into one for `target`, which is finalised, through the disk cache.
/// Gives false and changes nothing if that needs compiling, which is not allowed.
bool finalize(module::Program& program, const target::Target& target, const Builder& builder,
              bool allow_compile = true);

}  // namespace anyshape::runtime
