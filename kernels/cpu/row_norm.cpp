#include "kernels/cpu/sample_sums.h"
#include "kernels/cpu/unit_length.h"

// Layer norm and RMS norm, where what is normalised together lies side by side.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/row_norm.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

#include "kernels/cpu/columns.inc"

namespace {

/// Longer rows are left to the plain kernel, which sums in double.
constexpr int64_t longest_row = 8192;

/// A Norm over the last dimension of a contiguous array.
class RowNorm {
 public:
  RowNorm(const Array& x, const Norm& norm)
      : width(x.size(-1)),
        rows(x.numel() / width),
        x_(x.data<float>()),
        mean_(norm.moments.mean ? norm.moments.mean.data<float>() : nullptr),
        rstd_(norm.moments.rstd.data<float>()),
        weight_(norm.weight ? norm.weight.data<float>() : nullptr),
        bias_(norm.bias ? norm.bias.data<float>() : nullptr),
        eps_(norm.eps) {}

  static bool suits(const Array& x, const Norm& norm, const Array& out) {
    return norm.divisor != Divisor::given && x.numel() > 0 && x.size(-1) <= longest_row &&
           norm.moments.rstd.size(-1) == 1 && norm.moments.rstd.numel() * x.size(-1) == x.numel() &&
           x.is_contiguous() && (!out || out.is_contiguous());
  }

  void forward(int64_t row, float* y) const {
    const float* x = x_ + (row * width);
    double mean = 0;
    if (mean_ != nullptr) {
      // Summing distances from the first value keeps a large mean from swamping them.
      mean = x[0] + average([&](int64_t i, auto count)
                                TAPEGRAD_INLINED { return load(x + i, count) - Pack(x[0]); });
      mean_[row] = static_cast<float>(mean);
    }
    const double variance = average([&](int64_t i, auto count) TAPEGRAD_INLINED {
      const Pack distance = load(x + i, count) - Pack(mean);
      return distance * distance;
    });
    rstd_[row] = static_cast<float>(1 / std::sqrt(variance + eps_));
    for_packs(width, [&](int64_t i, auto count) TAPEGRAD_INLINED {
      const Pack offset = bias_ != nullptr ? load(bias_ + i, count) : Pack(0);
      store(fma(unit(row, i, count), gain(i, count), offset), y + (row * width) + i, count);
    });
  }

  void backward(int64_t row, const float* dy, float* dx, bool add) const {
    const auto slope = [&](int64_t i, auto count) TAPEGRAD_INLINED {
      return load(dy + (row * width) + i, count) * gain(i, count);
    };
    const Pack plain(mean_ != nullptr ? average(slope) : 0);
    const Pack along(average([&](int64_t i, auto count) TAPEGRAD_INLINED {
      return slope(i, count) * unit(row, i, count);
    }));
    for_packs(width, [&](int64_t i, auto count) TAPEGRAD_INLINED {
      put((slope(i, count) - fma(unit(row, i, count), along, plain)) * Pack(rstd_[row]),
          dx + (row * width) + i, count, add);
    });
  }

  /// Adds the gradients of the weight, and after them those of the bias.
  void sum_parameters(Range own, const float* dy, double* sums) const {
    sum_columns<2>(own, width, sums, [&](int64_t i, auto count) TAPEGRAD_INLINED {
      return [this, dy, i, count](int64_t row) TAPEGRAD_INLINED {
        const Pack incoming = load_ahead(dy + (row * width) + i, count, width);
        prefetch(x_ + (row * width) + i, rows_at_a_time * width);
        return std::array{incoming * unit(row, i, count), incoming};
      };
    });
  }

  const int64_t width;
  const int64_t rows;

 private:
  template <class Count>
  TAPEGRAD_INLINE Pack unit(int64_t row, int64_t i, Count count) const {
    return (load(x_ + (row * width) + i, count) - Pack(mean_ != nullptr ? mean_[row] : 0)) *
           Pack(rstd_[row]);
  }

  template <class Count>
  TAPEGRAD_INLINE Pack gain(int64_t i, Count count) const {
    return weight_ != nullptr ? load(weight_ + i, count) : Pack(1);
  }

  template <class Term>
  TAPEGRAD_INLINE double average(const Term& term) const {
    // Two sums take turns, so that neither waits for its last addition.
    Pack sum(0);
    Pack other(0);
    for_packs(width, [&](int64_t i, auto count) TAPEGRAD_INLINED {
      const Pack next = other + only_first(count, term(i, count), 0);
      other = sum;
      sum = next;
    });
    return static_cast<double>(total(sum + other)) / static_cast<double>(width);
  }

  const float* x_;
  float* mean_;
  float* rstd_;
  const float* weight_;
  const float* bias_;
  double eps_;
};

bool normalize(const Array& x, const Norm& norm, const Array& y) {
  if (norm.divisor == Divisor::length) return to_unit_length(x, norm, y);
  if (!RowNorm::suits(x, norm, y)) return false;
  const RowNorm all(x, norm);
  parallel_for(all.rows, 2 * all.width, [&, out = y.data<float>()](int64_t begin, int64_t end) {
    const RowNorm own = all;  // A copy, which the stores cannot alias.
    for (int64_t row = begin; row < end; ++row) own.forward(row, out);
  });
  // A square may have overflowed, which it does not in the plain kernel.
  return std::ranges::all_of(std::span(norm.moments.rstd.data<float>(), all.rows),
                             [](float rstd) { return rstd > 0 && rstd < 1e15F; });
}

bool normalize_backward(const Array& x, const Norm& norm, const Array& dy, const Gradient& dx,
                        const NormSums& sums) {
  if (norm.divisor == Divisor::length) return to_unit_length_backward(x, norm, dy, dx, sums);
  if (!RowNorm::suits(x, norm, dx.array)) return false;
  const RowNorm all(x, norm);
  with_sample_sums(
      1, all.rows, 2 * all.width, 4 * all.width,
      [&](int64_t, Range own, double* totals) {
        const RowNorm copy = all;
        const float* incoming = dy.data<float>();
        if (sums.dweight) copy.sum_parameters(own, incoming, totals);
        float* out = dx ? dx.array.data<float>() : nullptr;
        for (int64_t row = own.begin; out != nullptr && row < own.end; ++row) {
          copy.backward(row, incoming, out, dx.add);
        }
      },
      [&](int64_t, Range own, const double* totals) {
        for (int64_t i = 0; sums.dweight && own.begin == 0 && i < all.width; ++i) {
          sums.dweight.data<float>()[i] = static_cast<float>(totals[i]);
          sums.dbias.data<float>()[i] = static_cast<float>(totals[all.width + i]);
        }
      });
  return true;
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {
TAPEGRAD_TUNED(normalize);
TAPEGRAD_TUNED(normalize_backward);
}  // namespace tapegrad::kernels
#endif
