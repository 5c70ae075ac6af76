#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"

namespace anyshape::cli {

using Feed = std::map<std::string, Array>;

/// Points into `feed`.
std::vector<runtime::Input> inputs_of(const Feed& feed);

/// As "float[2, 3]".
std::string type_text(const Array& array);
void print_inputs(const Feed& feed);

/// The size of each of the binder's symbols that `dimensions` give, by a declared name or as
/// "INPUT:AXIS". A name that the model lacks is an error.
std::vector<std::optional<int64_t>> given_sizes(const module::Plan& plan,
                                                const module::Signature& signature,
                                                const runtime::InputBinder& binder,
                                                const std::map<std::string, int64_t>& dimensions);

/// Sizes to try for dimensions that no flag gives: on an input's first axis, and on the others.
struct Guess {
  int64_t first_axis;
  int64_t other_axes;
};

/// Reads the inputs that have files and makes up the rest: floats from a seeded generator, and
/// integers all 1, or all 0 if the model refuses that. Open dimensions take the first of `guesses`
/// that passes the model's checks; without guesses they are an error.
Feed make_feed(runtime::Model& model, const Arguments& arguments,
               const std::vector<Guess>& guesses = {});

}  // namespace anyshape::cli
