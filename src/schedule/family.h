#pragma once

#include <string>

#include "schedule/schedule.h"

namespace anyshape::schedule {

struct Scheduled {
  /// The kind of group that it was taken for, as reports show it.
  std::string family;
  Schedule schedule;
};

}  // namespace anyshape::schedule
