#include "kernels/slots/sum.h"

#include "kernels/cpu/sample_sums.h"
#include "kernels/loop.h"
#include "kernels/order.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/sum.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

#include "kernels/cpu/columns.inc"

namespace {

void put(float& target, double sum, bool add) {
  target = static_cast<float>(sum) + (add ? target : 0);
}

double sum_row(const float* x, int64_t length) {
  constexpr int64_t stretch = 64 * lanes;
  double sum = 0;
  for (int64_t first = 0; first < length; first += stretch) {
    Pack partial(0);
    for_packs(std::min(stretch, length - first),
              [&](int64_t i, auto count) { partial += load(x + first + i, count); });
    sum += total(partial);
  }
  return sum;
}

/// Each result's terms are contiguous in x, at least in rows.
void sum_along_rows(const float* x, const Reduction& walk, float* out, double scale, bool add) {
  with_sample_sums(
      walk.kept.count, walk.reduced.count, 1, 1,
      [&](int64_t i, Range terms, double* sum) {
        const float* first = x + walk.kept[i][1];
        walk.reduced.rows(terms.begin, terms.end, [&](const Offsets& at, int64_t length) {
          *sum += sum_row(first + at[0], length);
        });
      },
      [&](int64_t i, Range terms, const double* sum) {
        if (terms.begin == 0) put(out[walk.kept[i][0]], *sum * scale, add);
      });
}

/// Neighbouring results have neighbouring terms, as the channels of pixels do.
void sum_down_columns(const float* x, const Reduction& walk, float* out, double scale, bool add) {
  const int64_t channels = walk.kept.sizes[0];
  const int64_t stride = walk.reduced.strides[0][0];
  with_sample_sums(
      walk.kept.count / channels, walk.reduced.count, channels, channels,
      [&](int64_t i, Range terms, double* sums) {
        walk.reduced.rows(terms.begin, terms.end, [&](const Offsets& at, int64_t length) {
          const float* first = x + walk.kept[i * channels][1] + at[0];
          sum_columns<1>({0, length}, channels, sums, [&](int64_t c, auto count) TAPEGRAD_INLINED {
            return [=](int64_t row) TAPEGRAD_INLINED {
              return std::array{load_ahead(first + (row * stride) + c, count, stride)};
            };
          });
        });
      },
      [&](int64_t i, Range terms, const double* sums) {
        float* first = out + walk.kept[i * channels][0];
        for (int64_t c = 0; c < channels && terms.begin == 0; ++c) {
          put(first[c * walk.kept.strides[0][0]], sums[c] * scale, add);
        }
      });
}

/// Whether the terms are a few wide rows, such as one from each task.
bool has_few_rows(const Array& x, const Reduction& walk) {
  const int64_t rows = walk.reduced.count;
  const int64_t distance = walk.reduced.strides[0][0];
  const bool are_few = rows <= rows_at_a_time || rows <= std::min<int64_t>(distance / 32, 1024);
  return are_few && walk.kept.count >= 1024 && distance != 1 && Loop(x).strides[0][0] == 1;
}

/// Those are simply added in turn. The results are in the order of x.
void add_few_rows(const Array& x, const Gradient& out, double scale) {
  const Reduction walk(x, out.array);
  parallel_for(walk.kept.count, walk.reduced.count, [&](int64_t begin, int64_t end) {
    for (int64_t first = 0; first < walk.reduced.count; first += rows_at_a_time) {
      const int64_t height = std::min(rows_at_a_time, walk.reduced.count - first);
      const bool add = out.add || first > 0;
      std::array<const float*, rows_at_a_time> rows{};
      for (int64_t k = 0; k < height; ++k) rows[k] = x.data<float>() + walk.reduced[first + k][0];
      walk.kept.rows(begin, end, [&](const Offsets at, int64_t length) {
        float* sums = out.array.data<float>() + at[0];
        for_packs(length, [&, factor = Pack(scale)](int64_t i, auto count) TAPEGRAD_INLINED {
          Pack sum(0);
          for (int64_t k = 0; k < height; ++k)
            sum = fma(load(rows[k] + at[1] + i, count), factor, sum);
          HWY_NAMESPACE::put(sum, sums + i, count, add);
        });
      });
    }
  });
}

bool sum_to(const Array& x, const Gradient& out, double scale) {
  if (x.numel() == 0) return false;
  const Reduction walk(x, out.array);
  if (has_few_rows(x, walk)) {
    write_in_order(out, x.layout().order(),
                   [&](const Gradient& ordered) { add_few_rows(x, ordered, scale); });
    return true;
  }
  if (walk.reduced.strides[0][0] == 1) {
    sum_along_rows(x.data<float>(), walk, out.array.data<float>(), scale, out.add);
  } else if (walk.kept.strides[0][1] == 1) {
    sum_down_columns(x.data<float>(), walk, out.array.data<float>(), scale, out.add);
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {
TAPEGRAD_TUNED(sum_to);
}  // namespace tapegrad::kernels
#endif
