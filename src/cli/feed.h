#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "cli/commands/commands.h"
#include "cli/sizes.h"

namespace anyshape::cli {

using Feed = std::map<std::string, Array>;

/// Points into `feed`.
std::vector<runtime::Input> inputs_of(const Feed& feed);

void report_inputs(const Feed& feed, Report& report);

/// Reads the inputs that have files and makes up the rest: floats from a seeded generator, and
/// integers all 1, or all 0 if the model refuses that. Open dimensions take the first of `guesses`
/// that passes the model's checks; without guesses they are an error.
Feed make_feed(runtime::Model& model, const Arguments& arguments,
               std::span<const Guess> guesses = {});

}  // namespace anyshape::cli
