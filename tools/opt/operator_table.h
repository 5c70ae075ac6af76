#pragma once

#include <string>

namespace anyshape::opt {

/// The importer's operators, as the Markdown table of docs/operators.md.
std::string operator_table();

}  // namespace anyshape::opt
