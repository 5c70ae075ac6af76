#pragma once

#include <cstdio>

namespace anyshape::os {

/// Whether `stream` is a terminal that takes escape sequences.
bool is_terminal(std::FILE* stream);

/// The width of that terminal, or 80 if it does not say.
int terminal_columns(std::FILE* stream);

}  // namespace anyshape::os
