#include "train/run/plots.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/check.h"

namespace tapegrad::train {
namespace {

constexpr size_t max_points = 512;

// The frame, within a picture of 720 by 400.
constexpr double left = 64;
constexpr double right = 690;
constexpr double top = 40;
constexpr double bottom = 356;

/// Maps values to pixels.
struct Axis {
  double low;
  double high;
  double first_pixel;
  double last_pixel;
  bool is_logarithmic = false;

  double pixel(double value) const {
    const double share = is_logarithmic ? std::log(value / low) / std::log(high / low)
                                        : (value - low) / (high - low);
    return std::lerp(first_pixel, last_pixel, share);
  }
};

/// Four to ten multiples of 1, 2 or 5 times a power of ten, at least `finest` apart.
std::vector<double> even_ticks(const Axis& axis, double finest = 0) {
  const double least = std::max((axis.high - axis.low) / 10, finest);
  const double power = std::pow(10, std::floor(std::log10(least)));
  double gap = 10 * power;
  for (const double factor : {5, 2, 1}) gap = factor * power >= least ? factor * power : gap;
  std::vector<double> ticks;
  for (double i = std::ceil(axis.low / gap); i * gap <= axis.high; ++i)
    ticks.push_back(i * gap + 0);
  return ticks;
}

std::vector<double> logarithmic_ticks(const Axis& axis) {
  const double decades = std::log10(axis.high / axis.low);
  std::vector<double> ticks;
  for (double e = std::floor(std::log10(axis.low)); e < std::log10(axis.high);
       e += std::ceil(decades / 10)) {
    for (const double factor : {1, 2, 5}) {
      const double tick = factor * std::pow(10, e);
      if (tick >= axis.low && tick <= axis.high && (factor == 1 || decades < 4)) {
        ticks.push_back(tick);
      }
    }
  }
  return ticks;
}

/// A loss that has fallen tenfold gets a logarithmic axis, on which it still can be seen to fall.
Axis value_axis(const Curve& a, const Curve& b) {
  double low = INFINITY;
  double high = -INFINITY;
  for (const Curve* curve : {&a, &b}) {
    for (const Curve::Point& point : curve->points()) {
      low = std::min(low, point.value);
      high = std::max(high, point.value);
    }
  }
  if (low > high) return {0, 1, bottom, top};
  if (low > 1e-30 && high > 10 * low) return {low / 1.1, high * 1.1, bottom, top, true};
  const double margin = std::max({(high - low) / 20, std::abs(high) / 100, 1e-30});
  return {low - margin, high + margin, bottom, top};
}

std::string grid(const Axis& x, const Axis& y, const char* unit) {
  std::string svg;
  for (const double tick : even_ticks(x, 1)) {
    svg += text(R"(<path d="M{0:.1f} {1}V{2}" stroke="#e5e7eb"/>)"
                R"(<text x="{0:.1f}" y="{3}" text-anchor="middle">{4:.0f}</text>)"
                "\n",
                x.pixel(tick), top, bottom, bottom + 18, tick);
  }
  for (const double tick : y.is_logarithmic ? logarithmic_ticks(y) : even_ticks(y)) {
    svg += text(R"(<path d="M{1} {0:.1f}H{2}" stroke="#e5e7eb"/>)"
                R"(<text x="{3}" y="{0:.1f}" dy="4" text-anchor="end">{4:g}</text>)"
                "\n",
                y.pixel(tick), left, right, left - 8, tick);
  }
  return svg + text(R"(<path d="M{} {}V{}H{}" fill="none" stroke="#6b7280"/>)"
                    R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)"
                    "\n",
                    left, top, bottom, right, (left + right) / 2, bottom + 36, unit);
}

/// With its label above the frame.
std::string line(const std::vector<Curve::Point>& points, const Axis& x, const Axis& y,
                 const char* colour, const std::string& label, double label_x) {
  std::string places;
  for (const auto& [step, value] : points)
    places += text("{:.1f},{:.1f} ", x.pixel(step), y.pixel(value));
  return text(
      R"(<polyline points="{1}" fill="none" stroke="{0}" stroke-width="1.5" )"
      R"(stroke-linejoin="round"/><text x="{2}" y="{3}" fill="{0}" font-size="14">{4}</text>)"
      "\n",
      colour, places, label_x, top - 16, label);
}

/// With a dot at its end, and its latest value beside its name.
std::string drawn(const Curve& curve, const Axis& x, const Axis& y, const char* name,
                  const char* colour, double name_x) {
  if (curve.points().empty()) return "";
  const Curve::Point& last = curve.points().back();
  return line(curve.points(), x, y, colour, text("{} {:.4g}", name, curve.latest()), name_x) +
         text(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="{}"/>)", x.pixel(last.step),
              y.pixel(last.value), colour);
}

std::string picture(const std::string& parts) {
  return R"(<svg xmlns="http://www.w3.org/2000/svg" width="720" height="400" viewBox="0 0 720 400" )"
         R"(font-family="sans-serif" font-size="12" fill="#374151">)"
         R"(<rect width="720" height="400" fill="white"/>)"
         "\n" +
         parts + "</svg>\n";
}

}  // namespace

void Curve::add(int64_t step, double value) {
  if (!std::isfinite(static_cast<float>(value))) return;
  latest_ = value;
  const auto blend = [](const Point& a, const Point& b, double weight) {
    return Point{std::lerp(a.step, b.step, weight), std::lerp(a.value, b.value, weight)};
  };
  const Point point = {static_cast<double>(step), value};
  if (values_in_last_ < values_per_point_) {
    points_.back() = blend(points_.back(), point, 1 / static_cast<double>(++values_in_last_));
    return;
  }
  if (points_.size() == max_points) {
    for (size_t i = 0; i < max_points; i += 2)
      points_[i / 2] = blend(points_[i], points_[i + 1], 0.5);
    points_.resize(max_points / 2);
    values_per_point_ *= 2;
  }
  points_.push_back(point);
  values_in_last_ = 1;
}

std::string loss_plot(const Curve& loss, const Curve& validation_loss, int64_t steps) {
  const Axis x = {0, static_cast<double>(steps), left, right};
  const Axis y = value_axis(loss, validation_loss);
  return picture(grid(x, y, "step") + drawn(loss, x, y, "loss", "#2563eb", left) +
                 drawn(validation_loss, x, y, "validation_loss", "#c2410c", left + 150));
}

std::string wave_plot(const std::vector<float>& target, const std::vector<float>& prediction,
                      int rate, const std::string& caption) {
  std::array<std::vector<Curve::Point>, 3> waves;
  double peak = 1e-9;
  for (size_t i = 0; i < target.size(); ++i) {
    const std::array values = {target[i], prediction[i], prediction[i] - target[i]};
    for (size_t wave = 0; wave < values.size(); ++wave) {
      waves[wave].push_back({1e3 * static_cast<double>(i) / rate, values[wave]});
      peak = std::max<double>(peak, std::abs(values[wave]));
    }
  }
  const Axis x = {0, 1e3 * static_cast<double>(target.size()) / rate, left, right};
  const Axis y = {-1.05 * peak, 1.05 * peak, bottom, top};
  return picture(grid(x, y, "ms") + line(waves[2], x, y, "#9ca3af", "error", left + 150) +
                 line(waves[0], x, y, "#2563eb", "target", left) + R"(<g stroke-dasharray="3">)" +
                 line(waves[1], x, y, "#c2410c", "prediction", left + 60) +
                 text(R"(</g><text x="{}" y="{}" text-anchor="end" font-size="14">{}</text>)",
                      right, top - 16, caption));
}

}  // namespace tapegrad::train
