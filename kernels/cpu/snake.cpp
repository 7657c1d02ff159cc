#include "kernels/slots/snake.h"

#include "kernels/cpu/sample_sums.h"
#include "kernels/order.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/snake.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

#include "kernels/cpu/columns.inc"
#include "kernels/cpu/math.inc"

namespace {

std::vector<float> gains_of(const Array& beta) {
  std::vector<float> gains(beta.data<float>(), beta.data<float>() + beta.numel());
  for (float& gain : gains) gain = 1 / (gain + static_cast<float>(slots::snake_guard));
  return gains;
}

void forward_pixels(const float* x, const float* alpha, const std::vector<float>& gains, float* y,
                    Range pixels) {
  const int64_t channels = std::ssize(gains);
  for_columns(pixels, channels, [&](int64_t c, auto count) TAPEGRAD_INLINED {
    return [=, rate = load(alpha + c, count), gain = load(&gains[c], count)](int64_t pixel)
               TAPEGRAD_INLINED {
                 const Pack value = load_ahead(x + (pixel * channels) + c, count, channels);
                 const Pack sine = sin(rate * value);
                 store(fma(sine * sine, gain, value), y + (pixel * channels) + c, count);
               };
  });
}

bool snake(const Array& input, const Array& alpha, const Array& beta, const Array& y) {
  if (input.numel() == 0) return false;
  const Array x = to_channels_last(input);
  const std::vector<float> gains = gains_of(beta);
  write_in_order(y, channels_last(y.dim()), [&](const Gradient& out) {
    parallel_for(x.numel() / x.size(1), 2 * x.size(1), [&](int64_t begin, int64_t end) {
      forward_pixels(x.data<float>(), alpha.data<float>(), gains, out.array.data<float>(),
                     {begin, end});
    });
  });
  return true;
}

/// Writes dx, if there is one, and sums dy x sin(2 alpha x) and dy sin(alpha x)^2.
void backward_pixels(const float* x, const float* alpha, const std::vector<float>& gains,
                     const float* dy, float* dx, bool add, Range pixels, double* sums) {
  const int64_t channels = std::ssize(gains);
  sum_columns<2>(pixels, channels, sums, [&](int64_t c, auto count) TAPEGRAD_INLINED {
    const Pack rate = load(alpha + c, count);
    return [=, slope = rate * load(&gains[c], count)](int64_t pixel) TAPEGRAD_INLINED {
      const int64_t i = (pixel * channels) + c;
      const Pack value = load_ahead(x + i, count, channels);
      const Pack incoming = load_ahead(dy + i, count, channels);
      const SineAndCosine wave = sin_cos(rate * value);
      const Pack shared = incoming * wave.sine;
      const Pack doubled = (shared + shared) * wave.cosine;
      if (dx != nullptr) put(fma(doubled, slope, incoming), dx + i, count, add);
      return std::array{doubled * value, shared * wave.sine};
    };
  });
}

bool snake_backward(const Array& input, const Array& alpha, const Array& beta,
                    const Array& incoming, const Gradient& dx, const Array& parameter_sums) {
  if (input.numel() == 0) return false;
  const Array x = to_channels_last(input);
  const Array dy = to_channels_last(incoming);
  const int64_t channels = x.size(1);
  const std::vector<float> gains = gains_of(beta);
  write_in_order(dx, channels_last(x.dim()), [&](const Gradient& out) {
    with_sample_sums(
        1, x.numel() / channels, 2 * channels, 4 * channels,
        [&](int64_t, Range pixels, double* sums) {
          backward_pixels(x.data<float>(), alpha.data<float>(), gains, dy.data<float>(),
                          out ? out.array.data<float>() : nullptr, out.add, pixels, sums);
        },
        [&](int64_t, Range pixels, const double* sums) {
          if (!parameter_sums || pixels.begin > 0) return;
          auto* totals = parameter_sums.data<float>();
          for (int64_t c = 0; c < channels; ++c) {
            totals[c] = static_cast<float>(sums[c] * gains[c]);
            totals[channels + c] = static_cast<float>(-sums[channels + c] * gains[c] * gains[c]);
          }
        });
  });
  return true;
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {
TAPEGRAD_TUNED(snake);
TAPEGRAD_TUNED(snake_backward);
}  // namespace tapegrad::kernels
#endif
