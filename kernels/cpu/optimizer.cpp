#include "kernels/slots/optimizer.h"

#include <numeric>

#include "kernels/cpu/split.h"
#include "kernels/update.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/optimizer.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"
#include "kernels/update.inc"

namespace {

/// The elements of many arrays, cut into stretches that do not depend on the number of threads.
class Stretches {
 public:
  explicit Stretches(const std::vector<int64_t>& sizes) : sizes_(sizes) {
    for (const int64_t size : sizes) first_.push_back(first_.back() + ceil_div(size, length));
  }

  int64_t size() const { return first_.back(); }

  /// Calls visit(the stretch's number, its array's number, its elements), in parallel.
  template <class Visit>
  void each(const Visit& visit) const {
    parallel_for(size(), length, [&](int64_t begin, int64_t end) {
      size_t array = 0;
      for (int64_t i = begin; i < end; ++i) {
        while (first_[array + 1] <= i) ++array;
        const int64_t start = (i - first_[array]) * length;
        visit(i, array, Range{start, std::min(start + length, sizes_[array])});
      }
    });
  }

 private:
  static constexpr int64_t length = 4096;

  const std::vector<int64_t>& sizes_;
  std::vector<int64_t> first_ = {0};
};

/// In double, where no square of a float overflows or vanishes.
double sum_of_squares(const float* x, int64_t length) {
  std::array<double, 2 * lanes> sums{};
  int64_t i = 0;
  for (; i + std::ssize(sums) <= length; i += std::ssize(sums)) {
    for (size_t j = 0; j < sums.size(); ++j) sums[j] += double{x[i + j]} * x[i + j];
  }
  for (; i < length; ++i) sums[0] += double{x[i]} * x[i];
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

bool gradient_norm(const Array& norm, const std::span<const Array>& gradients) {
  std::vector<int64_t> sizes;
  for (const Array& gradient : gradients) {
    if (gradient.dtype() != float32) return false;
    sizes.push_back(gradient.numel());
  }
  const Stretches stretches(sizes);
  std::vector<double> sums(stretches.size());
  stretches.each([&](int64_t number, size_t array, Range own) {
    sums[number] = sum_of_squares(gradients[array].data<float>() + own.begin, own.size());
  });
  *norm.data<double>() = std::sqrt(std::accumulate(sums.begin(), sums.end(), 0.0));
  return true;
}

void update_stretch(const ParameterUpdate& update, const UpdateFactors<float>& factors, Range own) {
  const auto start = [&](const Array& x) { return x ? x.data<float>() + own.begin : nullptr; };
  float* weights = start(update.weight);
  const float* gradients = start(update.gradient);
  float* firsts = start(update.first_moment);
  float* seconds = start(update.second_moment);
  float* averages = start(update.average);
  const auto& [a, b, c, d, e, f, g, h, i, j, k, l] = factors;
  const UpdateFactors<Pack> all{Pack(a), Pack(b), Pack(c), Pack(d), Pack(e), Pack(f),
                                Pack(g), Pack(h), Pack(i), Pack(j), Pack(k), Pack(l)};
  for_packs(own.size(), [&](int64_t at, auto count) TAPEGRAD_INLINED {
    Pack weight = load(weights + at, count);
    if (gradients != nullptr) {
      const Updated<Pack> old{weight, firsts ? load(firsts + at, count) : Pack(0),
                              seconds ? load(seconds + at, count) : Pack(0)};
      const Updated<Pack> next = updated(old, load(gradients + at, count), all, seconds != nullptr);
      weight = next.weight;
      store(weight, weights + at, count);
      if (firsts) store(next.first, firsts + at, count);
      if (seconds) store(next.second, seconds + at, count);
    }
    if (averages) store(averaged(load(averages + at, count), weight, all), averages + at, count);
  });
}

bool update_parameters(const Array& control, const std::span<const ParameterUpdate>& updates) {
  const auto is_float = [](const ParameterUpdate& update) {
    return update.weight.dtype() == float32;
  };
  if (!std::ranges::all_of(updates, is_float)) return false;
  if (control.data<double>()[Control::skipped] != 0) return true;
  std::vector<int64_t> sizes;
  std::vector<UpdateFactors<float>> factors;
  for (const ParameterUpdate& update : updates) {
    double& steps = *update.steps.data<double>();
    sizes.push_back(update.weight.numel());
    factors.push_back(update_factors<float>(update.rule, control.data<double>(),
                                            *update.lr.data<double>(), steps + 1));
    if (update.gradient) ++steps;
  }
  Stretches(sizes).each([&](int64_t, size_t array, Range own) {
    update_stretch(updates[array], factors[array], own);
  });
  return true;
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {
TAPEGRAD_TUNED_FOR(float64, gradient_norm);
TAPEGRAD_TUNED_FOR(float64, update_parameters);
}  // namespace tapegrad::kernels
#endif
