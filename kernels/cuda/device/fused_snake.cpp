// Snake on channels-last arrays. The backward takes its three gradients in one pass.

#include <numbers>

#include "kernels/cuda/device/columns.h"
#include "kernels/slots/snake.h"

namespace tapegrad::kernels::gpu {
namespace {

/// The sine and the cosine. In half turns, any angle is reduced in a few instructions.
TAPEGRAD_DEVICE float2 sine_and_cosine(float angle) {
  float2 both;
  sincospif(angle * std::numbers::inv_pi_v<float>, &both.x, &both.y);
  return both;
}

TAPEGRAD_DEVICE float over_beta(float beta) {
  return __fdividef(1, beta + float{slots::snake_guard});
}

struct SnakeProgram {
  static constexpr int threads = 256;

  TAPEGRAD_DEVICE void operator()(int block) const {
    int row = (block * threads) + static_cast<int>(threadIdx.x);
    const int run = runs_in_row.take(row);
    if (row >= rows) return;
    const Place place = place_of(run, channels, {row});
    const Fetched fetched = x.fetch(place);
    const Run a = alpha.load(place);
    const Run b = beta.load(place);
    const Run in = x.unpack(fetched);
    y.store(place, run_of([&](int i) {
              const float sine = sine_and_cosine(a[i] * in[i]).x;
              return in[i] + (sine * sine * over_beta(b[i]));
            }));
  }

  Operand x, alpha, beta, y;
  Divider runs_in_row;
  int rows, channels;
};

/// Writes dx, and gives the terms of the gradients of alpha and of beta.
struct SnakeTerms {
  TAPEGRAD_DEVICE std::array<Run, 2> operator()(const Place& place) const {
    const std::array fetched = {x.fetch(place), dy.fetch(place)};
    const Run a = alpha.load(place);
    const Run b = beta.load(place);
    const Run in = x.unpack(fetched[0]);
    Run slopes = dy.unpack(fetched[1]);
    std::array<Run, 2> terms;
#pragma unroll
    for (int i = 0; i < run_length; ++i) {
      const auto [sine, cosine] = sine_and_cosine(a[i] * in[i]);
      const float shared = slopes[i] * sine * over_beta(b[i]);
      terms[0][i] = 2 * shared * cosine * in[i];
      terms[1][i] = -shared * sine * over_beta(b[i]);
      slopes[i] += 2 * shared * cosine * a[i];
    }
    if (dx) dx.put(place, slopes, add);
    return terms;
  }

  Operand x, alpha, beta, dy, dx;
  bool add;
};

template <class... Arrays>
bool are_channels_last(const Arrays&... arrays) {
  return Operand::take(arrays...) &&
         ((!arrays || arrays.layout().has_order(channels_last(arrays.dim()))) && ...);
}

Array pixel_rows(const Array& x) {
  return x ? x.as_strided({x.numel() / x.size(1), x.size(1)}, {x.size(1), 1}) : x;
}

bool fused_snake(const Array& x, const Array& alpha, const Array& beta, const Array& y) {
  if (!are_channels_last(x, y)) return false;
  const int64_t rows = x.numel() / x.size(1);
  const int64_t runs = ceil_div(x.size(1), run_length);
  launch(ceil_div(rows * runs, SnakeProgram::threads),
         SnakeProgram{Operand(pixel_rows(x)), Operand(alpha), Operand(beta),
                      Operand(pixel_rows(y), Use::write), Divider(runs), static_cast<int>(rows),
                      static_cast<int>(x.size(1))});
  return true;
}

bool fused_snake_backward(const Array& x, const Array& alpha, const Array& beta, const Array& dy,
                          const Gradient& dx, const Array& sums) {
  if (!sums || !are_channels_last(x, dy, dx.array)) return false;
  const SnakeTerms terms = {Operand(pixel_rows(x)),
                            Operand(alpha),
                            Operand(beta),
                            Operand(pixel_rows(dy)),
                            Operand(pixel_rows(dx.array), Use::write),
                            dx.add};
  const Shape shape = {1, 1, x.size(1)};
  sum_columns<2>({1, x.numel() / x.size(1), x.size(1)}, terms,
                 {sums.select(0, 0).view(shape), sums.select(0, 1).view(shape)},
                 {.runs_per_thread = 1});
  return true;
}

const bool fused_snake_filled = slots::snake.set_tuned(cuda, fused_snake) &&
                                slots::snake_backward.set_tuned(cuda, fused_snake_backward);

}  // namespace
}  // namespace tapegrad::kernels::gpu
