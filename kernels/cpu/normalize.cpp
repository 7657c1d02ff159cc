#include "kernels/cpu/normalize.h"

#include "kernels/cpu/sample_sums.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/normalize.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

#include "kernels/cpu/columns.inc"
#include "kernels/cpu/math.inc"

namespace {

/// One vector of the channels of a ChannelAffine.
struct Affine {
  template <class Count>
  TAPEGRAD_INLINE Affine(const ChannelAffine& all, int64_t c, Count count)
      : center(load(&all.center[c], count)),
        scale(load(&all.scale[c], count)),
        offset(load(&all.offset[c], count)) {}

  Pack center;
  Pack scale;
  Pack offset;
};

void normalize_pixels(const ChannelAffine& affine, const float* x, float* y, int64_t pixels) {
  const int64_t channels = std::ssize(affine.center);
  const bool silu = affine.silu;
  for_columns({0, pixels}, channels, [&](int64_t c, auto count) TAPEGRAD_INLINED {
    return [=, own = Affine(affine, c, count)](int64_t pixel) TAPEGRAD_INLINED {
      const int64_t i = (pixel * channels) + c;
      const Pack z = fma(load_ahead(x + i, count, channels) - own.center, own.scale, own.offset);
      store(silu ? z * sigmoid(z) : z, y + i, count);
    };
  });
}

/// One pass, over the differences from each channel's first value, which are small enough not to
/// cancel when the mean is large.
bool group_moments(const Array& input, double eps, const Moments& moments) {
  const int64_t channels = input.size(1);
  const int64_t pixels = input.size(2);
  const int64_t groups = moments.mean.size(1);
  const int64_t width = channels / groups;
  const auto sample = [&](int64_t n) { return input.data<float>() + (n * pixels * channels); };
  const auto add = [&](int64_t n, Range own, double* sums) {
    const float* x = sample(n);
    sum_columns<2>(own, channels, sums, [&](int64_t c, auto count) TAPEGRAD_INLINED {
      return [=, pivot = load(x + c, count)](int64_t pixel) TAPEGRAD_INLINED {
        const Pack difference = load_ahead(x + (pixel * channels) + c, count, channels) - pivot;
        return std::array{difference, difference * difference};
      };
    });
  };
  with_sample_sums(
      input.size(0), pixels, 2 * channels, channels, add,
      [&](int64_t n, Range own, const double* sums) {
        if (own.begin > 0) return;
        const float* pivots = sample(n);
        const double per_pixel = 1.0 / static_cast<double>(pixels);
        for (int64_t group = 0; group < groups; ++group) {
          const double origin = pivots[group * width];
          double mean = 0;
          double square = 0;
          for (int64_t c = group * width; c < (group + 1) * width; ++c) {
            const double shift = pivots[c] - origin;
            mean += shift + (sums[c] * per_pixel);
            square += (shift * shift) + (((2 * shift * sums[c]) + sums[channels + c]) * per_pixel);
          }
          mean /= static_cast<double>(width);
          const double variance =
              std::max((square / static_cast<double>(width)) - (mean * mean), 0.0);
          moments.mean.data<float>()[(n * groups) + group] = static_cast<float>(origin + mean);
          moments.rstd.data<float>()[(n * groups) + group] =
              static_cast<float>(1 / std::sqrt(variance + eps));
        }
      });
  return true;
}

bool group_normalize(const Array& x, const Normalization& norm, const Array& y) {
  const int64_t channels = x.size(1);
  const int64_t pixels = x.size(2);
  parallel_for(x.size(0) * pixels, channels, [&](int64_t begin, int64_t end) {
    ChannelAffine affine(norm, channels);
    while (begin < end) {
      const int64_t count = std::min(end - begin, pixels - (begin % pixels));
      affine.select(begin / pixels);
      normalize_pixels(affine, x.data<float>() + (begin * channels),
                       y.data<float>() + (begin * channels), count);
      begin += count;
    }
  });
  return true;
}

/// Sums dz (x - mean) and dz, where dz is the gradient before the activation, and keeps dz.
void sum_gradients(const ChannelAffine& affine, const float* x, const float* dy, float* dz,
                   Range pixels, double* sums) {
  const int64_t channels = std::ssize(affine.center);
  const bool silu = affine.silu;
  sum_columns<2>(pixels, channels, sums, [&](int64_t c, auto count) TAPEGRAD_INLINED {
    return [=, own = Affine(affine, c, count)](int64_t pixel) TAPEGRAD_INLINED {
      const int64_t i = (pixel * channels) + c;
      const Pack centered = load_ahead(x + i, count, channels) - own.center;
      Pack gradient = load_ahead(dy + i, count, channels);
      if (silu) {
        const Pack z = fma(centered, own.scale, own.offset);
        const Pack s = sigmoid(z);
        gradient = gradient * fma(z * s, Pack(1) - s, s);
        store(gradient, dz + i, count);
      }
      return std::array{gradient * centered, gradient};
    };
  });
}

/// dx = scale dz + slope (x - mean) + constant, where the last two flow through a group's moments.
void input_gradient(const ChannelAffine& affine, int64_t width, int64_t all_pixels,
                    const double* sums, const float* x, const float* dz, float* dx, bool add,
                    Range pixels) {
  const int64_t channels = std::ssize(affine.center);
  std::vector<float> slopes(channels);
  std::vector<float> constants(channels);
  const double share = -1.0 / static_cast<double>(width * all_pixels);
  for (int64_t first = 0; first < channels; first += width) {
    double slope = 0;
    double constant = 0;
    for (int64_t c = first; c < first + width; ++c) {
      slope += affine.scale[c] * sums[c];
      constant += affine.scale[c] * sums[channels + c];
    }
    const double rstd = affine.rstd[first];
    std::fill_n(&slopes[first], width, static_cast<float>(slope * rstd * rstd * share));
    std::fill_n(&constants[first], width, static_cast<float>(constant * share));
  }
  for_columns(pixels, channels, [&](int64_t c, auto count) TAPEGRAD_INLINED {
    return [=, own = Affine(affine, c, count), slope = load(&slopes[c], count),
            constant = load(&constants[c], count)](int64_t pixel) TAPEGRAD_INLINED {
      const int64_t i = (pixel * channels) + c;
      const Pack indirect = fma(load(x + i, count) - own.center, slope, constant);
      prefetch(dx + i, rows_at_a_time * channels);
      put(fma(load(dz + i, count), own.scale, indirect), dx + i, count, add);
    };
  });
}

bool group_normalize_backward(const Array& x, const Normalization& norm, const Array& dy,
                              const Gradient& dx, const AffineGradients& gradients) {
  const int64_t channels = x.size(1);
  const int64_t pixels = x.size(2);
  // dz waits for the second pass in dx, unless that holds a gradient to add to.
  const Array dz = !norm.silu ? dy : dx && !dx.add ? dx.array : Array::empty_like(x);
  const auto sample = [&](const Array& all, int64_t n) {
    return all.data<float>() + (n * pixels * channels);
  };
  const auto affine_of = [&](int64_t n) {
    ChannelAffine affine(norm, channels);
    affine.select(n);
    return affine;
  };
  const auto add = [&](int64_t n, Range own, double* sums) {
    sum_gradients(affine_of(n), sample(x, n), sample(dy, n), sample(dz, n), own, sums);
  };
  const auto use = [&](int64_t n, Range own, const double* sums) {
    const ChannelAffine affine = affine_of(n);
    for (int64_t c = 0; c < channels && own.begin == 0; ++c) {
      gradients.weight.data<float>()[(n * channels) + c] =
          static_cast<float>(sums[c] * affine.rstd[c]);
      gradients.bias.data<float>()[(n * channels) + c] = static_cast<float>(sums[channels + c]);
    }
    if (!dx) return;
    input_gradient(affine, channels / norm.moments.mean.size(1), pixels, sums, sample(x, n),
                   sample(dz, n), sample(dx.array, n), dx.add, own);
  };
  with_sample_sums(x.size(0), pixels, 2 * channels, 2 * channels, add, use);
  return true;
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {

TAPEGRAD_TUNED(group_moments);
TAPEGRAD_TUNED(group_normalize);
TAPEGRAD_TUNED(group_normalize_backward);
HWY_EXPORT(normalize_pixels);

ChannelAffine::ChannelAffine(const Normalization& norm, int64_t channels)
    : center(channels),
      scale(channels),
      offset(channels),
      rstd(channels),
      silu(norm.silu),
      norm_(norm) {}

void ChannelAffine::select(int64_t sample) {
  if (sample == sample_) return;
  sample_ = sample;
  const auto row = [&](const Array& values, float absent) {
    const float* data = values ? values.data<float>() + (sample * values.strides()[0]) : nullptr;
    return [=, step = values.strides()[1]](int64_t i) { return data ? data[i * step] : absent; };
  };
  const auto means = row(norm_.moments.mean, 0);
  const auto rstds = row(norm_.moments.rstd, 1);
  const auto weights = row(norm_.weight, 1);
  const auto biases = row(norm_.bias, 0);
  const int64_t groups = norm_.moments.mean.size(1);
  const int64_t width = std::ssize(center) / groups;
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t c = group * width; c < (group + 1) * width; ++c) {
      center[c] = means(group);
      rstd[c] = rstds(group);
      scale[c] = rstd[c] * weights(c);
      offset[c] = biases(c);
    }
  }
}

void ChannelAffine::apply(const float* x, float* y, int64_t pixels) const {
  HWY_DYNAMIC_DISPATCH(normalize_pixels)(*this, x, y, pixels);
}

}  // namespace tapegrad::kernels
#endif
