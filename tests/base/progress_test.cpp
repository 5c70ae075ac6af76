#include "base/progress.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "base/failure_of.h"

namespace anyshape {
namespace {

struct Recorder : Watcher {
  std::vector<std::string> shown;
  size_t patience = SIZE_MAX;

  void show(const Progress& progress) override {
    shown.push_back(fmt::format("{} {}/{}", progress.stage, progress.done, progress.total));
  }
  bool wants_to_stop() override { return shown.size() >= patience; }
};

TEST(Progress, AWatcherSeesItsOwnThreadWhileItIsInnermost) {
  Recorder recorder;
  {
    const Watching watching(&recorder);
    begin_stage("reading");
    report_step();
    std::jthread(report_step).join();
    {
      const Watching nobody(nullptr);
      begin_stage("hidden");
    }
    report_step();
    begin_stage("writing");
    report_progress(3, 7);
  }
  report_step();
  EXPECT_THAT(recorder.shown, testing::ElementsAre("reading 0/0", "reading 1/0", "reading 2/0",
                                                   "writing 0/0", "writing 3/7"));
}

TEST(Progress, AWatcherStopsTheWork) {
  Recorder recorder;
  recorder.patience = 2;
  const Watching watching(&recorder);
  begin_stage("reading");
  stop_if_interrupted();
  EXPECT_EQ(failure_of(report_step), "cancelled: interrupted");
  EXPECT_EQ(failure_of(stop_if_interrupted), "cancelled: interrupted");
}

}  // namespace
}  // namespace anyshape
