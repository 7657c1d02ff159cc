#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tapegrad::train {

/// A figure over the steps of a run, in bounded memory: ever more values are averaged into a point.
class Curve {
 public:
  struct Point {
    double step = 0;
    double value = 0;
  };

  /// A value that is not finite is left out.
  void add(int64_t step, double value);

  const std::vector<Point>& points() const { return points_; }
  /// The last value, as it was given.
  double latest() const { return latest_; }

 private:
  std::vector<Point> points_;
  int64_t values_per_point_ = 1;
  int64_t values_in_last_ = 1;
  double latest_ = 0;
};

/// Both curves as an SVG picture, over all of a run's steps.
std::string loss_plot(const Curve& loss, const Curve& validation_loss, int64_t steps);

/// A short piece of sound, a prediction of it and their difference, as an SVG picture. The caption
/// is the library's own text.
std::string wave_plot(const std::vector<float>& target, const std::vector<float>& prediction,
                      int rate, const std::string& caption);

}  // namespace tapegrad::train
