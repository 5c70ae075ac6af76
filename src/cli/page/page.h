#pragma once

// The page of `inspect --html`. This folder's C++ gathers the facts as JSON; page.html, with its
// style and scripts, draws them, and the build joins those files into `page_template`.

#include <optional>
#include <string>
#include <string_view>

#include "cli/commands/commands.h"
#include "cli/page/saved_profile.h"
#include "cli/subject.h"

namespace anyshape::cli {

extern const std::string_view page_template;

/// A page that needs no other file. Sizes that are not given are guessed, and shown as such.
std::string make_page(const Subject& subject, const Sizes& given,
                      const std::optional<SavedProfile>& profile, const Arguments& arguments);

}  // namespace anyshape::cli
