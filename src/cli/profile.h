#pragma once

#include <span>

#include "cli/report.h"
#include "runtime/model.h"

namespace anyshape::cli {

/// Times each dispatch, and reports it beside the machine's peaks. Takes about two seconds.
void profile(runtime::Model& model, std::span<const runtime::Input> inputs, Report& report);

}  // namespace anyshape::cli
