#include "kernels/slots/conv.h"

#include "kernels/portable/portable.h"

namespace tapegrad::kernels {
namespace {

using Index = std::array<int64_t, 5>;

/// Moves the spatial part of `at` from an output position to the input that `tap` reads there,
/// and says whether that lies within x.
template <class T>
TAPEGRAD_HD bool to_input(Index& at, const Index& tap, const ConvGeometry& g, const View<T, 5>& x) {
  for (int axis = 0; axis < 3; ++axis) {
    int64_t& i = at[axis + 2];
    i = (i * g.stride[axis]) - g.padding[axis] + (tap[axis + 2] * g.dilation[axis]);
    if (i < 0 || i >= x.size(axis + 2)) return false;
  }
  return true;
}

/// The reverse: to the output that reads this input through `tap`, if there is one.
template <class T>
TAPEGRAD_HD bool to_output(Index& at, const Index& tap, const ConvGeometry& g,
                           const View<T, 5>& y) {
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t scaled = at[axis + 2] + g.padding[axis] - (tap[axis + 2] * g.dilation[axis]);
    at[axis + 2] = scaled / g.stride[axis];
    if (scaled < 0 || scaled % g.stride[axis] != 0 || at[axis + 2] >= y.size(axis + 2))
      return false;
  }
  return true;
}

/// The j-th spatial position of `view`, counting on into its dimension 0.
template <class T>
TAPEGRAD_HD Index position(const View<T, 5>& view, int64_t j) {
  return view.index(j * view.size(1));
}

template <class T>
void conv_forward(const Array& input, const Array& weight, const Array& biases,
                  const ConvGeometry& g, const Gradient& out) {
  const View<const T, 5> x(input);
  const View<const Real<T>, 5> w(weight);
  const View<const Real<T>, 2> bias(biases);
  const View<T, 5> y(out.array);
  const int64_t taps = weight.shape().slice(2, 5).numel();
  const bool add = out.add;
  for_each(out.array.numel(), taps * w.size(1), [=] TAPEGRAD_HD(int64_t i) {
    const Index to = y.index(i);
    const int64_t first_channel = to[1] / (y.size(1) / g.groups) * w.size(1);
    Sum<T> sum = bias ? bias(to[0], to[1]) : 0;
    for (int64_t j = 0; j < taps; ++j) {
      Index tap = position(w, j);
      Index from = to;
      if (!to_input(from, tap, g, x)) continue;
      for (tap[0] = to[1]; tap[1] < w.size(1); ++tap[1]) {
        from[1] = first_channel + tap[1];
        sum += x[from] * w[tap];
      }
    }
    put(y[to], sum, add);
  });
}

template <class T>
void conv_input_gradient(const Array& incoming, const Array& weight, const Array& biases,
                         const ConvGeometry& g, const Gradient& out) {
  const View<const T, 5> dy(incoming);
  const View<const Real<T>, 5> w(weight);
  const View<const Real<T>, 2> bias(biases);
  const View<T, 5> dx(out.array);
  const int64_t taps = weight.shape().slice(2, 5).numel();
  const int64_t per_group = w.size(0) / g.groups;
  const bool add = out.add;
  for_each(out.array.numel(), taps * per_group, [=] TAPEGRAD_HD(int64_t i) {
    const Index to = dx.index(i);
    const int64_t first_channel = to[1] / w.size(1) * per_group;
    Sum<T> sum = bias ? bias(to[0], to[1]) : 0;
    for (int64_t j = 0; j < taps; ++j) {
      Index tap = position(w, j);
      Index from = to;
      if (!to_output(from, tap, g, dy)) continue;
      tap[1] = to[1] % w.size(1);
      for (int64_t c = 0; c < per_group; ++c) {
        tap[0] = from[1] = first_channel + c;
        sum += dy[from] * w[tap];
      }
    }
    put(dx[to], sum, add);
  });
}

template <class T>
void conv_weight_gradient(const Array& input, const Array& incoming, const ConvGeometry& g,
                          const Array& dweight) {
  const View<const T, 5> x(input);
  const View<const T, 5> dy(incoming);
  const View<Real<T>, 5> dw(dweight);
  // Each term is the sum along one row of the output.
  sum_rows<Sum<T>>(
      dweight.numel(), incoming.numel() / dy.size(1) / dy.size(4),
      [=] TAPEGRAD_HD(int64_t i, int64_t row) {
        const Index tap = dw.index(i);
        const int64_t channel = (tap[0] / (dw.size(0) / g.groups) * dw.size(1)) + tap[1];
        Index at = position(dy, row * dy.size(4));
        Sum<T> sum = 0;
        for (at[1] = tap[0]; at[4] < dy.size(4); ++at[4]) {
          Index from = at;
          from[1] = channel;
          if (to_input(from, tap, g, x)) sum += Real<T>(x[from]) * Real<T>(dy[at]);
        }
        return sum;
      },
      [=] TAPEGRAD_HD(int64_t i, Sum<T> sum) { put(dw[dw.index(i)], sum, true); });
}

TAPEGRAD_PORTABLE(conv_forward);
TAPEGRAD_PORTABLE(conv_input_gradient);
TAPEGRAD_PORTABLE(conv_weight_gradient);

}  // namespace
}  // namespace tapegrad::kernels
