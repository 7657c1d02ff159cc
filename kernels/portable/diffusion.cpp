#include "kernels/slots/diffusion.h"

#include "kernels/portable/portable.h"

namespace tapegrad::kernels {
namespace {

/// Angles reach 1000 radians, so they are taken in double.
struct Waves {
  Waves(const TimestepEmbeddingOptions& options, const Array& y)
      : count(y.size(1) / 2),
        cosines(options.flip_sin_to_cos ? 0 : count),
        sines(count - cosines),
        decay(-std::log(options.max_period) / (static_cast<double>(count) - options.freq_shift)) {}

  TAPEGRAD_HD double frequency(int64_t i) const { return std::exp(decay * static_cast<double>(i)); }

  int64_t count;
  /// The first column of each half.
  int64_t cosines;
  int64_t sines;
  double decay;
};

template <class T>
void timestep_embedding(const Array& timesteps, const TimestepEmbeddingOptions& options,
                        const Array& y) {
  const Waves waves(options, y);
  const View<const T, 1> times(timesteps);
  const View<T, 2> out(y);
  for_each(y.size(0) * waves.count, 64, [=] TAPEGRAD_HD(int64_t index) {
    const int64_t n = index / waves.count;
    const int64_t i = index % waves.count;
    const double angle = times(n) * waves.frequency(i);
    put(out(n, waves.cosines + i), std::cos(angle), false);
    put(out(n, waves.sines + i), std::sin(angle), false);
  });
}

template <class T>
void timestep_embedding_backward(const Array& timesteps, const TimestepEmbeddingOptions& options,
                                 const Array& dy, const Gradient& dtimesteps) {
  const Waves waves(options, dy);
  const View<const T, 1> times(timesteps);
  const View<const T, 2> slopes(dy);
  const View<T, 1> out(dtimesteps.array);
  const bool add = dtimesteps.add;
  sum_rows<Sum<T>>(
      dy.size(0), waves.count,
      [=] TAPEGRAD_HD(int64_t n, int64_t i) {
        const double angle = times(n) * waves.frequency(i);
        return waves.frequency(i) * ((slopes(n, waves.sines + i) * std::cos(angle)) -
                                     (slopes(n, waves.cosines + i) * std::sin(angle)));
      },
      [=] TAPEGRAD_HD(int64_t n, Sum<T> sum) { put(out(n), sum, add); });
}

TAPEGRAD_PORTABLE(timestep_embedding);
TAPEGRAD_PORTABLE(timestep_embedding_backward);

}  // namespace
}  // namespace tapegrad::kernels
