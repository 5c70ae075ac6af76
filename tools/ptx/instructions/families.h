#pragma once

#include <map>

#include "ptx/decoder.h"

namespace anyshape::ptx {

/// The function that decodes each opcode, by its name up to the first dot.
using Opcodes = std::map<std::string_view, void (*)(Decoder&)>;

// These two share names such as `add`. An opcode's last type decides between them.
Opcodes float_opcodes();
Opcodes integer_opcodes();

Opcodes access_opcodes();
Opcodes async_copy_opcodes();
Opcodes bit_opcodes();
Opcodes collective_opcodes();
Opcodes compare_opcodes();
Opcodes control_opcodes();
Opcodes convert_opcodes();
Opcodes matrix_opcodes();
Opcodes move_opcodes();

}  // namespace anyshape::ptx
