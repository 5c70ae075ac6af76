#include "cli/page/saved_profile.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/os/input_file.h"

namespace anyshape::cli {

constexpr ErrorCode invalid = ErrorCode::invalid_input;

SavedProfile::SavedProfile(std::string path) : path_(std::move(path)) {
  const Bytes file = os::InputFile(path_, invalid).read();
  try {
    read(Json::parse(file.text()));
  } catch (const Error& error) {
    fail(invalid, "'{}' is not what `anyshape bench --profile --json` prints: {}", path_,
         error.what());
  }
}

void SavedProfile::read(const Json& file) {
  Json times = Json::array();
  for (const Json& entry : file.at("profile").items()) {
    Timed& timed = timed_.emplace_back(
        Timed{static_cast<size_t>(entry.at("dispatch").integer()), entry.at("kernel").integer()});
    for (const Json& node : entry.at("nodes").items()) timed.nodes.push_back(node.text());
    Json time = Json::object({{"dispatch", timed.dispatch}});
    for (const char* key : {"launches", "time_us", "operations", "bytes"}) {
      time.set(key, entry.at(key).real());
    }
    times.append(std::move(time));
  }
  for (const Json& input : file.at("inputs").items()) {
    const std::vector<Json> shape = input.at("shape").items();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      dimensions_[fmt::format("{}:{}", input.at("name").text(), axis)] = shape[axis].integer();
    }
  }
  target_ = file.at("target").text();
  threads_ = static_cast<int>(
      std::clamp<int64_t>(file.at("threads").integer(), 1, std::numeric_limits<int>::max()));
  json_ = Json::object({{"device", file.at("device").text()},
                        {"median_ms", file.at("median_ms").real()},
                        {"peak_gflops", file.at("peak_gflops")},
                        {"peak_gb_per_second", file.at("peak_gb_per_second")},
                        {"times", std::move(times)}});
}

Sizes SavedProfile::sizes_for(const Subject& subject) const {
  const module::Plan& plan = subject.program().run;
  const auto is_of_plan = [&](const Timed& timed) {
    if (timed.dispatch >= plan.dispatches.size()) return false;
    const module::Dispatch& dispatch = plan.dispatches[timed.dispatch];
    return dispatch.kernel == timed.kernel && dispatch.origins == timed.nodes;
  };
  if (!std::ranges::all_of(timed_, is_of_plan)) {
    fail(invalid, "'{}' is the profile of another model, or of other compile options", path_);
  }
  try {
    return given_sizes(plan, subject.signature(), subject.sizer().binder(), dimensions_);
  } catch (const Error& error) {
    fail(invalid, "the inputs in '{}' are not this model's: {}", path_, error.what());
  }
}

}  // namespace anyshape::cli
