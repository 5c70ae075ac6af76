#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/os/threads.h"
#include "cli/commands.h"
#include "cli/feed.h"
#include "cli/peaks.h"

namespace anyshape::cli {
namespace {

double quantile(std::vector<int64_t> samples, double share) {
  std::ranges::sort(samples);
  const auto last = static_cast<double>(samples.size() - 1);
  return static_cast<double>(samples[static_cast<size_t>(share * last)]);
}

// Calls `once` for about `nanoseconds`, and at least a few times.
void repeat(int64_t nanoseconds, const std::function<void()>& once) {
  constexpr int fewest = 3;
  constexpr int most = 20'000;
  const int64_t start = os::now_nanoseconds();
  for (int runs = 0; runs < fewest || (runs < most && os::now_nanoseconds() - start < nanoseconds);
       ++runs) {
    once();
  }
}

struct Cost {
  int dispatches = 0;
  double nanoseconds = 0;
  double operations = 0;
  double bytes = 0;
  int64_t tasks = 0;

  void add(const Cost& other) {
    dispatches += other.dispatches;
    nanoseconds += other.nanoseconds;
    operations += other.operations;
    bytes += other.bytes;
    tasks += other.tasks;
  }
};

// The peaks are known only of the CPU.
std::string cost_text(const Cost& cost, const Cost& total, const std::optional<Peaks>& peaks) {
  const double time = std::max(cost.nanoseconds, 1.0);
  const auto share = [&](double amount, double Peaks::* peak) {
    return peaks ? fmt::format("{:4.0f}%", 100 * amount / time / (*peaks).*peak) : "    -";
  };
  return fmt::format("{:10.1f} {:5.1f}% {:8.1f} {} {:7.1f} {}", cost.nanoseconds / 1e3,
                     100 * cost.nanoseconds / std::max(total.nanoseconds, 1.0),
                     cost.operations / time,
                     share(cost.operations, &Peaks::operations_per_nanosecond), cost.bytes / time,
                     share(cost.bytes, &Peaks::bytes_per_nanosecond));
}

// A fused kernel has dozens of nodes, so only the first keeps its name.
std::string nodes_text(const std::vector<std::string>& origins) {
  std::string text;
  for (const std::string& origin : origins) {
    const size_t type = origin.rfind('(');
    const bool shorten = !text.empty() && type != std::string::npos && origin.ends_with(')');
    text += text.empty() ? "" : " ";
    text += shorten ? origin.substr(type + 1, origin.size() - type - 2) : origin;
  }
  return text;
}

// The median time that each dispatch takes in a run, with its work. In a loop both add up.
std::vector<Cost> measure_dispatches(runtime::Model& model,
                                     std::span<const runtime::Input> inputs) {
  std::vector<Cost> costs(model.stored().program.run.dispatches.size());
  model.run(inputs, {.before_launch = [&](size_t dispatch, const runtime::Work& work) {
              costs[dispatch].add({1, 0, static_cast<double>(work.operations),
                                   static_cast<double>(work.bytes_read + work.bytes_written),
                                   work.tasks});
            }});
  std::vector<std::vector<int64_t>> samples(costs.size());
  repeat(1'000'000'000, [&] {
    std::vector<int64_t> times(samples.size());
    model.run(inputs, {.dispatch_nanoseconds = times});
    for (size_t i = 0; i < times.size(); ++i) samples[i].push_back(times[i]);
  });
  for (size_t i = 0; i < costs.size(); ++i) costs[i].nanoseconds = quantile(samples[i], 0.5);
  return costs;
}

// Each sample follows a run, which leaves the caches as a new shape would find them.
double planning_nanoseconds(runtime::Model& model, std::span<const runtime::Input> inputs) {
  std::vector<const runtime::Input*> ordered;
  std::vector<int64_t> symbol_values;
  model.sizer().binder().bind(inputs, ordered, symbol_values);
  // A run, too, reuses the storage of a shape that it has forgotten.
  runtime::SizedPlan sized = model.sizer().size(symbol_values);
  symbol_values.resize(model.sizer().symbols().given_count());
  std::vector<int64_t> samples;
  repeat(100'000'000, [&] {
    model.run(inputs);
    const int64_t start = os::now_nanoseconds();
    model.sizer().size(symbol_values, sized, nullptr);
    samples.push_back(os::now_nanoseconds() - start);
  });
  return quantile(samples, 0.5);
}

void profile(runtime::Model& model, std::span<const runtime::Input> inputs) {
  const std::vector<Cost> costs = measure_dispatches(model, inputs);
  std::optional<Peaks> peaks;
  if (model.device()->is_host()) peaks = measure_peaks(model.device()->threads());

  const std::vector<module::Dispatch>& dispatches = model.stored().program.run.dispatches;
  Cost total;
  std::map<std::string, Cost> families;
  for (size_t i = 0; i < costs.size(); ++i) {
    if (costs[i].dispatches == 0) continue;
    total.add(costs[i]);
    families[dispatches[i].family].add(costs[i]);
  }

  if (peaks) {
    fmt::print("peaks: {:.1f} GFLOP/s of float32 FMA, {:.1f} GB/s from memory\n",
               peaks->operations_per_nanosecond, peaks->bytes_per_nanosecond);
  }
  constexpr std::string_view columns = "        us  share  GFLOP/s  peak    GB/s  peak";
  fmt::print("\n{:>5} {:<16}{} {:>6}  nodes\n", "#", "family", columns, "tasks");
  for (size_t i = 0; i < costs.size(); ++i) {
    if (costs[i].dispatches == 0) continue;
    fmt::print("{:>5} {:<16}{} {:>6}  {}\n", i, dispatches[i].family,
               cost_text(costs[i], total, peaks), costs[i].tasks,
               nodes_text(dispatches[i].origins));
  }
  fmt::print("\n{:>5} {:<16}{}\n", "count", "family", columns);
  for (const auto& [family, cost] : families) {
    fmt::print("{:>5} {:<16}{}\n", cost.dispatches, family, cost_text(cost, total, peaks));
  }
  if (total.dispatches > 0) {
    fmt::print("{:>5} {:<16}{}\n", total.dispatches, "all", cost_text(total, total, peaks));
  }
}

}  // namespace

