#include "cli/commands/commands.h"
#include "cli/feed.h"
#include "cli/profile.h"
#include "cli/timing.h"

namespace anyshape::cli {
namespace {

std::unique_ptr<runtime::Model> open_timed(const Arguments& arguments, Report& report) {
  const int64_t start = os::now_nanoseconds();
  auto model = runtime::open_model(runtime::open_source(arguments.model, runtime::Copies::cached),
                                   arguments.options);
  const double milliseconds = static_cast<double>(os::now_nanoseconds() - start) / 1e6;
  const runtime::Device& device = *model->device();
  const std::string& target = model->stored().program.target.name;
  report.print(
      "opened in {:.1f} ms: {}, {}", milliseconds, target,
      device.is_host() ? fmt::format("{} threads", device.threads()) : arguments.options.device);
  report.set("device", arguments.options.device);
  report.set("target", target);
  report.set("threads", device.threads());
  report.set("open_ms", milliseconds);
  return model;
}

// Gives the median, in nanoseconds.
double report_latency(runtime::Model& model, std::span<const runtime::Input> inputs,
                      Report& report) {
  repeat(nanoseconds_per_second / 10, [&] { model.run(inputs); });
  std::vector<int64_t> samples;
  repeat(nanoseconds_per_second, [&] {
    const int64_t start = os::now_nanoseconds();
    model.run(inputs);
    samples.push_back(os::now_nanoseconds() - start);
  });
  const double median = quantile(samples, 0.5) / 1e6;
  const double best = quantile(samples, 0) / 1e6;
  const double slow = quantile(samples, 0.9) / 1e6;
  report.print("latency: median {:.4f} ms, best {:.4f} ms, 90th percentile {:.4f} ms, in {} runs",
               median, best, slow, samples.size());
  report.set("median_ms", median);
  report.set("best_ms", best);
  report.set("p90_ms", slow);
  report.set("runs", samples.size());
  return median * 1e6;
}

// Each sample follows a run, which leaves the caches as a new shape would find them.
double planning_nanoseconds(runtime::Model& model, std::span<const runtime::Input> inputs) {
  std::vector<const runtime::Input*> ordered;
  std::vector<int64_t> symbol_values;
  model.sizer().binder().bind(inputs, ordered, symbol_values);
  // Reuses the storage between samples, as a run does with an entry that its shape cache evicts.
  runtime::SizedPlan sized = model.sizer().size(symbol_values);
  symbol_values.resize(model.sizer().symbols().given_count());
  std::vector<int64_t> samples;
  repeat(nanoseconds_per_second / 10, [&] {
    model.run(inputs);
    const int64_t start = os::now_nanoseconds();
    model.sizer().size(symbol_values, sized, nullptr);
    samples.push_back(os::now_nanoseconds() - start);
  });
  return quantile(samples, 0.5);
}

}  // namespace

void bench(const Arguments& arguments, Report& report) {
  std::shared_ptr<runtime::Model> model = open_timed(arguments, report);
  const Feed feed = make_feed(*model, arguments, typical_sizes);
  report_inputs(feed, report);
  const std::vector<runtime::Input> inputs = inputs_of(feed);
  if (auto other = model->recompiled_for(inputs)) model = std::move(other);

  const double latency = report_latency(*model, inputs, report);
  std::optional<double> planning_us;
  if (model->stored().program.run.steps.empty()) {
    const double planning = planning_nanoseconds(*model, inputs);
    planning_us = planning / 1e3;
    report.print("planning a new shape: {:.1f} us, {:.2f}% of a run", *planning_us,
                 100 * planning / latency);
  }
  report.set("planning_us", planning_us);
  if (arguments.profile) profile(*model, inputs, report);
}

}  // namespace anyshape::cli
