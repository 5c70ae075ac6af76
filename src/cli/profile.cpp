#include "cli/profile.h"

#include <map>

#include "cli/peaks.h"
#include "cli/timing.h"

namespace anyshape::cli {
namespace {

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
  repeat(nanoseconds_per_second, [&] {
    std::vector<int64_t> times(samples.size());
    model.run(inputs, {.dispatch_nanoseconds = times});
    for (size_t i = 0; i < times.size(); ++i) samples[i].push_back(times[i]);
  });
  for (size_t i = 0; i < costs.size(); ++i) costs[i].nanoseconds = quantile(samples[i], 0.5);
  return costs;
}

void print_tables(std::span<const module::Dispatch> dispatches, std::span<const Cost> costs,
                  const std::optional<Peaks>& peaks, Report& report) {
  Cost total;
  std::map<std::string, Cost> families;
  for (size_t i = 0; i < costs.size(); ++i) {
    if (costs[i].dispatches == 0) continue;
    total.add(costs[i]);
    families[dispatches[i].family].add(costs[i]);
  }
  constexpr std::string_view columns = "        us  share  GFLOP/s  peak    GB/s  peak";
  report.line();
  report.line(fmt::format("{:>5} {:<16}{} {:>6}  nodes", "#", "family", columns, "tasks"),
              Style::heading);
  for (size_t i = 0; i < costs.size(); ++i) {
    if (costs[i].dispatches == 0) continue;
    report.print("{:>5} {:<16}{} {:>6}  {}", i, dispatches[i].family,
                 cost_text(costs[i], total, peaks), costs[i].tasks,
                 nodes_text(dispatches[i].origins));
  }
  report.line();
  report.line(fmt::format("{:>5} {:<16}{}", "count", "family", columns), Style::heading);
  const auto print_sum = [&](std::string_view family, const Cost& cost) {
    report.print("{:>5} {:<16}{}", cost.dispatches, family, cost_text(cost, total, peaks));
  };
  for (const auto& [family, cost] : families) print_sum(family, cost);
  if (total.dispatches > 0) print_sum("all", total);
}

// cli/page/saved_profile.cpp reads this.
Json costs_json(std::span<const module::Dispatch> dispatches, std::span<const Cost> costs) {
  Json list = Json::array();
  for (size_t i = 0; i < costs.size(); ++i) {
    if (costs[i].dispatches == 0) continue;
    list.append(Json::object({{"dispatch", i},
                              {"family", dispatches[i].family},
                              {"kernel", dispatches[i].kernel},
                              {"nodes", Json::array(dispatches[i].origins)},
                              {"launches", costs[i].dispatches},
                              {"time_us", costs[i].nanoseconds / 1e3},
                              {"operations", costs[i].operations},
                              {"bytes", costs[i].bytes},
                              {"tasks", costs[i].tasks}}));
  }
  return list;
}

}  // namespace

void profile(runtime::Model& model, std::span<const runtime::Input> inputs, Report& report) {
  const std::vector<Cost> costs = measure_dispatches(model, inputs);
  std::optional<Peaks> peaks;
  if (model.device()->is_host()) {
    peaks = measure_peaks(model.device()->threads());
    report.print("peaks: {:.1f} GFLOP/s of float32 FMA, {:.1f} GB/s from memory",
                 peaks->operations_per_nanosecond, peaks->bytes_per_nanosecond);
  }
  report.set("peak_gflops", peaks ? peaks->operations_per_nanosecond : Json());
  report.set("peak_gb_per_second", peaks ? peaks->bytes_per_nanosecond : Json());
  const std::vector<module::Dispatch>& dispatches = model.stored().program.run.dispatches;
  print_tables(dispatches, costs, peaks, report);
  report.set("profile", costs_json(dispatches, costs));
}

}  // namespace anyshape::cli
