#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/split.h"

namespace tapegrad::kernels {

/// Runs work that first sums over each sample's pixels and then uses the sums:
/// add(sample, pixels, sums) adds to `width` doubles, and use(sample, pixels, sums) gets their
/// totals. With enough samples, a thread does both for one sample while it is in the cache. With
/// few, the threads share each sample, and both are called for each share of its pixels.
template <class Add, class Use>
void with_sample_sums(int64_t samples, int64_t pixels, int64_t width, int64_t cost, const Add& add,
                      const Use& use) {
  const int threads = worthwhile_threads(samples * pixels, cost);
  if (samples % threads == 0 || samples / threads >= 4) {
    parallel_for(samples, pixels * cost, [&](int64_t begin, int64_t end) {
      std::vector<double> sums(width);
      for (int64_t sample = begin; sample < end; ++sample) {
        std::ranges::fill(sums, 0);
        add(sample, Range{0, pixels}, sums.data());
        use(sample, Range{0, pixels}, sums.data());
      }
    });
    return;
  }
  // Each share has sums of its own, so there are more shares than threads only if they are long.
  const int64_t wanted = std::min(worthwhile_tasks(samples * pixels, cost) / samples, pixels / 256);
  const int64_t shares = std::min(std::max<int64_t>(wanted, threads), pixels);
  std::vector<double> partial(samples * shares * width);
  const auto for_shares = [&](const auto& visit) {
    for_tasks(samples * shares, threads, [&](int64_t i, int64_t /*thread*/) {
      visit(i / shares, part_of(pixels, shares, i % shares), &partial[i * width]);
    });
  };
  for_shares(add);
  std::vector<double> sums(samples * width);
  for (int64_t i = 0; i < samples * shares; ++i) {
    double* total = &sums[i / shares * width];
    for (int64_t k = 0; k < width; ++k) total[k] += partial[(i * width) + k];
  }
  for_shares(
      [&](int64_t sample, Range own, const double*) { use(sample, own, &sums[sample * width]); });
}

}  // namespace tapegrad::kernels
