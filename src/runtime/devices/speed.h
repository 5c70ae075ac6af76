#pragma once

#include "runtime/devices/device.h"

namespace anyshape::runtime {

/// A rough figure for a device, by which its queue decides how much to do at once.
struct Speed {
  double operations_per_nanosecond = 0;
  double bytes_per_nanosecond = 0;

  double nanoseconds_for(const Work& work) const {
    return static_cast<double>(work.operations) / operations_per_nanosecond +
           (static_cast<double>(work.bytes_read) + static_cast<double>(work.bytes_written)) /
               bytes_per_nanosecond;
  }
};

/// A queue that has this much work waiting lets it finish, so that its run can be stopped. GPU
/// watchdogs allow twenty times as long.
inline constexpr double longest_stretch_nanoseconds = 1e8;

}  // namespace anyshape::runtime
