#include "train/run/dashboards.h"

#include <gtest/gtest.h>

#include <cmath>

#include "core/check.h"
#include "data/find_files.h"
#include "io/file.h"
#include "io/folder.h"
#include "support/scratch.h"
#include "support/warnings.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops/random.h"

namespace tapegrad::train {
namespace {

using namespace std::string_literals;

class Watching : public testing::Test {
 protected:
  static std::string line(int step, double loss) {
    return text(R"({{"step": {}, "loss": {}, "lr": null}})", step, loss);
  }

  /// How a summary holds a loss.
  static std::string scalar(float loss) {
    return "\x0a\x04loss\x15" + std::string(reinterpret_cast<const char*>(&loss), sizeof loss);
  }

  std::string events_path() const {
    const auto is_events = [](std::string_view name) {
      return name.starts_with("events.out.tfevents.");
    };
    const std::vector<DataFile> files = find_files(scratch.path(), is_events);
    EXPECT_EQ(files.size(), 1);
    return scratch / files.at(0).name;
  }
  bool has(const std::string& bytes) const {
    return io::read_file(events_path()).find(bytes) != std::string::npos;
  }
  bool shows(const std::string& words) const {
    return io::read_file(scratch / "loss.svg").find(words) != std::string::npos;
  }

  test::Scratch scratch;
};

TEST_F(Watching, EventsStartWithTheVersionInARecord) {
  const Dashboards dashboards(scratch.path(), "", 0, 10);
  const std::string bytes = io::read_file(events_path());
  // The checksum is from TensorBoard's masked_crc32c.
  EXPECT_EQ(bytes.substr(0, 12), "\x1a\0\0\0\0\0\0\0\x12\x9b\xd8\x2d"s);
  EXPECT_EQ(bytes.substr(21, 17), "\x10\0\x1a\x0d"s + "brain.Event:2");
}

TEST_F(Watching, AResumeDropsWhatCameAfterTheCheckpoint) {
  {
    Dashboards first(scratch.path(), "", 0, 400);
    for (const int step : {100, 200, 300}) first.add_metrics(line(step, 1000 + step));
    first.sync();
    EXPECT_TRUE(shows("loss 1300"));
    EXPECT_FALSE(has("\x02lr"));
  }
  Dashboards second(scratch.path(), line(100, 1100) + "\n" + line(200, 1200) + "\n", 200, 400);
  EXPECT_TRUE(shows("loss 1200"));
  second.add_metrics(line(300, 7));
  EXPECT_TRUE(has(scalar(1100)) && has(scalar(1200)) && has(scalar(7)));
  EXPECT_FALSE(has(scalar(1300)));
}

TEST_F(Watching, AResumeDropsARecordThatAKillCutShort) {
  Dashboards(scratch.path(), "", 0, 9).add_metrics(line(1, 5));
  const std::string whole = io::read_file(events_path());
  Dashboards(scratch.path(), "", 1, 9).add_metrics(line(2, 4));
  const std::string longer = io::read_file(events_path());
  for (const size_t kept : {whole.size() + 3, whole.size() + 20, longer.size() - 1}) {
    io::write_file(events_path(), longer.substr(0, kept));
    const Dashboards resumed(scratch.path(), "", 2, 9);
    EXPECT_EQ(io::read_file(events_path()), whole);
  }
}

TEST_F(Watching, EventsHoldThePicturesAndClipsOfTheirStep) {
  const std::string stem = scratch / "samples/100000";
  save_image(stem + ".png", rand({3, 4, 5}));
  save_audio(stem + "-2.wav", rand({50}), 8000);
  save_image(stem + "0.png", rand({3, 4, 5}));
  Dashboards(scratch.path(), "", 0, 100'000).add_samples(100'000, stem);
  EXPECT_TRUE(has("\x07samples\x22") && has(io::read_file(stem + ".png")));
  EXPECT_TRUE(has("\x09samples/2\x32") && has(io::read_file(stem + "-2.wav")));
  EXPECT_FALSE(has(io::read_file(stem + "0.png")));
}

TEST_F(Watching, AFailureIsOneWarning) {
  io::make_folders(scratch / "loss.svg");
  const test::Warnings warnings;
  Dashboards dashboards(scratch.path(), "", 0, 9);
  dashboards.add_metrics(line(1, 5));
  dashboards.sync();
  EXPECT_EQ(warnings.count("loss.svg"), 1);
}

TEST(LossPlot, StaysSmallAndTrueOnALongRun) {
  Curve curve;
  for (int step = 1; step <= 100'000; ++step) curve.add(step, 2.0 * step);
  EXPECT_GE(curve.points().size(), 256);
  EXPECT_LT(loss_plot(curve, {}, 100'000).size(), 16'000);
  for (const auto& [step, value] : curve.points()) EXPECT_NEAR(value, 2 * step, 1e-6);
  EXPECT_GT(curve.points().back().step, 99'500);
}

TEST(LossPlot, HasOnlyFiniteCoordinatesWhateverTheLosses) {
  const std::vector<std::vector<double>> cases = {
      {}, {0}, {3, 3}, {-2, 1}, {1e-320, 1e38}, {NAN, 1, INFINITY}, {1e300, -1e300}};
  for (const std::vector<double>& losses : cases) {
    Curve curve;
    for (size_t i = 0; i < losses.size(); ++i) curve.add(static_cast<int64_t>(i) + 1, losses[i]);
    const std::string svg = loss_plot(curve, curve, 3);
    EXPECT_EQ(svg.find("nan"), std::string::npos) << svg;
    EXPECT_EQ(svg.find("inf"), std::string::npos) << svg;
  }
}

}  // namespace
}  // namespace tapegrad::train
