#include "kernels/slots/resample.h"

#include <numeric>

#include "kernels/cpu/split.h"
#include "kernels/order.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/resample.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

namespace {

/// A sparse matrix that maps one axis: the inputs of each output, with their weights.
class Mixture {
 public:
  struct Term {
    int64_t input;
    float weight;
  };

  explicit Mixture(const Axis& axis, float scale = 1) : inputs_(axis.in) {
    for (int64_t output = 0; output < axis.out; ++output) {
      const Taps<float> taps = axis.taps<float>(output);
      for (int64_t tap = 0; tap < taps.count; ++tap) {
        if (taps.weight(tap) == 0) continue;
        terms_.push_back({axis.clamped(taps.first + tap), scale * taps.weight(tap)});
      }
      ends_.push_back(terms_.size());
    }
  }

  int64_t size() const { return std::ssize(ends_) - 1; }

  std::span<const Term> operator[](int64_t output) const {
    return {terms_.data() + ends_[output], terms_.data() + ends_[output + 1]};
  }

  /// The backward of this map, by a counting sort of its terms.
  Mixture transposed() const {
    Mixture result = *this;
    result.inputs_ = size();
    result.ends_.assign(inputs_ + 2, 0);
    for (const Term& term : terms_) ++result.ends_[term.input + 2];
    std::partial_sum(result.ends_.begin(), result.ends_.end(), result.ends_.begin());
    for (int64_t output = 0; output < size(); ++output) {
      for (const Term& term : (*this)[output]) {
        result.terms_[result.ends_[term.input + 1]++] = {output, term.weight};
      }
    }
    result.ends_.pop_back();
    return result;
  }

 private:
  int64_t inputs_;
  std::vector<Term> terms_;
  std::vector<size_t> ends_ = {0};
};

/// Some pixels of one row of the result, from the rows of x that `high` lists.
void mix_row(const float* x, const Layout& in, std::span<const Mixture::Term> high,
             const Mixture& columns, Range pixels, float* y, int64_t y_stride, bool add) {
  const int64_t channels = in.shape[1];
  for (int64_t j = pixels.begin; j < pixels.end; ++j) {
    float* out = y + (j * y_stride);
    bool has_begun = add;
    for (const Mixture::Term& row : high) {
      for (const Mixture::Term& column : columns[j]) {
        const float* pixel = x + (row.input * in.strides[2]) + (column.input * in.strides[3]);
        const Pack weight(row.weight * column.weight);
        for_packs(channels, [&](int64_t c, auto count) TAPEGRAD_INLINED {
          put(load(pixel + c, count) * weight, out + c, count, has_begun);
        });
        has_begun = true;
      }
    }
    if (!has_begun) std::fill_n(out, channels, 0.0F);
  }
}

bool mix(const Array& input, const Mixture& rows, const Mixture& columns, const Gradient& result) {
  const Array x = input.stride(1) == 1 ? input : to_channels_last(input);
  write_in_order(result, channels_last(4), [&](const Gradient& y) {
    const int64_t width = columns.size();
    const int64_t channels = x.size(1);
    parallel_for(y.array.numel() / channels, 8 + channels, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin / width; line * width < end; ++line) {
        const Range pixels{std::max<int64_t>(begin - (line * width), 0),
                           std::min(end - (line * width), width)};
        mix_row(x.data<float>() + (line / rows.size() * x.stride(0)), x.layout(),
                rows[line % rows.size()], columns, pixels,
                y.array.data<float>() + (line * width * channels), channels, y.add);
      }
    });
  });
  return true;
}

/// The tables take several words for each position, so a very long axis is left to the plain
/// kernel.
bool fits_tables(const Axis& axis) {
  return std::max(axis.in, axis.out) <= (1 << 24) / axis.kernel;
}

bool resample(const Array& x, const Axis& rows, const Axis& columns, const Array& y) {
  return fits_tables(rows) && fits_tables(columns) && mix(x, Mixture(rows), Mixture(columns), y);
}

bool resample_backward(const Array& dy, const Axis& rows, const Axis& columns, const Gradient& dx) {
  return fits_tables(rows) && fits_tables(columns) &&
         mix(dy, Mixture(rows).transposed(), Mixture(columns).transposed(), dx);
}

Mixture doubling(int64_t size, double scale = 1) {
  return Mixture({.in = size, .out = 2 * size}, static_cast<float>(scale));
}

bool repeat_2x(const Array& x, double scale, const Gradient& out) {
  return x.stride(1) == 1 && mix(x, doubling(x.size(2), scale), doubling(x.size(3)), out);
}

bool sum_2x(const Array& x, double scale, const Gradient& out) {
  return x.stride(1) == 1 && mix(x, doubling(x.size(2) / 2, scale).transposed(),
                                 doubling(x.size(3) / 2).transposed(), out);
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {
TAPEGRAD_TUNED(resample);
TAPEGRAD_TUNED(resample_backward);
TAPEGRAD_TUNED(repeat_2x);
TAPEGRAD_TUNED(sum_2x);
}  // namespace tapegrad::kernels
#endif
