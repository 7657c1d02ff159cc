#include "kernels/slots/random.h"

#include <limits>
#include <numbers>

#include "kernels/portable/portable.h"

namespace tapegrad::kernels {
namespace {

/// The index of x's first element within the whole batch.
int64_t first_index(const Array& x, const Draw& draw) {
  return x.dim() == 0 ? 0 : draw.first_sample * x.shape().slice(1, x.dim()).numel();
}

/// In [0, 1), with no more bits than R holds, so that rounding cannot reach 1.
template <class R>
TAPEGRAD_HD R unit(const Draw& draw, int64_t index) {
  constexpr unsigned digits = std::numeric_limits<R>::digits;
  return static_cast<R>(current(draw).bits(index) >> (64U - digits)) /
         static_cast<R>(1ULL << digits);
}

template <class T>
void fill_uniform(const Array& x, const Draw& draw, double low, double high) {
  T* data = x.data<T>();
  const int64_t first = first_index(x, draw);
  for_each(x.numel(), 32, [=] TAPEGRAD_HD(int64_t i) {
    put(data[i], low + ((high - low) * unit<Real<T>>(draw, first + i)), false);
  });
}

/// Box-Muller, which makes four values from each block of the draw.
template <class T>
void fill_normal(const Array& x, const Draw& draw, double mean, double deviation) {
  using R = Real<T>;
  T* data = x.data<T>();
  const int64_t first = first_index(x, draw);
  const int64_t count = x.numel();
  for_each(ceil_div((first % 4) + count, 4), 128, [=] TAPEGRAD_HD(int64_t block) {
    const std::array<uint32_t, 4> words = current(draw).block((first / 4) + block);
    for (int pair = 0; pair < 4; pair += 2) {
      const R radius = std::sqrt(-2 * std::log((R(words[pair]) + R(0.5)) * R(0x1p-32)));
      const R angle = R(words[pair + 1]) * R(std::numbers::pi * 0x1p-31);
      const std::array<R, 2> values = {radius * std::cos(angle), radius * std::sin(angle)};
      for (int k = 0; k < 2; ++k) {
        const int64_t i = (4 * block) + pair + k - (first % 4);
        if (i >= 0 && i < count) put(data[i], mean + (deviation * values[k]), false);
      }
    }
  });
}

void fill_integers(const Array& x, const Draw& draw, const int64_t& low, const int64_t& high) {
  auto* data = x.data<int64_t>();
  const int64_t first = first_index(x, draw);
  for_each(x.numel(), 32, [=] TAPEGRAD_HD(int64_t i) {
    data[i] = low + current(draw).below(high - low, first + i);
  });
}

template <class T>
void dropout(const Array& x, const Draw& draw, double p, const Gradient& out) {
  // A view with row-major strides, whose offsets are the logical indices.
  Shape logical = x.shape();
  for (int dim = 0; dim < x.dim(); ++dim) logical[dim] = x.shape().slice(dim + 1, x.dim()).numel();
  const T* in = x.data<const T>();
  T* result = out.array.data<T>();
  const int64_t first = first_index(x, draw);
  const auto gain = static_cast<Real<T>>(p < 1 ? 1 / (1 - p) : 0);
  const bool add = out.add;
  for_each(Loop(out.array, x, x.as_strided(x.shape(), logical)),
           [=] TAPEGRAD_HD(const Offsets& at) {
             put(result[at[0]], in[at[1]] * (unit<float>(draw, first + at[2]) < p ? 0 : gain), add);
           });
}

TAPEGRAD_PORTABLE(fill_uniform);
TAPEGRAD_PORTABLE(fill_normal);
TAPEGRAD_PORTABLE(dropout);
const bool fill_integers_filled = slots::fill_integers.set_plain(this_device, fill_integers);

}  // namespace
}  // namespace tapegrad::kernels