void bench(const Arguments& arguments) {
  const int64_t opening = os::now_nanoseconds();
  std::shared_ptr<runtime::Model> model =
      runtime::open_model(runtime::open_source(arguments.model), arguments.options);
  const runtime::Device& device = *model->device();
  fmt::print(
      "opened in {:.1f} ms: {}, {}\n", static_cast<double>(os::now_nanoseconds() - opening) / 1e6,
      model->stored().program.target.name,
      device.is_host() ? fmt::format("{} threads", device.threads()) : arguments.options.device);
  const Feed feed = make_feed(*model, arguments, {{1, 64}, {64, 64}, {1, 224}, {1, 1}});
  print_inputs(feed);
  const std::vector<runtime::Input> inputs = inputs_of(feed);
  if (auto other = model->stand_in(inputs)) model = std::move(other);

  repeat(100'000'000, [&] { model->run(inputs); });
  std::vector<int64_t> samples;
  repeat(1'000'000'000, [&] {
    const int64_t start = os::now_nanoseconds();
    model->run(inputs);
    samples.push_back(os::now_nanoseconds() - start);
  });
  fmt::print("latency: median {:.4f} ms, best {:.4f} ms, 90th percentile {:.4f} ms, in {} runs\n",
             quantile(samples, 0.5) / 1e6, quantile(samples, 0) / 1e6, quantile(samples, 0.9) / 1e6,
             samples.size());
  if (model->stored().program.run.steps.empty()) {
    const double planning = planning_nanoseconds(*model, inputs);
    fmt::print("planning a new shape: {:.1f} us, {:.2f}% of a run\n", planning / 1e3,
               100 * planning / quantile(samples, 0.5));
  }
  if (arguments.profile) profile(*model, inputs);
}

}  // namespace anyshape::cli
